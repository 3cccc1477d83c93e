"""How much of the outcome a single column gives away."""

import numpy as np
import pandas as pd

from liftline.models.core.binning import quantile_bins

MAX_OUTCOME_EXPLAINED = 0.75


def outcome_explained(column: np.ndarray, outcome_rank: np.ndarray) -> float:
    """Leave-one-out R-squared of the outcome's rank on a number, or on a category's one-hots and code."""
    excess = outcome_rank - outcome_rank.mean()
    if column.shape[1] > 1:
        # A different number for each level.
        levels = sum(np.nan_to_num(values).astype(np.int64) * place for place, values in enumerate(column.T, 1))
        group = pd.factorize(levels)[0]
    else:
        # A rare outcome would hide inside one quantile of all rows.
        group = quantile_bins(column[:, 0], excess > 0)
    sums, size = np.bincount(group, excess), np.bincount(group)
    # A row's error against the others of its group is its distance from the group's mean, times n / (n - 1).
    squares = np.bincount(group, excess**2)
    errors = np.where(size > 1, (squares - sums**2 / size.clip(1)) * (size / (size - 1).clip(1)) ** 2, squares)
    return max(0.0, float(1 - errors.sum() / squares.sum()))
