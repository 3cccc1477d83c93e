"""What the uplift goes with, in words: SHAP values by column."""

from typing import Any

import numpy as np
import pandas as pd

from liftline.models.explain.shapley import shap_values
from liftline.models.learners import Learner
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.store.dataset import levels_of

DRIVERS_SHOWN = 8
CLEAR_TREND = 0.5


def describe_drivers(model: Learner, features: np.ndarray, catalog: list[Feature]) -> dict[str, list[dict[str, Any]]]:
    """Per message, the columns that move its uplift most."""
    groups = columns_by_source(catalog)
    if not groups or not len(features):
        return {}
    rows, values = shap_values(model.predict, features, list(groups.values()))
    return {
        message: _largest_drivers(shap, features[rows], groups, catalog)
        for message, shap in zip(model.arms_[1:], values.transpose(2, 0, 1), strict=True)
    }


def columns_by_source(catalog: list[Feature]) -> dict[str, list[int]]:
    """A category's one-hots and code count as one column, and so does a sequence."""
    groups: dict[str, list[int]] = {}
    for number, feature in enumerate(catalog):
        name = feature.origin if feature.is_of_category or feature.family == "sequence" else feature.name
        groups.setdefault(name, []).append(number)
    return groups


def _largest_drivers(
    shap: np.ndarray, features: np.ndarray, groups: dict[str, list[int]], catalog: list[Feature]
) -> list[dict[str, Any]]:
    """`shap` is a table of groups by the rows of `features`."""
    sizes, drivers = np.abs(shap).mean(axis=1), []
    for group in np.argsort(-sizes, kind="stable")[:DRIVERS_SHOWN]:
        if sizes[group] > 0.01 * sizes.max():
            name, columns = list(groups.items())[group]
            trend = _trend(shap[group], features[:, columns], [catalog[column] for column in columns])
            drivers.append({"name": name, "size": float(sizes[group]), "trend": trend})
    return drivers


def _trend(shap: np.ndarray, values: np.ndarray, features: list[Feature]) -> str:
    if features[0].family == "category":
        ordered = pd.Series(shap).groupby(levels_of(features, values)).mean().sort_values(kind="stable").index
        return f"highest for {ordered[-1]}, lowest for {ordered[0]}" if len(ordered) > 1 else ""
    known = ~np.isnan(values[:, 0])
    if len(features) > 1 or not known.any() or not np.ptp(values[known, 0]) or not np.ptp(shap[known]):
        return ""
    correlation = np.corrcoef(np.unique(values[known, 0], return_inverse=True)[1], shap[known])[0, 1]
    if abs(correlation) < CLEAR_TREND:
        return "no one direction"
    more = "later" if features[0].measure == "date" else "more"
    return f"{more} goes with {'more' if correlation > 0 else 'less'} uplift"
