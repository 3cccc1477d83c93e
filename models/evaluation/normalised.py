"""The normalised Qini and AUUC of a model's predictions, for comparison with other tools."""

import numpy as np

from liftline.models.core.trial import CONTROL, Trial
from liftline.models.metrics.effects import best_tested, uplift_of
from liftline.models.metrics.normalised import auuc_normalised, qini_normalised
from liftline.models.metrics.ranking import rank_within


def normalised_areas(
    trial: Trial, predicted: np.ndarray, sign: int, fold: np.ndarray
) -> tuple[float | None, float | None]:
    """For a randomised trial with a yes/no outcome. Both are unweighted, so the rows of published lists stay out."""
    own = np.asarray(trial.list_number) == 0
    if not own.any():
        return None, None
    score, outcome = best_tested(sign * uplift_of(predicted), trial)[own], trial.outcome[own]
    ranked = (rank_within(score, fold[own]), trial.arm[own] != CONTROL, outcome if sign > 0 else 1 - outcome)
    return qini_normalised(*ranked), auuc_normalised(*ranked)
