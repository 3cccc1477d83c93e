"""Credentials from an Airflow connection. They are looked up when needed, and never stored."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from liftline.pipelines.errors import InputError


@dataclass(frozen=True, repr=False)
class Credentials:
    """The fields of an Airflow connection."""

    host: str | None = None
    port: int | None = None
    login: str | None = None
    password: str | None = None
    schema: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    conn_type: str | None = None
    """Such as postgres, aws or snowflake."""


def from_uri(uri: str) -> Credentials:
    parts = urlsplit(uri)
    extra = dict(parse_qsl(parts.query))
    # Unlike `hostname`, this keeps the case of a socket's folder.
    host = re.sub(r":\d*$", "", parts.netloc.rpartition("@")[2]).strip("[]")
    host, login, password, schema = (unquote(each or "") for each in (host, parts.username, parts.password, parts.path))
    extra = json.loads(extra.pop("__extra__", "{}")) | extra
    return Credentials(host, parts.port, login, password, schema[1:], extra, _conn_type(parts.scheme))


def from_fields(fields: dict[str, Any]) -> Credentials:
    """From Airflow's JSON form of a connection."""
    extra = fields.get("extra") or {}
    known = {key: fields.get(key) for key in ("host", "port", "login", "password", "schema")}
    extra = json.loads(extra) if isinstance(extra, str) else extra
    return Credentials(**known, extra=extra, conn_type=_conn_type(fields.get("conn_type")))


def _conn_type(written: str | None) -> str | None:
    """As Airflow normalises it. A URI's scheme cannot hold an underscore."""
    return "postgres" if written == "postgresql" else (written or "").replace("-", "_") or None


def from_environment(connection: str) -> Credentials:
    """Reads the variable that Airflow would, as a URI or as JSON, without importing Airflow."""
    variable = f"AIRFLOW_CONN_{connection.upper()}"
    if not (given := os.environ.get(variable, "").strip()):
        raise InputError(f"The connection '{connection}' is not defined. Outside Airflow, set {variable}.")
    try:
        return from_fields(json.loads(given)) if given.startswith("{") else from_uri(given)
    except ValueError, TypeError, AttributeError:
        raise InputError(f"{variable} is not a connection. Write it as JSON, or as a percent-encoded URI.") from None


_lookup: Callable[[str], Credentials] = from_environment


def use_lookup(lookup: Callable[[str], Credentials]) -> None:
    """For the rest of the process, and all its threads. `liftline task` asks Airflow."""
    global _lookup
    _lookup = lookup


def credentials_of(connection: str | None) -> Credentials:
    return _lookup(connection) if connection else Credentials()


def without_secrets(error: Exception, secrets: Iterable[str | None]) -> str:
    """The first line of a driver's message, which may quote what it was given."""
    message = str(error)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = re.sub(rf"(?<![A-Za-z]){re.escape(secret)}(?![A-Za-z])", "***", message)
    return message.strip().partition("\n")[0].rstrip(".")
