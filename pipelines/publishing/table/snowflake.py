"""Snowflake: PUT and COPY into a temporary table, then one transaction."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from liftline.pipelines.publishing.table.base import Table
from liftline.pipelines.publishing.table.rows import LOADED, Kind

NO_SUCH_OBJECT = 2003


class SnowflakeTable(Table):
    types: ClassVar[dict[Kind, str]] = {
        "text": "varchar",
        "float": "float",
        "integer": "bigint",
        "time": "timestamp_tz",
    }

    def exists(self) -> bool:
        from snowflake.connector.errors import ProgrammingError

        try:
            self.query(f"select 1 from {self.quoted} limit 0")
        except ProgrammingError as error:
            if error.errno != NO_SUCH_OBJECT:
                raise
            return False
        return True

    @contextmanager
    def staged(self, file: Path) -> Iterator[str]:
        """Only this session sees the stage and the table, and both end with it."""
        name = f"liftline_staging_{secrets.token_hex(4)}"
        if schema := self.dialect.parts(self.name)[:-1]:
            self.execute(f"use schema {'.'.join(map(self.dialect.quote, schema))}")
        self.execute(f"create temporary stage {name}")
        self.execute(f"create temporary table {name} ({self.definitions(LOADED)})")
        with self.db.cursor() as cursor, file.open("rb") as stream:
            # As a stream, because PUT takes a path for a pattern.
            cursor.execute(f"put file://rows.parquet @{name} auto_compress = false", file_stream=stream)
        options = "file_format = (type = parquet) match_by_column_name = case_insensitive purge = true"
        self.execute(f"copy into {name} from @{name} {options}")
        yield name
