"""Who asked not to be contacted."""

import pandas as pd

from liftline.models.ids import is_among
from liftline.pipelines.cells import as_text
from liftline.pipelines.database import connect
from liftline.pipelines.run import Run
from liftline.pipelines.sources.population import load_suppressed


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
