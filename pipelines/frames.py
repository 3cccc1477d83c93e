"""Frames as Parquet files."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

# Looking for repeats in any other column, such as ids, takes as long as writing it.
REPETITIVE = ["arm", "model", "reason", "segment", "wave"]


def save_frame(frame: pd.DataFrame, path: Path, compression: str = "snappy") -> None:
    frame.to_parquet(path, index=False, compression=compression, use_dictionary=REPETITIVE, write_statistics=False)


def parquet_writer(path: Path, schema: pa.Schema, compression: str = "snappy") -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, compression=compression, use_dictionary=REPETITIVE, write_statistics=False)


def copy_with(source: Path, path: Path, **labels: str) -> None:
    """Adds a column for each of `labels`, a part at a time."""
    file = pq.ParquetFile(source, pre_buffer=False)
    schema = pa.unify_schemas([file.schema_arrow, pa.schema(dict.fromkeys(labels, pa.large_string()))])
    with parquet_writer(path, schema) as writer:
        for batch in file.iter_batches(2**18):
            added = [pa.repeat(pa.scalar(label, pa.large_string()), len(batch)) for label in labels.values()]
            writer.write_batch(pa.record_batch([*batch.columns, *added], schema=schema))
