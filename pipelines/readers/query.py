"""Runs a source's `query` over files, whose text becomes numbers and times by the rules of any other reading."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection, first_row, identifier
from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.columns import Column, Style
from liftline.pipelines.readers.fields import Field
from liftline.pipelines.readers.kinds import Profile, kind_of, profile
from liftline.pipelines.readers.opening import DATABASES, SourceFile
from liftline.pipelines.readers.refusals import explained
from liftline.pipelines.readers.statements import TABLE, Statement
from liftline.pipelines.readers.styles import style_notes
from liftline.pipelines.readers.tables import copy_result

Fields = dict[str, Field]

MOST_EXACT_DECIMALS = 4
# As a number, such a value would lose its leading zeros or its last digits.
IS_A_CODE = r"regexp_matches({0}, '^[-+]?0\d|^\+\d{{8}}|^[-+]?\d{{16,}}$')"


def is_query_of_files(source: Source) -> bool:
    """A database or a lake runs its own."""
    is_in_a_database = source.table or source.is_on_a_server or source.path.lower().endswith(DATABASES)
    return bool(source.query) and not (is_in_a_database or source.is_in_a_lake)


def unshaped(source: Source) -> Source:
    """Only where its files are, and how their values are written."""
    kept = Source.model_fields.keys() - {"query", "where", "missing"}
    return Source.model_construct(**{key: getattr(source, key) for key in kept})


def split_at_query[Kind: Source](source: Kind, columns: Collection[str]) -> tuple[Source, Kind]:
    """How to read the files, which have the `columns`, and how to read the result.

    A column in `where` or `missing` is that of the files if they have it, and otherwise that of the result.
    """

    def of(settings: dict[str, list[str]], files: bool) -> dict[str, list[str]]:
        return {name: values for name, values in settings.items() if (column_key(name) in columns) == files}

    def part(files: bool) -> dict[str, object]:
        everywhere = source.missing if files else []
        missing = of(source.missing, files) if isinstance(source.missing, dict) else everywhere
        return {"where": of(source.where, files), "missing": missing}

    return unshaped(source).model_copy(update=part(files=True)), source.model_copy(update=part(files=False))


def fields_for(statement: Statement, files: Sequence[SourceFile], source: Source, optional: Collection[str]) -> Fields:
    """The columns that the query can reach, as text unless all the files store them as one other type."""
    fields = {}
    names = {key: column.name for file in files for key, column in file.columns.items()}
    # Under these names, a list of codes for missing spares them.
    roles = {column_key(getattr(source, key, None) or ""): role for key, role in (("id", "person_id"), ("arm", "arm"))}
    for number, (key, name) in enumerate(names.items()):
        # `select count(*)` names no column, and a table needs one.
        if statement.has_star or key in statement.columns or not number:
            (type, *others) = {file.columns[key].type for file in files if key in file.columns}
            is_typed = not others and type != "VARCHAR"
            fields[roles.get(key, f"column_{number}")] = Field(
                name,
                "another file of the source",
                _as_stored if is_typed else casts.text,
                type if is_typed else "varchar",
                may_be_absent=key in optional,
                use="query",
            )
    return fields


def _as_stored(column: Column, source: Source) -> str:
    return column.sql


class Query:
    """Over `table`, which holds the `fields` of the `files`."""

    def __init__(
        self, con: Connection, table: str, fields: Mapping[str, Field], files: Sequence[SourceFile], source: Source
    ) -> None:
        self._con, self._table, self._fields, self._source = con, table, fields, source
        self._shown = files[0].path
        self.point_is_doubtful = any(column.point_is_doubtful for file in files for column in file.columns.values())
        self._names = {column.name: None for file in files for column in file.columns.values()}
        self.notes: list[str] = []

    def write(self, statement: Statement, setting: str, copy: Path) -> None:
        if unknown := sorted(statement.tables - {TABLE}):
            raise InputError(f"{setting} reads the table '{unknown[0]}'. Call the source's own rows '{TABLE}'.")
        with explained(self._shown):
            typed = {name: self._typed(name, found, statement) for name, found in self._profiles(statement).items()}
        columns = (f"{typed.get(name, name)} as {identifier(str(each.column))}" for name, each in self._fields.items())
        self._con.execute(f"create or replace temp view {TABLE} as select {', '.join(columns)} from {self._table}")
        try:
            copy_result(self._con, statement.sql, copy, setting, self._hint(statement))
        finally:
            self._con.execute(f"drop view {TABLE}; drop table {self._table}")

    def _profiles(self, statement: Statement) -> dict[str, Profile]:
        """The id stays text, and so does what only passes through a star: it is read afterwards, like any file."""
        columns = {
            name: Column(str(field.column), name, is_trimmed=True, point_is_doubtful=self.point_is_doubtful)
            for name, field in self._fields.items()
            if field.cast is casts.text and name != "person_id" and column_key(str(field.column)) in statement.columns
        }
        return profile(self._con, self._table, columns, self._source)

    def _typed(self, name: str, found: Profile, statement: Statement) -> str:
        column, source = found.column, self._source
        is_ordered = column_key(column.name) in statement.ordered
        if found.error_rows and not is_ordered:
            return name
        if not (found.values or found.error_rows):
            # With no type, a blank column fits whatever the query does with it.
            return name if self._has(name, "true") and not is_ordered else "null"
        is_number = found.numbers == found.values and not found.flags
        if found.dates == found.values and (source.time_format or not is_number):
            self.notes += style_notes(self._shown, column.name, Style(day_first=column.style.day_first))
            return f"timezone('UTC', {casts.time(column, source)})"
        if is_number and not self._has(name, IS_A_CODE.format(name)):
            self.notes += style_notes(self._shown, column.name, Style(None if source.decimal else column.style.decimal))
            return self._exact(casts.number(column, source))
        if is_ordered:
            # Refuses what looks like numbers or times, but cannot be read for certain.
            kind_of(found, self._shown, "If it is text, cast it to text in the query.")
        return name

    def _exact(self, number: str) -> str:
        """Sums of decimals, unlike those of doubles, do not depend on the order of the rows."""
        fits = (f"bool_and(abs(n) < 1e{15 - p} and round(n, {p}) = n)" for p in range(MOST_EXACT_DECIMALS + 1))
        found = first_row(self._con, f"select {', '.join(fits)} from (select {number} as n from {self._table})")
        if True not in found:
            return number
        return f"({number})::decimal(38, {found.index(True)})" if not found[0] else f"({number})::bigint"

    def _has(self, name: str, condition: str) -> bool:
        rows = f"select 1 from {self._table} where {name} is not null and {condition} limit 1"
        return bool(self._con.execute(rows).fetchall())

    def _hint(self, statement: Statement) -> str:
        described = self._con.execute(f"describe {TABLE}").fetchall()
        used = [f"'{name}' is {type.lower()}" for name, type, *_ in described if column_key(name) in statement.columns]
        types = f"In '{TABLE}', {', '.join(used)}. " if used else ""
        return f"{types}Its columns are {listing(self._names, 40)}."
