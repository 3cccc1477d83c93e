"""scores.parquet: a row for each person and arm other than control."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def order_columns(measures: Sequence[str]) -> list[str]:
    """Where costs depend on orders: each measure as expected under the row's arm, and under control."""
    return [column for measure in measures for column in (measure, f"baseline_{measure}")]


def as_order_columns(orders: np.ndarray, measures: Sequence[str]) -> dict[str, np.ndarray]:
    """From a table of people by arms by measures."""
    others = orders.shape[1] - 1
    values = [
        each for by_arm in orders.transpose(2, 0, 1) for each in (by_arm[:, 1:].ravel(), by_arm[:, 0].repeat(others))
    ]
    return dict(zip(order_columns(measures), values, strict=True))


def expected_orders(scores: pd.DataFrame, measures: Sequence[str], people: int) -> np.ndarray:
    """People by arms by measures, control first. `scores` has its rows in the file's order."""
    values = scores[order_columns(measures)].to_numpy(float)
    by_arm = values.reshape(people, len(scores) // max(people, 1), len(measures), 2)
    return np.concatenate([by_arm[:, :1, :, 1], by_arm[..., 0]], axis=1)
