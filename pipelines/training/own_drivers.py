"""What moved one person's uplift: their SHAP values, each with their own value of that column."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from liftline.models.explain.shapley import shap_values_of
from liftline.models.learners import Learner
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.store.dataset import levels_of
from liftline.pipelines.training.drivers import columns_by_source

DRIVERS_SHOWN = 5


@dataclass(frozen=True)
class Driver:
    feature: str
    value: float | str | None
    """None is a blank."""
    typical: float | str | None
    """The audience's median, or its commonest level."""
    uplift: float
    """How far it moves the person's uplift from the audience's average."""


def own_drivers(
    model: Learner, catalog: list[Feature], arm: str, person: np.ndarray, audience: np.ndarray
) -> list[Driver]:
    """The largest first. `person` is one row of features, and `audience` a sample of everybody's."""
    groups = columns_by_source(catalog)
    if not groups:
        return []
    values = shap_values_of(model.predict, person, audience, list(groups.values()))[:, model.arms_[1:].index(arm)]
    drivers = []
    for (name, columns), uplift in zip(groups.items(), values, strict=True):
        if abs(uplift) > 0.01 * np.abs(values).max():
            features = [catalog[column] for column in columns]
            own, typical = (_value(features, rows[:, columns]) for rows in (person[None], audience))
            drivers.append(Driver(name, own, typical, float(uplift)))
    return sorted(drivers, key=lambda driver: -abs(driver.uplift))[:DRIVERS_SHOWN]


def _value(features: list[Feature], rows: np.ndarray) -> float | str | None:
    """The typical one among `rows`, as the user's data has it."""
    if features[0].family == "category":
        return next(iter(levels_of(features, rows).mode()), None)
    if features[0].family == "sequence":
        return f"{np.median(np.isfinite(rows).sum(axis=1)) // 2:.0f} events"
    if not len(known := rows[~np.isnan(rows)]):
        return None
    median = float(f"{np.quantile(known, 0.5, method='lower'):.7g}")
    return str(date(1970, 1, 1) + timedelta(days=median)) if features[0].measure == "date" else median
