"""Opens a file of any format, as a scan and its columns."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import (
    Connection,
    file_literal,
    first_row,
    identifier,
    literal,
    read_parquet,
    scratch_file,
)
from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.columns import PADDING_SQL, Column
from liftline.pipelines.readers.delimited import Delimited, find_header, is_zipped, rows_of, tidy
from liftline.pipelines.readers.id_lists import open_id_list
from liftline.pipelines.readers.limits import check_lines, unzip_checking_lines
from liftline.pipelines.readers.locations import Located, find_files
from liftline.pipelines.readers.refusals import READ_ERRORS, complaint_in, explained, readable
from liftline.pipelines.readers.tables import copy_duckdb_table
from liftline.pipelines.readers.workbooks import write_sheet

__all__ = ["Column", "SourceFile", "find_files", "open_file"]

MAX_COLUMNS = 5000
PARQUET, JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")
WORKBOOKS, DATABASES = (".xlsx", ".xlsm", ".xls", ".ods"), (".duckdb", ".ddb", ".db")
# Each format's name, and how its own program saves a CSV file.
UNREAD_FORMATS = {
    ".dta": ("a Stata", "export delimited using data.csv"),
    **dict.fromkeys((".rds", ".rdata", ".rda"), ("an R", 'write.csv(data, "data.csv", row.names = FALSE)')),
    **dict.fromkeys((".sav", ".zsav", ".por"), ("an SPSS", "SAVE TRANSLATE /OUTFILE='data.csv' /TYPE=CSV /FIELDNAMES")),
    **dict.fromkeys((".sas7bdat", ".xpt"), ("a SAS", "proc export data=data outfile='data.csv' dbms=csv")),
}
JSON_OPTIONS = "format = 'auto', hive_partitioning = false"


@dataclass(eq=False)
class SourceFile:
    located: Located
    scan: str
    columns: dict[str, Column]
    """By `column_key`."""
    delimited: Delimited | None = None
    notes: list[str] = field(default_factory=list)
    lines_are_checked: bool = False

    @property
    def path(self) -> Path:
        return self.located.shown

    def column(self, name: str, setting: str) -> Column:
        if column_key(name) not in self.columns:
            offer = choices(name, [column.name for column in self.columns.values()])
            raise InputError(f"{self.path} has no column '{name}', which {setting} names. {offer}")
        return self.columns[column_key(name)]

    @property
    def is_filled(self) -> str:
        """SQL. Spreadsheets save an empty row as a line of commas. The first cell settles it for most rows."""
        first, *_ = columns = [column for column in self.columns.values() if not column.is_partition]
        quick = f"ascii({first.sql}) between 33 and 126" if first.type == "VARCHAR" else f"{first.sql} is not null"
        whole = f"trim(concat({', '.join(f'{column.sql}::varchar' for column in columns)}), {PADDING_SQL}) <> ''"
        return f"case when {quick} then true else {whole} end"

    def reading[Result](self, con: Connection, read: Callable[[], Result]) -> Result:
        """Call `read`, and once more on a tidied copy if the file's lines are what stopped it."""
        try:
            with self._checking_lines(con):
                return read()
        except READ_ERRORS as error:
            if complaint_in(error) or not self.tidy(con):
                raise
            return read()

    @contextmanager
    def _checking_lines(self, con: Connection) -> Iterator[None]:
        """At the first reading, which on a cluster is a worker's. A gzip file is then read from a plain copy."""
        given, scan, copy = self.delimited, self.scan, None
        try:
            if given and not given.is_tidy and not self.lines_are_checked:
                with readable(self.path):
                    if is_zipped(given.file):
                        unzip_checking_lines(self.path, given.file, copy := scratch_file(con, ".csv"))
                        self.scan = replace(given, file=copy).scan
                    else:
                        check_lines(self.path, given.file)
                self.lines_are_checked = True
            yield
        finally:
            self.scan = scan
            if copy:
                copy.unlink(missing_ok=True)

    def first_values(self, con: Connection, rows: int) -> dict[str, list[str]]:
        """The cells of the first rows as text, by `column_key`. The rest of the file is not read."""
        if given := self.delimited:
            with readable(self.path):
                top = [cells for _, cells in itertools.islice(rows_of(self.path, given, given.skip), rows)]
            by_place = zip(given.names, itertools.zip_longest(*top, fillvalue=""), strict=False)
            return {column_key(name): list(cells) for name, cells in by_place}
        texts = ", ".join(f"coalesce(left({column.sql}::varchar, 200), '')" for column in self.columns.values())
        with explained(self.path):
            found = con.execute(f"select {texts} from {self.scan} limit {rows}").fetchall()
        return dict(zip(self.columns, map(list, zip(*found, strict=True)), strict=False))

    def count_rows(self, con: Connection) -> int:
        return int(self.reading(con, lambda: first_row(con, f"select count(*), count(columns(*)) from {self.scan}"))[0])

    def tidy(self, con: Connection) -> bool:
        """Point `scan` at a copy with nothing but rows of data. False if there is nothing more to tidy."""
        if not self.delimited or self.delimited.is_tidy:
            return False
        with readable(self.path):
            self.delimited = tidy(self.path, self.delimited, scratch_file(con, ".csv"), self.notes)
        self.scan = self.delimited.scan
        return True


def open_file(
    con: Connection, path: Path | Located, source: Source, wanted: Collection[str], every_line: bool = False
) -> SourceFile:
    """`wanted` names the columns that the campaign expects, which tell a header from a title.

    With `every_line`, the file is a list of people whose ids are in the first of `wanted`. It may be empty.
    """
    located = path if isinstance(path, Located) else Located(path, path)
    file, delimited = located.file, None
    suffix = (file.with_suffix("") if is_zipped(file) else file).suffix.lower()
    if suffix in UNREAD_FORMATS:
        name, command = UNREAD_FORMATS[suffix]
        raise InputError(
            f"{located.shown} is {name} file, which is not read. Save it as CSV or Parquet, as with: {command}"
        )
    with readable(located.shown):
        if every_line and not file.stat().st_size:
            return _empty_list(con, located, wanted)
        if suffix in PARQUET:
            scan, columns = _open_parquet(con, file)
        elif suffix in DATABASES or source.table:
            copy = scratch_file(con, ".parquet")
            copy_duckdb_table(con, located.shown, file, source.table, source.query, copy)
            name = f"{located.shown.name}#{'query' if source.query else source.table}"
            located = replace(located, shown=located.shown.with_name(name), file=copy)
            scan, columns = _open_parquet(con, copy)
        elif suffix in JSON_LINES:
            scan, columns = _open_json(con, file)
            if every_line and not columns and not con.execute(f"from {_json_objects(file)} limit 1").fetchall():
                return _empty_list(con, located, wanted)
        elif delimited := _open_delimited(con, located, source, wanted, every_line):
            scan, columns = delimited.scan, delimited.columns
        else:
            return _empty_list(con, located, wanted)
    _check_names(located.shown, columns)
    opened = SourceFile(located, scan, _with_partitions(columns, located), delimited)
    has_columns = all(column_key(name) in opened.columns for name in wanted)
    if delimited and (delimited.needs_tidying or suffix in WORKBOOKS) and (has_columns or not every_line):
        opened.tidy(con)
    return opened


def _with_partitions(columns: list[Column], located: Located) -> dict[str, Column]:
    """By `column_key`. A file's own column counts for more than a folder of the same name."""
    by_key = {column_key(column.name): column for column in columns}
    for name, value in reversed(located.partitions):
        by_key.setdefault(column_key(name), Column(name, f"({literal(value)}::varchar)", is_partition=True))
    return by_key


def _open_delimited(
    con: Connection, located: Located, source: Source, wanted: Collection[str], every_line: bool
) -> Delimited | None:
    file, encoding = located.file, source.encoding
    if file.suffix.lower() in WORKBOOKS:
        file, encoding = scratch_file(con, ".csv"), "utf-8"
        write_sheet(located.shown, located.file, source, wanted, file, every_line)
    # In a log that is filtered down to a list, only the rows that are kept need an id.
    is_a_plain_list = every_line and not source.is_shaped
    return (open_id_list if is_a_plain_list else find_header)(located.shown, file, encoding, wanted)


def _empty_list(con: Connection, located: Located, wanted: Collection[str]) -> SourceFile:
    (nothing := scratch_file(con, ".csv")).touch()
    names = {column_key(name): name for name in wanted}
    empty = Delimited(nothing, "utf-8", ",", list(names.values()), 0, is_tidy=True)
    return SourceFile(located, empty.scan, {column_key(column.name): column for column in empty.columns}, empty)


def _open_parquet(con: Connection, file: Path) -> tuple[str, list[Column]]:
    described = con.execute(f"describe from {read_parquet(file)}").fetchall()
    return read_parquet(file), [Column(name.strip(), identifier(name), type) for name, type, *_ in described]


def _json_objects(file: Path) -> str:
    return f"read_json_objects({file_literal(file)}, {JSON_OPTIONS})"


def _open_json(con: Connection, file: Path) -> tuple[str, list[Column]]:
    """Every line is asked for its keys, because a rare one would be missed by a sample."""
    found = con.execute(f"""
        select key from (select unnest(keys) as key, generate_subscripts(keys, 1) as place
            from (select distinct json_keys(json) as keys from {_json_objects(file)}))
        where trim(key) <> '' group by key order by min(place), key""").fetchall()
    types = ", ".join(f"{literal(key)}: 'VARCHAR'" for (key,) in found)
    scan = f"read_json({file_literal(file)}, {JSON_OPTIONS}, records = true, columns = {{{types}}})"
    return scan, [Column(key.strip(), identifier(key)) for (key,) in found]


def _check_names(shown: object, columns: list[Column]) -> None:
    if not columns:
        raise InputError(f"{shown} is empty, or has no named values. Export it again, with an object on each line.")
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"{shown} has {len(columns):,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer.")
    for name, times in Counter(column_key(column.name) for column in columns).items():
        if times > 1:
            raise InputError(f"{shown} has {times} columns named '{name}'. Rename or remove the extra ones.")
