"""Connects to the database that a `publish.table` names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liftline.pipelines.config.publish import PublishTable
from liftline.pipelines.publishing.table.base import Table
from liftline.pipelines.publishing.table.bigquery import BigQueryTable
from liftline.pipelines.publishing.table.databricks import DatabricksTable
from liftline.pipelines.publishing.table.duckdb_file import duckdb_table
from liftline.pipelines.publishing.table.postgresql import PostgreSQLTable
from liftline.pipelines.publishing.table.snowflake import SnowflakeTable
from liftline.pipelines.readers.warehouses.opening import warehouse_for

TABLES: dict[str, type[Table]] = {
    "PostgreSQL": PostgreSQLTable,
    "Snowflake": SnowflakeTable,
    "BigQuery": BigQueryTable,
    "Databricks": DatabricksTable,
}


def duckdb_file(settings: PublishTable, home: Path) -> Path:
    return home / os.path.expanduser(settings.path)  # noqa: PTH111 (pathlib's raises on a name such as ~old.duckdb)


@contextmanager
def open_table(settings: PublishTable, home: Path, campaign: str) -> Iterator[Table]:
    """Within the block, an outage is an OSError and a refusal an InputError."""
    doing = f"write the table {settings.table}"
    if settings.is_duckdb:
        with duckdb_table(duckdb_file(settings, home), settings.table, campaign, doing) as table:
            yield table
        return
    warehouse = warehouse_for(settings.connection, settings.path)
    with warehouse.connect(doing) as db:
        yield TABLES[warehouse.name](db, warehouse, settings.table, campaign)
