"""A table or query on a server, streamed into Parquet: one snapshot to read and to fingerprint, and no lock kept."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.database import CELLS_PER_GROUP
from liftline.pipelines.readers.statements import as_subquery
from liftline.pipelines.readers.warehouses.base import ServerColumn
from liftline.pipelines.readers.warehouses.opening import warehouse_for

MOST_GROUP_ROWS, MOST_GROUP_BYTES = 122_880, 2**27


class ServerTable:
    def __init__(self, source: Source) -> None:
        self.warehouse, self._source = warehouse_for(source.connection, source.server_address), source
        table = source.table and self.warehouse.table(source.table)
        self._rows = f"{as_subquery(source.query, table) if source.query else table} as given"
        with self._connect() as db:
            self.columns = self.warehouse.columns(db, self._rows)

    def _connect(self) -> AbstractContextManager[Any]:
        source = self._source
        place = source.server_address or f"{self.warehouse.name} ({source.connection})"
        if source.query:
            return self.warehouse.connect(
                f"read the query in {place}", "that 'query' is one SELECT which changes nothing"
            )
        return self.warehouse.connect(f"read {source.table} in {place}")

    def copy_header(self, copy: Path) -> None:
        write_batches([], _schema(self.columns), copy)

    def copy_whole(self, copy: Path) -> None:
        """In an order that lasts, for rows that are known by their numbers."""
        self._copy(self.columns, "" if self.warehouse.keeps_order else f"order by {_places(self.columns)}", copy)

    def copy_rows(self, columns: Sequence[ServerColumn], condition: str, copy: Path) -> None:
        self._copy(columns, f"where {condition}", copy)

    def copy_groups(
        self, keys: Sequence[ServerColumn], sums: Sequence[ServerColumn], condition: str, copy: Path
    ) -> None:
        self._copy([*keys, *sums], f"where {condition} group by {_places(keys)}", copy)

    def _copy(self, columns: Sequence[ServerColumn], clauses: str, copy: Path) -> None:
        values = ", ".join(f"{column.selected} as liftline_{n}" for n, column in enumerate(columns))
        select = f"select {values} from {self._rows} {clauses}"
        with self._connect() as db, closing(self.warehouse.batches(db, select)) as batches:
            write_batches(batches, _schema(columns), copy)


def _schema(columns: Sequence[ServerColumn]) -> pa.Schema:
    return pa.schema((column.name, column.type) for column in columns)


def _places(columns: Sequence[ServerColumn]) -> str:
    return ", ".join(str(place + 1) for place in range(len(columns)))


def write_batches(batches: Iterable[pa.RecordBatch | pa.Table], schema: pa.Schema, copy: Path) -> None:
    """Drivers choose a width of integer for each batch, and give no batch at all for an empty result."""
    typed = (pa.table(batch).rename_columns(schema.names).cast(schema) for batch in batches if batch.num_rows)
    with pq.ParquetWriter(copy, schema) as writer:
        for group in _row_groups(typed, min(CELLS_PER_GROUP // max(len(schema), 1), MOST_GROUP_ROWS)):
            writer.write_table(group.combine_chunks())


def _row_groups(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Of one size, so that the copy's fingerprint does not depend on how the server cut its batches."""
    waiting: pa.Table | None = None
    for table in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        while waiting.num_rows >= rows or waiting.nbytes > MOST_GROUP_BYTES:
            yield waiting.slice(0, rows)
            waiting = waiting.slice(min(rows, waiting.num_rows))
    if waiting is not None and waiting.num_rows:
        yield waiting
