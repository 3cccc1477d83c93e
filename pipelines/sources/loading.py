"""Loads a source's files into one typed table."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from liftline.pipelines.catalog import column_key
from liftline.pipelines.config import Source
from liftline.pipelines.database import Connection, first_row
from liftline.pipelines.errors import InputError
from liftline.pipelines.sources import casts
from liftline.pipelines.sources.opening import SourceFile, find_files, open_file


@dataclass(frozen=True)
class Field:
    """A column that the user named in `setting`. With no `column`, the field is all null."""

    column: str | None
    setting: str
    cast: casts.Cast
    type: str = "varchar"
    may_be_absent: bool = False

    def is_in(self, file: SourceFile) -> bool:
        return bool(self.column and (not self.may_be_absent or column_key(self.column) in file.columns))


class OpenSource:
    def __init__(self, con: Connection, home: Path, name: str, source: Source, fields: Mapping[str, Field]):
        self.con, self.name, self.source, self.fields = con, name, source, dict(fields)
        named = [field for field in fields.values() if field.column]
        self.files = [
            open_file(con, path, source, [str(field.column) for field in named])
            for path in find_files(home, source.path, f"the path of {name}")
        ]
        for file in self.files:
            for field in filter(lambda field: field.is_in(file), named):
                file.column(str(field.column), field.setting)

    def load(self, table: str, may_be_empty: bool = False) -> None:
        """Create `table` with a column per field, and the rows in the files' order."""
        self.con.execute(f"create table {table} ({', '.join(f'{n} {f.type}' for n, f in self.fields.items())})")
        for file in self.files:
            with explained(file.path):
                self.con.execute(f"insert into {table} {self._select(file)}")
        if not may_be_empty and not first_row(self.con, f"select count(*) from {table}")[0]:
            raise InputError(f"{self.files[0].path} has no rows. Export it again, with its data.")

    def _select(self, file: SourceFile) -> str:
        values = [
            field.cast(file.column(str(field.column), field.setting), self.source) if field.is_in(file) else "null"
            for field in self.fields.values()
        ]
        # Spreadsheets save an empty row as a line of commas.
        filled = " or ".join(
            f"{casts.text(column, self.source) if column.type == 'VARCHAR' else column.sql} is not null"
            for column in file.columns.values()
        )
        return f"select {', '.join(values)} from {file.scan} where {filled}"


def id_field(source_name: str, column: str | None) -> Field:
    return Field(column, f"sources.{source_name}.id", casts.required(casts.person_id))


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn DuckDB's complaints about a file's contents into a sentence."""
    try:
        yield
    except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.IOException) as error:
        if "Could not write" in str(error):
            raise  # A full disk is no fault of the file.
        raise InputError(f"{path}: {_explain(error)}") from error


def _explain(error: duckdb.Error) -> str:
    message = str(error)
    if casts.COMPLAINT in message:
        return message.partition(casts.COMPLAINT)[2]
    line = re.search(r"on Line: (\d+)", message)
    where = f"line {line[1]}" if line else "a line"
    if "unicode" in message.lower():
        return f"{where} is not UTF-8. Save the file as UTF-8, or set the source's 'encoding' to latin-1."
    if widths := re.search(r"Columns: (\d+) Found: (\d+)", message):
        return f"{where} has {widths[2]} cells, but the header has {widths[1]}. Correct or remove that line."
    if "quote" in message.lower() and line:
        return f"{where} has a quotation mark that is never closed. Correct that line."
    if "state machine" in message:
        return "its lines do not all end the same way, or it is not CSV. Save it again as CSV."
    return f"{message.splitlines()[0].rstrip('.')}. Export the file again."
