"""Sums of the events by type and hour, from which validation tells a damaged export from an unusual week."""

from datetime import datetime, timedelta
from pathlib import Path

from liftline.pipelines.core.database import Connection, first_row, read_parquet, write_parquet
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.times import timestamp

EVENT_HOURS, COPIED_PEOPLE = "event_hours.parquet", "copied_people.parquet"
HOUR = "epoch_us(event_at) // 3600000000"
# As many as features.max_event_types allows.
MOST_TYPES = 200
ROWS_SEARCHED_FOR_REPEATS = 100_000
RECENT, FEWEST_CONVERTS, NEARLY_ALL = timedelta(days=7), 20, 0.9


def create_event_hours(con: Connection, cutoff: datetime) -> None:
    """The table `event_hours`, in one pass. models/diagnostics/event_days.py describes the sums."""
    con.execute(f"""
        create table event_hours as
        select event_type, hour, count(*) as events, count(event_value) as valued, count(size) as amounts,
            sum(size) as logs, sum(size * size) as squared_logs
        from (
            select event_type, {HOUR} as hour, event_value, ln(abs(nullif(event_value, 0))) as size
            from events where event_at < {timestamp(cutoff)})
        group by event_type, hour""")


def write_event_profile(con: Connection, events: Path, work: Path) -> None:
    """`events` is the raw table. Repeats are counted in a sample of people, which is larger for a rarer type."""
    con.execute(f"""
        create table profiled_types as
        select event_type, type_id, events // {ROWS_SEARCHED_FOR_REPEATS} + 1 as one_in
        from (
            select event_type, sum(events) as events, row_number() over (order by sum(events) desc, event_type) as place
            from event_hours group by event_type
        ) join event_types using (event_type)
        where place <= {MOST_TYPES} or event_type in (select event_type from outcome_events);

        create table distinct_events as
        select event_type, person_key, event_at, count(*) as times
        from {read_parquet(events)} join profiled_types using (type_id)
        where person_key % one_in = 0 group by event_type, person_key, event_at, event_value""")
    repeats = f"""
        select event_type, {HOUR} as hour, count(*) as different, count_if(times > 1) as repeated,
            count_if(times % 2 = 0 or times % 3 = 0) as multiples
        from distinct_events group by event_type, {HOUR}"""
    sums = ("events", "amounts", "logs", "squared_logs", "different", "repeated", "multiples")
    hours = f"""
        select event_type, hour, {", ".join(f"coalesce({name}, 0)::double as {name}" for name in sums)}
        from event_hours join profiled_types using (event_type)
        left join ({repeats}) as repeats using (event_type, hour)"""
    # However often true rows repeat, each has at most about an even chance of an even count.
    people = """
        select event_type, count(*) as people, count_if(odd = 0)::bigint as all_even,
            sum(pow(0.5::double, different)) as by_chance
        from (
            select event_type, count(*) as different, sum(times % 2) as odd
            from distinct_events group by event_type, person_key)
        where different >= 3 group by event_type"""
    for name, query in ((EVENT_HOURS, hours), (COPIED_PEOPLE, people)):
        with replacing(work / name) as scratch:
            write_parquet(con, query, scratch)


def count_converts_left_out(con: Connection, events: Path, cutoff: datetime) -> int:
    """The people with an outcome in the last week, if the audience is a segment that leaves such people out. Else 0."""
    converts, listed = first_row(
        con,
        f"""select count(*), count(record_id) from (
            select distinct person_key from {read_parquet(events)}
            join event_types using (type_id) join outcome_events using (event_type)
            where event_at >= {timestamp(cutoff - RECENT)}
        ) as converts left join (select person_key, record_id from records where in_audience) as listed
            using (person_key)""",
    )
    return converts - listed if converts - listed >= max(NEARLY_ALL * converts, FEWEST_CONVERTS) else 0
