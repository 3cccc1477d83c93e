"""Finds the few largest outcomes, where they decide an experiment's result."""

from dataclasses import replace

import numpy as np

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import Trial
from liftline.models.metrics.effects import average_effects

MOST_OUTLIERS = 5
# Among fewer outcomes than this, the largest are no exceptions.
FEWEST_OUTCOMES = 4 * MOST_OUTLIERS
# How many times the next largest outcome the outliers must be.
LEAST_GAP = 2


def decisive_rows(trial: Trial, predicted: np.ndarray | None = None) -> np.ndarray:
    """Largest first, and usually none. They stand apart from the rest, and move an effect or double its range."""
    candidates = [] if trial.is_binary else standing_apart(np.abs(trial.outcome))
    effects = average_effects(trial, predicted) if candidates else {}
    found = np.zeros(0, int)
    # Once the largest are set aside, the next may turn out to decide what is left.
    for rows in candidates:
        rest = average_effects(without_outcomes(trial, rows), predicted)
        if any(_is_decided(effects[arm], rest[arm]) for arm in effects):
            found, effects = rows, rest
    return found


def standing_apart(sizes: np.ndarray) -> list[np.ndarray]:
    """For each wide gap among the largest sizes, the rows above it. Each holds the one before."""
    if np.count_nonzero(sizes) < FEWEST_OUTCOMES:
        return []
    top = np.argpartition(-sizes, MOST_OUTLIERS)[: MOST_OUTLIERS + 1]
    top = top[np.argsort(-sizes[top], kind="stable")]
    return [top[: gap + 1] for gap in np.flatnonzero(sizes[top[:-1]] >= LEAST_GAP * sizes[top[1:]])]


def without_outcomes(trial: Trial, rows: np.ndarray) -> Trial:
    """Those rows get the mean of the others in their wave and arm, which removes them and keeps every row's place."""
    weight = trial.weight.copy()
    weight[rows] = 0
    means = trial.cell_sums(weight * trial.outcome) / trial.cell_sums(weight).clip(1e-12)
    outcome = trial.outcome.copy()
    outcome[rows] = means[trial.wave[rows], trial.arm[rows]]
    return replace(trial, outcome=outcome)


def _is_decided(effect: Interval, rest: Interval) -> bool:
    return not rest.low <= effect.estimate <= rest.high or effect.high - effect.low > 2 * (rest.high - rest.low)
