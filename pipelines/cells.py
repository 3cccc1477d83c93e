"""Users' text in files: cells that stay text in a spreadsheet, and safe file names."""

import re
from pathlib import Path

import pandas as pd

# What a spreadsheet would run. Phone numbers and ids such as -Mx3_a also start with a sign, but
# can call nothing, and must reach the CRM unchanged.
FORMULA_START = r"[=@+-]"
HARMLESS = r"[+-]([\w.@-]*|[\d ().-]*)"


def as_text(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.str.match(FORMULA_START) & ~cells.str.fullmatch(HARMLESS), "'" + cells)


def read_cells(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def write_cells(frame: pd.DataFrame, path: Path) -> None:
    text = {name: as_text(frame[name]) for name in frame.select_dtypes("str")}
    frame.assign(**text).to_csv(path, index=False, float_format="%.6g", lineterminator="\n")


def file_stems(labels: list[str]) -> dict[str, str]:
    """A safe name for each label's file, and a different one for each."""
    plain = [re.sub(r"\W+", "-", label.lower()).strip("-")[:40] or "list" for label in labels]
    return {
        label: stem if plain.count(stem) == 1 else f"{stem}.{number}"
        for number, (label, stem) in enumerate(zip(labels, plain, strict=True), 1)
    }
