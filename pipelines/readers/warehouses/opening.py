"""Picks the kind of server from a connection's type."""

from liftline.pipelines.core.credentials import credentials_of
from liftline.pipelines.core.extras import require_extra
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.warehouses.base import Warehouse
from liftline.pipelines.readers.warehouses.bigquery import BigQuery
from liftline.pipelines.readers.warehouses.databricks import Databricks
from liftline.pipelines.readers.warehouses.postgresql import PostgreSQL
from liftline.pipelines.readers.warehouses.snowflake import Snowflake

POSTGRESQL_TYPES = ("postgres", "generic", None)
OTHER_TYPES: dict[str | None, type[Warehouse]] = {
    "snowflake": Snowflake,
    "gcpbigquery": BigQuery,
    "google_cloud_platform": BigQuery,
    "databricks": Databricks,
}


def warehouse_for(connection: str | None, path: str = "") -> Warehouse:
    """`path` is a PostgreSQL address, with which the connection is optional."""
    credentials = credentials_of(connection)
    warehouse: Warehouse
    if kind := OTHER_TYPES.get(credentials.conn_type):
        if path:
            raise InputError(f"The connection '{connection}' is to {kind.name}, not to {path}. Remove 'path'.")
        warehouse = kind(credentials, connection)
    elif path or credentials.conn_type in POSTGRESQL_TYPES:
        warehouse = PostgreSQL(credentials, connection, path)
    else:
        raise InputError(
            f"The connection '{connection}' has the type '{credentials.conn_type}'. For a table, it must be one of "
            f"postgres, {', '.join(map(str, OTHER_TYPES))}. If its server is PostgreSQL, add 'path: postgresql://'."
        )
    require_extra(warehouse.name, warehouse.extra, warehouse.modules)
    return warehouse
