"""A Databricks SQL warehouse or cluster, with a connection as Airflow's Databricks provider defines it."""

import json
import re
from collections.abc import Generator
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from liftline.pipelines.readers.warehouses.base import INSTANT, TIMESTAMP, Dialect, ServerColumn, Warehouse, is_set
from liftline.pipelines.readers.warehouses.oauth import is_busy, is_network_outage, request_token

BATCH_ROWS = 50_000
# Large results come straight from cloud storage, a file for each thread.
OPTIONS = {"enable_telemetry": False, "max_download_threads": 4}
# The id of the Azure Databricks application, which is the same in every tenant.
AZURE_RESOURCE = "2ff814a6-3304-4ab8-85cb-cd0e6f879c1d"
UNSUPPORTED = ("use_azure_managed_identity", "use_default_azure_credential", "federated_k8s", "federated_aws")
TYPES = {
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), pa.int64()),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "string": pa.string(),
    "date": pa.date32(),
    "timestamp": INSTANT,
    "timestamp_ntz": TIMESTAMP,
}
# The SQLSTATEs are a lost connection, a conflict, exhausted resources, an intervention and a system error.
OUTAGE_WORDS = re.compile(
    r"SQLSTATE: (08|2D521|40|53|57|58)|(?i:TEMPORARILY_UNAVAILABLE|DELTA_CONCURRENT|Invalid (Session|Operation)Handle"
    r"|ExecutorLost|timed out|has been cancell?ed|was cancell?ed|SparkContext was shut down)"
)


class SparkSql(Dialect):
    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def text(self, value: str) -> str:
        """Spark fills in a variable such as ${env:HOME} even within a string."""
        return super().text(value).replace("$", "\\u0024")


class Databricks(SparkSql, Warehouse):
    name, extra, modules = "Databricks", "databricks", ("databricks.sql",)
    advice = "the connection's host, 'http_path', token and rights"

    def open(self) -> closing[Any]:
        from databricks import sql

        extra = self.credentials.extra
        host = extra.get("host") or self.credentials.host or ""
        host = (urlsplit(host).netloc if "://" in host else host).rstrip("/")
        if not (host and extra.get("http_path")):
            raise self.unusable("needs a host and the extra 'http_path'. Copy them from the warehouse's details.")
        try:
            session = extra.get("session_configuration") or {}
            session = json.loads(session) if isinstance(session, str) else session
        except ValueError:
            raise self.unusable("needs a JSON object as 'session_configuration'.") from None
        self.secrets.append(token := self._token(host))
        defaults = {"catalog": extra.get("catalog"), "schema": extra.get("schema"), "session_configuration": session}
        return closing(sql.connect(host, extra["http_path"], token, **defaults, **OPTIONS))

    def _token(self, host: str) -> str:
        """Without one, the driver would open a browser and wait."""
        login, password, extra = self.credentials.login, self.credentials.password, self.credentials.extra
        if token := extra.get("token") or (password if login in (None, "", "token") else None):
            return str(token)
        form = {"grant_type": "client_credentials"}
        if password and (tenant := extra.get("azure_tenant_id")):
            authority = extra.get("azure_ad_endpoint", "https://login.microsoftonline.com").rstrip("/")
            url, scope = f"{authority}/{tenant}/oauth2/v2.0/token", f"{AZURE_RESOURCE}/.default"
            return request_token(url, login, password, form | {"scope": scope})
        if password and is_set(extra.get("service_principal_oauth")):
            return request_token(f"https://{host}/oidc/v1/token", login, password, form | {"scope": "all-apis"})
        has = next((f"has '{key}', which is not supported" for key in UNSUPPORTED if key in extra), "has no token")
        raise self.unusable(
            f"{has}. Give a token as its password, with no login, or a service principal's id and secret with "
            "'service_principal_oauth' or 'azure_tenant_id'."
        )

    def errors(self) -> tuple[type[Exception], ...]:
        from databricks.sql import exc
        from urllib3.exceptions import HTTPError

        return exc.Error, HTTPError

    def is_outage(self, error: Exception) -> bool:
        from databricks.sql import exc
        from urllib3.exceptions import HTTPError

        if isinstance(error, exc.RequestError):
            status = error.context.get("http-code")
            is_refused = isinstance(error.context.get("original-exception"), exc.NonRecoverableNetworkError)
            return is_busy(int(status)) or int(status) < 400 if status else not is_refused
        return isinstance(error, HTTPError) or is_network_outage(error) or bool(OUTAGE_WORDS.search(str(error)))

    def columns(self, db: Any, rows: str) -> list[ServerColumn]:
        # The cursor's own description does not tell TIMESTAMP from TIMESTAMP_NTZ.
        with db.cursor() as cursor:
            cursor.execute(f"describe query select * from {rows}")
            return [self._column(name, stored) for name, stored, *_ in cursor.fetchall()]

    def _column(self, name: str, stored: str) -> ServerColumn:
        if found := re.fullmatch(r"decimal\(\d+, ?(\d+)\)", stored):
            return ServerColumn(name, self.quote(name), pa.decimal128(38, int(found[1])))
        if stored in TYPES:
            return ServerColumn(name, self.quote(name), TYPES[stored])
        return ServerColumn(
            name, self.quote(name), pa.string(), "hex({0})" if stored == "binary" else "cast({0} as string)"
        )

    def batches(self, db: Any, select: str) -> Generator[pa.Table]:
        with db.cursor() as cursor:
            cursor.execute(select)
            while (batch := cursor.fetchmany_arrow(BATCH_ROWS)).num_rows:
                yield batch
