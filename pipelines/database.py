"""DuckDB connections, and quoting for the little SQL that Python writes."""

import glob
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from liftline.pipelines.files import PARTIAL

Connection = duckdb.DuckDBPyConnection
QUICK_PARQUET = "format parquet, compression lz4_raw, dictionary_size_limit 1000, write_bloom_filter false"
CELLS_PER_GROUP = 2_000_000


@contextmanager
def connect(
    database: Path | str = ":memory:", spill_under: Path | None = None, zone: str = "UTC", **settings: Any
) -> Iterator[Connection]:
    """A connection that works in the time `zone`, never the machine's, and never downloads an extension."""
    # The system already keeps files in memory.
    settings |= {"autoinstall_known_extensions": False, "enable_external_file_cache": False}
    with (
        tempfile.TemporaryDirectory(prefix=PARTIAL, dir=spill_under) as spill,
        duckdb.connect(database, config=settings | {"temp_directory": spill}) as con,
    ):
        con.execute(f"set TimeZone = {literal(zone)}; set enable_progress_bar = false")
        yield con


def literal(text: object) -> str:
    return "null" if text is None else "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """DuckDB reads every path as a pattern, so a folder such as `data [old]` needs escaping."""
    return literal(glob.escape(str(path)))


def read_parquet(*paths: Path) -> str:
    return f"read_parquet([{', '.join(map(file_literal, paths))}], hive_partitioning = false)"


def write_parquet(con: Connection, query: str, path: Path) -> int:
    """For working files, so quick rather than small. Returns the number of rows."""
    # A reader of a few rows must unpack their whole group.
    group = min(max(CELLS_PER_GROUP // len(con.sql(query).columns), 4096), 122_880)
    options = f"{QUICK_PARQUET}, row_group_size {group}"
    return int(first_row(con, f"copy ({query}) to {literal(path)} ({options})")[0])


def first_row(con: Connection, query: str) -> tuple[Any, ...]:
    return con.execute(query).fetchall()[0]


def scratch_file(con: Connection, suffix: str) -> Path:
    """A new name in a folder that is deleted when the connection closes."""
    return Path(first_row(con, "select current_setting('temp_directory')")[0]) / (secrets.token_hex(8) + suffix)
