"""policy.audience: who meets it today, and which of the experiment's rows met each of its clauses.

DuckDB evaluates it on each partition, so it means the same on both engines.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd

from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.condition import EXAMPLE, Condition
from liftline.pipelines.core.database import Connection, connect, first_row, identifier, literal, read_parquet
from liftline.pipelines.core.engine import Connect
from liftline.pipelines.core.files import replacing
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.folder import RunFolder

KEY = '"liftline key"'


@dataclass(frozen=True)
class AudienceRule:
    """It is sent to the workers. Their files have a column value_N for each of the condition's names."""

    condition: Condition
    kinds: list[str]
    zone: str
    connect: Connect

    def save_outside(self, files: tuple[Path, Path]) -> tuple[int, dict[str, int]]:
        """Returns how many people meet the condition, and how many meet each clause. Null does not."""
        source, target = files
        with self._judged(source, "person_id") as con, replacing(target) as scratch:
            meets = " and ".join(clause_columns(self.condition))
            con.write_parquet(f"select person_id from judged where not ({meets})", scratch)
            counts = ", ".join(f"count(*) filter ({each})" for each in (meets, *clause_columns(self.condition)))
            inside, *by_clause = first_row(con, f"select {counts} from judged")
        return inside, dict(zip(self.condition.clauses, by_clause, strict=True))

    def save_clauses(self, files: tuple[Path, Path]) -> None:
        source, target = files
        with self._judged(source, "exposure_id") as con, replacing(target) as scratch:
            con.write_parquet("from judged", scratch)

    @contextmanager
    def _judged(self, source: Path, key: str) -> Iterator[Connection]:
        """With the table `judged`: the `key`, and whether the row meets each clause."""
        names, clauses = self.condition.names, self.condition.clauses
        values = "".join(f", {self._typed(number)} as {identifier(name)}" for number, name in enumerate(names))
        judged = (f"coalesce(({clause})::boolean, false) as clause_{number}" for number, clause in enumerate(clauses))
        with self.connect() as con:
            con.execute(f"create view named as select {key} as {KEY} {values} from {read_parquet(source)}")
            with self._explaining():
                for clause in clauses:
                    self._refuse_unless_true_or_false(con, clause)
                con.execute(f"create table judged as select {KEY} as {key}, {', '.join(judged)} from named")
            yield con

    def _typed(self, number: int) -> str:
        """As the user knows it: labels match whatever their case, and times are on the campaign's clock."""
        value, kind = f"value_{number}", self.kinds[number]
        if kind == "category":
            return f"{value} collate nocase"
        if kind == "date":
            return f"timezone({literal(self.zone)}, to_timestamp(round({value} * 86400)))"
        is_flag = column_key(self.condition.names[number]) in self.condition.flags
        return f"{value}::{'boolean' if is_flag else 'double'}"

    def _refuse_unless_true_or_false(self, con: Connection, clause: str) -> None:
        """In a `where`, DuckDB also refuses aggregates, and functions that give several rows."""
        (type,) = con.sql(f"select {clause} from named where ({clause}) is null").types
        # A column of yes and no is stored as 1 and 0.
        is_bare_column = [clause.strip('"')] == self.condition.clauses[clause] and type == "DOUBLE"
        if type != "BOOLEAN" and not is_bare_column:
            raise InputError(f"In policy.audience, {clause} is not true or false. Compare it, as in {EXAMPLE}.")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            problem = str(error).splitlines()[0].partition("Error: ")[2].rstrip(".!")
            kinds = [f"'{name}' is a {kind}" for name, kind in zip(self.condition.names, self.kinds, strict=True)]
            raise InputError(
                f"policy.audience cannot be worked out: {problem}. Here {', '.join(kinds) or 'it names no column'}. "
                "To read a column of digits as text, list it in features.categorical."
            ) from None


def clause_columns(condition: Condition) -> list[str]:
    return [f"clause_{number}" for number in range(len(condition.clauses))]


def clauses_folder(folder: RunFolder) -> Path:
    return folder.work / "audience_clauses"


def read_clauses(folder: RunFolder, exposures: pd.Series) -> pd.DataFrame:
    """For those rows of the experiment, in their order, a column for each clause."""
    with connect(spill_under=folder.dir) as con:
        con.register("wanted", pd.DataFrame({"exposure_id": exposures}))
        found = con.execute(f"from {read_parquet(clauses_folder(folder))} semi join wanted using (exposure_id)").df()
    return found.set_index("exposure_id").loc[exposures].reset_index(drop=True)
