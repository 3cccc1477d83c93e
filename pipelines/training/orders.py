"""Models of people's orders, for the costs that are paid on them. Each is kept inside the model that it goes with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from liftline.models.core.trial import Trial
from liftline.models.learners import Learner, OneModel
from liftline.models.learners.storage import load_learner, save_learner
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.training.learning import FoldModels


@dataclass(frozen=True)
class OrderModels:
    """One for each measure that the costs depend on, and so usually none."""

    by_measure: list[FoldModels]
    arms: int

    def predict(self, units: pd.Series | None, features: np.ndarray) -> np.ndarray:
        """People by arms by measures. `units` choose among the models of several folds."""
        orders = np.empty((len(features), self.arms, len(self.by_measure)))
        for measure, models in enumerate(self.by_measure):
            orders[:, :, measure] = models.predict_outcomes(pd.Series(units), features).clip(0)
        return orders


def fit_order_models(features: np.ndarray, trial: Trial, measures: Sequence[str]) -> dict[str, Learner]:
    """Whatever ranks people, a budget needs a learner that gets levels right."""
    return {
        measure: OneModel().fit_trial(features, replace(trial, outcome=values))
        for measure, values in zip(measures, () if trial.orders is None else trial.orders.T, strict=True)
    }


def save_order_models(models: dict[str, Learner], model_folder: Path) -> None:
    for measure, model in models.items():
        save_learner(model, model_folder / measure)


def has_order_models(model_folder: Path, measures: Sequence[str]) -> bool:
    return all((model_folder / measure).exists() for measure in measures)


def load_order_models(model_folders: Sequence[Path], measures: Sequence[str], arms: int, salt: str = "") -> OrderModels:
    """`model_folders` has one model, or one for each fold."""
    with reading_stored(model_folders[0], "delete it and run the campaign again"):
        by_measure = [[load_learner(folder / measure) for folder in model_folders] for measure in measures]
    return OrderModels([FoldModels(models, salt) for models in by_measure], arms)
