"""Users' text in files: cells that stay text in a spreadsheet, and safe file names."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from liftline.pipelines.database import connect, identifier, literal

# What a spreadsheet would run. Phone numbers and ids such as -Mx3_a also start with a sign, but
# can call nothing, and must reach the CRM unchanged.
FORMULA_STARTS = ("=", "@", "+", "-")
HARMLESS = r"[+-]([\w.@-]*|[\d ().-]*)"


def as_text(cells: pd.Series) -> pd.Series:
    suspect = cells.str.startswith(FORMULA_STARTS)
    return cells.mask(suspect & ~cells.str.fullmatch(HARMLESS), "'" + cells) if suspect.any() else cells


def read_cells(path: Path, columns: Sequence[str] = ()) -> pd.DataFrame:
    """All columns, unless some are named."""
    text = csv.ConvertOptions(default_column_type=pa.large_string(), include_columns=columns)
    return csv.read_csv(path, None, csv.ParseOptions(newlines_in_values=True), text).to_pandas()


def write_cells(frame: pd.DataFrame, path: Path) -> None:
    text = {name: as_text(frame[name]) for name in frame.select_dtypes("str")}
    shown = {name: f"printf('%.6g', {identifier(name)})" for name in frame.select_dtypes("float")}
    shown |= {name: f"nullif({identifier(name)}, '')" for name in text}
    columns = ", ".join(f"{shown.get(name, identifier(name))} as {identifier(name)}" for name in frame)
    with connect(memory_limit="1GiB", threads=2) as con:
        con.register("cells", pa.Table.from_pandas(frame.assign(**text), preserve_index=False))
        con.execute(f"copy (select {columns} from cells) to {literal(path)} (format csv, compression none)")


def file_stems(labels: list[str]) -> dict[str, str]:
    """A safe name for each label's file, and a different one for each."""
    plain = [re.sub(r"\W+", "-", label.lower()).strip("-")[:40] or "list" for label in labels]
    return {
        label: stem if plain.count(stem) == 1 else f"{stem}.{number}"
        for number, (label, stem) in enumerate(zip(labels, plain, strict=True), 1)
    }
