"""causalml's, EconML's and stochtree's learners. They run in an environment of their own: see docs/benchmarks.md."""

from functools import partial

import numpy as np
from causalml.inference import meta
from causalml.inference.tree import UpliftRandomForestClassifier
from econml.dml import CausalForestDML
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder
from stochtree import BCFModel
from xgboost import XGBClassifier, XGBRegressor

TUNED = {"n_estimators": 200, "max_depth": 3, "learning_rate": 0.05, "min_child_weight": 20, "subsample": 0.8}


def _is_binary(outcome: np.ndarray) -> bool:
    return bool(np.isin(outcome, (0, 1)).all())


def _filled(features: np.ndarray) -> np.ndarray:
    """Not every peer takes blanks. Below all real values, a tree can still split them off."""
    return np.nan_to_num(features, nan=-999)


def meta_learner(letter: str, features, arm, outcome, audience) -> np.ndarray:
    binary = _is_binary(outcome)
    outcome_model = (XGBClassifier if binary else XGBRegressor)(**TUNED)
    learner = getattr(meta, f"Base{letter}{'Classifier' if binary else 'Regressor'}")
    if letter in "ST":
        return learner(outcome_model).fit(X=features, treatment=arm, y=outcome).predict(audience)

    def known(rows: int) -> dict:
        shares = np.bincount(arm)
        return {arm: np.full(rows, shares[arm] / (shares[0] + shares[arm])) for arm in range(1, len(shares))}

    effect_models = ["effect_learner"] if binary or letter == "R" else []
    first = "outcome_learner" if effect_models else "learner"
    model = learner(**{first: outcome_model}, **{name: XGBRegressor(**TUNED) for name in effect_models})
    model.fit(X=features, treatment=arm, y=outcome, p=known(len(arm)))
    return model.predict(audience, p=known(len(audience)))


def uplift_forest(features, arm, outcome, audience, trees: int = 50) -> np.ndarray:
    """It takes only a binary outcome, so an amount becomes whether there was any."""
    forest = UpliftRandomForestClassifier(control_name="0", n_estimators=trees, max_depth=6, n_jobs=-1, random_state=0)
    forest.fit(X=_filled(features), treatment=arm.astype(str), y=(outcome > 0).astype(int))
    return forest.predict(_filled(audience)) * outcome[outcome > 0].mean()


def causal_forest(features, arm, outcome, audience) -> np.ndarray:
    forest = CausalForestDML(
        model_y=XGBRegressor(**TUNED),
        model_t=DummyClassifier(),
        discrete_treatment=True,
        min_samples_leaf=max(20, len(arm) // 500),
        max_features=0.33,
        random_state=0,
    )
    return forest.fit(outcome, arm, X=_filled(features)).const_marginal_effect(_filled(audience))


def bayesian_causal_forest(features, arm, outcome, audience) -> np.ndarray:
    """A forest for each message. Short chains and fewer trees than the default keep it to seconds."""
    features, audience, uplift = _filled(features).astype(float), _filled(audience).astype(float), []
    for message in range(1, arm.max() + 1):
        rows, model = np.isin(arm, (0, message)), BCFModel()
        model.sample(
            features[rows],
            (arm[rows] > 0).astype(float),
            outcome[rows].astype(float),
            num_gfr=3,
            num_mcmc=60,
            general_params={"propensity_covariate": "none", "random_seed": 0},
            prognostic_forest_params={"num_trees": 50},
            treatment_effect_forest_params={"num_trees": 30},
        )
        uplift.append(model.predict(audience, np.ones(len(audience)), type="mean", terms="cate"))
    return np.column_stack(uplift)


def with_target_encoding(data) -> tuple[np.ndarray, np.ndarray]:
    """The features and the audience's, with each level's cross-fitted outcome and effects in place of its code."""
    codes, centred, shares = list(data.codes), data.outcome - data.outcome.mean(), np.bincount(data.arm) / len(data.arm)
    features, audience = ([np.delete(table, codes, axis=1)] for table in (data.features, data.audience))
    weighted = centred * (np.eye(len(shares))[data.arm] / shares).T
    for target in [centred, *(weighted[1:] - weighted[0])] if codes else []:
        encoder = TargetEncoder(target_type="continuous", cv=KFold(5, shuffle=True, random_state=0))
        features.append(encoder.fit_transform(data.features[:, codes], target))
        audience.append(encoder.transform(data.audience[:, codes]))
    return np.hstack(features), np.hstack(audience)


PEERS = {f"causalml {letter}": partial(meta_learner, letter) for letter in "STXR"} | {
    "causalml forest": uplift_forest,
    "EconML forest": causal_forest,
    "stochtree BCF": bayesian_causal_forest,
}
