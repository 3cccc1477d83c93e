"""Looks one person up in the files of a published list."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from liftline.pipelines.core.cells import cells_in, from_text_cell
from liftline.pipelines.core.database import Connection, literal, read_parquet
from liftline.pipelines.store.access import fetch
from liftline.pipelines.store.damage import check_parquet
from liftline.pipelines.store.drawn import as_drawn
from liftline.pipelines.store.folder import EXCLUDED
from liftline.pipelines.store.ledger import assignments_of
from liftline.pipelines.store.record import RunRecord, read_record

SCORES = "scores.parquet"


@dataclass(frozen=True)
class StoredList:
    con: Connection
    out: Path
    folder: Path
    record: RunRecord
    drawn: RunRecord
    """The record of the run that drew it, which differs after a rollback."""

    @classmethod
    def live(cls, con: Connection, out: Path) -> StoredList:
        # Resolved once, so that a list which is published meanwhile is not mixed with this one.
        record = read_record(folder := fetch((out / "latest").resolve()))
        return cls(con, out, folder, record, as_drawn(out, record))

    @property
    def ledger(self) -> str:
        """A table of all who were eligible at the draw."""
        return read_parquet(assignments_of(self.out, str(self.drawn.ledger_entry)))

    @property
    def targets(self) -> str:
        """A table of those who are on it now."""
        as_stored = ", ".join(f"{from_text_cell(column)} as {column}" for column in ("person_id", "arm"))
        return f"(select * replace ({as_stored}) from {cells_in(self.folder / 'targets.csv')})"

    @property
    def everybody(self) -> str:
        """A table of every id that the list knows."""
        tables = [self.ledger, self.targets, *filter(None, map(self.table, (EXCLUDED, SCORES)))]
        return "(" + " union ".join(f"select person_id from {table}" for table in tables) + ")"

    def table(self, name: str) -> str | None:
        """None if that file was pruned, or the list is from a release that did not keep it."""
        if not (path := self.folder / name).exists():
            return None
        check_parquet(path, "run the campaign again")
        return read_parquet(path)

    def rows(self, table: str | None, values: list[str], column: str = "person_id") -> pd.DataFrame:
        """In the file's order."""
        if not table:
            return pd.DataFrame()
        return self.con.execute(f"from {table} where {column} in ({', '.join(map(literal, values))})").df()

    def row(self, table: str | None, person: str) -> dict[str, Any] | None:
        rows = self.rows(table, [person])
        return dict(rows.iloc[0]) if len(rows) else None
