"""Each person's number and value of the events that are too old for any feature, by type.

Only the search for leaking columns uses them. It finds a tier or a total far more often against a whole history.
"""

from datetime import datetime
from pathlib import Path

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import Connection, write_parquet
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.ingest.events import table_as_read
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource
from liftline.pipelines.readers.pushdown import TIMES, Pushdown
from liftline.pipelines.readers.time_range import TimeRange
from liftline.pipelines.readers.typed import TypedReader

NO_EVENTS = "select person_id, event_type, 0::bigint as times, event_value from no_events"


def write_earlier_events(con: Connection, campaign: Campaign, logs: list[OpenSource], path: Path) -> None:
    """The view `people` and the table `event_types` must exist."""
    parts = [NO_EVENTS]
    for log in logs if campaign.sources.people else ():
        if log.within:
            parts.append(_among_those_read(log, log.within.since))
            if pushdown := log.pushdown():
                parts.append(_left_on_the_server(con, log, pushdown, log.within))
    write_parquet(
        con,
        f"""select person_key, type_id, sum(times)::bigint as events, sum(event_value::decimal(28, 4))::double as value
        from ({" union all ".join(parts)}) as earlier join event_types using (event_type) join people using (person_id)
        group by person_key, type_id""",
        path,
    )


def _among_those_read(log: OpenSource, since: datetime) -> str:
    return f"""select person_id, event_type, 1::bigint as times, event_value
        from {table_as_read(log)} where event_at < {timestamp(since)}"""


def _left_on_the_server(con: Connection, log: OpenSource, pushdown: Pushdown, within: TimeRange) -> str:
    """The server adds them up. Its ids and types are then read as those of any row."""
    named = {name: field.column for name, field in log.fields.items()}
    keys = [column for name in ("person_id", "event_type") if (column := named[name])]
    totals = pushdown.totals(keys, named["event_value"], named.get("event_id"), str(named["event_at"]), within)
    fields = {name: log.fields[name] for name in ("person_id", "event_type", "event_value")}
    fields["times"] = Field(TIMES, "the server", casts.text, "bigint")
    reader = TypedReader(log.source, fields, totals.files, every_line=False)
    reader.create_table(con, table := f"{log.table}_totals")
    log.loader.insert_files(reader, table, numbered=False)
    value = "event_value" if totals.is_summed else "event_value * times"
    return f"select person_id, event_type, times, {value} as event_value from {table}"
