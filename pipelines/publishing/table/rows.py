"""The table's columns, and a list as a Parquet file to load into them."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from liftline.pipelines.core.cells import cells_in, from_text_cell
from liftline.pipelines.core.database import connect, first_row, literal

Kind = Literal["text", "float", "integer", "time"]
# Every list has them all, so that no week has to alter the table.
COLUMNS: dict[str, Kind] = {
    "campaign": "text",
    "list_id": "text",
    "wave": "text",
    "as_of": "time",
    "valid_until": "time",
    "person_id": "text",
    "arm": "text",
    "uplift": "float",
    "rank": "integer",
    "reason": "text",
    "household": "text",
}
# Those that come from the file. The others are the same in every row of a list.
LOADED = ("person_id", "arm", "uplift", "rank", "reason", "household")
DUCKDB_TYPES: dict[Kind, str] = {"text": "varchar", "float": "double", "integer": "bigint", "time": "timestamptz"}

# For each list_id, its number of rows and the sum of their ranks. That is enough, since people only leave a list.
Contents = dict[str, tuple[int, int]]


@dataclass(frozen=True)
class ListRows:
    targets: Path
    list_id: str
    wave: str
    as_of: datetime
    valid_until: datetime

    def contents(self) -> Contents:
        with connect() as con:
            count, ranks = first_row(con, f"select count(*), sum(rank::bigint) from {cells_in(self.targets)}")
        return {self.list_id: (count, ranks)} if count else {}


def write_rows(rows: ListRows | None, file: Path) -> None:
    """With ids as they were given, and not as targets.csv guards them from spreadsheets."""
    source = cells_in(rows.targets) if rows else "(select 1 as nobody where false)"
    with connect() as con:
        present = con.sql(f"from {source}").columns
        values = {name: from_text_cell(name) if name in present else "null" for name in LOADED}
        columns = (f"cast({value} as {DUCKDB_TYPES[COLUMNS[name]]}) as {name}" for name, value in values.items())
        con.execute(
            f"copy (select {', '.join(columns)} from {source}) to {literal(file)} (compression snappy, format parquet)"
        )
