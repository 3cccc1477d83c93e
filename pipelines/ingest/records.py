"""Brings both forms of the campaign file to the same tables.

`records` has a row for each set of attributes: a person of `people` or `audience`, or a row of
`table`. `exposures` points at the record that describes the person today. `record_spans` says when each of
a person's earlier records held.
"""

from datetime import datetime

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import Connection, create_numbered, first_row
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.attributes import Attribute, typed_value
from liftline.pipelines.ingest.lookups import joins
from liftline.pipelines.ingest.people_history import is_history
from liftline.pipelines.ingest.strata import stratum_columns
from liftline.pipelines.readers.loading import OpenSource, insert_cast

# Only a table has several rows for one person, and only an audience stands beside a table.
RECORD_IDS = {"table": "source_row", "people": "person_key", "audience": "(-person_key)"}


def drop_repeats(con: Connection, source: OpenSource) -> int:
    """Drop rows delivered twice, and refuse rows that disagree about one person."""
    table = source.table
    # In a table, a person in two arms is for validation to judge.
    key = "person_id, wave, lower(arm)" if source.name == "table" else "person_id"
    if is_history(source):
        key = "person_id, valid_from"
    (repeats,) = first_row(con, f"select count(*) - count(distinct ({key})) from {table}")
    if repeats:
        con.execute(f"create or replace table {table} as {_distinct_rows(source)}")
        clashing = f"select person_id from {table} group by {key} having count(*) > 1"
        clashes, example = first_row(con, f"select count(*), min(person_id) from ({clashing})")
        if clashes:
            way_on = ", or name the 'wave' column" if source.name == "table" else ""
            if is_history(source):
                way_on = " and time, or give times that tell them apart"
            elif source.name == "people":
                way_on = ", or if there is one for each change, name the 'time' column"
            raise InputError(
                f"{source.files[0].path}: {clashes:,} ids, such as '{example}', have several rows "
                f"that differ. Keep one row per person{way_on}."
            )
    return int(repeats)


def _distinct_rows(source: OpenSource) -> str:
    if source.name != "table":
        return f"select distinct {', '.join(source.fields)} from {source.table}"
    others = ", ".join(name for name in source.fields if name != "arm")
    # Dropping copies must not tip which spelling of an arm is the commonest.
    spellings = f"select arm, row_number() over (order by count(*) desc, arm) as place from {source.table} group by arm"
    return f"""select {others}, arg_min(arm, place) as arm, min(source_row) as source_row
        from {source.table} left join ({spellings}) as spellings using (arm) group by {others}, lower(arm)"""


def is_known_by(as_of: datetime) -> str:
    """SQL for whether a logged row may take part in the run."""
    return f"(exposed_at is null or exposed_at < {timestamp(as_of)})"


def number_people(con: Connection, log: OpenSource, listed: list[OpenSource], as_of: datetime) -> None:
    """The table `everybody`, with a key for each id. Keys are in the order of the ids, and hold only for this run.

    The view `exposed` has the id of each logged or held-out row that has an arm.
    """
    logged = f"{log.table} where {is_known_by(as_of)}"
    con.execute(f"""
        create view exposed as
        select person_id from {logged} and arm is not null union all select person_id from held_out""")
    tables = (logged, "held_out", "ledger", *(source.table for source in listed))
    ids = " union all ".join(f"select person_id from {table}" for table in tables)
    create_numbered(con, "everybody", "person_key", f"select person_id from ({ids}) group by person_id", "person_id")


def create_records(
    con: Connection, described: list[OpenSource], lookups: list[OpenSource], attributes: list[Attribute]
) -> None:
    con.execute("create table attributes (attribute_id integer, name text, kind text)")
    for attribute in attributes:
        con.execute("insert into attributes values (?, ?, ?)", [attribute.id, attribute.name, attribute.kind])
    types = "".join(f", {each.column} {each.type}" for each in attributes)
    for table in ("typed", "earlier_typed"):
        con.execute(
            f"create table {table} (record_id bigint, person_key int, cluster_id text, in_audience bool {types})"
        )
    con.execute(
        "create table record_spans (person_key int, record_id bigint, valid_from timestamp, valid_until timestamp)"
    )
    if not described:
        con.execute("insert into typed select person_key, person_key, null, true from everybody")
    for source in described:
        rows = f"""select {RECORD_IDS[source.name]}::bigint as record_id, person_key, cluster_id,
                {source is described[-1]} as in_audience {_columns(attributes)}
            from {source.table} as given join everybody using (person_id) {joins(lookups)}"""
        _insert_typed(con, "typed", rows, source, attributes)


def add_earlier_rows(
    con: Connection, people: OpenSource, lookups: list[OpenSource], attributes: list[Attribute]
) -> None:
    """Of a dated history."""
    rows = f"""select record_id, person_key, cluster_id, false as in_audience {_columns(attributes)}
        from people_history {joins(lookups)} where record_id <> person_key"""
    _insert_typed(con, "earlier_typed", rows, people, attributes)


def _insert_typed(con: Connection, table: str, rows: str, source: OpenSource, attributes: list[Attribute]) -> None:
    values = "".join(f", {typed_value(source if source in each.sources else each.source, each)}" for each in attributes)
    insert_cast(con, table, f"record_id, person_key, cluster_id, in_audience {values}", rows, source.files[0].path)


def _columns(attributes: list[Attribute]) -> str:
    return "".join(f", {each.column}" for each in attributes)


def split_off_categories(con: Connection, attributes: list[Attribute]) -> None:
    """`records` has today's, and `all_records` the earlier ones too."""
    columns = (
        f"record_id, person_key, cluster_id, in_audience {_columns([a for a in attributes if a.kind != 'category'])}"
    )
    con.execute(f"""
        create view all_typed as from typed union all from earlier_typed;
        create view records as select {columns} from typed;
        create view all_records as select {columns} from all_typed;
        create table categories (record_id bigint, person_key int, attribute_id integer, level text)""")
    if categories := ", ".join(each.column for each in attributes if each.kind == "category"):
        con.execute(f"""
            insert into categories
            select record_id, person_key, substr(name, {len("attribute_") + 1}), level
            from all_typed unpivot (level for name in ({categories}))""")


def create_exposures(con: Connection, campaign: Campaign, log: OpenSource, described: list[OpenSource]) -> None:
    """Rows from after as-of stay, since a control may borrow its time from one. A person seen only then has no id."""
    matched = "source_row = record_id" if log in described else "everybody.person_key = records.person_key"
    con.execute(f"""
        create view exposures as
        select source_row, everybody.person_key, everybody.person_id, record_id, wave, exposed_at, arm, probability,
            outcome {stratum_columns(campaign, log)}
        from {log.table} as given
        left join everybody on given.person_id = everybody.person_id left join records on {matched};
        create table logged_parts (source_row bigint, part_id integer, value double)""")
    for part in range(len(campaign.outcome.columns)):
        con.execute(f"insert into logged_parts select source_row, {part}, part_{part} from {log.table}")
