"""The learners that a campaign can use, and the models that were stored."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from liftline.models.core.sampling import fold_of
from liftline.models.learners import Learner, make_learner
from liftline.models.learners.sequence.learner import WithSequence
from liftline.models.learners.storage import load_learner
from liftline.pipelines.config.campaign import Model
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.store.folder import RunFolder

# The names of a run's models. The first is in its model/, and the others in work/models/.
PUBLISHED, UP_TO, WITHOUT_FOLD = "published", "up_to_", "without_fold_"


@dataclass(frozen=True)
class FoldModels:
    """A model for each fold, which never saw that fold's units. A single model scores everybody."""

    models: list[Learner]
    salt: str
    """The one that the folds were drawn with."""

    def predict_outcomes(self, units: pd.Series, features: np.ndarray) -> np.ndarray:
        if len(self.models) == 1:
            return self.models[0].predict_outcomes(features)
        fold = fold_of(units, self.salt, len(self.models))
        predicted = np.empty((len(units), len(self.models[0].arms_)))
        for number in np.unique(fold):
            predicted[fold == number] = self.models[number].predict_outcomes(features[fold == number])
        return predicted


def usable_learners(
    names: Iterable[str], settings: Model, catalog: list[Feature], binary_outcome: bool
) -> dict[str, Learner]:
    """Leaves out those that need a yes/no outcome where the campaign has an amount."""
    learners = {name: make_learner(name, **settings.model_dump()) for name in names}
    column = {feature.name: number for number, feature in enumerate(catalog) if feature.family == "sequence"}
    if events := [n for n in range(1, len(column) + 1) if {f"recent_{n}_type", f"recent_{n}_days"} <= column.keys()]:
        types, days = (tuple(column[f"recent_{n}_{measure}"] for n in events) for measure in ("type", "days"))
        learners = {name: WithSequence(learner, types, days) for name, learner in learners.items()}
    return {name: learner for name, learner in learners.items() if learner.takes_amounts or binary_outcome}


def stored_model(out: Path, name: str) -> tuple[Learner, list[Feature]]:
    """A published list's model, and the features that it takes."""
    folder = out / "state" / "models" / name
    with reading_stored(folder, "delete it and run the campaign again"):
        catalog = [Feature(**feature) for feature in json.loads((folder / "features.json").read_bytes())]
        return load_learner(folder), catalog


def sequential_folders(folder: RunFolder) -> dict[float, Path]:
    """Of the models that judge folds in sequence, by the position up to which each learnt."""
    return dict(sorted((float(path.name.removeprefix(UP_TO)), path) for path in folder.work.glob(f"models/{UP_TO}*")))


def fold_models(folder: RunFolder, salt: str) -> FoldModels:
    return FoldModels([load_learner(path) for path in fold_folders(folder)], salt)


def fold_folders(folder: RunFolder) -> list[Path]:
    return sorted(folder.work.glob(f"models/{WITHOUT_FOLD}*"))
