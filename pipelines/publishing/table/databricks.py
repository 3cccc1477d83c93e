"""Databricks: a file in a Unity Catalog volume beside the table, then one MERGE."""

from functools import cached_property
from pathlib import Path
from typing import ClassVar

from liftline.pipelines.publishing.table.base import MergedTable
from liftline.pipelines.publishing.table.rows import Kind

VOLUME = "liftline_staging"


class DatabricksTable(MergedTable):
    types: ClassVar[dict[Kind, str]] = {"text": "string", "float": "double", "integer": "bigint", "time": "timestamp"}

    def exists(self) -> bool:
        from databricks.sql.exc import ServerOperationError

        try:
            self.query(f"select 1 from {self.quoted} limit 0")
        except ServerOperationError as error:
            if "TABLE_OR_VIEW_NOT_FOUND" not in str(error):
                raise
            return False
        return True

    def load(self, file: Path, name: str) -> str:
        path = f"{self._volume}/{name}.parquet"
        with self.db.cursor() as cursor, file.open("rb") as stream:
            cursor.execute(f"put '__input_stream__' into {self.dialect.text(path)} overwrite", input_stream=stream)
        return f"parquet.{self.dialect.quote(path)}"

    def remove_staging(self) -> None:
        for _, name, *_ in self.query(f"list {self.dialect.text(self._volume)}"):
            if name.startswith(self.staging_prefix):
                self.execute(f"remove {self.dialect.text(f'{self._volume}/{name}')}")

    @cached_property
    def _volume(self) -> str:
        """Its path. It is made if need be, and stays, empty."""
        (defaults,), named = (
            self.query("select current_catalog(), current_schema()"),
            self.dialect.parts(self.name)[:-1],
        )
        place = [*defaults[: max(2 - len(named), 0)], *named]
        schema = ".".join(map(self.dialect.quote, place))
        # Asked first, since even IF NOT EXISTS takes the right to create one.
        if VOLUME not in (name for _, name in self.query(f"show volumes in {schema}")):
            self.execute(f"create volume if not exists {schema}.{VOLUME}")
        return "/".join(["/Volumes", *place, VOLUME])
