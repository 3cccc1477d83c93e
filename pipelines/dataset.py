"""Reads what the build step wrote into the arrays that the models take."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from liftline.models.trial import Trial
from liftline.pipelines.catalog import Feature
from liftline.pipelines.files import replacing
from liftline.pipelines.run import Run


@dataclass(frozen=True)
class Dataset:
    """The rows that passed validation."""

    rows: pd.DataFrame
    trial: Trial


def read_catalog(run: Run) -> list[Feature]:
    return [Feature(**feature) for feature in run.details("features")]


def read_frame(run: Run, name: str) -> pd.DataFrame:
    return pq.ParquetFile(run.work / f"{name}.parquet").read().to_pandas()


def write_frame(run: Run, name: str, frame: pd.DataFrame) -> None:
    with replacing(run.work / f"{name}.parquet") as scratch:
        frame.to_parquet(scratch, index=False)


def read_dataset(run: Run) -> Dataset:
    rows = read_frame(run, "valid")
    return Dataset(rows, as_trial(run, rows))


def as_trial(run: Run, rows: pd.DataFrame) -> Trial:
    return Trial.from_frame(rows.assign(wave=rows["draw"]), run.record.arms)


def read_features(run: Run, catalog: list[Feature] | None = None) -> np.ndarray:
    """The features of training.parquet. A row's place here is its `training_row`."""
    return as_matrix(
        pq.ParquetFile(run.dir / "training.parquet").read(), read_catalog(run) if catalog is None else catalog
    )


def as_matrix(table: pa.Table | pa.RecordBatch, catalog: list[Feature]) -> np.ndarray:
    """A category level that an older model knew, and that has since become rare, is 0."""
    matrix = np.zeros((table.num_rows, len(catalog)), np.float32, order="F")
    largest = np.finfo(np.float32).max
    for position, feature in enumerate(catalog):
        if feature.name in table.column_names:
            values = table[feature.name].to_numpy(zero_copy_only=False)
            matrix[:, position] = values.astype(float).clip(-largest, largest)
    return matrix
