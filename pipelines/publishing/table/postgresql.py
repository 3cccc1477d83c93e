"""PostgreSQL: COPY into a temporary table, then one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from liftline.pipelines.publishing.table.base import Table
from liftline.pipelines.publishing.table.rows import Kind

# Any number that all Liftlines agree on. Unlike a lock on the table, this one keeps no reader waiting.
WRITERS_LOCK = 0x4C4946544C494E45


class PostgreSQLTable(Table):
    types: ClassVar[dict[Kind, str]] = {"text": "text", "float": "float8", "integer": "bigint", "time": "timestamptz"}

    def exists(self) -> bool:
        return bool(self.query(f"select to_regclass({self.dialect.text(self.quoted)}) is not null")[0][0])

    def column_types(self) -> dict[str, pa.DataType]:
        found = super().column_types()
        # That made the transaction read-only.
        self.db.rollback()
        return found

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The driver has already begun one."""
        self.execute("set local lock_timeout = '10min'")
        self.query(f"select pg_advisory_xact_lock({WRITERS_LOCK})::text")
        yield
        self.db.commit()

    @contextmanager
    def staged(self, file: Path) -> Iterator[str]:
        with self.db.cursor() as cursor, pq.ParquetFile(file) as rows:
            self.execute(f"create temp table liftline_staging ({self.definitions(rows.schema.names)}) on commit drop")
            batches = pa.RecordBatchReader.from_batches(rows.schema_arrow, rows.iter_batches())
            cursor.adbc_ingest("liftline_staging", batches, mode="append", temporary=True)
        yield "pg_temp.liftline_staging"
