"""Regression adjustment, as in CUPED: the part of each outcome that features from before the draw account for.

A row's adjustment depends on its features and on other units' outcomes, but not on its own arm. Subtracting it
therefore leaves a difference between arms unbiased, however poor the regression is.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from liftline.models.core.parts import Parts
from liftline.models.core.trial import Trial
from liftline.models.metrics.covariate import FOLDS, FittingRows, fit_covariate

# How far an arm's slope is expected to be from 1, and a block's from its arm's, as a standard deviation.
SLOPE_SPREAD = 0.25
STEEPEST = 2
MOST_PERIODS = 100


@dataclass(frozen=True)
class CovariateRows:
    block: np.ndarray
    arm: np.ndarray
    fold: np.ndarray
    covariate: np.ndarray
    outcome: np.ndarray


@dataclass(frozen=True)
class Slopes:
    """Of the outcome on the covariate. One slope for all would add variance where a small arm's is different."""

    slopes: np.ndarray
    """Folds by blocks by arms."""
    means: np.ndarray
    """Of the covariate, by block."""

    def adjustment(self, rows: CovariateRows) -> np.ndarray:
        """Rows by arms."""
        return self.slopes[rows.fold, rows.block] * (rows.covariate - self.means[rows.block])[:, None]


def adjustment_of(trial: Trial, features: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """For rows that are all in memory. `fold` is below `FOLDS`, and the same for all rows of a unit."""
    waves, arms = int(trial.wave.max()) + 1, len(trial.arms)
    fitting = FittingRows(features, trial.outcome, group_of(trial.wave, waves, trial.arm, arms), fold)
    covariate = fit_covariate(Parts([fitting]), count_groups(waves, arms)).predict(features, fold)
    rows = CovariateRows(trial.wave, trial.arm, fold, covariate, trial.outcome)
    return fit_slopes(Parts([rows]), waves, arms).adjustment(rows)


def count_groups(waves: int, arms: int) -> int:
    return min(waves, MOST_PERIODS) * arms


def group_of(wave: np.ndarray, waves: int, arm: np.ndarray, arms: int) -> np.ndarray:
    """Each wave's arms have their own intercepts. Among very many waves, neighbours share them."""
    return wave.astype(np.int64) * min(waves, MOST_PERIODS) // waves * arms + arm


def fit_slopes(parts: Parts[CovariateRows], blocks: int, arms: int) -> Slopes:
    """Each fold's come from the other folds. A block's slope is shrunk towards its arm's, and that towards 1."""
    sums = parts.sum(partial(_moments, (FOLDS, blocks, arms)))
    rows, x, y, xx, xy, yy = sums.sum(axis=1, keepdims=True) - sums
    size = rows.clip(1)
    xx, xy, yy = xx - x * x / size, xy - x * y / size, yy - y * y / size
    noise = (yy - 2 * xy + xx).sum(axis=2, keepdims=True).clip(0) / rows.sum(axis=2, keepdims=True).clip(1)
    noise_of_arm = (noise * rows).sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True).clip(1)
    of_arm = _shrunk(xx.sum(axis=1, keepdims=True), xy.sum(axis=1, keepdims=True), noise_of_arm, 1)
    block_rows, block_totals = sums[:2].sum(axis=(1, 3))
    return Slopes(_shrunk(xx, xy, noise, of_arm), block_totals / block_rows.clip(1))


def _moments(shape: tuple[int, int, int], rows: CovariateRows) -> np.ndarray:
    cell, x, y = np.ravel_multi_index((rows.fold, rows.block, rows.arm), shape), rows.covariate, rows.outcome
    sums = [np.bincount(cell, values, np.prod(shape)) for values in (None, x, y, x * x, x * y, y * y)]
    return np.array(sums, float).reshape(-1, *shape)


def _shrunk(xx: np.ndarray, xy: np.ndarray, noise: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    # The least weight keeps the prior where there is nothing but rounding to go by.
    weight = np.maximum(noise / SLOPE_SPREAD**2, 1e-12)
    return np.asarray((xy + weight * prior) / (xx + weight)).clip(0, STEEPEST)
