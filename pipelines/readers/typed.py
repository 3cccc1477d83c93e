"""Casts the rows of a source's files to the types of its fields."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import duckdb

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.database import Connection, first_row, read_parquet
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.columns import Column, Style
from liftline.pipelines.readers.dates import is_finite_time
from liftline.pipelines.readers.fields import Field
from liftline.pipelines.readers.id_lists import IdList
from liftline.pipelines.readers.opening import SourceFile
from liftline.pipelines.readers.refusals import READ_ERRORS, complaint_in, explained
from liftline.pipelines.readers.styles import completed, distinct_values, style_notes, survey
from liftline.pipelines.readers.where import Sought, Tally, is_kept, tally

SAMPLE_ROWS = 20_000
MANY_FIELDS = 200
# An id or an arm may well be 999 or 0, so codes for missing apply to these only by name.
NEVER_CODED = ("person_id", "arm")


@dataclass(frozen=True)
class Findings:
    notes: list[str]
    """On what was inferred or left out."""
    tally: Tally


class TypedReader:
    """It holds no connection, so it can be sent to a worker. With `every_line`, each row must have a person_id."""

    def __init__(
        self,
        source: Source,
        fields: Mapping[str, Field],
        files: Sequence[SourceFile],
        every_line: bool,
        sought: Sequence[Sought] = (),
    ):
        self.source, self.fields, self.files, self.every_line, self.sought = source, fields, files, every_line, sought
        self._surveys: dict[tuple[SourceFile, int | None, str], dict[str, Style]] = {}

    def create_table(self, con: Connection, table: str) -> None:
        con.execute(f"create or replace table {table} ({', '.join(f'{n} {f.type}' for n, f in self.fields.items())})")
        if len(self.fields) > MANY_FIELDS:
            # Its time grows with the square of the columns, here and in later queries on this table.
            con.execute("set disabled_optimizers = 'common_subexpressions'")

    def insert(self, con: Connection, table: str, file: SourceFile) -> Findings:
        with explained(file.path):
            if self.every_line and not isinstance(file.delimited, IdList):
                file.reading(con, partial(self._require_ids, con, file))
            styles = self._insert_in_its_styles(con, table, file)
            seen = file.reading(con, partial(tally, con, file, self.source, self.sought))
        inferred = (style_notes(file.path, self._column(file, name).name, style) for name, style in styles.items())
        return Findings([note for notes in inferred for note in notes] + file.notes, seen)

    def create_view(self, con: Connection, view: str) -> bool:
        """False, and no view, unless the files are Parquet that needs no parsing."""
        first, paths = self.files[0], [file.located.file for file in self.files]
        alike = all(
            file.scan == read_parquet(path) and self._layout(file) == self._layout(first)
            for file, path in zip(self.files, paths, strict=True)
        )
        if not alike or self.source.where or self.sought or self._surveyed_fields(first):
            return False
        times = (self._column(first, name) for name, field in self.fields.items() if field.type == "timestamp")
        (zone,) = first_row(con, "select current_setting('TimeZone')")
        # A time in every row shows that none is blank. Converting between zones is too slow to repeat.
        checks = [
            f"count_if({is_finite_time(time)}) = count(*) and {zone == 'UTC' or 'ZONE' in time.type}" for time in times
        ]
        with explained(first.path):
            (is_typed,) = first_row(con, f"select {' and '.join(checks)} and count(*) > 0 from {read_parquet(*paths)}")
        if is_typed:
            columns = {
                name: self._column(first, name) if self._is_plain_time(first, name) else column
                for name, column in self._cleaned_columns(first).items()
            }
            con.execute(f"create view {view} as {self._select(columns, {}, read_parquet(*paths))}")
        return bool(is_typed)

    def _layout(self, file: SourceFile) -> set[Column]:
        """Its stored columns, and those partition columns that are read."""
        read = {self._column(file, name) for name, field in self.fields.items() if field.is_in(file)}
        return {column for column in file.columns.values() if not column.is_partition} | read

    def _is_plain_time(self, file: SourceFile, name: str) -> bool:
        """Once it is known to be finite it needs no cleaning, and DuckDB can skip row groups by it."""
        return self.fields[name].type == "timestamp" and not self.source.codes_for(self._column(file, name).name)

    def _require_ids(self, con: Connection, file: SourceFile) -> None:
        column = self._column(file, "person_id")
        value = casts.text(column, self.source)
        is_no_id = f"({value} is null and {file.is_filled}) or {value} like '[%]' or {value} like '{{\"%'"
        is_unusable = f"({is_no_id}) and {is_kept(file, self.source)}"
        if con.execute(f"select 1 from {file.scan} where {is_unusable} limit 1").fetchall():
            rows = f"select row_number() over () as number, {is_unusable} as is_unusable from {file.scan}"
            (number,) = first_row(con, f"select min(number) from ({rows}) where is_unusable")
            raise InputError(
                f"{file.path}: row {number} holds something, but not one id in column '{column.name}'. "
                "Fill in the id, or remove that row."
            )

    def _insert_in_its_styles(self, con: Connection, table: str, file: SourceFile) -> dict[str, Style]:
        """A clean file takes one pass. Another is surveyed, first by a sample, and read again."""
        refusals: list[tuple[dict[str, Style], duckdb.Error]] = []
        for rows in (0, SAMPLE_ROWS, None):
            styles = self._styles(con, file, rows) if rows != 0 else {}
            if refusals and styles == refusals[-1][0]:
                continue
            try:
                file.reading(con, partial(self._insert_as, con, table, file, styles))
            except READ_ERRORS as error:
                if not complaint_in(error):
                    raise
                refusals.append((styles, error))
            else:
                return styles
        raise refusals[-1][1]

    def _insert_as(self, con: Connection, table: str, file: SourceFile, styles: dict[str, Style]) -> None:
        rows = f"{file.scan} where {file.is_filled} and {is_kept(file, self.source)}"
        con.execute(f"insert into {table} {self._select(self._cleaned_columns(file), styles, rows)}")

    def _styles(self, con: Connection, file: SourceFile, rows: int | None) -> dict[str, Style]:
        """By field. Other files, and rows that `where` drops, are surveyed only once all of its own have been."""
        others = [self._survey(con, other, None, "true") for other in self.files] if rows is None else []
        styles = {
            name: self._in_effect(file, name, completed(own, [other[name] for other in others if name in other]))
            for name, own in self._survey(con, file, rows, is_kept(file, self.source)).items()
        }
        return {name: style for name, style in styles.items() if style != Style()}

    def _survey(self, con: Connection, file: SourceFile, rows: int | None, kept: str) -> dict[str, Style]:
        if (file, rows, kept) not in self._surveys:
            columns = {name: self._cleaned(file, name) for name in self._surveyed_fields(file)}

            def surveyed() -> dict[str, Style]:
                return survey(con, distinct_values(f"(from {file.scan} where {kept} limit {rows or 'all'})", columns))

            self._surveys[file, rows, kept] = file.reading(con, surveyed) if columns else {}
        return self._surveys[file, rows, kept]

    def _surveyed_fields(self, file: SourceFile) -> list[str]:
        """Those whose values may be written in several styles."""
        present = (name for name, field in self.fields.items() if field.is_in(file))
        return [name for name in present if self._in_effect(file, name, Style(",", "$", True, True)) != Style()]

    def _in_effect(self, file: SourceFile, name: str, style: Style) -> Style:
        """The parts of `style` that change how a field is read: a time has no use for a decimal mark."""
        cast, column = self.fields[name].cast, self._column(file, name)
        plain = cast(column, self.source)
        parts = ({key: value} for key, value in asdict(style).items())
        used = (part for part in parts if cast(replace(column, style=Style(**part)), self.source) != plain)
        return Style(**{key: value for part in used for key, value in part.items()})

    def _column(self, file: SourceFile, name: str) -> Column:
        return file.column(str(self.fields[name].column), self.fields[name].setting)

    def _cleaned(self, file: SourceFile, name: str) -> Column:
        column = self._column(file, name)
        is_exempt = name in NEVER_CODED and isinstance(self.source.missing, list)
        codes = [] if is_exempt else self.source.codes_for(column.name)
        # The limit on a line covers a delimited file's cells.
        return casts.cleaned(column, codes, limit_length=not file.delimited)

    def _cleaned_columns(self, file: SourceFile) -> dict[str, Column]:
        return {name: self._cleaned(file, name) for name, field in self.fields.items() if field.is_in(file)}

    def _select(self, columns: dict[str, Column], styles: dict[str, Style], rows: str) -> str:
        """In two layers, because a cast names its value many times, and DuckDB would clean it for each."""
        typed = []
        for name, field in self.fields.items():
            value = field.otherwise
            if name in columns:
                column = replace(columns[name], sql=f"clean.{name}", style=styles.get(name, Style()))
                value = field.cast(column, self.source)
            typed.append(f"({value})::{field.type} as {name}")
        cleaned = ", ".join(f"{column.sql} as {name}" for name, column in columns.items()) or "1"
        return f"select {', '.join(typed)} from (select {cleaned} from {rows}) as clean"
