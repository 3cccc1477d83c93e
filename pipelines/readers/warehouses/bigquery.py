"""BigQuery, with a connection as Airflow's Google provider defines it."""

import json
from collections.abc import Generator
from contextlib import closing, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from liftline.pipelines.readers.warehouses.base import (
    INSTANT,
    TIMESTAMP,
    ServerColumn,
    Warehouse,
    backslashed,
    extras_of,
    is_set,
    secrets_in,
)
from liftline.pipelines.readers.warehouses.oauth import is_network_outage

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
# The driver would go on trying a server that is down for ten minutes. Airflow retries the task.
RETRY_SECONDS = 60.0
STREAMS = 4
TYPES = {
    "STRING": pa.string(),
    "DATE": pa.date32(),
    "DATETIME": TIMESTAMP,
    "TIMESTAMP": INSTANT,
    "NUMERIC": pa.decimal128(38, 9),
    **dict.fromkeys(("INTEGER", "INT64"), pa.int64()),
    **dict.fromkeys(("FLOAT", "FLOAT64"), pa.float64()),
    **dict.fromkeys(("BOOLEAN", "BOOL"), pa.bool_()),
}
# Any other type is read as JSON. A BIGNUMERIC has more digits than DuckDB's decimals.
AS_TEXT = dict.fromkeys(("BIGNUMERIC", "TIME", "INTERVAL"), "cast({0} as string)") | {"BYTES": "to_hex({0})"}
AS_JSON = "nullif(to_json_string({0}), 'null')"
OUTAGE_REASONS = {"rateLimitExceeded", "jobRateLimitExceeded", "quotaExceeded", "backendError", "jobBackendError"}
OUTAGE_REASONS |= {"internalError", "jobInternalError"}


class BigQuery(Warehouse):
    name, extra, modules = "BigQuery", "bigquery", ("google.cloud.bigquery", "google.cloud.bigquery_storage")
    advice = "the connection's project, location, key and roles"

    def quote(self, name: str) -> str:
        return f"`{backslashed(name, '`')}`"

    def table(self, name: str) -> str:
        """Its parts are quoted together, since a project's own name may hold a dot."""
        return self.quote(name.strip().replace("`", ""))

    def decimal(self, digits: str) -> str:
        return f"numeric '{digits}'"

    @cached_property
    def _extra(self) -> dict[str, Any]:
        return extras_of(self.credentials, "extra__google_cloud_platform__")

    def open(self) -> closing[Any]:
        from google.cloud import bigquery

        credentials, project = self.identity
        if not (project := self._extra.get("project", project)):
            raise self.unusable("names no project to run its queries in. Add the extra 'project'.")
        options = {"api_endpoint": self._extra.get("api_endpoint")}
        return closing(
            bigquery.Client(project, credentials, location=self._extra.get("location"), client_options=options)
        )

    @cached_property
    def identity(self) -> tuple[Any, str | None]:
        """Google's credentials, and the project that they belong to."""
        from google.auth import credentials, impersonated_credentials

        if is_set(self._extra.get("is_anonymous")):
            return credentials.AnonymousCredentials(), None
        scopes = _listed(self._extra.get("scope", SCOPE))
        identity, project = self._own_identity(scopes)
        if chain := _listed(self._extra.get("impersonation_chain", [])):
            identity = impersonated_credentials.Credentials(identity, chain[-1], scopes, delegates=chain[:-1])
            project = chain[-1].partition("@")[2].partition(".")[0]
        if quota_project := self._extra.get("quota_project_id"):
            identity = identity.with_quota_project(quota_project)
        return identity, project

    def _own_identity(self, scopes: list[str]) -> tuple[Any, str | None]:
        import google.auth
        from google.oauth2 import service_account

        for key in ("key_secret_name", "idp_issuer_url"):
            if key in self._extra:
                raise self.unusable(f"has '{key}', which is not supported. Use 'keyfile_dict' or 'key_path'.")
        keys = [key for key in ("keyfile_dict", "key_path", "credential_config_file") if key in self._extra]
        if len(keys) > 1:
            raise self.unusable(f"has both '{keys[0]}' and '{keys[1]}'. Remove one.")
        if not keys:
            return google.auth.default(scopes)
        try:
            info = self._key(self._extra[keys[0]])
            if keys == ["credential_config_file"]:
                return google.auth.load_credentials_from_dict(info, scopes)
            return service_account.Credentials.from_service_account_info(info, scopes=scopes), info.get("project_id")
        except OSError, ValueError, TypeError, AttributeError, google.auth.exceptions.DefaultCredentialsError:
            raise self.unusable(f"has a '{keys[0]}' that is no readable JSON key of Google's. Correct it.") from None

    def _key(self, given: str | dict[str, Any]) -> dict[str, Any]:
        """From an object, its JSON, or the path of a file."""
        if isinstance(given, str):
            given = json.loads(given if given.lstrip().startswith("{") else Path(given).read_text())
        key = dict(given)
        if "private_key" in key:
            # Forms and variables often escape its line ends twice.
            key["private_key"] = key["private_key"].replace("\\n", "\n")
        self.secrets += secrets_in(key)
        return key

    def errors(self) -> tuple[type[Exception], ...]:
        from google.api_core.exceptions import GoogleAPIError
        from google.auth.exceptions import GoogleAuthError

        return GoogleAPIError, GoogleAuthError

    def is_outage(self, error: Exception) -> bool:
        from google.api_core import exceptions
        from google.auth.exceptions import TransportError

        busy = (exceptions.ServerError, exceptions.TooManyRequests, exceptions.RetryError, exceptions.Aborted)
        reasons = {each.get("reason") for each in getattr(error, "errors", ()) if isinstance(each, dict)}
        is_marked = bool(reasons & OUTAGE_REASONS or getattr(error, "retryable", False))
        # Two campaigns may write one table at once.
        is_marked |= "due to concurrent update" in str(error)
        return is_marked or isinstance(error, (*busy, TransportError)) or is_network_outage(error)

    def columns(self, db: Any, rows: str) -> list[ServerColumn]:
        from google.api_core.exceptions import BadRequest
        from google.cloud.bigquery import QueryJobConfig

        planned = self._query(db, f"select * from {rows}", QueryJobConfig(dry_run=True))
        # BigQuery would run several statements as a script.
        if planned.statement_type != "SELECT":
            raise BadRequest("It is not one SELECT")
        return [self._column(field) for field in planned.schema]

    def _column(self, field: Any) -> ServerColumn:
        stored = "ARRAY" if field.mode == "REPEATED" else field.field_type
        if stored in TYPES:
            return ServerColumn(field.name, self.quote(field.name), TYPES[stored])
        return ServerColumn(field.name, self.quote(field.name), pa.string(), AS_TEXT.get(stored, AS_JSON))

    def batches(self, db: Any, select: str) -> Generator[pa.RecordBatch]:
        rows = self._query(db, select).result(retry=retry(), job_retry=None)
        with self._storage() as storage:
            yield from rows.to_arrow_iterable(storage, max_queue_size=STREAMS, max_stream_count=STREAMS)

    def _query(self, db: Any, sql: str, config: Any = None) -> Any:
        return db.query(sql, config, retry=retry(), job_retry=None)

    def _storage(self) -> Any:
        """A client of the Storage Read API, which gives a query's result as Arrow."""
        import grpc
        from google.cloud.bigquery_storage import BigQueryReadClient

        endpoint = self._extra.get("storage_api_endpoint", "")
        if "api_endpoint" in self._extra and not endpoint:
            # Such a server is asked for pages of JSON, since Google's own may be out of reach.
            return nullcontext()
        if endpoint.startswith("http://"):
            channel = grpc.insecure_channel(endpoint.removeprefix("http://"), [("grpc.max_receive_message_length", -1)])
            return BigQueryReadClient(transport=BigQueryReadClient.get_transport_class("grpc")(channel=channel))
        options = {"api_endpoint": endpoint.removeprefix("https://") or None}
        return BigQueryReadClient(credentials=self.identity[0], client_options=options)


def retry() -> Any:
    from google.cloud.bigquery import DEFAULT_RETRY

    return DEFAULT_RETRY.with_timeout(RETRY_SECONDS)


def _listed(given: str | list[str]) -> list[str]:
    return [each.strip() for each in (given.split(",") if isinstance(given, str) else given)]
