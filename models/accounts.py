"""What a closed wave achieved, as it was assigned."""

import numpy as np
from scipy.special import ndtri

from liftline.models.effects import MIN_SHARE_TESTED, MIN_UNITS_PER_ARM
from liftline.models.estimate import Interval
from liftline.models.trial import CONTROL, Trial

# A smaller group that happens to have few outcomes would also seem to have little variance.
UNITS_TO_TRUST = 100


def incremental_outcomes(wave: Trial) -> Interval | None:
    """The outcomes of the contacted, less those of controls weighted to stand for them. None if too many have none."""
    total, variance, measured = 0.0, 0.0, 0
    strata = np.split(np.argsort(wave.wave, kind="stable"), np.bincount(wave.wave).cumsum()[:-1])
    for rows, units in zip(strata, wave.cell_units(), strict=True):
        part = wave.take(rows)
        treated = part.arm != CONTROL
        odds = np.where(treated, 0, 1 / part.probability - 1)
        if units[CONTROL] < MIN_UNITS_PER_ARM or not treated.any() or not odds.any():
            continue
        measured += treated.sum()
        for sign, weight, size in (
            (1, treated, units[1:].sum()),
            (-1, odds * treated.sum() / odds.sum(), units[CONTROL]),
        ):
            total += sign * weight @ part.outcome
            deviation = weight * (part.outcome - np.average(part.outcome, weights=weight))
            observed = np.sum(np.bincount(part.unit, deviation) ** 2) * size / max(size - 1, 1)
            variance += max(observed, part.outcome.var() * np.sum(weight**2) * (size < UNITS_TO_TRUST))
    contacted = np.count_nonzero(wave.arm != CONTROL)
    if not measured or measured < MIN_SHARE_TESTED * contacted:
        return None
    estimate, margin = (float(each * contacted / measured) for each in (total, ndtri(0.975) * np.sqrt(variance)))
    return Interval(estimate, estimate - margin, estimate + margin)
