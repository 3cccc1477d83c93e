"""How much of the outcome a single column gives away."""

import numpy as np

from liftline.models.binning import quantile_bins

MAX_OUTCOME_EXPLAINED = 0.75


def outcome_explained(column: np.ndarray, outcome_rank: np.ndarray) -> float:
    """Leave-one-out R-squared of the outcome's rank on a number, or on the one-hots of a category."""
    excess = outcome_rank - outcome_rank.mean()
    if column.shape[1] > 1:
        group = np.where(column.any(axis=1), column.argmax(axis=1) + 1, 0)
    else:
        # A rare outcome would hide inside one quantile of all rows.
        group = quantile_bins(column[:, 0], excess > 0)
    others = (np.bincount(group, excess)[group] - excess) / (np.bincount(group)[group] - 1).clip(1)
    return max(0.0, float(1 - np.sum((excess - others) ** 2) / np.sum(excess**2)))
