"""The event sources, each in a table of its own, and together as `events`."""

import difflib
from datetime import datetime
from pathlib import Path

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.config.sources import Events
from liftline.pipelines.core.catalog import column_key, is_named, type_code
from liftline.pipelines.core.database import Connection, first_row, literal, write_parquet
from liftline.pipelines.core.times import local_midnight, timestamp
from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.event_profile import create_event_hours
from liftline.pipelines.ingest.orders import order_fields
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource, numbered
from liftline.pipelines.readers.time_range import TimeRange
from liftline.pipelines.store.counts import Counts, as_counts

EVENT_COLUMNS = "person_id text, event_at timestamp, event_type text, event_value double"
ATTRIBUTE_COLUMNS = "person_id text, event_at timestamp, event_type text, attribute text, level text"


def open_events(con: Connection, campaign: Campaign, home: Path) -> list[OpenSource]:
    return [_open(con, home, name, source) for name, source in numbered("events", campaign.sources.events)]


def load_events(con: Connection, campaign: Campaign, logs: list[OpenSource], within: TimeRange | None) -> Counts:
    """A source's table is named as the source is. Counts the repeated rows of those that have an event id."""
    con.execute(f"create table no_events ({EVENT_COLUMNS}); create table event_attributes ({ATTRIBUTE_COLUMNS})")
    spelling: dict[str, str] = {}
    repeats = {}
    for log, source in zip(logs, campaign.sources.events, strict=True):
        log.within = within
        if source.event_id:
            log.load(table_as_read(log))
            repeats[f"repeated_rows_in_{log.name}"] = _drop_repeats(con, log)
        else:
            log.load_or_view(table_as_read(log))
        con.execute(f"create view {log.table} as select * from {table_as_read(log)} where {_in_range(log)}")
        for number, attribute in enumerate(source.attributes):
            name = spelling.setdefault(column_key(attribute), attribute)
            con.execute(f"""
                insert into event_attributes select person_id, event_at, event_type, {literal(name)}, level_{number}
                from {log.table} where level_{number} is not null""")
    tables = (f"select person_id, event_at, event_type, event_value from {log.table}" for log in logs)
    con.execute(f"create view events as {' union all '.join(['from no_events', *tables])}")
    _create_outcome_events(con, campaign.outcome)
    return as_counts(repeats)


def table_as_read(log: OpenSource) -> str:
    """With the rows from outside its time range: all those of a file, and a few of a server's."""
    return f"{log.table}_as_read"


def _in_range(log: OpenSource) -> str:
    return log.within.holds() if log.within else "true"


def _open(con: Connection, home: Path, name: str, source: Events) -> OpenSource:
    named = casts.label_key(literal(source.event)) if source.event else "null"
    fields = {
        # Web logs hold events of visitors who never signed in. They join to nobody.
        "person_id": Field(source.id, f"sources.{name}.id", casts.person_id),
        "event_at": Field(source.time, f"sources.{name}.time", casts.required(casts.time), "timestamp"),
        "event_type": Field(source.type, f"sources.{name}.type", casts.required(casts.folded_label), otherwise=named),
        "event_value": Field(source.value, f"sources.{name}.value", casts.money, "double"),
        **order_fields(name, source),
    }
    if source.event_id:
        fields["event_id"] = Field(source.event_id, f"sources.{name}.event_id", casts.text)
    for number, attribute in enumerate(source.attributes):
        fields[f"level_{number}"] = Field(attribute, f"sources.{name}.attributes", casts.folded_label)
    return OpenSource(con, home, name, source, fields)


def _drop_repeats(con: Connection, log: OpenSource) -> int:
    """Identical rows can be real. Only an id shows that one is a copy."""
    key, table = "event_id, event_type, person_id", table_as_read(log)
    repeated = f"select count(*) - count(distinct ({key})) from {table} where event_id is not null"
    (repeats,) = first_row(con, repeated)
    if repeats:
        (repeats,) = first_row(con, f"{repeated} and {_in_range(log)}")
        con.execute(f"""
            create or replace table {table} as
            select distinct * from {table} where event_id is not null
            union all from {table} where event_id is null""")
        clashing = f"select event_id from {table} where event_id is not null group by {key} having count(*) > 1"
        clashes, example = first_row(con, f"select count(*), min(event_id) from ({clashing})")
        if clashes:
            raise InputError(
                f"{log.files[0].path}: {clashes:,} event ids, such as '{example}', have several rows that "
                "differ. Keep one row for each, or remove 'event_id' if these are lines of one order."
            )
    return int(repeats)


def _create_outcome_events(con: Connection, outcome: Outcome) -> None:
    con.execute("create table outcome_events (part_id integer, event_type text, measure text, weight decimal(18, 8))")
    for number, (name, part) in enumerate(outcome.parts.items() if outcome.events else ()):
        con.execute(f"""
            insert into outcome_events
            select {number}, {casts.label_key(literal(name))} as event_type, {literal(part.measure)}, {part.weight}
            where event_type not in (select event_type from outcome_events)""")


def create_event_types(con: Connection, campaign: Campaign, cutoff: datetime) -> tuple[int, list[str]]:
    """Returns the number of events before the cut-off, and notes on outcome events that are not among them."""
    create_event_hours(con, cutoff)
    by_type = "select event_type, sum(valued) > 0, sum(events) from event_hours group by event_type"
    found = con.execute(by_type).fetchall()
    has_value = {name: valued for name, valued, _ in found}
    notes, types = _check_outcome_events(con, campaign.outcome, has_value), sorted(has_value)
    con.execute(
        f"""create table event_types as
        select unnest(range({len(types)}))::integer as type_id, unnest(?::varchar[]) as event_type,
            unnest(?::integer[]) as type_code, unnest(?::boolean[]) as is_excluded""",
        [types, list(map(type_code, types)), [is_named(name, campaign.features.exclude) for name in types]],
    )
    return sum(times for *_, times in found), notes


def _check_outcome_events(con: Connection, outcome: Outcome, has_value: dict[str, bool]) -> list[str]:
    """Refuses if the log lacks them all, or one looks misspelt."""
    wanted = dict(con.execute("select event_type, measure from outcome_events").fetchall())
    absent, others = sorted(wanted.keys() - has_value), sorted(has_value.keys() - wanted)
    for name in absent:
        if len(absent) == len(wanted) or difflib.get_close_matches(name, others, cutoff=0.85):
            raise InputError(
                f"The outcome '{name}' never occurs in sources.events. Correct outcome.events. {choices(name, others)}"
            )
    for name, measure in wanted.items() if outcome.weights else ():
        if measure == "sum" and has_value.get(name) is False:
            raise InputError(f"The outcome '{name}' has no values to add up. Give it the measure 'any' or 'count'.")
    return [f"The outcome event '{name}' never occurs in the log." for name in absent]


def write_events(con: Connection, campaign: Campaign, cutoff: datetime, path: Path) -> int:
    """The events of known people before the cut-off, person by person, which makes every later pass quick."""
    # Only what has values is carried through the sort.
    has_values = any(source.value for source in campaign.sources.events)
    return write_parquet(
        con,
        f"""select person_key, event_at, type_id, {"event_value" if has_values else "null::double as event_value"}
        from (
            select person_key, event_at, type_id {", event_value" if has_values else ""}
            from events join event_types using (event_type) join people using (person_id)
            where event_at < {timestamp(cutoff)} order by person_key
        )""",
        path,
    )


def any_has_dates_only(con: Connection, logs: list[OpenSource], cutoff: datetime) -> bool:
    before, timed = f"event_at < {timestamp(cutoff)}", f"event_at <> {local_midnight('event_at')}"

    def has(log: OpenSource, condition: str) -> bool:
        return bool(con.execute(f"select 1 from {log.table} where {condition} limit 1").fetchall())

    return any(has(log, before) and not has(log, f"{before} and {timed}") for log in logs)
