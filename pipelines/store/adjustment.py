"""The columns in which the experiment's rows carry their regression adjustment from step to step."""

import numpy as np
import pandas as pd


def adjustment_column(arm: str) -> str:
    """An arm's name may hold any character."""
    return f"adjustment_{arm.encode().hex()}"


def read_adjustment(rows: pd.DataFrame, arms: list[str]) -> np.ndarray | None:
    """Rows by arms, or None if the run has nothing to adjust."""
    columns = list(map(adjustment_column, arms))
    return rows[columns].to_numpy(float) if columns[0] in rows else None
