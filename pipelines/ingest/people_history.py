"""A dated sources.people, which has a row for each change."""

import re
from datetime import UTC, datetime

from liftline.pipelines.config.campaign import Features
from liftline.pipelines.config.sources import DatedPeople
from liftline.pipelines.core.catalog import is_named
from liftline.pipelines.core.database import Connection, first_row
from liftline.pipelines.core.times import local_midnight, timestamp
from liftline.pipelines.core.wording import listing, moment
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource

# An earlier record's id is its person's key plus a multiple of this.
KEYS = 2**32
# Such a column is filled in when the next row is written, so it tells of a change that was still to come.
ENDS_A_ROW = re.compile(
    r"(valid|effective)[ _]?(to|until|end)|is[ _]?(current|latest)|^current([ _]?(flag|row|record))?$", re.IGNORECASE
)


def time_field(source: object) -> dict[str, Field]:
    """To add to the fields of any source of people."""
    if not (isinstance(source, DatedPeople) and source.time):
        return {}
    return {"valid_from": Field(source.time, "sources.people.time", casts.required(casts.time), "timestamp")}


def is_history(source: OpenSource) -> bool:
    return "valid_from" in source.fields


def row_end_columns(people: OpenSource, features: Features) -> list[str]:
    """Those that must not be features."""
    names = [name for name in people.columns.values() if ENDS_A_ROW.search(name) and not is_named(name, features.allow)]
    if noted := [name for name in names if not is_named(name, features.exclude)]:
        people.notes.append(f"{people.files[0].path}: left out {listing(noted)}, for telling when a row was replaced.")
    return names


def drop_later_rows(con: Connection, people: OpenSource, as_of: datetime) -> None:
    con.execute(f"create or replace table {people.table} as {_before(people.table, as_of)}")
    if not con.execute(f"select 1 from {people.table} limit 1").fetchall():
        raise InputError(
            f"sources.people has no row before {moment(as_of)}. Give a later as-of, or remove its 'time' if that "
            "is only when the file was exported."
        )


def newest_rows(table: str, as_of: datetime) -> str:
    """A query for each person's last row before as-of."""
    return f"{_before(table, as_of)} qualify valid_from = max(valid_from) over (partition by person_id)"


def _before(table: str, as_of: datetime) -> str:
    return f"select * from {table} where valid_from < {timestamp(as_of)}"


def split_history(con: Connection, people: OpenSource, as_of: datetime) -> None:
    """Copies every row to `people_history`, and leaves each person's newest in the source's table."""
    con.execute(f"""
        create table people_history as
        select given.*, person_key, person_key
            + {KEYS} * (row_number() over (partition by person_key order by valid_from desc) - 1) as record_id
        from {people.table} as given join everybody using (person_id);
        create or replace table {people.table} as {newest_rows(people.table, as_of)}""")


def add_spans(con: Connection, people: OpenSource) -> datetime | None:
    """Fills `record_spans`, and returns the time from which the history describes people."""
    has_changes, has_times = first_row(
        con,
        f"select max(record_id) > {KEYS}, bool_or(valid_from <> {local_midnight('valid_from')}) from people_history",
    )
    if not has_changes:
        # Rows that are overwritten are no history: who has none from before a send would show who changed after it.
        people.notes.append("Nobody has two rows in sources.people, so its columns are treated as undated.")
        return None
    # A change with only the send's date may have come after the send.
    known_at = "valid_from" if has_times else "(valid_from + interval 86399 second)"
    start = first_row(con, f"select min({known_at}) from people_history")[0].replace(tzinfo=UTC)
    # Nothing was known of somebody before their first row, and so that span has no record.
    con.execute(f"""
        insert into record_spans
        select person_key, record_id, {known_at}, lead({known_at}) over (partition by person_key order by valid_from)
        from people_history
        union all
        select person_key, null, {timestamp(start)}, min({known_at}) from people_history group by person_key""")
    return start
