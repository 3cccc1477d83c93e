"""Loads a source's files into one typed table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from liftline.pipelines.config.reading import Source
from liftline.pipelines.config.sources import Audience, Holdout, People
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection, scratch_file
from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.fields import Field, id_field
from liftline.pipelines.readers.loader import loader_of
from liftline.pipelines.readers.locations import Address, Located, Remote, without_copies
from liftline.pipelines.readers.opening import SourceFile, open_file
from liftline.pipelines.readers.pushdown import Fetched, Pushdown
from liftline.pipelines.readers.query import Query, fields_for, is_query_of_files, split_at_query, unshaped
from liftline.pipelines.readers.refusals import READ_ERRORS, explained
from liftline.pipelines.readers.statements import Statement, parse_select
from liftline.pipelines.readers.time_range import TimeRange
from liftline.pipelines.readers.typed import Findings, TypedReader
from liftline.pipelines.readers.where import Tally, Unmatched, has_rows, merged, nothing_kept, sought_in, unmatched
from liftline.pipelines.store.record import InputFile

__all__ = ["Field", "OpenSource", "explained", "id_field", "insert_cast", "load_ids", "locating_bad_files", "numbered"]


class OpenSource:
    """With `every_line`, as always for a holdout, the first field is person_id and no line may be skipped."""

    def __init__(
        self,
        con: Connection,
        home: Path,
        name: str,
        source: Source,
        fields: Mapping[str, Field],
        every_line: bool = False,
    ):
        self.con, self.name, self.source, self.fields = con, name, source, dict(fields)
        self.loader = loader_of(con)
        self.notes: list[str] = []
        """What was left out or inferred, complete once it is loaded. Notes outlive `forget`, so they quote no cell."""
        self.unmatched: list[Unmatched] = []
        """The values of `where` and `arm_names` that no row has, once it is loaded."""
        self.had_rows = False
        """Before `where` and `query`, once it is loaded."""
        self.within: TimeRange | None = None
        """If set before it is loaded, a server keeps most rows of other times. Unset again if it is read whole."""
        self._remote: Remote | None = None
        self._fetched: Fetched | None = None
        self._every_line = every_line or isinstance(source, Holdout)
        self._queried: OpenSource | None = None
        self.files = self._run_query(home) if is_query_of_files(source) else self._open_files(home)
        self._check_columns()

    def _open_files(self, home: Path) -> list[SourceFile]:
        wanted = [*(field.column for field in self.fields.values() if field.column), *self.source.where]
        found = self.loader.locate(home, self.source, f"the path of {self.name}")
        if isinstance(remote := found[0], Remote):
            # Rows with no id are known by their numbers in the whole table.
            if isinstance(self.source, Audience) and not self.source.id:
                found = [remote.whole(self.con.driver)]
            else:
                self._remote = remote
        found = without_copies(found, wanted, self.notes)
        return [open_file(self.con.driver, each, self.source, wanted, self._every_line) for each in found]

    def _run_query(self, home: Path) -> list[SourceFile]:
        """Its result, as one file. From here on, `source` says how to read that."""
        con, setting = self.con.driver, f"sources.{self.name}.query"
        statement = parse_select(con, str(self.source.query), setting)
        self._queried = given = self._open_for(statement, home)
        given.load(table := f"queried_{self.table}", may_be_empty=True, may_keep_none=True)
        query = Query(con, table, given.fields, given.files, given.source)
        query.write(statement, setting, copy := scratch_file(con, ".parquet"))
        self.notes += given.notes + query.notes
        self.unmatched += given.unmatched
        path = self.source.path
        result = open_file(
            con, Located(Address(f"{path if '://' in path else home / path}#query"), copy), self.source, ()
        )
        for key, column in result.columns.items():
            result.columns[key] = replace(column, point_is_doubtful=query.point_is_doubtful)
        return [result]

    def _open_for(self, statement: Statement, home: Path) -> OpenSource:
        """The files that the query knows as source."""
        own = {column_key(field.column): field for field in self.fields.values() if field.column}
        names = [*sorted(statement.columns), *own, *self.source.where]
        expected = {name: Field(name, "the query", casts.text, may_be_absent=True) for name in names}
        given = OpenSource(self.con.driver, home, self.name, unshaped(self.source), expected)
        optional = [key for key, field in own.items() if field.may_be_absent]
        given.fields = fields_for(statement, given.files, self.source, optional)
        given.source, self.source = split_at_query(self.source, given.columns)
        given._check_columns()
        return given

    def _check_columns(self) -> None:
        for column in self.source.missing if isinstance(self.source.missing, dict) else ():
            if column_key(column) not in self.columns:
                offer = choices(column, self.columns.values())
                raise InputError(f"The 'missing' of {self.name} names '{column}', which is no column. {offer}")
        for file in self.files:
            for field in filter(lambda field: field.is_in(file), self.fields.values()):
                file.column(str(field.column), field.setting)
            for column in self.source.where:
                file.column(column, f"sources.{self.name}.where")

    @property
    def table(self) -> str:
        return "given_" + re.sub(r"\W", "", self.name)

    @cached_property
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
        for column in self.source.where:
            uses.setdefault(self.columns[column_key(column)], []).append("where")
        return {column: ", ".join(each) for column, each in uses.items()}

    @property
    def filtered_by(self) -> list[str]:
        """The columns that its `where` names."""
        return [*self.source.where, *(self._queried.source.where if self._queried else ())]

    def fingerprints(self) -> list[InputFile]:
        if self._queried:
            return self._queried.fingerprints()
        taken = {str(file.path): file.located.fingerprint for file in self._files_to_read}
        return [InputFile(source=self.name, path=path, bytes=size, sha256=sha) for path, (size, sha) in taken.items()]

    def load(self, table: str, may_be_empty: bool = False, numbered: bool = False, may_keep_none: bool = False) -> None:
        """Create `table` with a column per field, and the rows in the files' order.

        If `numbered`, it also has the bigint `source_row`, which is unique and rises in that order. A source that
        `may_be_empty` is still refused if its `where` or `query` is what empties it, unless it `may_keep_none`.
        """
        rows, findings = self._insert(table, numbered)
        if self._drops_range(table):
            rows, findings = self._insert(table, numbered)
        seen = merged([self._fetched.tally if self._fetched else Tally(), *(each.tally for each in findings)])
        self.unmatched += (absent := unmatched(seen))
        self.notes += [note for each in findings for note in each.notes] + [each.note for each in absent]
        # Taken now, because a downloaded copy does not outlast the connection.
        self.fingerprints()
        # A server does not say whether its query had any rows to choose from.
        had_rows = (
            self._queried.had_rows if self._queried else self.source.query or (self.source.where and has_rows(seen))
        )
        self.had_rows = bool(rows or had_rows)
        if self.had_rows and not rows and not may_keep_none:
            raise nothing_kept(self.name, self.source, self.unmatched)
        if not rows and not may_be_empty:
            raise InputError(f"{self.files[0].path} has no rows. Export it again, with its data.")

    def load_or_view(self, table: str) -> None:
        """As `load`, but typed Parquet files stay where they are. Query them only inside `locating_bad_files`."""
        if not self.loader.create_view(self.reader(), table):
            self.load(table)
        elif self._drops_range(table):
            self.con.execute(f"drop view {table}")
            self.load_or_view(table)

    def _insert(self, table: str, numbered: bool) -> tuple[int, list[Findings]]:
        reader = self.reader()
        reader.create_table(self.con, table)
        return self.loader.insert_files(reader, table, numbered)

    def _drops_range(self, table: str) -> bool:
        """If `table` has no row as recent as the range should reach. True if it must then be fetched again."""
        within = self.within
        if (
            not within
            or self.con.execute(f"select 1 from {table} where {within.holds(within.reaches)} limit 1").fetchall()
        ):
            return False
        self.within = self._fetched = None
        return bool(self._remote)

    def pushdown(self) -> Pushdown | None:
        """None unless it is on a server or in a lake."""
        return Pushdown(self.con.driver, self._remote, self.files[0], self.source) if self._remote else None

    @property
    def _files_to_read(self) -> list[SourceFile]:
        return [self._fetched.file] if self._fetched else self.files

    def reader(self) -> TypedReader:
        """For the fields as they stand now. If they are on a server, it fetches them."""
        sought = sought_in(self.source, self.name)
        if pushdown := self.pushdown():
            names = [str(field.column) for field in self.fields.values() if field.is_in(self.files[0])]
            time = self.fields[self.within.field].column if self.within else None
            if not (self._fetched and set(map(column_key, names)) <= self._fetched.file.columns.keys()):
                self._fetched = pushdown.fetch(names, sought, time, self.within)
        uncounted = [] if self._fetched else sought
        return TypedReader(self.source, self.fields, self._files_to_read, self._every_line, uncounted)


def insert_cast(con: Connection, table: str, values: str, rows: str, shown: Path) -> None:
    loader_of(con).insert_cast(table, values, rows, shown)


def numbered[Kind: Source](name: str, sources: Sequence[Kind]) -> list[tuple[str, Kind]]:
    """Each with its name in messages: events, events[2] and so on."""
    return [(f"{name}[{number}]" if number > 1 else name, source) for number, source in enumerate(sources, 1)]


def load_ids(con: Connection, home: Path, name: str, source: People, may_keep_none: bool = False) -> OpenSource:
    """A list of people, which may be empty. Every id in it is read, or else the file is refused."""
    fields = {"person_id": Field(source.id, f"sources.{name}.id", casts.person_id)}
    ids = OpenSource(con, home, name, source.model_copy(update={"missing": []}), fields, every_line=True)
    ids.load(ids.table, may_be_empty=True, may_keep_none=may_keep_none)
    return ids


@contextmanager
def locating_bad_files(sources: Sequence[OpenSource]) -> Iterator[None]:
    """A bad value behind a view shows in some later query. Reading file by file then finds where it is."""
    try:
        yield
    except READ_ERRORS:
        for source in sources:
            source.load(f"{source.table}_by_file")
        raise
