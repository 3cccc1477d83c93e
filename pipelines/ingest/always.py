"""sources.always: the people whom marketing adds by hand. They join the audience, and leave every comparison."""

from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import Connection, first_row, read_parquet
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.frames import save_frame
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.matching import loose_id
from liftline.pipelines.ingest.people_history import is_history
from liftline.pipelines.readers.loading import OpenSource, load_ids
from liftline.pipelines.store.always import ALWAYS, always_file
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.ledger import Entry, ledger_folder

ALL_UNKNOWN = "None of the ids in sources.always is in the audience."


def load_always(con: Connection, campaign: Campaign, home: Path, audience: OpenSource, rows: str) -> list[OpenSource]:
    """Creates `always_listed`, with the ids as `rows` spell them. Anybody else joins the table of `audience`."""
    if not (source := campaign.sources.always):
        con.execute("create table always_listed (person_id text)")
        return []
    given = load_ids(con, home, "always", source, may_keep_none=True)
    _match(con, given, rows)
    ids, unknown = first_row(con, "select count(*), count(*) filter (person_id is null) from always_matches")
    con.execute(
        "create table always_listed as select distinct coalesce(person_id, id) as person_id from always_matches"
    )
    if unknown:
        _add_to_audience(con, audience)
        some = f"{unknown:,} of the {ids:,} ids in sources.always are not in the audience."
        given.notes.append(ALL_UNKNOWN if unknown == ids else f"{some} They are listed, with no columns or addresses.")
    return [given]


def doubt_unknown_ids(notes: list[str], accepted: list[str]) -> list[str]:
    way_on = "If they are another kind of id, correct that and run again. Approve only if they belong on the list."
    return [f"{ALL_UNKNOWN} {way_on}"] if ALL_UNKNOWN in notes and ALL_UNKNOWN not in accepted else []


def _match(con: Connection, given: OpenSource, rows: str) -> None:
    """An id that matches nobody as it is written is tried again without what a spreadsheet does to it."""
    known = f"(select distinct person_id from {rows}) as known"
    con.execute(f"""
        create table always_matches as
        with ids as (select distinct person_id as id from {given.table} where person_id is not null)
        select id, person_id from ids join {known} on id = person_id
        union all
        select id, person_id from (select id from ids anti join {known} on id = person_id) as unmatched
        left join {known} on {loose_id("id", ignore_case=False)} = {loose_id("person_id", ignore_case=False)}""")
    several = "select id from always_matches group by id having count(*) > 1"
    if example := first_row(con, f"select min(id) from ({several})")[0]:
        raise InputError(
            f"{given.files[0].path}: '{example}' could be any of several people, whose ids differ only in leading "
            "zeros or case. Write it as the audience does."
        )


def _add_to_audience(con: Connection, audience: OpenSource) -> None:
    """With every other column blank. In a log, that makes a row with no arm, which is no exposure."""
    columns = [name for name, *_ in con.execute(f"describe {audience.table}").fetchall()]
    own = {"person_id": "id", "source_row": "-row_number() over (order by id)"}
    if is_history(audience):
        # Any earlier time would move the history's start.
        (start,) = first_row(con, f"select min(valid_from) from {audience.table}")
        own["valid_from"] = timestamp(start.replace(tzinfo=UTC))
    values = ", ".join(f"{own.get(name, 'null')} as {name}" for name in columns)
    con.execute(f"insert into {audience.table} select {values} from always_matches where person_id is null")


def create_always_periods(con: Connection, campaign: Campaign, out: Path, earlier: list[Entry]) -> bool:
    """The table `always_periods`: whose logged sends are no draws, from `since` and before `until`. False if nobody's.

    Between two lists they are those of the list before, and of the next list that had the source, or else of today.
    So a later change to the source, which may follow from how people responded, rewrites no earlier experiment.
    """
    by_time: dict[datetime, list[str]] = defaultdict(list)
    for entry in earlier:
        path = ledger_folder(out) / entry.name / ALWAYS
        by_time[entry.as_of] += [read_parquet(path)] if path.exists() else []
    periods: list[tuple[datetime | None, datetime | None, list[str]]]
    if not campaign.sources.exposures:
        # A table has no times.
        periods = [(None, None, ["always_listed", *(table for tables in by_time.values() for table in tables)])]
    else:
        periods, until, following = [], None, ["always_listed"]
        for since in sorted(by_time, reverse=True):
            periods.append((since, until, by_time[since] + following))
            until, following = since, by_time[since] or following
        periods.append((None, until, following))
    con.execute("create table always_periods (person_id text, since timestamp, until timestamp)")
    if not (campaign.sources.always or any(by_time.values())):
        return False
    rows = (
        f"select person_id, {timestamp(since)} as since, {timestamp(until)} as until from {table}"
        for since, until, tables in periods
        for table in tables
    )
    con.execute(f"insert into always_periods select distinct * from ({' union all '.join(rows)})")
    return True


def write_always(con: Connection, campaign: Campaign, folder: RunFolder) -> None:
    """Without the forgotten. A list that is kept by hand fits in memory."""
    if campaign.sources.always:
        ids = con.execute("select person_id from always_listed semi join people using (person_id)").fetchall()
        with replacing(always_file(folder)) as scratch:
            save_frame(pd.DataFrame({"person_id": pd.Series(sorted(each for (each,) in ids), dtype="str")}), scratch)
