"""How much of the outcome a single column gives away."""

import numpy as np

from liftline.models.binning import quantile_bins


def outcome_explained(column: np.ndarray, outcome: np.ndarray) -> float:
    """Adjusted R-squared of the outcome on one column: a number, or the one-hots of a category."""
    if column.shape[1] > 1:
        group = np.where(column.any(axis=1), column.argmax(axis=1) + 1, 0)
    else:
        # A rare outcome would hide inside one quantile of all rows.
        group = quantile_bins(column[:, 0], outcome > outcome.mean())
    size = np.bincount(group)
    spare_rows = len(outcome) - np.count_nonzero(size)
    if spare_rows < len(outcome) / 2 or outcome.min() == outcome.max():
        return 0.0
    residual = outcome - (np.bincount(group, outcome) / size.clip(1))[group]
    return max(0.0, float(1 - residual @ residual / spare_rows / outcome.var(ddof=1)))
