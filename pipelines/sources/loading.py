"""Loads a source's files into one typed table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import duckdb

from liftline.pipelines.catalog import column_key
from liftline.pipelines.config.reading import Source
from liftline.pipelines.config.sources import People
from liftline.pipelines.database import Connection, first_row
from liftline.pipelines.errors import InputError
from liftline.pipelines.files import sha256
from liftline.pipelines.record import InputFile
from liftline.pipelines.sources import casts
from liftline.pipelines.sources.opening import SourceFile, find_files, open_file

Kind = TypeVar("Kind", bound=Source)


@dataclass(frozen=True)
class Field:
    """A column that the user named in `setting`. With no `column`, every row has the SQL value `otherwise`."""

    column: str | None
    setting: str
    cast: casts.Cast
    type: str = "varchar"
    may_be_absent: bool = False
    otherwise: str = "null"
    use: str | None = None
    """What the run says that the column was for, if not `setting`."""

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

    @property
    def table(self) -> str:
        return "given_" + re.sub(r"\W", "", self.name)

    @property
    def columns(self) -> dict[str, str]:
        """The names in any of its files, by `column_key`."""
        return {key: column.name for file in self.files for key, column in file.columns.items()}

    @property
    def uses(self) -> dict[str, str]:
        """What each column that is read is for."""
        uses: dict[str, list[str]] = {}
        for field in self.fields.values():
            if any(map(field.is_in, self.files)):
                use = field.use or field.setting.removeprefix(f"sources.{self.name}.")
                uses.setdefault(self.columns[column_key(str(field.column))], []).append(use)
        return {column: ", ".join(each) for column, each in uses.items()}

    def fingerprints(self) -> list[InputFile]:
        return [
            InputFile(source=self.name, path=str(file.path), bytes=file.path.stat().st_size, sha256=sha256(file.path))
            for file in self.files
        ]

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
            field.cast(file.column(str(field.column), field.setting), self.source)
            if field.is_in(file)
            else field.otherwise
            for field in self.fields.values()
        ]
        # Spreadsheets save an empty row as a line of commas.
        filled = " or ".join(
            f"{casts.text(column, self.source) if column.type == 'VARCHAR' else column.sql} is not null"
            for column in file.columns.values()
        )
        return f"select {', '.join(values)} from {file.scan} where {filled}"


def numbered(name: str, sources: Sequence[Kind]) -> list[tuple[str, Kind]]:
    """Each with its name in messages: events, events[2] and so on."""
    return [(f"{name}[{number}]" if number > 1 else name, source) for number, source in enumerate(sources, 1)]


def id_field(source_name: str, column: str | None) -> Field:
    return Field(column, f"sources.{source_name}.id", casts.required(casts.person_id))


def load_ids(con: Connection, home: Path, name: str, source: People) -> OpenSource:
    """A list of people, which may be empty."""
    ids = OpenSource(con, home, name, source, {"person_id": Field(source.id, f"sources.{name}.id", casts.text)})
    ids.load(ids.table, may_be_empty=True)
    return ids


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
