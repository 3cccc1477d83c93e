"""Effect scores: one noisy but unbiased reading of each arm's effect per row."""

from dataclasses import dataclass

import numpy as np

from liftline.models.estimate import Interval
from liftline.models.intervals import mean_interval
from liftline.models.trial import CONTROL, Trial

# With one unit in an arm, a wave says nothing about that arm's variance.
MIN_UNITS_PER_ARM = 2


@dataclass(frozen=True)
class EffectScores:
    """Tables of rows by non-control arms. NaN where the row's wave did not compare that arm."""

    values: np.ndarray
    null_variance: np.ndarray
    """The variance that each score would have if no arm had any effect."""


def effect_scores(trial: Trial, predicted: np.ndarray | None = None) -> EffectScores:
    """Doubly robust scores, from outcomes `predicted` per row and arm by a model that saw other rows.

    With no predictions, the scores average to each wave's weighted difference in means.
    """
    if predicted is None:
        predicted = np.zeros((len(trial), len(trial.arms)))
    own = (np.arange(len(trial)), trial.arm)
    residual = trial.outcome - predicted[own]
    cell_mean = trial.cell_means(residual)[trial.wave]
    cell_size = trial.cell_units()[trial.wave]
    # A unit pulls its own cell's mean towards it; this gives the lost variance back.
    small_cell_factor = np.sqrt(cell_size[own] / np.maximum(cell_size[own] - 1, 1))

    outcomes = predicted + cell_mean
    outcomes[own] += trial.weight * (residual - cell_mean[own]) * small_cell_factor
    outcomes[cell_size < MIN_UNITS_PER_ARM] = np.nan

    wave_mean = np.bincount(trial.wave, residual) / np.bincount(trial.wave)
    inverse_probability = trial.cell_means(trial.weight)[trial.wave]
    spread = (residual - wave_mean[trial.wave])[:, None] ** 2
    return EffectScores(
        values=outcomes[:, 1:] - outcomes[:, [CONTROL]],
        null_variance=spread * (inverse_probability[:, 1:] + inverse_probability[:, [CONTROL]]),
    )


def mean_effects(trial: Trial) -> np.ndarray:
    """Each message's average effect, or 0 if it was never compared."""
    scores = effect_scores(trial).values
    return np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0).clip(1)


def average_effects(trial: Trial, predicted: np.ndarray | None = None) -> dict[str, Interval]:
    """Each arm against control, within waves. With nothing `predicted` no feature enters, so no leak can bend it."""
    effects = {}
    for label, scores in zip(trial.arms[1:], effect_scores(trial, predicted).values.T, strict=True):
        compared = ~np.isnan(scores)
        if compared.any():
            effects[label] = mean_interval(scores[compared], trial.unit[compared])
    return effects
