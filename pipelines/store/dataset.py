"""Reads what the build step wrote into the arrays that the models take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from liftline.models.core.sampling import HELD_OUT_FROM
from liftline.models.core.trial import Trial
from liftline.pipelines.config.policy import BEYOND_CAP, ORDER_MEASURES
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.frames import save_frame
from liftline.pipelines.store.folder import RunFolder

NAMES = ("person_id", "unit_name")
BATCH_CELLS = 5_000_000


@dataclass(frozen=True)
class Dataset:
    """The rows that passed validation."""

    rows: pd.DataFrame
    trial: Trial

    @property
    def position(self) -> np.ndarray:
        """Of each row's unit, in the order in which folds are taken."""
        return self.rows["position"].to_numpy()

    @property
    def held_out(self) -> np.ndarray:
        """Marks the rows that can always judge a model."""
        return self.position >= HELD_OUT_FROM


def read_catalog(folder: RunFolder) -> list[Feature]:
    return [Feature(**feature) for feature in folder.details("features")]


def read_frame(folder: RunFolder, name: str) -> pd.DataFrame:
    """Without the ids, which are large and seldom needed: see `read_names`."""
    file = pq.ParquetFile(folder.work / f"{name}.parquet")
    table = file.read([column for column in file.schema_arrow.names if column not in NAMES])
    return table.to_pandas(split_blocks=True, self_destruct=True)


def read_names(folder: RunFolder, rows: pd.DataFrame, column: str = "unit_name") -> pd.Series:
    """What draws are made from, since the number in `unit` holds only for this run."""
    return pq.ParquetFile(folder.work / "rows.parquet").read([column])[column].take(rows["row"].to_numpy()).to_pandas()


def write_frame(folder: RunFolder, name: str, frame: pd.DataFrame) -> None:
    with replacing(folder.work / f"{name}.parquet") as scratch:
        save_frame(frame, scratch, "lz4")


def read_dataset(folder: RunFolder, arms: list[str]) -> Dataset:
    rows = read_frame(folder, "valid")
    measures = [measure for measure in (*ORDER_MEASURES, BEYOND_CAP) if measure in rows]
    return Dataset(rows, replace(as_trial(rows, arms), orders=rows[measures].to_numpy(float) if measures else None))


def as_trial(rows: pd.DataFrame, arms: list[str]) -> Trial:
    return Trial.from_frame(rows.assign(wave=rows["draw"]), arms)


def read_features(folder: RunFolder, places: pd.Series, catalog: list[Feature] | None = None) -> np.ndarray:
    """The features of those rows of training.parquet, in rising order. A row's place is its `training_row`."""
    catalog = read_catalog(folder) if catalog is None else catalog
    matrix, filled = np.zeros((len(places), len(catalog)), np.float32, order="F"), 0
    for batch in feature_batches(folder, places, catalog):
        _fill(matrix[filled : filled + batch.num_rows], batch, catalog)
        filled += batch.num_rows
    return matrix


def map_features(
    folder: RunFolder,
    function: Callable[[np.ndarray], np.ndarray],
    places: pd.Series,
    catalog: list[Feature] | None = None,
) -> np.ndarray:
    """`function` of `read_features`, without holding them all."""
    catalog = read_catalog(folder) if catalog is None else catalog
    parts = [function(as_matrix(batch, catalog)) for batch in feature_batches(folder, places, catalog)]
    return np.concatenate(parts) if parts else function(np.zeros((0, len(catalog)), np.float32))


def batch_rows(catalog: list[Feature]) -> int:
    return BATCH_CELLS // max(len(catalog), 50)


def feature_batches(folder: RunFolder, places: pd.Series, catalog: list[Feature]) -> Iterator[pa.Table]:
    file, wanted, start = pq.ParquetFile(folder.training), np.asarray(places), 0
    assert (np.diff(wanted) > 0).all()
    present = set(file.schema_arrow.names)
    columns = ["outcome", *(feature.name for feature in catalog if feature.name in present)]
    for group in range(file.num_row_groups):
        size = file.metadata.row_group(group).num_rows
        first, end = np.searchsorted(wanted, [start, start + size])
        if first < end:
            table = file.read_row_group(group, columns)
            yield table if end - first == size else table.take(wanted[first:end] - start)
        start += size


def as_matrix(table: pa.Table | pa.RecordBatch, catalog: list[Feature]) -> np.ndarray:
    matrix = np.zeros((table.num_rows, len(catalog)), np.float32, order="F")
    _fill(matrix, table, catalog)
    return matrix


def _fill(matrix: np.ndarray, table: pa.Table | pa.RecordBatch, catalog: list[Feature]) -> None:
    """A category level that an older model knew, and that has since become rare, stays 0. So does a code."""
    largest, present = np.finfo(np.float32).max, set(table.column_names)
    for column, feature in zip(matrix.T, catalog, strict=True):
        if feature.name in present:
            with np.errstate(over="ignore"):
                column[:] = table[feature.name].to_numpy(zero_copy_only=False)
            column.clip(-largest, largest, out=column)


def levels_of(features: list[Feature], values: np.ndarray) -> pd.Series:
    """Each row's level, or a blank, from the columns of one category."""
    levels = pd.Series(index=range(len(values)), dtype=object)
    # The code comes last, and so names the level where the one-hots say only "other".
    for feature, column in zip(features, values.T, strict=True):
        names = {code: level for level, code in feature.codes.items()} if feature.codes else {1: feature.level}
        levels = pd.Series(column).map(names).astype(object).fillna(levels)
    return levels


def rows_to_compare_on(data: Dataset, kept: np.ndarray, is_memory_bound: bool) -> np.ndarray:
    """For judging learners by folds: all that have a comparison, or past the memory limit only those `kept`."""
    return kept if is_memory_bound else data.rows["comparable"].to_numpy()
