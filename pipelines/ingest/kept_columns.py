"""Makes a history of an undated sources.people out of what earlier runs kept, and finds what this run has to add."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from liftline.models.diagnostics.recoding import find_recoding, summarise
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection, fetch_frame, first_row, read_parquet, write_parquet
from liftline.pipelines.core.files import replacing, write_text
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.core.wording import listing
from liftline.pipelines.ingest.attributes import Attribute
from liftline.pipelines.ingest.cutoff import Cutoff
from liftline.pipelines.ingest.people_history import KEYS
from liftline.pipelines.readers.loading import OpenSource
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.people import (
    CHANGES,
    DESCRIPTION,
    KeptColumn,
    PeopleRecord,
    changes_of,
    pending_folder,
    read_people_records,
)

PEOPLE_COMPARED, CELLS_COMPARED = 20_000, 2_000_000
# A run's exports are taken a few hours after its as-of.
USUAL_DELAY = timedelta(days=1)


@dataclass(frozen=True)
class KeptHistory:
    attributes: list[Attribute]
    records: list[PeopleRecord]
    table: str
    """A row per person and record in which they changed. A cell is null until its column is recorded for them."""
    since: dict[Attribute, datetime]
    """When the record begins, for each column that has one in today's type, unit and coding."""
    recoded: list[Attribute]


def load_kept_history(
    con: Connection, out: Path, people: OpenSource, attributes: list[Attribute], as_of: datetime
) -> KeptHistory:
    """Fills `earlier_typed` and `record_spans`. As in the ledger, an attempt with the same as-of is not earlier."""
    earlier = [record for record in read_people_records(out) if max(record.as_of, record.taken_at) < as_of]
    history = _read_history(con, out, earlier, attributes, as_of, "kept_earlier")
    if names := [each.name for each in history.recoded]:
        people.notes.append(
            f"The type, unit or coding of {listing(names)} has changed since the last run. Past waves go by today's "
            "values, and no longer by those that were kept."
        )
    if history.since:
        values = "".join(f", {_as_it_was(each, each in history.since)}" for each in attributes)
        con.execute(f"""
            insert into earlier_typed select kept.record_id, person_key, cluster_id, false {values}
            from {history.table} as kept left join typed using (person_key);
            insert into record_spans select person_key, record_id, valid_from, valid_until from {history.table}""")
    return history


def write_pending_record(
    con: Connection, folder: RunFolder, earlier: KeptHistory, times: Cutoff, now: datetime
) -> None:
    """There is none if nothing changed, or if a run with a later as-of has left one. The view `people` must exist."""
    records, attributes = read_people_records(folder.out), earlier.attributes
    with replacing(pending_folder(folder)) as pending:
        pending.mkdir()
        if records and times.as_of < records[-1].as_of:
            return
        history = earlier
        if records != earlier.records:
            history = _read_history(con, folder.out, records, attributes, times.as_of, "kept_so_far")
        if write_parquet(con, _changes(history, attributes), pending / CHANGES):
            record = PeopleRecord(
                number=len(records) + 1,
                as_of=times.as_of,
                taken_at=max([_export_time(con, times, now), *(each.taken_at for each in records)]),
                columns={
                    column_key(each.name): KeptColumn(
                        field=each.column, kind=each.kind, is_new=each not in history.since
                    )
                    for each in attributes
                },
            )
            write_text(pending / DESCRIPTION, record.model_dump_json())


def _export_time(con: Connection, times: Cutoff, now: datetime) -> datetime:
    """A file read under an old as-of still has today's totals. The logs beside it show how recent it may be."""

    def newest(table: str, time: str) -> datetime:
        (found,) = first_row(con, f"select max({time}) from {table} where {time} < {timestamp(now)}")
        return (found or datetime.min).replace(tzinfo=UTC)

    last_send, last_event = newest("exposures", "exposed_at"), newest("events", "event_at")
    if last_send < times.cutoff and last_event < times.as_of + USUAL_DELAY:
        # The features of this run's own list are taken at the cut-off.
        return times.cutoff - timedelta(microseconds=1)
    return max(times.as_of, last_send, last_event)


def _read_history(
    con: Connection, out: Path, records: list[PeopleRecord], attributes: list[Attribute], as_of: datetime, table: str
) -> KeptHistory:
    series = {each: found for each in attributes if (found := _records_with(each, records))}
    retyped = [each for each, found in series.items() if found[-1].columns[column_key(each.name)].kind != each.kind]
    series = {each: found for each, found in series.items() if each not in retyped}
    if series:
        _create_versions(con, out, records, series, table)
    recoded = _find_recoded(con, list(series), table, (as_of - records[-1].as_of) / timedelta(days=1)) if series else []
    since = {each: found[0].taken_at for each, found in series.items() if each not in recoded}
    return KeptHistory(attributes, records, table, since, retyped + recoded)


def _records_with(attribute: Attribute, records: list[PeopleRecord]) -> list[PeopleRecord]:
    """From the last in which the column was new."""
    found: list[PeopleRecord] = []
    for record in records:
        if column := record.columns.get(column_key(attribute.name)):
            found = [record] if column.is_new else [*found, record]
    return found


def _create_versions(
    con: Connection, out: Path, records: list[PeopleRecord], series: dict[Attribute, list[PeopleRecord]], table: str
) -> None:
    def cell(record: PeopleRecord, attribute: Attribute) -> str:
        column = record.columns.get(column_key(attribute.name))
        is_in_series = column and record.number >= series[attribute][0].number
        return column.field if column and is_in_series else f"null::{attribute.type}"

    changes = " union all ".join(
        f"""select person_id, {record.number}::bigint as number, {timestamp(record.taken_at)} as valid_from
            {"".join(f", {cell(record, each)} as {each.column}" for each in series)}
        from {read_parquet(changes_of(out, record))}"""
        for record in records
    )
    so_far = "over (partition by person_key order by number)"
    con.execute(f"""
        create table {table} as
        select person_key, person_key + {KEYS} * number as record_id,
            valid_from, lead(valid_from) {so_far} as valid_until
            {"".join(f", last_value({each.column} ignore nulls) {so_far} as {each.column}" for each in series)}
        from ({changes}) as changes join everybody using (person_id)""")


def _find_recoded(con: Connection, attributes: list[Attribute], table: str, days: float) -> list[Attribute]:
    """A model that learnt from dollars must not score cents."""
    (people,) = first_row(con, "select count(*) from typed")
    step = people // min(PEOPLE_COMPARED, CELLS_COMPARED // len(attributes)) + 1
    pairs = (
        f"{_as_it_was(each, True)} as was_{each.column}, typed.{each.column} as {each.column}" for each in attributes
    )
    query = f"""select {", ".join(pairs)} from typed join {table} as kept using (person_key)
        where valid_until is null and person_key % {step} = 0"""
    sample, recoded = fetch_frame(con, query), []
    for each in attributes:
        was, now = (summarise(sample[name], each.kind) for name in (f"was_{each.column}", each.column))
        # A record of a column that had not been filled in yet would only hide today's values.
        if find_recoding(was, now, days) or was.filled < now.filled / 5:
            recoded.append(each)
    return recoded


def _changes(history: KeptHistory, attributes: list[Attribute]) -> str:
    cells = []
    for each in attributes:
        today = f"coalesce(typed.{each.column}, {_blank(each)})"
        changed = f"case when {today} is distinct from kept.{each.column} then {today} end"
        cells.append(f"{changed if each in history.since else today} as {each.column}")
    last = f"left join (from {history.table} where valid_until is null) as kept using (person_key)"
    return f"""
        select * from (
            select person_id, {", ".join(cells)}
            from typed join people using (person_key) {last if history.since else ""}
        ) where {" or ".join(f"{each.column} is not null" for each in attributes)} order by person_id"""


def _as_it_was(attribute: Attribute, is_recorded: bool) -> str:
    """SQL for a version's value. Until the column is recorded, that is today's."""
    kept, today = f"kept.{attribute.column}", f"typed.{attribute.column}"
    return (
        f"case when {kept} is null then {today} else nullif({kept}, {_blank(attribute)}) end" if is_recorded else today
    )


def _blank(attribute: Attribute) -> str:
    return "''" if attribute.kind == "category" else "'NaN'::double"
