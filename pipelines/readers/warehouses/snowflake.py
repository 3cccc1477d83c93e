"""Snowflake, with a connection as Airflow's Snowflake provider defines it."""

import base64
import binascii
import json
import os
import re
from collections.abc import Generator
from contextlib import closing
from typing import Any

import pyarrow as pa

from liftline.pipelines.readers.warehouses.base import INSTANT, TIMESTAMP, ServerColumn, Warehouse, extras_of
from liftline.pipelines.readers.warehouses.oauth import is_network_outage, request_token

PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
# The extras that the driver takes under the same names.
PASSED_ON = (
    *("warehouse", "database", "role", "authenticator", "host", "port", "protocol"),
    *("private_key_file", "token", "token_file_path", "workload_identity_provider"),
    *("proxy_host", "proxy_port", "proxy_user", "proxy_password"),
)
OPTIONS = {
    # Otherwise a NUMBER with a scale comes as a double.
    "arrow_number_to_decimal": True,
    # In MB, for the chunks that are fetched ahead.
    "client_memory_limit": 256,
    "client_store_temporary_credential": False,
    "enable_server_session_keep_alive_auto_detection": False,
    "login_timeout": 60,
}
NO_TELEMETRY = {"CLIENT_TELEMETRY_ENABLED": False, "CLIENT_OUT_OF_BAND_TELEMETRY_ENABLED": False}
TYPES = {
    "REAL": pa.float64(),
    "TEXT": pa.string(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_NTZ"), TIMESTAMP),
    **dict.fromkeys(("TIMESTAMP_LTZ", "TIMESTAMP_TZ"), INSTANT),
}
# Any other type is read as text, which for these takes more than a cast.
AS_TEXT = {
    **dict.fromkeys(("OBJECT", "ARRAY", "MAP"), "to_json({0}::variant)"),
    **dict.fromkeys(("GEOGRAPHY", "GEOMETRY"), "st_aswkt({0})"),
    "VECTOR": "to_json({0}::array)",
}
# SQLSTATEs: a lost connection, a cancelled or timed-out statement, and an internal error.
OUTAGE_STATES = ("08003", "08006", "57014", "XX000")
# A login that fails has one class and SQLSTATE, whether the password is wrong or the server is down.
OUTAGE_WORDS = re.compile(
    r"HTTP request failed|deadline exceeded|error status: (5\d\d|408|429)|Failed to login.*timed out"
)


class Snowflake(Warehouse):
    name, extra, modules = "Snowflake", "snowflake", ("snowflake.connector",)
    advice = "the connection's account, credentials, role, warehouse and database"

    def folded(self, name: str) -> str:
        return name.upper() if PLAIN_NAME.fullmatch(name) else name

    def open(self) -> closing[Any]:
        # At each login the driver would ask the metadata addresses of three clouds where it runs, for its telemetry.
        # Only this variable stops that.
        os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
        import snowflake.connector

        db = snowflake.connector.connect(**self.options())
        db.telemetry_enabled = False
        return closing(db)

    def options(self) -> dict[str, Any]:
        given, extra = self.credentials, extras_of(self.credentials, "extra__snowflake__")
        if "account" not in extra:
            raise self.unusable("has no account. Add the extra 'account', such as myorg-myaccount.")
        options: dict[str, Any] = {key: extra[key] for key in PASSED_ON if key in extra}
        options |= {"user": given.login, "schema": given.schema, "account": _account(extra)}
        options |= self._authentication(extra)
        try:
            options |= {key: int(options[key]) for key in ("port", "proxy_port") if key in options}
            session = extra.get("session_parameters", {})
            session = (json.loads(session) if isinstance(session, str) else session) | NO_TELEMETRY
        except ValueError, TypeError:
            raise self.unusable("needs numbers as its ports, and a JSON object as 'session_parameters'.") from None
        return OPTIONS | {key: value for key, value in options.items() if value} | {"session_parameters": session}

    def _authentication(self, extra: dict[str, Any]) -> dict[str, Any]:
        """The password field holds a password, a key's passphrase, a token or an OAuth client's secret."""
        password, authenticator = self.credentials.password, str(extra.get("authenticator", "")).strip().lower()
        if "private_key_content" in extra or "private_key_file" in extra:
            key = {"private_key": self._pem(extra)} if "private_key_content" in extra else {}
            return key | {"authenticator": "snowflake_jwt", "private_key_password": (password or "").strip()}
        if authenticator == "oauth" or "refresh_token" in extra:
            return {"authenticator": "oauth", "user": None, "token": self._access_token(extra)}
        if authenticator == "programmatic_access_token":
            return {"token": password or extra.get("token")}
        return {"password": password}

    def _pem(self, extra: dict[str, Any]) -> str:
        if "private_key_file" in extra:
            raise self.unusable("has both 'private_key_file' and 'private_key_content'. Remove one.")
        content = str(extra["private_key_content"])
        try:
            pem = content if "-----BEGIN" in content else base64.b64decode(content).decode()
        except binascii.Error, ValueError:
            raise self.unusable("needs a PEM key, plain or in base64, as 'private_key_content'.") from None
        self.secrets.append(pem)
        return pem

    def _access_token(self, extra: dict[str, Any]) -> str:
        if "azure_conn_id" in extra:
            raise self.unusable("has 'azure_conn_id', which is not supported. Use a key pair, or 'token_endpoint'.")
        form = {
            "grant_type": extra.get("grant_type", "refresh_token"),
            "refresh_token": extra.get("refresh_token"),
            "scope": extra.get("scope"),
            "username": extra.get("oauth_username"),
            "password": extra.get("oauth_password"),
        }
        url = extra.get("token_endpoint", f"https://{_account(extra)}.snowflakecomputing.com/oauth/token-request")
        filled = {key: value for key, value in form.items() if value}
        self.secrets.append(token := request_token(url, self.credentials.login, self.credentials.password, filled))
        return token

    def errors(self) -> tuple[type[Exception], ...]:
        from snowflake.connector import errors

        return (errors.Error,)

    def is_outage(self, error: Exception) -> bool:
        from snowflake.connector import errors

        is_lost = isinstance(error, errors.OperationalError | errors.InternalError)
        is_lost |= bool(OUTAGE_WORDS.search(str(error)))
        return is_lost or getattr(error, "sqlstate", None) in OUTAGE_STATES or is_network_outage(error)

    def columns(self, db: Any, rows: str) -> list[ServerColumn]:
        with db.cursor() as cursor:
            return [self._column(each) for each in cursor.describe(f"select * from {rows}", num_statements=1)]

    def _column(self, described: Any) -> ServerColumn:
        from snowflake.connector.constants import FIELD_ID_TO_NAME

        stored, quoted = FIELD_ID_TO_NAME[described.type_code], self.quote(described.name)
        # A name that was created without quotation marks has no case of its own.
        name = (
            described.name.lower()
            if PLAIN_NAME.fullmatch(described.name) and described.name.isupper()
            else described.name
        )
        if stored == "FIXED":
            return ServerColumn(name, quoted, pa.decimal128(38, described.scale or 0))
        if stored in TYPES:
            return ServerColumn(name, quoted, TYPES[stored])
        return ServerColumn(name, quoted, pa.string(), AS_TEXT.get(stored, "{0}::varchar"))

    def batches(self, db: Any, select: str) -> Generator[pa.Table]:
        with db.cursor() as cursor:
            cursor.execute(select, num_statements=1)
            # In nanoseconds, 9999-12-31 would overflow.
            yield from cursor.fetch_arrow_batches(force_microsecond_precision=True)


def _account(extra: dict[str, Any]) -> str:
    """The driver takes the region as part of an account's locator."""
    account = str(extra["account"])
    return f"{account}.{extra['region']}" if "region" in extra and "." not in account else account
