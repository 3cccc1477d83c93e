"""Frames as Parquet files."""

from pathlib import Path

import pandas as pd

# Looking for repeats in any other column, such as ids, takes as long as writing it.
REPETITIVE = ["arm", "model", "reason", "segment", "wave"]


def save_frame(frame: pd.DataFrame, path: Path, compression: str = "snappy") -> None:
    frame.to_parquet(path, index=False, compression=compression, use_dictionary=REPETITIVE, write_statistics=False)
