"""Whether the effect has moved, and if so since when."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from liftline.models.core.trial import CONTROL, Trial
from liftline.models.learners.regressions import Standardised

FALSE_ALARM_RATE = 0.001
# Of the typical effect. In a large campaign, smaller moves are certain but not worth losing data for.
MATERIAL_SHARE = 0.4
FEWEST_NEW_ROWS = 500
MOST_FEATURES, BATCH = 300, 16
# A collapse is a loss of this share of the predicted effect, in one of the last few periods.
COLLAPSED_SHARE, RECENT_PERIODS = 0.6, 4
# What the randomised comparison must show of it.
CONFIRMING_Z = 2
# The terms of a score test.
SCORE, INFORMATION, OBSERVED_VARIANCE, EXPECTED_VARIANCE = range(4)


@dataclass(frozen=True)
class Change:
    period: int
    """The first with the new effect."""
    z: float
    fade: float
    """The weight left to earlier rows, at which their error is as large as the move."""


def find_change(features: np.ndarray, trial: Trial, period: np.ndarray, predicted: np.ndarray) -> Change | None:
    """Compares what a model misses before and after each period: on average, and by each feature.

    The model may have learnt from these rows, since it cancels out. Along its own ranking it would not.
    """
    return _strongest(
        _of_message(features[rows, :MOST_FEATURES], pair, period[rows], outcomes, len(trial.arms) - 1)
        for rows, pair, outcomes in _by_message(trial, period, predicted)
    )


def find_collapse(trial: Trial, period: np.ndarray, predicted: np.ndarray, sign: int) -> Change | None:
    """Whether the effect has fallen among the people whom the model expects to gain. It saw none of these rows.

    A list's holdout is small, so in lists that takes weeks to show. Comparing the contacted with all who were not is
    far more precise, but a change in who buys anyway would look the same. So the holdout must confirm it.

    It may read held-out rows: it looks only for a fall, and so can only understate what they later show of a list.
    """
    return _strongest(
        _collapse_of_message(pair, period[rows], outcomes, sign, len(trial.arms) - 1)
        for rows, pair, outcomes in _by_message(trial, period, predicted)
    )


def _by_message(
    trial: Trial, period: np.ndarray, predicted: np.ndarray
) -> Iterator[tuple[np.ndarray, Trial, np.ndarray]]:
    """For each that ran in several periods: its rows and control's, those as a trial, and their predicted outcomes."""
    for arm in range(1, len(trial.arms)):
        rows, pair = trial.against_control(arm)
        if len(np.unique(period[rows])) > 1:
            yield rows, pair, predicted[rows][:, [CONTROL, arm]]


def _strongest(changes: Iterable[Change | None]) -> Change | None:
    return max(filter(None, changes), key=lambda change: change.z, default=None)


def _collapse_of_message(
    pair: Trial, period: np.ndarray, outcomes: np.ndarray, sign: int, messages: int
) -> Change | None:
    """The shifts are in shares of the predicted effect."""
    effect = sign * (sign * (outcomes[:, 1] - outcomes[:, CONTROL])).clip(0)
    periods, period_index = np.unique(period, return_inverse=True)
    sums, design_effect = _score_sums(pair, outcomes, period_index, iter([effect[:, None]]))
    shift, z, information_ratio = _compare_splits(sums, design_effect)
    is_list = pair.list_number is not None and pair.list_number != 0
    pooled = [
        _against_all_controls(pair, outcomes, effect, np.flatnonzero((period == each) & is_list)) for each in periods
    ]
    pooled_shift, pooled_z, _ = _compare_splits(np.transpose(pooled)[:, :, None], design_effect)

    is_collapse = (pooled_z < ndtri(FALSE_ALARM_RATE / RECENT_PERIODS / messages)) & (z < -CONFIRMING_Z)
    is_collapse &= np.maximum(shift, pooled_shift) < -COLLAPSED_SHARE
    is_collapse[:-RECENT_PERIODS] = False
    is_fall = (z < ndtri(FALSE_ALARM_RATE / 4 / len(z) / messages)) & (shift < -MATERIAL_SHARE)
    is_fall &= (len(pair) - np.bincount(period_index).cumsum()[:-1] >= FEWEST_NEW_ROWS)[:, None]
    if not (is_collapse | is_fall).any():
        return None
    split = int(np.argmin(pooled_z * is_collapse if is_collapse.any() else z * is_fall))
    confirmed = -float(z[split, 0])
    return Change(int(periods[split + 1]), confirmed, min(information_ratio[split] / confirmed**2, 1))


def _against_all_controls(pair: Trial, outcomes: np.ndarray, effect: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The terms of a score test along `effect`, for one period's `rows`. Its controls recalibrate the baseline."""
    is_control = pair.arm[rows] == CONTROL
    if is_control.all() or not is_control.any():
        return np.zeros(4)
    residual = pair.outcome[rows] - outcomes[rows, pair.arm[rows]]
    baseline, weight = np.c_[np.ones(len(rows)), outcomes[rows, CONTROL]], effect[rows] * ~is_control
    information, fit = weight @ weight, np.linalg.pinv(baseline[is_control])
    weight[is_control] = -(weight @ baseline) @ fit
    score, residual = weight @ residual, residual - baseline @ (fit @ residual[is_control])
    return np.array([score, information, weight**2 @ residual**2, weight @ weight * np.mean(residual**2)])


def _of_message(
    features: np.ndarray, pair: Trial, period: np.ndarray, outcomes: np.ndarray, messages: int
) -> Change | None:
    """`pair` has the rows of one message and control. A split is a boundary between two periods."""
    uplift = outcomes[:, 1] - outcomes[:, CONTROL]
    periods, period_index, sizes = np.unique(period, return_inverse=True, return_counts=True)
    shift, z, information_ratio = _compare_splits(*_score_sums(pair, outcomes, period_index, _directions(features)))

    shift, z = np.abs(shift), np.abs(z)
    is_change = z > _critical_z(len(z), z.shape[1], messages)
    is_change &= shift > MATERIAL_SHARE * np.sqrt(np.average(uplift**2, weights=pair.fitting_weight))
    is_change &= (len(pair) - sizes.cumsum()[:-1] >= FEWEST_NEW_ROWS)[:, None]
    if not is_change.any():
        return None
    split, direction = np.unravel_index(np.argmax(z * is_change), z.shape)
    strongest = float(z[split, direction])
    return Change(int(periods[split + 1]), strongest, min(information_ratio[split] / strongest**2, 1))


def _directions(features: np.ndarray) -> Iterator[np.ndarray]:
    """Batches of columns along which the effect may have shifted: a constant, and each feature."""
    yield np.ones((len(features), 1))
    for start in range(0, features.shape[1], BATCH):
        batch = features[:, start : start + BATCH]
        yield Standardised.like(batch[:: len(features) // 20_000 + 1])(batch)


def _score_sums(
    pair: Trial, outcomes: np.ndarray, period_index: np.ndarray, directions: Iterator[np.ndarray]
) -> tuple[np.ndarray, float]:
    """The terms of a score test, each a table of periods by directions, and the design effect of households."""
    weight = pair.fitting_weight
    treatment = _centred_in_wave(pair, weight, pair.arm)
    residual = _centred_in_wave(pair, weight, pair.outcome - outcomes[np.arange(len(pair)), pair.arm])
    score = weight * treatment * residual
    second_moments = (weight * treatment**2, score**2, (weight * treatment) ** 2 * np.mean(residual**2))

    def by_period(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return sparse.csc_array((values, period_index, np.arange(len(pair) + 1))) @ columns

    sums = [
        [by_period(score, batch), *(by_period(moment, batch**2) for moment in second_moments)] for batch in directions
    ]
    return np.concatenate(sums, axis=2), _design_effect(score, pair.unit, period_index)


def _centred_in_wave(pair: Trial, weight: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - (np.bincount(pair.wave, weight * values) / np.bincount(pair.wave, weight))[pair.wave]


def _design_effect(score: np.ndarray, unit: np.ndarray, period_index: np.ndarray) -> float:
    """How much clustering by household and period inflates the score's variance."""
    cluster = np.unique(unit * (period_index.max() + 1) + period_index, return_inverse=True)[1]
    by_cluster = np.bincount(cluster, score)
    return max(by_cluster @ by_cluster / (score @ score + 1e-300), 1)


def _compare_splits(sums: np.ndarray, design_effect: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The effect's shift and its z, as splits by directions, and each split's information after it over that before."""
    running = sums.cumsum(axis=1) + 1e-12
    before, after = running[:, :-1], (running[:, -1:] - running[:, :-1]) + 1e-12
    shift = after[SCORE] / after[INFORMATION] - before[SCORE] / before[INFORMATION]
    variance = sum(
        np.maximum(side[OBSERVED_VARIANCE], side[EXPECTED_VARIANCE]) / side[INFORMATION] ** 2
        for side in (before, after)
    )
    return shift, shift / np.sqrt(design_effect * variance), after[INFORMATION, :, 0] / before[INFORMATION, :, 0]


def _critical_z(splits: int, directions: int, messages: int) -> np.ndarray:
    """For each direction. The average gets a quarter of the false alarms, as does a fall along the ranking."""
    sharing = np.where(np.arange(directions) == 0, 2, max(directions - 1, 1))
    return -ndtri(FALSE_ALARM_RATE / 4 / sharing / splits / messages)
