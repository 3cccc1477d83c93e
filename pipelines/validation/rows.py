"""Reads a partition of the experiment, with or without its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from liftline.models.core.matrices import rows_at
from liftline.models.core.sampling import uniform_draw
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.store.always import STRATUM
from liftline.pipelines.store.dataset import read_features, read_frame, read_names
from liftline.pipelines.store.folder import RunFolder

TESTED_COLUMNS = [
    *("wave", "wave_number", "drawn_in_wave", "list_number", "stratum", "unit", "arm", "probability", "outcome"),
    *("in_two_arms", "is_open", "is_unknown_person", "comparable"),
]


def read_rows(partition: RunFolder) -> pd.DataFrame:
    """With each row's place in rows.parquet and, if its outcome is known, in training.parquet."""
    rows = read_frame(partition, "rows")
    training_row = rows["outcome"].notna().cumsum().astype(np.int32) - 1
    return rows.assign(row=np.arange(len(rows), dtype=np.int32), training_row=training_row)


def is_always(rows: pd.DataFrame) -> pd.Series:
    """Whether each was on its list through sources.always, and not through the draw."""
    return (rows["list_number"] > 0) & (rows["stratum"] == STRATUM)


def without_always(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~added].reset_index(drop=True) if (added := is_always(rows)).any() else rows


@dataclass(frozen=True)
class RowsWithFeatures:
    """A partition's rows, and the features of those that are `sampled`."""

    rows: pd.DataFrame
    features: np.ndarray

    @cached_property
    def places_by_wave(self) -> dict[str, np.ndarray]:
        return dict(self.rows.groupby("wave").indices)

    def of_waves(self, waves: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
        places = [self.places_by_wave[wave] for wave in waves if wave in self.places_by_wave]
        if len(places) == len(self.places_by_wave):
            return self.rows, self.features
        rows = self.rows.take(np.sort(np.concatenate([np.zeros(0, int), *places])))
        return rows, rows_at(self.features, rows["feature_row"][rows["sampled"]].to_numpy())


def with_features(
    catalog: list[Feature], most_rows: int, seed: str, given: tuple[RunFolder, pd.DataFrame]
) -> RowsWithFeatures:
    """Samples the rows with a known outcome, if there are more than `most_rows`."""
    partition, rows = given
    sampled = rows["outcome"].notna()
    if (share := most_rows / max(sampled.sum(), 1)) < 1:
        sampled &= uniform_draw(read_names(partition, rows), seed) < share
    return RowsWithFeatures(
        rows[TESTED_COLUMNS].assign(sampled=sampled, feature_row=sampled.cumsum().astype(np.int32) - 1),
        read_features(partition, rows["training_row"][sampled], catalog),
    )
