"""Leaves on the server the rows and columns that a run does not need.

The server's conditions only narrow the copy. The rules for files are then applied to it, and have the last word.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection
from liftline.pipelines.readers.casts import INEXACT_FROM
from liftline.pipelines.readers.columns import Column, is_numeric, is_time
from liftline.pipelines.readers.locations import Located, Remote
from liftline.pipelines.readers.opening import SourceFile, open_file
from liftline.pipelines.readers.time_range import TimeRange
from liftline.pipelines.readers.warehouses.base import ServerColumn, count_column
from liftline.pipelines.readers.where import Sought, Tally, has_rows, is_kept, tally, unmatched

TIMES = "liftline_rows"
# More than the campaign's zone and that of the server's session can be apart.
SLACK = timedelta(days=2)
# Where the seconds since 1970 begin, as `dates.try_counted` reads them. Finer units follow in steps of a thousand.
FIRST_SECOND, FIRST_COMPACT_DATE = 600_000_000, 19000101


@dataclass(frozen=True)
class Fetched:
    file: SourceFile
    tally: Tally
    """Also of the rows that `where` left on the server."""


@dataclass(frozen=True)
class Totals:
    files: list[SourceFile]
    """With the number of rows as `TIMES`."""
    is_summed: bool
    """Otherwise the server could not add up the values, and has a row for each."""


class Pushdown:
    """`header` is the remote table as a file with no rows."""

    def __init__(self, con: Connection, remote: Remote, header: SourceFile, source: Source) -> None:
        self._con, self._remote, self._header, self._source = con, remote, header, source
        self._columns = {column_key(column.name): column for column in remote.columns}

    def fetch(
        self, names: Collection[str], sought: Sequence[Sought], time: str | None, within: TimeRange | None
    ) -> Fetched:
        """The named columns, of the rows that `where` may keep and whose column `time` may be `within` the range."""
        conditions, seen = self._in_range(time, within) if time and within else [], Tally()
        if sought:
            counts, seen = self._count(sought, conditions)
            if conditions and (unmatched(seen) or not has_rows(seen)):
                # A value that only older rows have is no slip.
                counts, seen = self._count(sought, [])
            conditions += filter(None, (self._among_kept(counts, name) for name in self._source.where))
        needed = self._named([*names, *self._source.where])
        file = self._open(self._remote.narrowed(self._con, needed, _all(conditions)))
        if len(needed) < len(self._columns) and self._has_blank_row(file):
            # Whether such a row is skipped or refused depends on its other columns.
            file = self._open(self._remote.narrowed(self._con, self._remote.columns, _all(conditions)))
        return Fetched(file, seen)

    def totals(
        self, keys: Sequence[str], value: str | None, row_id: str | None, time: str, within: TimeRange
    ) -> Totals:
        """Of the rows that `fetch` leaves out as too old, by the `keys`. Those that share a `row_id` count once."""
        by = self._named([*keys, *self._source.where])
        sums = [count_column(TIMES, self._count_once_per(row_id)) if row_id else count_column(TIMES)]
        values = [column for column in self._named([value] if value else []) if column not in by]
        is_summed = bool(values) and not row_id and self._can_add_up(values[0])
        by, sums = (by, [*sums, values[0].summed()]) if is_summed else ([*by, *values], sums)
        found = self._remote.grouped(self._con, by, sums, f"not ({self._is_recent(time, within.since)})")
        paths = sorted(found.glob("*.parquet")) if found.is_dir() else [found]
        return Totals([self._open(Located(self._remote.shown, path)) for path in paths], is_summed)

    def _can_add_up(self, column: ServerColumn) -> bool:
        is_number = column.is_number_as_text or is_numeric(self._header.columns[column_key(column.name)])
        return is_number and not self._source.codes_for(column.name)

    def _count_once_per(self, name: str) -> str:
        value = self._columns[column_key(name)].selected
        if self._header.columns[column_key(name)].type == "VARCHAR":
            value = f"nullif(trim({value}), '')"
        return f"count(distinct {value}) + count(*) - count({value})"

    def _named(self, names: Collection[str]) -> list[ServerColumn]:
        keys = set(map(column_key, names))
        return [column for key, column in self._columns.items() if key in keys]

    def _open(self, located: Located) -> SourceFile:
        return open_file(self._con, located, self._source, ())

    def _has_blank_row(self, file: SourceFile) -> bool:
        return bool(self._con.execute(f"select 1 from {file.scan} where not ({file.is_filled}) limit 1").fetchall())

    def _count(self, sought: Sequence[Sought], conditions: list[str]) -> tuple[SourceFile, Tally]:
        columns = self._named([each.column for each in sought])
        counted = self._remote.grouped(self._con, columns, [count_column(TIMES)], _all(conditions))
        counts = self._open(Located(self._remote.shown, counted))
        return counts, tally(self._con, counts, self._source, sought, times=f"sum({TIMES})")

    def _among_kept(self, counts: SourceFile, name: str) -> str | None:
        """No server folds case, accents and spaces as `where` does. So it is given its own values that match."""
        column, on_server = counts.columns[column_key(name)], self._columns[column_key(name)]
        is_exact_number = is_numeric(column) and column.type not in INEXACT_FROM
        if not (is_exact_number or column.type in ("VARCHAR", "BOOLEAN", "DATE")):
            return None
        kept = f"select distinct {column.sql}::varchar from {counts.scan} where {is_kept(counts, self._source)}"
        values = [value for (value,) in self._con.execute(f"{kept} order by 1").fetchall()]
        tests = [f"{on_server.selected} is null"] if None in values else []
        if literals := [self._literal(value, column) for value in values if value is not None]:
            tests.append(f"{on_server.selected} in ({', '.join(literals)})")
        return " or ".join(tests) or "false"

    def _literal(self, value: str, column: Column) -> str:
        if column.type.startswith("DECIMAL"):
            return self._remote.dialect.decimal(value)
        return self._remote.dialect.text(value) if column.type in ("VARCHAR", "DATE") else value

    def _in_range(self, name: str, within: TimeRange) -> list[str]:
        """Plain comparisons with constants, by which a server can skip partitions. A blank time is kept."""
        column, on_server = self._header.columns[column_key(name)], self._columns[column_key(name)]
        tests = [self._is_recent(name, within.since)]
        if is_time(column) and within.until:
            tests.append(f"{on_server.quoted} < {_day(within.until + 2 * SLACK)}")
        return [f"{_all(tests)} or {on_server.quoted} is null"]

    def _is_recent(self, name: str, since: datetime) -> str:
        """False only for a time that is certainly earlier."""
        column, on_server = self._header.columns[column_key(name)], self._columns[column_key(name)]
        since, value = since.astimezone(UTC) - SLACK, on_server.selected
        if is_time(column):
            return f"{on_server.quoted} >= {_day(since)}"
        if self._source.time_format or not (is_numeric(column) or column.type == "VARCHAR"):
            return "true"
        if column.type == "VARCHAR":
            return f"{value} >= {_day(since)} or {value} not like '____-__-__%'"
        too_old = [(FIRST_SECOND * 1000**unit, int(since.timestamp()) * 1000**unit) for unit in range(4)]
        too_old.append((FIRST_COMPACT_DATE, int(f"{since:%Y%m%d}")))
        return _all([f"{value} < {start} or {value} >= {end}" for start, end in too_old])


def _day(time: datetime) -> str:
    """Every dialect takes it for a date or a time, as the column needs."""
    return f"'{time.astimezone(UTC).date().isoformat()}'"


def _all(conditions: Sequence[str]) -> str:
    return " and ".join(f"({each})" for each in conditions) or "true"
