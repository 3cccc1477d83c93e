"""BigQuery: a load job into a table that expires, then one MERGE."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar

from liftline.pipelines.errors import InputError
from liftline.pipelines.publishing.table.base import MergedTable
from liftline.pipelines.publishing.table.rows import COLUMNS, LOADED, Kind
from liftline.pipelines.readers.warehouses.bigquery import retry

STAGING_LIFETIME = timedelta(hours=1)


class BigQueryTable(MergedTable):
    types: ClassVar[dict[Kind, str]] = {"text": "string", "float": "float64", "integer": "int64", "time": "timestamp"}

    def execute(self, statement: str) -> None:
        self.query(statement)

    def query(self, select: str) -> list[Any]:
        job = self.db.query(select, retry=retry(), job_retry=None)
        return [row.values() for row in job.result(retry=retry(), job_retry=None)]

    def exists(self) -> bool:
        from google.api_core.exceptions import NotFound

        try:
            self.db.get_table(self._reference(), retry=retry())
        except NotFound:
            return False
        return True

    def load(self, file: Path, name: str) -> str:
        from google.cloud import bigquery

        schema = [bigquery.SchemaField(column, self.types[COLUMNS[column]]) for column in LOADED]
        staging = bigquery.Table(self._dataset().table(name), schema)
        staging.expires = datetime.now(UTC) + STAGING_LIFETIME
        self.db.create_table(staging, retry=retry())
        config = bigquery.LoadJobConfig(source_format="PARQUET", write_disposition="WRITE_APPEND")
        with file.open("rb") as stream:
            self.db.load_table_from_file(stream, staging, job_config=config).result(retry=retry())
        return self.dialect.table(str(staging.reference))

    def remove_staging(self) -> None:
        for table in list(self.db.list_tables(self._dataset(), retry=retry())):
            if table.table_id.startswith(self.staging_prefix):
                self.db.delete_table(table, retry=retry(), not_found_ok=True)

    def _reference(self) -> Any:
        from google.cloud.bigquery import TableReference

        try:
            return TableReference.from_string(self.name.replace("`", ""), self.db.project)
        except ValueError:
            raise InputError(
                f"In publish.table, write '{self.name}' as dataset.table or project.dataset.table."
            ) from None

    def _dataset(self) -> Any:
        from google.cloud.bigquery import DatasetReference

        table = self._reference()
        return DatasetReference(table.project, table.dataset_id)
