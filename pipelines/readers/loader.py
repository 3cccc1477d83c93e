"""The steps of reading that pass over a whole source, and that an engine may therefore spread over a cluster."""

from collections.abc import Mapping
from pathlib import Path

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.database import Connection, first_row
from liftline.pipelines.readers.columns import Column
from liftline.pipelines.readers.kinds import Profile, profile
from liftline.pipelines.readers.locations import Located, locate
from liftline.pipelines.readers.refusals import explained
from liftline.pipelines.readers.typed import Findings, TypedReader


class Loader:
    """Reads in this process."""

    def __init__(self, con: Connection) -> None:
        self.con = con

    def locate(self, home: Path, source: Source, setting: str) -> list[Located]:
        return locate(self.con, home, source, setting)

    def create_view(self, reader: TypedReader, table: str) -> bool:
        """Whether `table` could be made as a view of the files."""
        return reader.create_view(self.con, table)

    def insert_files(self, reader: TypedReader, table: str, numbered: bool) -> tuple[int, list[Findings]]:
        """The number of rows, and what each file showed."""
        findings = [reader.insert(self.con, table, file) for file in reader.files]
        if numbered:
            # In place, since row_number() would read each file on one thread, or copy the table: 3 s against 0.2 s
            # for a million rows of 100 columns. A cluster's loader numbers its rows as it writes them.
            self.con.execute(f"alter table {table} add column source_row bigint; update {table} set source_row = rowid")
        return int(first_row(self.con, f"select count(*) from {table}")[0]), findings

    def insert_cast(self, table: str, values: str, rows: str, shown: Path) -> None:
        """Adds the `values`, which may be casts, of each row of the query `rows`."""
        with explained(shown):
            self.con.execute(f"insert into {table} select {values} from ({rows}) order by person_key")

    def profile(self, table: str, columns: Mapping[str, Column], source: Source) -> dict[str, Profile]:
        return profile(self.con, table, columns, source)


def loader_of(con: Connection) -> Loader:
    return con.loader or Loader(con)
