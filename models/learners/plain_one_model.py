"""The textbook one-model learner."""

from dataclasses import dataclass

import numpy as np

from liftline.models.core.trial import Trial
from liftline.models.learners.base import Function
from liftline.models.learners.joint import Joint
from liftline.models.learners.regressions import Base, fit_regression
from liftline.models.metrics.effects import mean_effects, uplift_of

SHIFT_ROWS = 20_000


@dataclass(frozen=True)
class OncePerArm:
    model: Function
    crossed: bool
    shifts: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        arms = len(self.shifts)
        inputs = (_with_arm(features, np.full(len(features), arm), arms, self.crossed) for arm in range(arms))
        return np.column_stack([self.model(table) for table in inputs]) + self.shifts


class PlainOneModel(Joint):
    """A single base learner with the arm as a feature."""

    def __init__(self, base: Base = "xgboost", seed: int = 0) -> None:
        self.base = base
        self.seed = seed

    def _fit_arms(self, features: np.ndarray, trial: Trial) -> Function:
        # A linear model cannot find for itself that a feature matters more in one arm.
        arms, crossed = len(trial.arms), self.base == "logistic"
        inputs = _with_arm(features, trial.arm, arms, crossed)
        model = fit_regression(self.base, inputs, trial.outcome, trial.fitting_weight, self.seed)
        # The model shrinks a small average effect away, and credits an arm with the good weeks that it ran in.
        sample = features[:: len(features) // SHIFT_ROWS + 1]
        modelled = uplift_of(OncePerArm(model, crossed, np.zeros(arms))(sample)).mean(axis=0)
        return OncePerArm(model, crossed, np.append(0, mean_effects(trial) - modelled))


def _with_arm(features: np.ndarray, arm: np.ndarray, arms: int, crossed: bool) -> np.ndarray:
    # With several messages, a column for control lets one split serve them all.
    flags = arm[:, None] == np.arange(0 if arms > 2 else 1, arms)
    products = [np.where(flag[:, None], features, np.nan) for flag in flags.T] if crossed else []
    return np.hstack([features, flags, *products], dtype=np.float32)
