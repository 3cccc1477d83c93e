"""What a closed wave achieved, as it was assigned."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.metrics.effects import MIN_SHARE_TESTED, MIN_UNITS_PER_ARM

# A smaller group that happens to have few outcomes would also seem to have little variance.
UNITS_TO_TRUST = 100
TREATED = 1


class _Sums(NamedTuple):
    """Each is a table of sides (control, treated) by strata."""

    units: np.ndarray
    rows: np.ndarray
    outcomes: np.ndarray
    squared_outcomes: np.ndarray
    weights: np.ndarray
    squared_weights: np.ndarray
    weighted_outcomes: np.ndarray
    # Second moments of the units' totals, for a variance that is clustered by unit.
    unit_weights_squared: np.ndarray
    unit_products: np.ndarray
    unit_outcomes_squared: np.ndarray


def stratum_sums(wave: Trial) -> np.ndarray:
    """A table of strata by sides by the fields of `_Sums`. Those of parts that share no unit add up.

    A control's weight is its odds of being contacted.
    """
    treated, outcome = wave.arm != CONTROL, wave.outcome
    weight, side = np.where(treated, 1, 1 / wave.probability - 1), 2 * wave.wave + treated
    units, sides = wave.cell_units(), 2 * (wave.wave.max() + 1)
    by_row = (None, outcome, outcome**2, weight, weight**2, weight * outcome)
    sums = [
        np.column_stack([units[:, CONTROL], units[:, 1:].sum(axis=1)]).ravel(),
        *(np.bincount(side, values, sides) for values in by_row),
        *_unit_moments(wave, weight, side, sides),
    ]
    return np.transpose(sums).reshape(-1, 2, len(sums))


def _unit_moments(wave: Trial, weight: np.ndarray, side: np.ndarray, sides: int) -> list[np.ndarray]:
    cluster, keys = pd.factorize(wave.unit * sides + side)
    weights, outcomes = np.bincount(cluster, weight), np.bincount(cluster, weight * wave.outcome)
    return [np.bincount(keys % sides, moment, sides) for moment in (weights**2, weights * outcomes, outcomes**2)]


def incremental_outcomes(strata: np.ndarray, treated: np.ndarray | None = None) -> Interval | None:
    """The outcomes of the contacted, less those of controls weighted to stand for them. None if too many have none.

    `treated` counts each stratum's contacted rows, if some have an unknown outcome. The known ones stand for those.
    """
    sums = _Sums(*strata.T)
    treated = sums.rows[TREATED] if treated is None else treated
    contacted = treated.sum()
    usable = (sums.units[CONTROL] >= MIN_UNITS_PER_ARM) & (sums.rows[TREATED] > 0) & (sums.weights[CONTROL] > 0)
    sums, treated = _Sums(*strata[usable].T), treated[usable]
    if not (measured := treated.sum()) or measured < MIN_SHARE_TESTED * contacted:
        return None
    mean = sums.weighted_outcomes / sums.weights
    estimate = float(treated @ (mean[TREATED] - mean[CONTROL]) * contacted / measured)
    margin = float(ndtri(0.975) * np.sqrt(_variance(sums, mean, treated)) * contacted / measured)
    return Interval(estimate, estimate - margin, estimate + margin)


def _variance(sums: _Sums, mean: np.ndarray, treated: np.ndarray) -> float:
    """Clustered by unit. A small group gets at least the variance of its whole stratum."""
    rows = sums.rows.sum(axis=0)
    pooled = sums.squared_outcomes.sum(axis=0) / rows - (sums.outcomes.sum(axis=0) / rows) ** 2
    floor = np.where(sums.units < UNITS_TO_TRUST, pooled * sums.squared_weights, 0)
    squares = mean**2 * sums.unit_weights_squared - 2 * mean * sums.unit_products + sums.unit_outcomes_squared
    observed = squares * sums.units / (sums.units - 1).clip(1)
    return float(np.sum((treated / sums.weights) ** 2 * np.maximum(observed, floor).clip(0)))
