"""Folds taken in sequence: each is judged by a model that learnt only from the folds before it.

In ordinary cross-validation every fold's model has seen the other folds' outcomes, so the folds' errors are correlated
and their pooled interval is too narrow. In sequence they are not (Luedtke and van der Laan's online estimator).
"""

from collections.abc import Sequence

import numpy as np
from sklearn.base import clone

from liftline.models.core.sampling import HELD_OUT_FROM
from liftline.models.core.trial import Trial
from liftline.models.learners import Learner

# Where the judged folds start, by the most training rows for which their fits are worth the time.
STARTS = {200_000: (0.2, 0.45, 0.6, 0.8), 500_000: (0.3, 0.6), np.inf: (0.5,)}
# What a model needs to learn from. The outcomes are in each arm.
FEWEST_ROWS, FEWEST_OUTCOMES = 500, 5


def fold_starts(trial: Trial, position: np.ndarray, earliest: float = 0) -> list[float]:
    """For these training rows. A fold has the units from its start up to the next, by `position_of`."""

    def can_learn(start: float) -> bool:
        seen = position < start
        outcomes = np.bincount(trial.arm[seen], trial.outcome[seen] != 0, len(trial.arms))
        return bool(seen.sum() >= FEWEST_ROWS and outcomes.min() >= FEWEST_OUTCOMES)

    planned = next(starts for most, starts in STARTS.items() if len(trial) < most)
    starts = [start for start in planned if start >= earliest and can_learn(start)]
    return starts if starts and starts[0] <= HELD_OUT_FROM else [HELD_OUT_FROM, *starts]


def start_of_fold(position: np.ndarray, starts: Sequence[float]) -> np.ndarray:
    """For each row, which is also the share of the units that its model learnt from. It is 0 in the first fold."""
    return np.array([0, *starts])[np.searchsorted(starts, position, "right")]


def sequential_predictions(
    learner: Learner, features: np.ndarray, trial: Trial, position: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For rows in memory: which are judged, their predicted outcomes, and their `start_of_fold`."""
    starts = fold_starts(trial, position)
    learnt_from, predicted = start_of_fold(position, starts), np.zeros((len(trial), len(trial.arms)))
    for start in starts:
        seen, fold = position < start, learnt_from == start
        predicted[fold] = clone(learner).fit_trial(features[seen], trial.take(seen)).predict_outcomes(features[fold])
    judged = learnt_from > 0
    return judged, predicted[judged], learnt_from[judged]
