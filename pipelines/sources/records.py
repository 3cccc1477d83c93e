"""Brings both forms of the campaign file to the same tables.

`records` has a row for each set of attributes: a person of `people` or `audience`, or a row of
`table`. `exposures` points at the record that described the person.
"""

from liftline.pipelines.database import Connection, first_row
from liftline.pipelines.errors import InputError
from liftline.pipelines.sources.attributes import Attribute, typed_value
from liftline.pipelines.sources.loading import OpenSource, explained
from liftline.pipelines.sources.lookups import joins
from liftline.pipelines.sources.sends import LEDGER_COLUMNS


def drop_repeats(con: Connection, source: OpenSource) -> int:
    """Drop rows delivered twice, and refuse rows that disagree about one person."""
    table = source.table
    # In a table, a person in two arms is for validation to judge.
    key = "person_id, wave, arm" if source.name == "table" else "person_id"
    (repeats,) = first_row(con, f"select count(*) - count(distinct ({key})) from {table}")
    if repeats:
        con.execute(f"create or replace table {table} as select distinct * from {table}")
        clashes = con.execute(f"select person_id from {table} group by {key} having count(*) > 1 order by 1").fetchall()
        if clashes:
            per_wave = ", or name the 'wave' column" if source.name == "table" else ""
            raise InputError(
                f"{source.files[0].path}: {len(clashes):,} ids, such as '{clashes[0][0]}', have several rows "
                f"that differ. Keep one row per person{per_wave}."
            )
    return int(repeats)


def number_people(con: Connection, tables: list[str]) -> None:
    """The table `everybody`, with a key for each id. Keys are in the order of the ids, and hold only for this run."""
    ids = " union all ".join(f"select person_id from {table}" for table in tables)
    con.execute(f"""
        create table everybody as
        select (row_number() over (order by person_id))::int as person_key, person_id
        from ({ids}) group by person_id""")


def create_records(
    con: Connection, described: list[OpenSource], lookups: list[OpenSource], attributes: list[Attribute]
) -> None:
    con.execute("create table attributes (attribute_id integer, name text, kind text)")
    for attribute in attributes:
        con.execute("insert into attributes values (?, ?, ?)", [attribute.id, attribute.name, attribute.kind])
    types = "".join(f", {a.column} {'text' if a.kind == 'category' else 'double'}" for a in attributes)
    con.execute(f"create table records (record_id bigint, person_key int, cluster_id text, in_audience bool {types})")
    if not described:
        con.execute("insert into records select person_key, person_key, null, true from everybody")
    for position, source in enumerate(described):
        values = "".join(
            f", {typed_value(each.source if each.source in lookups else source, each)}" for each in attributes
        )
        record_id = "-1 - given.rowid" if position else "given.rowid"
        with explained(source.files[0].path):
            con.execute(f"""
                insert into records
                select {record_id}, person_key, cluster_id, {source is described[-1]} {values}
                from {source.table} as given join everybody using (person_id) {joins(lookups)} order by person_key""")

    con.execute("create table categories (record_id bigint, person_key int, attribute_id integer, level text)")
    if categories := [attribute for attribute in attributes if attribute.kind == "category"]:
        ids, columns = [each.id for each in categories], ", ".join(each.column for each in categories)
        con.execute(f"""
            insert into categories
            from (select record_id, person_key, unnest({ids}), unnest([{columns}]) as level from records)
            where level is not null""")
        for each in categories:
            con.execute(f"alter table records drop {each.column}")


def create_exposures(con: Connection, assignments: OpenSource, outcome_columns: int) -> None:
    matched = "given.rowid = record_id" if assignments.name == "table" else "everybody.person_key = records.person_key"
    con.execute(f"""
        create table exposures as
        select everybody.*, record_id, wave, exposed_at, arm, probability, outcome, {", ".join(LEDGER_COLUMNS)},
            case when wave is null then timezone('UTC', exposed_at)::date end as local_date,
            given.rowid as source_row
        from {assignments.table} as given join everybody using (person_id) left join records on {matched}
        where arm is not null""")
    con.execute("create table logged_parts (source_row bigint, part_id integer, value double)")
    for part in range(outcome_columns):
        con.execute(f"insert into logged_parts select rowid, {part}, part_{part} from {assignments.table}")
