"""Random effects for the levels of a large category, such as a store, on the baseline and on the effect.

Any column of whole numbers may be a category's code. One that is a count or an age shows no variance between its levels
once the terms are fitted, and is left alone.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from liftline.models.learners.corrections.residuals import Prediction, Residuals
from liftline.models.learners.terms.contrasts import Contrasts

FEWEST_LEVELS = 20
# A rarer level teaches nothing, and what is stored for it would describe a few people.
FEWEST_UNITS = 5
SAMPLE_ROWS = 2000
# That a column's levels differ. Most columns of whole numbers are no codes, and one that matters has ample evidence.
PRIOR_ODDS = 0.002
# The variances that levels may have, in units of a typical level's sampling variance.
VARIANCES = np.geomspace(0.02, 200, 17)[:, None]


@dataclass(frozen=True)
class LevelEffects:
    column: int
    codes: np.ndarray
    """Sorted."""
    shifts: np.ndarray
    """Codes by arms, on the margin's scale. Any other value has none."""

    def __call__(self, prediction: Prediction) -> np.ndarray:
        values = prediction.features[:, self.column]
        place = np.searchsorted(self.codes, values).clip(max=len(self.codes) - 1)
        return prediction.link.shifted(prediction.outcomes, self.shifts[place] * (self.codes[place] == values)[:, None])


def possible_codes(features: np.ndarray) -> list[int]:
    sample = np.nan_to_num(features[:: len(features) // SAMPLE_ROWS + 1])
    whole = np.flatnonzero((sample == sample.round()).all(axis=0))
    return [int(column) for column in whole if len(pd.unique(sample[:, column])) >= FEWEST_LEVELS]


def fit_level_effects(residuals: Residuals, column: int) -> LevelEffects | None:
    """None unless the levels probably differ."""
    trial, arms = residuals.trial, len(residuals.trial.arms)
    level, codes = pd.factorize(residuals.prediction.features[:, column], sort=True, use_na_sentinel=False)
    is_common = ~np.isnan(codes) & (_units_by_level(level, trial.unit) >= FEWEST_UNITS)
    if is_common.sum() < FEWEST_LEVELS or not residuals.information.any():
        return None
    score, information = (
        np.bincount(level * arms + trial.arm, values, len(codes) * arms).reshape(-1, arms)[is_common]
        for values in (residuals.gradient, residuals.curvature)
    )
    baseline = _random_effects(score.sum(axis=1), information.sum(axis=1), PRIOR_ODDS)
    shifts = np.outer(baseline, np.ones(arms))
    contrasts = Contrasts.given(residuals.information)
    for contrast in contrasts.by_arm[contrasts.balanced]:
        # Arms are compared within a level, or one that had mostly one arm would pass its baseline off as an effect.
        within = contrast - (information @ contrast / information.sum(axis=1).clip(1e-300))[:, None]
        effect = _effects(
            (within * (score - information * shifts)).sum(axis=1),
            (within**2 * information).sum(axis=1),
            baseline,
            1 if baseline.any() else PRIOR_ODDS,
        )
        shifts += np.outer(effect, contrast)
    step = residuals.prediction.link.step
    return LevelEffects(column, codes[is_common], shifts.clip(-step, step)) if shifts.any() else None


def _units_by_level(level: np.ndarray, unit: np.ndarray) -> np.ndarray:
    if np.bincount(unit).max() == 1:
        return np.bincount(level)
    levels = level.max() + 1
    return np.bincount(pd.unique(unit * levels + level) % levels)


def _effects(score: np.ndarray, information: np.ndarray, baseline: np.ndarray, prior_odds: float) -> np.ndarray:
    """Part of a level's effect follows its baseline, which is known far better."""
    following = baseline * _random_effects(np.array([score @ baseline]), np.array([information @ baseline**2]), 1)
    return following + _random_effects(score - information * following, information, prior_odds)


def _random_effects(score: np.ndarray, information: np.ndarray, prior_odds: float) -> np.ndarray:
    """Posterior means, averaged over the variances by their evidence. Zeros if no variance is the likelier."""
    variance = VARIANCES / max(information.mean(), 1e-12)
    means = score * variance / (1 + variance * information)
    evidence = (score * means - np.log1p(variance * information)).sum(axis=1) / 2
    posterior = softmax(np.append(0, evidence + np.log(prior_odds / len(VARIANCES))))
    return posterior[1:] @ means if posterior[0] < 0.5 else np.zeros(len(score))
