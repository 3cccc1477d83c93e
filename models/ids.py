"""Comparing sets of ids."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def is_among(ids: pd.Series, others: pd.Series) -> np.ndarray:
    # Series.isin takes seconds on a few hundred thousand Arrow strings.
    wanted, known = (pa.array(each, pa.large_string()) for each in (ids, others))
    return np.asarray(pc.is_in(wanted, value_set=known))
