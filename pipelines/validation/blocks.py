"""Sorts an experiment's rows into blocks, and finds those that have a comparison.

Arms are only ever compared within a block: a wave, one intake of a standing holdout, or a stratum. A row's block
is numbered in its column `draw`.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftline.expectations.wave_statistics import BLOCK_KEYS
from liftline.models.core.parts import Parts
from liftline.models.core.trial import CONTROL, control_first
from liftline.models.metrics.effects import MIN_UNITS_PER_ARM
from liftline.pipelines.store.record import Wave
from liftline.pipelines.validation.evidence import effective_size

SMALL_STRATUM = 200


@dataclass(frozen=True)
class Cells:
    """A table of blocks by arms, control first."""

    blocks: int
    arms: list[str]

    def of(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row's place in it, counted along the arms."""
        code, labels = pd.factorize(rows["arm"])
        return rows["draw"].to_numpy(np.int64) * len(self.arms) + pd.Index(self.arms).get_indexer(labels)[code]

    def count(self, places: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(places, values, self.blocks * len(self.arms)).reshape(self.blocks, -1)


def with_pooled_strata(parts: Parts[pd.DataFrame]) -> Parts[pd.DataFrame]:
    """Small strata with the same split are as good as one block. Alone, a matched pair would show no variance."""
    counts = pd.concat(parts.collect(lambda rows: rows.groupby([*BLOCK_KEYS, "arm"]).size()))
    sizes = counts.groupby([*BLOCK_KEYS, "arm"]).sum().unstack(fill_value=0)
    pool = np.unique(sizes.div(sizes.sum(axis=1), axis=0).round(9), axis=0, return_inverse=True)[1]
    blocks, is_small = sizes.index, sizes.sum(axis=1).to_numpy() < SMALL_STRATUM

    def pooled(rows: pd.DataFrame) -> pd.DataFrame:
        block = _block_numbers(rows, blocks)
        return rows.assign(stratum=rows["stratum"].mask(is_small[block] & (rows["list_number"] == 0), -1 - pool[block]))

    return parts.map(pooled)


def count_by_block(parts: Parts[pd.DataFrame]) -> pd.DataFrame:
    """A row per block and arm."""

    def count(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.groupby([*BLOCK_KEYS, "arm"]).agg(
            wave=("wave", "first"),
            people=("outcome", "size"),
            known=("outcome", "count"),
            open=("is_open", "sum"),
            overlapping=("overlaps_next", "sum"),
            standing=("is_standing", "sum"),
            first=("exposed_at", "min"),
            last=("exposed_at", "max"),
        )

    counts = pd.concat(parts.collect(count))
    aggregations = dict.fromkeys(counts, "sum") | {"wave": "first", "first": "min", "last": "max"}
    return counts.groupby([*BLOCK_KEYS, "arm"]).agg(aggregations)


def describe_waves(block_counts: pd.DataFrame, control: str) -> list[Wave]:
    return [
        Wave(
            wave=counts["wave"].iloc[0],
            people=counts["people"].groupby("arm").sum().to_dict(),
            waiting=counts["people"].sum() - counts["known"].sum(),
            overlapping=counts["overlapping"].sum(),
            standing=bool(counts["standing"].sum()),
            effective_size=effective_size(counts, control),
        )
        for _, counts in block_counts.groupby("wave_number")
    ]


def cells_of(block_counts: pd.DataFrame, control: str) -> Cells:
    arms = control_first(block_counts.index.get_level_values("arm").to_series(), control)
    return Cells(len(block_counts.index.droplevel("arm").unique()), arms)


def with_blocks(parts: Parts[pd.DataFrame], block_counts: pd.DataFrame) -> Parts[pd.DataFrame]:
    """With the number of each row's block in `draw`, and that of its `period`."""
    blocks = block_counts.index.droplevel("arm").unique()
    # Waves that start on one day, or have no times, are not one after another.
    starts = block_counts["first"].groupby("wave_number").min().dt.floor("D")
    period = pd.factorize(starts, sort=True)[0].astype(np.int32)
    return parts.map(
        lambda rows: rows.assign(
            draw=_block_numbers(rows, blocks).astype(np.int32), period=period[rows["wave_number"] - 1]
        )
    )


def with_comparable(parts: Parts[pd.DataFrame], cells: Cells) -> Parts[pd.DataFrame]:
    """`comparable` rows have a known outcome, a chance of another arm, and both sides present in their block."""

    def usable(rows: pd.DataFrame) -> pd.Series:
        return rows["outcome"].notna() & (rows["probability"] < 1)

    def count_units(rows: pd.DataFrame) -> np.ndarray:
        counted = usable(rows)
        units = rows["unit"][counted].groupby(cells.of(rows)[counted]).nunique()
        return cells.count(units.index.to_numpy(), units.to_numpy())

    enough = parts.sum(count_units) >= MIN_UNITS_PER_ARM
    enough &= enough[:, [CONTROL]] & enough[:, 1:].any(axis=1, keepdims=True)
    return parts.map(lambda rows: rows.assign(comparable=usable(rows) & enough.ravel()[cells.of(rows)]))


def with_a_comparison(parts: Parts[pd.DataFrame], cells: Cells) -> Parts[pd.DataFrame]:
    """The comparable rows, and all those of published lists: a budget applies to a list's whole audience."""
    return with_comparable(parts, cells).map(lambda rows: rows[rows["comparable"] | (rows["list_number"] > 0)])


def _block_numbers(rows: pd.DataFrame, blocks: pd.Index) -> np.ndarray:
    grouped = rows.groupby(BLOCK_KEYS)
    return blocks.get_indexer(grouped.size().index)[grouped.ngroup()]
