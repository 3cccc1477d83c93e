"""DuckDB connections, and quoting for the SQL that Python writes."""

import glob
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from liftline.pipelines.core.files import PARTIAL

if TYPE_CHECKING:
    import pandas as pd

QUICK_PARQUET = "format parquet, compression lz4_raw, dictionary_size_limit 1000, write_bloom_filter false"
# Not those that a lost task left half written.
FILES_IN_FOLDER = "/[!.]*.parquet"
CELLS_PER_GROUP = 2_000_000
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}


class Connection:
    """DuckDB in this process. An engine that keeps its tables on a cluster passes in a subclass."""

    loader: Any = None
    """The engine's own `readers.loader.Loader`, if sources are not to be read in this process."""

    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        self.duckdb = database

    @property
    def driver(self) -> Connection:
        """The connection for work that stays in this process."""
        return self

    def execute(self, query: str, parameters: object = None) -> duckdb.DuckDBPyConnection:
        return self.duckdb.execute(query, parameters)

    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        return self.duckdb.sql(query)

    def register(self, name: str, frame: object) -> None:
        self.duckdb.register(name, frame)

    @contextmanager
    def cursor(self) -> Iterator[Connection]:
        """The same database, for another thread."""
        with self.duckdb.cursor() as cursor:
            yield Connection(cursor)

    def create_numbered(self, table: str, number: str, query: str, order: str) -> None:
        """The rows of `query`, after a column that counts them from 1 in the `order` of another."""
        self.execute(
            f"create table {table} as select (row_number() over (order by {order}))::int as {number}, * from ({query})"
        )

    def write_parquet(self, query: str, path: Path) -> int:
        """For working files, so quick rather than small. Returns the number of rows."""
        # A reader of a few rows must unpack their whole group.
        group = min(max(CELLS_PER_GROUP // len(self.sql(query).columns), 4096), 122_880)
        options = f"{QUICK_PARQUET}, row_group_size {group}"
        return int(first_row(self, f"copy ({query}) to {literal(path)} ({options})")[0])

    def write_in_parts(self, query: str, parts: int, unit: str = "unit") -> dict[int, Path]:
        """The place of each part that has rows, by its number. A part holds all the rows of its units."""
        path = scratch_file(self, "")
        return {0: path} if self.write_parquet(query, path) else {}


@contextmanager
def connect(
    database: Path | str = ":memory:", spill_under: Path | None = None, zone: str = "UTC", **settings: Any
) -> Iterator[Connection]:
    """A connection that works in the time `zone`, never the machine's, and never downloads an extension."""
    # The system already keeps files in memory.
    settings |= OFFLINE | {"enable_external_file_cache": False}
    with (
        tempfile.TemporaryDirectory(prefix=PARTIAL, dir=spill_under) as spill,
        duckdb.connect(database, config=settings | {"temp_directory": spill}) as con,
    ):
        con.execute(f"set TimeZone = {literal(zone)}; set enable_progress_bar = false")
        yield Connection(con)


def literal(text: object) -> str:
    return "null" if text is None else "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """DuckDB reads every path as a pattern, so a folder such as `data [old]` needs escaping."""
    return literal(glob.escape(str(path)))


def read_parquet(*paths: Path) -> str:
    """Each is a file, or a folder of them as Spark writes it."""
    patterns = (literal(glob.escape(str(path)) + (FILES_IN_FOLDER if path.is_dir() else "")) for path in paths)
    return f"read_parquet([{', '.join(patterns)}], hive_partitioning = false)"


def on_driver(con: Connection) -> Connection:
    return con.driver


def create_numbered(con: Connection, table: str, number: str, query: str, order: str) -> None:
    con.create_numbered(table, number, query, order)


def write_in_parts(con: Connection, query: str, parts: int, unit: str = "unit") -> dict[int, Path]:
    return con.write_in_parts(query, parts, unit)


def write_parquet(con: Connection, query: str, path: Path) -> int:
    return con.write_parquet(query, path)


def first_row(con: Connection, query: str) -> tuple[Any, ...]:
    return con.execute(query).fetchall()[0]


def fetch_frame(con: Connection, query: str) -> pd.DataFrame:
    """For a sample. Through a file, which on a cluster is far quicker than collecting its rows."""
    import pyarrow.parquet as pq

    write_parquet(con, query, path := scratch_file(con, ".parquet"))
    return pq.read_table(path).to_pandas()


def scratch_file(con: Connection, suffix: str) -> Path:
    """A new name in a folder that is deleted when the connection closes."""
    (folder,) = first_row(con.driver, "select current_setting('temp_directory')")
    return Path(folder) / (secrets.token_hex(8) + suffix)
