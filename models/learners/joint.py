"""Learners that fit all arms in one model, and how they take in a message that published lists tested.

One model needs the same mix of arms in each wave, so a wave counts for no more than its rarest arm allows. In a list
that is an arm which was only explored, and thousands of rows of a new message would count as a few dozen.
"""

from dataclasses import dataclass, replace

import numpy as np

from liftline.models.core.trial import CONTROL, Trial
from liftline.models.learners.base import Function, Learner
from liftline.models.metrics.effects import uplift_of


@dataclass(frozen=True)
class WithLaterMessages:
    first: Function
    """The outcome under control, and under the messages that were fitted together."""
    later: list[Function]
    """For each other message, the outcome under control and under it. These take `_with_predictions`."""
    arms: list[int]
    """The arm of each of `first`'s columns, then that of each of `later`."""
    is_binary: bool

    def __call__(self, features: np.ndarray) -> np.ndarray:
        first = self.first(features)
        inputs = _with_predictions(features, first)
        later = first[:, [CONTROL]] + np.hstack([uplift_of(model(inputs)) for model in self.later])
        return np.hstack([first, later.clip(0, 1) if self.is_binary else later])[:, np.argsort(self.arms)]


class Joint(Learner):
    def _fit(self, features: np.ndarray, trial: Trial) -> Function:
        later = _tested_by_lists(trial)
        if not later:
            return self._fit_arms(features, trial)
        arms = [arm for arm in range(len(trial.arms)) if arm not in later]
        rows, together = _of_arms(trial, arms)
        first, models = self._fit_arms(features[rows], together), []
        for arm in later:
            rows, pair = trial.against_control(arm)
            models.append(self._fit_arms(_with_predictions(features[rows], first(features[rows])), pair))
        return WithLaterMessages(first, models, arms + later, trial.is_binary)

    def _fit_arms(self, features: np.ndarray, trial: Trial) -> Function:
        """One model of all the trial's arms."""
        raise NotImplementedError


def _tested_by_lists(trial: Trial) -> list[int]:
    """The arms whose comparison with control comes mostly from lists. One message is always left out."""
    if trial.list_number is None or len(trial.arms) < 3:
        return []
    sizes = trial.cell_sums()
    precision = sizes[:, 1:] * sizes[:, [CONTROL]] / (sizes[:, 1:] + sizes[:, [CONTROL]]).clip(1)
    is_list = trial.cell_sums(trial.list_number).any(axis=1)
    is_later = precision[is_list].sum(axis=0) > precision[~is_list].sum(axis=0)
    if precision[:, ~is_later].sum() == 0:
        is_later[precision.sum(axis=0).argmax()] = False
    return list((1 + np.flatnonzero(is_later)).tolist())


def _of_arms(trial: Trial, arms: list[int]) -> tuple[np.ndarray, Trial]:
    """Their rows in the waves that compare one of them with control, and those as a trial."""
    is_present = trial.cell_sums()[:, arms] > 0
    is_compared = is_present[:, CONTROL] & is_present[:, 1:].any(axis=1)
    rows = np.flatnonzero(is_compared[trial.wave] & np.isin(trial.arm, arms))
    labels = tuple(trial.arms[arm] for arm in arms)
    return rows, replace(trial.take(rows), arms=labels, arm=np.searchsorted(arms, trial.arm[rows]))


def _with_predictions(features: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """A new message often moves the same people as an old one. With the old uplift as a feature, few rows show that."""
    return np.hstack([features, outcomes[:, [CONTROL]], uplift_of(outcomes)], dtype=np.float32)
