"""Lets the readers find a connection wherever Airflow keeps it."""

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException

from liftline.pipelines.core.credentials import Credentials
from liftline.pipelines.errors import InputError


def from_airflow(connection: str) -> Credentials:
    try:
        found = Connection.get(connection)
    except AirflowNotFoundException:
        raise InputError(f"Airflow has no connection '{connection}'. Add it under Admin, Connections.") from None
    return Credentials(
        found.host, found.port, found.login, found.password, found.schema, found.extra_dejson, found.conn_type
    )
