"""The one-model learner: outcome given features and arm, scored once per arm."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import xgboost
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge

from liftline.models.trial import Trial

FORMAT_VERSION = 1


class OneModel(BaseEstimator):
    """One XGBoost model with the arm as a feature.

    Boosting starts from an additive fit of wave and arm. The trees would otherwise shrink a small
    average effect to nothing, and credit an arm with the good weeks that it happened to run in.
    """

    def __init__(self, trees: int = 200, depth: int = 4, rate: float = 0.05, seed: int = 0) -> None:
        self.trees = trees
        self.depth = depth
        self.rate = rate
        self.seed = seed

    def fit(self, features: np.ndarray, trial: Trial) -> OneModel:
        self.arms_ = list(trial.arms)
        # Weights make the arm independent of wave and features, and leave each arm's size alone.
        weight = trial.weight * (np.bincount(trial.arm) / np.bincount(trial.arm, trial.weight).clip(1))[trial.arm]
        start = _additive_margins(trial, weight)
        self.arm_margins_ = np.average(start, axis=0, weights=np.bincount(trial.wave))
        data = xgboost.QuantileDMatrix(
            self._with_arm(features, trial.arm),
            label=trial.outcome,
            weight=weight,
            base_margin=start[trial.wave, trial.arm],
            max_bin=64,
        )
        settings = {
            "objective": "binary:logistic" if trial.is_binary else "reg:squarederror",
            "base_score": 0.5,
            "max_depth": self.depth,
            "learning_rate": self.rate,
            # In units of curvature: p(1 - p) a row for a binary outcome, 1 for an amount.
            "min_child_weight": 20 if trial.is_binary else 100,
            "subsample": 0.8,
            "max_bin": 64,
            "seed": self.seed,
        }
        self.booster_ = xgboost.train(settings, data, self.trees)
        return self

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The expected outcome of each row under each arm, control first."""
        rows = len(features)
        return np.column_stack(
            [
                self.booster_.inplace_predict(
                    self._with_arm(features, np.full(rows, arm)), base_margin=np.full(rows, margin)
                )
                for arm, margin in enumerate(self.arm_margins_)
            ]
        ).astype(float)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.booster_.save_model(folder / "booster.ubj")
        state = {
            "format_version": FORMAT_VERSION,
            "parameters": self.get_params(),
            "arms": self.arms_,
            "arm_margins": self.arm_margins_.tolist(),
        }
        (folder / "model.json").write_text(json.dumps(state, indent=2))

    @classmethod
    def load(cls, folder: Path) -> OneModel:
        state = json.loads((folder / "model.json").read_text())
        if state["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{folder} was saved by a newer Liftline. Upgrade to read it.")
        model = cls(**state["parameters"])
        model.arms_ = state["arms"]
        model.arm_margins_ = np.array(state["arm_margins"])
        model.booster_ = xgboost.Booster(model_file=folder / "booster.ubj")
        return model

    def _with_arm(self, features: np.ndarray, arm: np.ndarray) -> np.ndarray:
        # With several messages, a column for control lets one split serve them all.
        flagged = np.arange(0 if len(self.arms_) > 2 else 1, len(self.arms_))
        return np.hstack([features, arm[:, None] == flagged], dtype=np.float32)


def _additive_margins(trial: Trial, weight: np.ndarray) -> np.ndarray:
    """Wave level plus arm effect, on the booster's scale, as a table of waves by arms."""
    size, total = trial.cell_sums(weight), trial.cell_sums(weight * trial.outcome)
    wave, arm = np.indices(size.shape).reshape(2, -1)
    design = sparse.hstack([sparse.eye(size.shape[0]).tocsr()[wave], sparse.eye(size.shape[1]).tocsr()[arm]])
    if trial.is_binary:
        logistic = LogisticRegression(solver="newton-cholesky").fit(
            sparse.vstack([design, design]),
            np.repeat([1, 0], size.size),
            sample_weight=np.append(total, (size - total).clip(0)),
        )
        return logistic.decision_function(design).reshape(size.shape)
    means = np.divide(total, size, out=np.zeros(size.shape), where=size > 0)
    return Ridge().fit(design, means.ravel(), sample_weight=size.ravel()).predict(design).reshape(size.shape)
