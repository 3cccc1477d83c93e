"""Writes targets.csv, and lets it stand only if the written file passes its checks."""

from pathlib import Path

import numpy as np
import pandas as pd

from liftline.expectations.suite import Validator
from liftline.expectations.target_list import TARGET_LIST, count_faults, is_among
from liftline.pipelines.database import connect
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.files import replacing, sha256
from liftline.pipelines.run import Run
from liftline.pipelines.sources.population import load_suppressed

# What a spreadsheet would run. Phone numbers and ids such as -Mx3_a also start with a sign, but
# can call nothing, and must reach the CRM unchanged.
FORMULA_START = r"[=@+-]"
HARMLESS = r"[+-]([\w.@-]*|[\d ().-]*)"


def read_opt_outs(run: Run) -> pd.Series:
    """Read afresh for every list: people may have opted out since the run was ingested."""
    with connect() as con:
        load_suppressed(con, run)
        return con.execute("from suppressed").df()["person_id"].astype(str)


def suppressed_among(people: pd.Series, opt_outs: pd.Series) -> pd.Series:
    """The ids of `people` who opted out.

    Spreadsheets turn 007 into 7 and 7 into 7.0, so an opt-out that matches nobody as it is written
    is tried again without those differences, and without its case.
    """

    def loosely(ids: pd.Series) -> pd.Series:
        return ids.str.lower().str.replace(r"^0*(\d+)(\.0+)?$", r"\1", regex=True)

    cells, opt_outs = as_text(people), as_text(opt_outs.dropna())
    matched, unmatched = is_among(cells, opt_outs), opt_outs[~is_among(opt_outs, cells)]
    return people[matched | is_among(loosely(cells), loosely(unmatched)) if len(unmatched) else matched]


def read_targets(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def write_cells(frame: pd.DataFrame, path: Path) -> None:
    text = {name: as_text(frame[name]) for name in frame.select_dtypes("str")}
    frame.assign(**text).to_csv(path, index=False, float_format="%.6g", lineterminator="\n")


def write_targets(
    run: Run, targets: pd.DataFrame, assignments: pd.DataFrame, suppressed: pd.Series, limits: np.ndarray
) -> None:
    folder, arms, validator = run.dir, as_text(pd.Series(run.record.arms[1:])), Validator()
    drawn = assignments[["reason", "rank"]].assign(person_id=as_text(assignments["person_id"]))
    with replacing(folder / "targets.csv") as scratch:
        write_cells(targets, scratch)
        faults = count_faults(
            read_targets(scratch), drawn, as_text(suppressed), arms, limits, assignments["cost"].sum()
        )
        failures = validator.validate(TARGET_LIST, faults)
        with replacing(folder / "data_docs" / "list") as docs:
            validator.save_data_docs(docs)
        if failures:
            raise ValidationFailed(" ".join(failure.sentence for failure in failures))
    run.record.targets, run.record.targets_sha256 = len(targets), sha256(folder / "targets.csv")


def as_text(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.str.match(FORMULA_START) & ~cells.str.fullmatch(HARMLESS), "'" + cells)
