"""A DuckDB table or query, streamed into a Parquet file: one snapshot to read and to fingerprint, and no lock kept."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection, first_row, identifier, literal
from liftline.pipelines.core.wording import choices, listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.columns import Column, is_numeric, is_time
from liftline.pipelines.readers.dates import finite_time
from liftline.pipelines.readers.refusals import complaint_in, is_full_disk
from liftline.pipelines.readers.statements import TABLE, parse_select


@contextmanager
def _attached(con: Connection, file: Path) -> Iterator[dict[str, tuple[str, str]]]:
    """The schema and name of each table, by what a campaign file calls it."""
    con.execute(f"attach {literal(file)} as given_database (type duckdb, read_only)")
    try:
        listed = "select table_schema, table_name from information_schema.tables where table_catalog = 'given_database'"
        yield {f"{schema}.{name}".removeprefix("main."): (schema, name) for schema, name in _rows(con, listed)}
    finally:
        con.execute("detach given_database")


def duckdb_tables(con: Connection, file: Path) -> list[str]:
    with _attached(con, file) as known:
        return sorted(known)


def copy_duckdb_table(
    con: Connection, shown: object, file: Path, table: str | None, query: str | None, copy: Path
) -> None:
    """A `query` may read any of the file's tables, and knows `table` as source."""
    setting = f"The 'query' of {shown}"
    sql = parse_select(con, query, setting).sql if query else f"from {TABLE}"
    # A cursor has its own default database and temporary views.
    with _attached(con, file) as known, con.cursor() as own:
        (zone,) = first_row(con, "select current_setting('TimeZone')")
        own.execute(f"use given_database; set TimeZone = {literal(zone)}")
        if table or not query:
            own.execute(f"create temp view {TABLE} as from {_find_table(shown, table, known)}")
        copy_result(own, sql, copy, setting if query else str(shown), f"Its tables are {listing(sorted(known), 40)}.")


def _find_table(shown: object, table: str | None, known: dict[str, tuple[str, str]]) -> str:
    wanted = (table or "").lower().removeprefix("main.")
    found = next((parts for name, parts in known.items() if name.lower() == wanted), None)
    if not found:
        problem = f"has no table '{table}'" if table else "is a database, so the source needs 'table'"
        raise InputError(f"{shown} {problem}. {choices(wanted, sorted(known))}")
    return ".".join(map(identifier, ("given_database", *found)))


def copy_result(con: Connection, select: str, copy: Path, what: str, hint: str) -> None:
    try:
        rows = con.sql(select)
        if twice := [name for name, times in Counter(map(column_key, rows.columns)).items() if times > 1]:
            raise InputError(f"{what} gives several columns named '{twice[0]}'. Rename or remove the extra ones.")
        columns = (_selected(name, str(type)) for name, type in zip(rows.columns, rows.types, strict=True))
        rows.project(", ".join(columns)).write_parquet(str(copy))
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotImplementedException) as error:
        if is_full_disk(error):
            raise
        problem = complaint_in(error) or f"{str(error).splitlines()[0].rstrip('.!')}. Correct it. {hint}"
        raise InputError(f"{what} failed: {problem}") from error


def _selected(column: str, type: str) -> str:
    value = identifier(column)
    if type.endswith("HUGEINT"):
        # Parquet would hold them as doubles, without their last digits.
        value = f"{value}::varchar"
    elif type == "INTERVAL":
        # In days, as PostgreSQL's. Parquet has no negative ones.
        value = f"epoch({value}) / 86400"
    elif is_time(stored := Column(column, value, type)):
        value = finite_time(stored)
    elif not is_numeric(stored) and type != "BOOLEAN":
        # Parquet cannot hold every nested type.
        value = f"{value}::varchar"
    return f"{value} as {identifier(column)}"


def _rows(con: Connection, query: str) -> list[tuple[str, ...]]:
    return con.execute(query).fetchall()
