"""One campaign's rows in a table, which other campaigns may share. The table itself is never dropped or altered."""

import hashlib
import secrets
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.publishing.table.rows import COLUMNS, LOADED, Contents, Kind, ListRows
from liftline.pipelines.readers.warehouses.base import Dialect, Warehouse


class Table(ABC):
    types: ClassVar[dict[Kind, str]]

    def __init__(self, db: Any, dialect: Dialect, name: str, campaign: str) -> None:
        self.db, self.dialect, self.name, self.campaign = db, dialect, name, campaign
        self.quoted = self.dialect.table(name)
        self.is_ours = f"campaign = {self.dialect.text(campaign)}"

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def staged(self, file: Path) -> AbstractContextManager[str]:
        """Loads a Parquet file in bulk, and yields SQL that names its rows. They are gone after the block."""

    def execute(self, statement: str) -> None:
        with self.db.cursor() as cursor:
            cursor.execute(statement)

    def query(self, select: str) -> list[Any]:
        with self.db.cursor() as cursor:
            cursor.execute(select)
            return list(cursor.fetchall())

    def column_types(self) -> dict[str, pa.DataType]:
        assert isinstance(self.dialect, Warehouse)
        described = self.dialect.columns(self.db, f"{self.quoted} as given")
        return {column.name.lower(): column.type for column in described}

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """After an error the connection is closed, which rolls back."""
        self.execute("begin")
        yield
        self.execute("commit")

    def create(self) -> None:
        with self.transaction():
            self.execute(f"create table if not exists {self.quoted} ({self.definitions(COLUMNS)})")

    def definitions(self, columns: Collection[str]) -> str:
        return ", ".join(f"{name} {self.types[COLUMNS[name]]}" for name in columns)

    def refuse_other_columns(self) -> None:
        """A table with other columns is somebody else's."""
        found = self.column_types()
        if missing := [name for name in COLUMNS if name not in found]:
            problem = f"lacks the columns {listing(missing, len(COLUMNS))}"
        elif wrong := [name for name, kind in COLUMNS.items() if kind == "text" and found[name] != pa.string()]:
            problem = f"does not hold {listing(wrong)} as text"
        else:
            return
        raise InputError(
            f"The table {self.name} {problem}, so Liftline leaves it alone. In publish.table, name one that does not "
            "exist yet."
        )

    def contents(self) -> Contents:
        counted = self.query(f"select list_id, count(*), sum(rank) from {self.quoted} where {self.is_ours} group by 1")
        return {list_id: (int(count), int(ranks or 0)) for list_id, count, ranks in counted}

    def replace(self, seen: Contents, rows: ListRows, file: Path) -> None:
        """In one step, and only if the campaign's rows are still as they were `seen`."""
        with self.staged(file) as staged, self.transaction():
            if self.contents() == seen:
                self.swap(seen, self._select(seen, vars(rows), staged))

    def try_writing(self, empty_file: Path) -> None:
        """The statements of `replace`, for no rows, so that a missing right shows."""
        blanks = {name: datetime.now(UTC) if kind == "time" else "" for name, kind in COLUMNS.items()}
        with self.staged(empty_file) as staged, self.transaction():
            self.swap((), self._select((), blanks, staged))

    def _select(self, seen: Collection[str], constants: dict[str, Any], staged: str) -> str:
        constants = constants | {"campaign": self.campaign}
        values = (name if name in LOADED else f"{self._literal(constants[name])} as {name}" for name in COLUMNS)
        # Where there is no lock, a newer list can still arrive after the check. It then stays, and nothing is added.
        newer = f"select 1 from {self.quoted} where {self.is_ours} and not {self.among(seen)}"
        return f"select {', '.join(values)} from {staged} where not exists ({newer})"

    def swap(self, lists: Collection[str], select: str) -> None:
        self.execute(self._delete(lists))
        self.execute(f"insert into {self.quoted} ({', '.join(COLUMNS)}) {select}")

    def delete(self, lists: Collection[str]) -> None:
        with self.transaction():
            self.execute(self._delete(lists))

    def among(self, lists: Collection[str], table: str = "") -> str:
        return f"({table}list_id in ({', '.join(map(self.dialect.text, lists or ['']))}))"

    def _delete(self, lists: Collection[str]) -> str:
        return f"delete from {self.quoted} where {self.is_ours} and {self.among(lists)}"

    def _literal(self, value: str | datetime) -> str:
        if isinstance(value, str):
            return self.dialect.text(value)
        return f"cast('{value.astimezone(UTC).isoformat(' ')}' as {self.types['time']})"

    def remove_staging(self) -> None:  # noqa: B027 (a temporary table goes with its session)
        """What a killed process left."""


class MergedTable(Table):
    """Where one statement is atomic but a transaction is not at hand, and staged rows outlast the session."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        yield

    def swap(self, lists: Collection[str], select: str) -> None:
        columns, values = ", ".join(COLUMNS), ", ".join(f"listed.{name}" for name in COLUMNS)
        self.execute(f"""
            merge into {self.quoted} as held using ({select}) as listed on false
            when not matched then insert ({columns}) values ({values})
            when not matched by source and held.{self.is_ours} and {self.among(lists, "held.")} then delete""")

    @contextmanager
    def staged(self, file: Path) -> Iterator[str]:
        try:
            yield self.load(file, self.staging_prefix + secrets.token_hex(4))
        finally:
            self.remove_staging()

    @abstractmethod
    def load(self, file: Path, name: str) -> str:
        """Returns SQL that names the rows."""

    @property
    def staging_prefix(self) -> str:
        """Of this campaign alone, since others may be loading at the same time."""
        return f"liftline_staging_{hashlib.sha256(f'{self.campaign} {self.name}'.encode()).hexdigest()[:12]}_"
