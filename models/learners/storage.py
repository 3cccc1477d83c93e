"""Saves any fitted learner as JSON, with boosters in XGBoost's own format. Loading runs no stored code.

The names and fields of the classes in PARTS are the stored format: changing one needs a new version.
"""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from liftline.models.learners import BASELINES, LEARNERS, Learner, make_learner
from liftline.models.learners.corrections.basis import Basis
from liftline.models.learners.corrections.levels import LevelEffects
from liftline.models.learners.corrections.smooth import SmoothEffects
from liftline.models.learners.corrections.trees import EffectTrees
from liftline.models.learners.joint import WithLaterMessages
from liftline.models.learners.one_model import Hurdle, TermsAndTrees
from liftline.models.learners.per_message import BaselineAndEffects
from liftline.models.learners.plain_one_model import OncePerArm
from liftline.models.learners.regressions import Boosted, Linear, Neighbours, Standardised, Sum
from liftline.models.learners.sequence.encoder import SequenceEncoder
from liftline.models.learners.sequence.learner import AfterEncoding, WithSequence
from liftline.models.learners.terms.links import Link
from liftline.models.learners.terms.model import TermModel
from liftline.models.learners.uplift_forest import Forest

FORMAT_VERSION = 2
REGRESSIONS = (Basis, Boosted, Forest, LevelEffects, Linear, Link, Neighbours, Standardised, Sum, TermModel)
COMPOSITES = (
    AfterEncoding,
    BaselineAndEffects,
    EffectTrees,
    Hurdle,
    OncePerArm,
    SequenceEncoder,
    SmoothEffects,
    TermsAndTrees,
    WithLaterMessages,
)
PARTS = {part.__name__: part for part in (*REGRESSIONS, *COMPOSITES)}


def save_learner(learner: Learner, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    boosters: list[xgboost.Booster] = []

    def encode(value: Any) -> Any:
        if isinstance(value, xgboost.Booster):
            boosters.append(value)
            value.save_model(folder / f"booster_{len(boosters)}.ubj")
            return {"booster_number": len(boosters)}
        if is_dataclass(value):
            return {"part": type(value).__name__} | {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, np.ndarray):
            return {"array": value.ravel().tolist(), "shape": value.shape, "dtype": value.dtype.name}
        return value.item()

    named = learner.learner if isinstance(learner, WithSequence) else learner
    stored = {
        "format_version": FORMAT_VERSION,
        "learner": next(name for name, kind in (LEARNERS | BASELINES).items() if kind is type(named)),
        "parameters": named.get_params(),
        "arms": learner.arms_,
        "features": learner.n_features_in_,
        "fitted": learner.fitted_,
    }
    (folder / "model.json").write_text(json.dumps(stored, default=encode))


def load_learner(folder: Path) -> Learner:
    def decode(value: dict[str, Any]) -> Any:
        if "booster_number" in value:
            return xgboost.Booster(model_file=folder / f"booster_{value['booster_number']:d}.ubj")
        if "array" in value:
            return np.array(value["array"], value["dtype"]).reshape(value["shape"])
        return PARTS[value.pop("part")](**value) if "part" in value else value

    text = (folder / "model.json").read_bytes()
    if json.loads(text)["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{folder} was saved by a newer Liftline. Upgrade to read it.")
    stored = json.loads(text, object_hook=decode)
    learner = make_learner(stored["learner"], **stored["parameters"])
    if isinstance(stored["fitted"], AfterEncoding):
        encoder = stored["fitted"].encoder
        learner = WithSequence(learner, tuple(encoder.type_columns), tuple(encoder.days_columns))
    learner.arms_, learner.n_features_in_, learner.fitted_ = stored["arms"], stored["features"], stored["fitted"]
    return learner
