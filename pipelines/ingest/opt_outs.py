"""Matches the ids in an opt-out file with people."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from liftline.models.core.ids import is_among
from liftline.pipelines.config.sources import People
from liftline.pipelines.core.cells import from_text_cell
from liftline.pipelines.core.database import connect
from liftline.pipelines.ingest.matching import loose_id
from liftline.pipelines.readers.loading import load_ids
from liftline.pipelines.readers.where import refuse_doubtful


def read_ids(home: Path, name: str, source: People) -> pd.Series:
    with connect() as con:
        ids = load_ids(con, home, name, source)
        refuse_doubtful(ids.unmatched)
        return con.execute(f"from {ids.table}").df()["person_id"].astype(str)


def opted_out(people: str, opt_outs: str) -> str:
    """A query for each `person_id` of `people` who is in `opt_outs`, with the id as it is written there, `opt_out`.

    Spreadsheets turn 007 into 7 and 7 into 7.0, so an opt-out that matches nobody as it is written
    is tried again without those differences, and without its case.
    """
    exact, loose = from_text_cell("person_id"), loose_id("id", ignore_case=True)
    return f"""
        with audience_ids as (select person_id, {exact} as id from {people}),
        opt_out_ids as (select person_id as opt_out, {exact} as id from {opt_outs})
        select person_id, opt_out from audience_ids join opt_out_ids using (id)
        union all
        select person_id, opt_out from audience_ids join (
            select opt_out, {loose} as loose_id from opt_out_ids anti join audience_ids using (id)
        ) as unmatched on {loose} = loose_id"""


def suppressed_among(people: pd.Series, opt_outs: pd.Series) -> pd.Series:
    with connect() as con:
        for name, ids in (("people", people), ("opt_outs", opt_outs)):
            con.register(name, pa.table({"person_id": pa.array(ids, pa.large_string())}))
        return people[is_among(people, con.execute(opted_out("people", "opt_outs")).df()["person_id"].astype(str))]
