"""What a closed wave achieved, as it was assigned."""

import numpy as np

from liftline.models.effects import MIN_SHARE_TESTED, effect_scores
from liftline.models.estimate import Interval
from liftline.models.intervals import interval
from liftline.models.trial import CONTROL, Trial


def incremental_outcomes(wave: Trial) -> Interval | None:
    """The outcomes that the wave's contacts added, or None if too many of them had nobody to be compared with."""
    sizes = wave.cell_sums()
    shares = (sizes / sizes.sum(axis=1, keepdims=True))[wave.wave, 1:]
    # With logged probabilities, those who were contacted are no random part of their wave.
    own = np.zeros(shares.shape)
    effects, treated = effect_scores(wave).values, wave.arm != CONTROL
    if len(wave.arms) == 2:
        own[:, 0] = np.where(treated, wave.probability, 1 - wave.probability)
        shares = np.where(shares > 0, own, 0)
    measured = np.sum(shares * ~np.isnan(effects))
    if not treated.any() or measured < MIN_SHARE_TESTED * shares.sum():
        return None
    added = np.nansum(shares * effects, axis=1) * len(wave) * shares.sum() / measured
    # The strata's sizes were fixed, so differences between them are no error.
    stratum_mean = np.bincount(wave.wave, added) / np.bincount(wave.wave)
    return interval(added.mean(), added - stratum_mean[wave.wave], wave.unit)
