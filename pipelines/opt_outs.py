"""Who asked not to be contacted."""

from pathlib import Path

import pandas as pd

from liftline.models.ids import is_among
from liftline.pipelines.cells import as_text
from liftline.pipelines.config.sources import People
from liftline.pipelines.database import connect
from liftline.pipelines.run import Run
from liftline.pipelines.sources.loading import load_ids


def read_opt_outs(run: Run) -> pd.Series:
    """Read afresh for every list: people may have opted out since the run was ingested."""
    source = run.campaign.sources.suppress
    return read_ids(run.home, "suppress", source) if source else pd.Series([], dtype=str)


def read_ids(home: Path, name: str, source: People) -> pd.Series:
    with connect() as con:
        return con.execute(f"from {load_ids(con, home, name, source).table}").df()["person_id"].astype(str)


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
