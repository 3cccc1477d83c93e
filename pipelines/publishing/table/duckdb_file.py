"""A DuckDB file, which is open for no longer than the write."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import duckdb
import pyarrow as pa

from liftline.pipelines.core.database import Connection, connect, literal, read_parquet
from liftline.pipelines.core.files import keep_private
from liftline.pipelines.errors import InputError
from liftline.pipelines.publishing.table.base import Table
from liftline.pipelines.publishing.table.rows import DUCKDB_TYPES, Kind
from liftline.pipelines.readers.refusals import is_full_disk
from liftline.pipelines.readers.warehouses.base import Dialect

# For another campaign's write, or a short read.
WAIT_SECONDS = 30.0


class DuckDBDialect(Dialect):
    def text(self, value: str) -> str:
        return literal(value)


class DuckDBTable(Table):
    types: ClassVar[dict[Kind, str]] = DUCKDB_TYPES

    def execute(self, statement: str) -> None:
        self.db.execute(statement)

    def query(self, select: str) -> list[Any]:
        return list(self.db.execute(select).fetchall())

    def exists(self) -> bool:
        try:
            self.column_types()
        except duckdb.CatalogException:
            return False
        return True

    def column_types(self) -> dict[str, pa.DataType]:
        # Only a table: where there is none, a plain SELECT would read a file of that name.
        schema = self.db.sql(f"from list_database.{self._schema_and_name()} limit 0").to_arrow_table().schema
        return {field.name.lower(): field.type for field in schema}

    def create(self) -> None:
        *schema, _ = self.dialect.parts(self.name)
        if schema:
            self.execute(f"create schema if not exists {self.dialect.quote(schema[-1])}")
        super().create()

    @contextmanager
    def staged(self, file: Path) -> Iterator[str]:
        yield read_parquet(file)

    def _schema_and_name(self) -> str:
        return self.quoted if len(self.dialect.parts(self.name)) > 1 else f"main.{self.quoted}"


@contextmanager
def duckdb_table(file: Path, name: str, campaign: str, doing: str) -> Iterator[Table]:
    try:
        with connect() as con:
            is_new = not file.exists()
            _attach(con, file)
            if is_new:
                keep_private(file)
            yield DuckDBTable(con, DuckDBDialect(), name, campaign)
    except duckdb.Error as error:
        if is_full_disk(error):
            raise
        if _is_in_use(error):
            raise OSError(f"Cannot {doing} just now: another program has {file} open. Try again later.") from None
        problem = str(error).splitlines()[0].rstrip(".!")
        raise InputError(f"Cannot {doing}: {problem}. Check the path and the table's name.") from None


def _attach(con: Connection, file: Path) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            con.execute(f"attach {literal(file)} as list_database (type duckdb); use list_database")
            return
        except duckdb.Error as error:
            if not _is_in_use(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _is_in_use(error: Exception) -> bool:
    return "Could not set lock" in str(error) or "file handle conflict" in str(error)
