"""Effect scores: one noisy but unbiased estimate of each arm's effect per row."""

from dataclasses import dataclass

import numpy as np

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.metrics.intervals import mean_interval

# With one unit in an arm, a wave says nothing about that arm's variance.
MIN_UNITS_PER_ARM = 2
# A list speaks for a group of people only if it tested this share of them. The rest are no random part.
MIN_SHARE_TESTED = 0.9


@dataclass(frozen=True)
class EffectScores:
    outcomes: np.ndarray
    """Rows by arms. NaN where the row's wave did not test that arm."""
    inverse_probability: np.ndarray
    """Rows by arms."""
    spread: np.ndarray
    """Each row's squared distance from its wave's mean: its variance, if no arm has any effect."""

    @property
    def values(self) -> np.ndarray:
        """Rows by messages."""
        return uplift_of(self.outcomes)

    @property
    def noise(self) -> np.ndarray:
        """How much the design alone multiplies the variance of each of `values`."""
        return self.inverse_probability[:, 1:] + self.inverse_probability[:, [CONTROL]] + 0 * self.values


def uplift_of(outcomes: np.ndarray) -> np.ndarray:
    return outcomes[:, 1:] - outcomes[:, [CONTROL]]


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
    return EffectScores(outcomes, trial.cell_means(trial.weight)[trial.wave], (residual - wave_mean[trial.wave]) ** 2)


def orders_in_proportion(trial: Trial, predicted: np.ndarray | None) -> np.ndarray | None:
    """Rows by arms by measures: the orders that go with `predicted` outcomes in each arm.

    Where the costs of orders take most of an outcome's value, adjusting the outcome alone would add variance.
    """
    if predicted is None or trial.orders is None:
        return None
    outcomes = trial.outcome * (trial.arm == np.arange(len(trial.arms))[:, None])
    per_outcome = outcomes @ trial.orders / (outcomes @ trial.outcome).clip(1e-300)[:, None]
    return np.asarray(predicted[:, :, None] * per_outcome)


def list_weights(trial: Trial, noise: np.ndarray) -> np.ndarray:
    """Weigh each published list, and the user's experiments together, by their precision.

    `noise` is per row: 0 if the question leaves the row out, and NaN if its wave cannot answer it.
    A list gives most people almost no chance of contact, and at equal weight would drown a good experiment.
    """
    if trial.list_number is None or not trial.list_number.any():
        return np.ones(len(trial))
    asked, answered, variance = (
        np.bincount(trial.list_number, each) for each in (noise != 0, noise > 0, np.nan_to_num(noise))
    )
    counts = (answered > 0) & ((answered >= MIN_SHARE_TESTED * asked) | (np.arange(len(asked)) == 0))
    return np.divide(answered, variance, out=np.zeros(len(asked)), where=counts)[trial.list_number]


def message_weights(trial: Trial, message: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """For judging each row by its own `message`, whose `noise` is as in `list_weights`.

    Among the rows of one message, those whose wave tested it stand for all. So a message that began late counts
    for as many people as it would go to, and is measured only where it ran. If it ran nowhere, its rows get 0.
    """
    weight = np.ones(len(trial))
    for number in np.unique(message[noise != 0]):
        given = message == number
        precision = (list_weights(trial, np.where(given, noise, 0)) * ~np.isnan(noise))[given]
        weight[given] = precision / (precision.mean() or 1)
    return weight


def best_tested(uplift: np.ndarray, trial: Trial) -> np.ndarray:
    """Each row's highest uplift among the messages of its own wave, for metrics that pool all treated rows."""
    is_tested = (trial.cell_sums() > 0)[trial.wave, 1:]
    return np.where(is_tested | ~is_tested.any(axis=1, keepdims=True), uplift, -np.inf).max(axis=1)


def mean_effects(trial: Trial) -> np.ndarray:
    """Each message's average effect as a learner weighs the rows, or 0 if it was never compared."""
    scores = effect_scores(trial).values
    return trial.importance @ np.nan_to_num(scores) / (trial.importance @ np.isfinite(scores)).clip(1e-12)


def average_effects(trial: Trial, predicted: np.ndarray | None = None) -> dict[str, Interval]:
    """Each arm against control, within waves. With nothing `predicted` no feature enters, so no leak can bend it."""
    effects, scores = {}, effect_scores(trial, predicted)
    for label, values, noise in zip(trial.arms[1:], scores.values.T, scores.noise.T, strict=True):
        weight = list_weights(trial, noise) * ~np.isnan(values)
        if (compared := weight > 0).any():
            effects[label] = mean_interval(values[compared], trial.unit[compared], weight[compared])
    return effects
