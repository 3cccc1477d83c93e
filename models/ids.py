"""Quick handling of millions of ids and labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def is_among(ids: pd.Series, others: pd.Series) -> np.ndarray:
    if not len(ids) or not len(others):
        return np.zeros(len(ids), bool)
    # Series.isin takes seconds on a few hundred thousand Arrow strings.
    wanted, known = (pa.array(each, pa.large_string()) for each in (ids, others))
    return np.asarray(pc.is_in(wanted, value_set=known))


def labels_at(labels: Sequence[str], places: np.ndarray) -> pd.Series:
    """As text, without a Python string for each row."""
    return pa.array(labels, pa.large_string()).take(places).to_pandas()
