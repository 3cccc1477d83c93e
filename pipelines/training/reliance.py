"""How far a model's scores depend on one column."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from liftline.models.learners import Learner

ROWS = 2000
# Of the typical uplift. Less than this changes few choices.
MATERIAL = 0.1
# Of the largest driver.
MAIN_DRIVER = 0.25


def relies_on(model: Learner, experiment: np.ndarray, audience: np.ndarray, places: list[int]) -> bool:
    """Whether the experiment's people score otherwise with the audience's values of those features.

    SHAP values on the audience would not show it: a column in cents may put everybody beyond the last split.
    """
    random = np.random.default_rng(0)
    rows = experiment[random.integers(len(experiment), size=ROWS)]
    uplift = model.predict(rows)
    rows[:, places] = audience[random.integers(len(audience), size=ROWS)][:, places]
    return bool(np.abs(model.predict(rows) - uplift).mean() > MATERIAL * np.abs(uplift).mean())


def was_a_driver(column: str, drivers: Mapping[str, list[dict[str, Any]]]) -> bool:
    """`drivers` has each message's, as `describe_drivers` gave them for an earlier list."""
    return any(
        driver["name"] == column and driver["size"] >= MAIN_DRIVER * of_message[0]["size"]
        for of_message in drivers.values()
        for driver in of_message
    )
