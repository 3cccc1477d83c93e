"""PostgreSQL, through ADBC, from an address, a connection and libpq's own variables."""

import os
import re
from collections.abc import Generator
from typing import Any
from urllib.parse import quote, urlencode

import pyarrow as pa

from liftline.pipelines.core.credentials import Credentials, from_uri, without_secrets
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.warehouses.base import INSTANT, TIMESTAMP, ServerColumn, Warehouse

# Without keepalives, a server that vanishes in mid-read is awaited for hours.
LIBPQ_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 60}
# Other extras of an Airflow connection mean nothing to libpq, which refuses them.
LIBPQ_EXTRAS = ("sslmode", "sslcert", "sslkey", "sslrootcert", "sslpassword", "options", "connect_timeout")

# The driver would give infinity, or a year beyond its range, as some other time.
_TIME = "case when {0} >= '0001-01-01' and {0} < '10000-01-01' then {0} end"
# Any other type is read as the server's own text, because the driver gives bytes for many.
TYPES = {
    **dict.fromkeys(("smallint", "integer", "bigint"), (pa.int64(), "{0}")),
    "boolean": (pa.bool_(), "{0}"),
    "real": (pa.float32(), "{0}"),
    "double precision": (pa.float64(), "{0}"),
    "date": (pa.date32(), _TIME),
    "timestamp without time zone": (TIMESTAMP, _TIME),
    "timestamp with time zone": (INSTANT, _TIME),
    # As text, because a long id would lose digits as a double.
    "numeric": (pa.string(), "case when {0}::text not in ('NaN', 'Infinity', '-Infinity') then {0}::text end"),
    "money": (pa.float64(), "{0}::numeric::float8"),
    "interval": (pa.float64(), "extract(epoch from {0})::float8 / 86400"),
}

# SQLSTATEs: a lost connection, a conflict, exhausted resources, a lock, a shutdown or timeout, and a system error.
OUTAGE_STATES = ("08", "40", "53", "55P03", "57", "58")
# An error while connecting, or in mid-stream, has no SQLSTATE.
OUTAGE_WORDS = re.compile(
    "(?i)connection (refused|reset|timed out|not open)|timeout|no route to host|unreachable|temporary failure"
    "|closed the connection|terminating connection|no connection to the server|could not (receive|send) data"
    "|ssl syscall|unexpected eof|closed unexpectedly|the database system is|too many (clients|connections)"
    "|connection slots|no more connections|not currently accepting|conflict with recovery|canceling statement"
    "|out of (shared )?memory|no space left|is the server running|error response during ssl"
)


class PostgreSQL(Warehouse):
    name, extra, modules = "PostgreSQL", "postgres", ("adbc_driver_postgresql",)
    advice = "the address, and PGUSER and PGPASSWORD or the 'connection'"
    keeps_order = True

    def __init__(self, credentials: Credentials, connection: str | None, path: str = "") -> None:
        super().__init__(credentials, connection)
        self._options = _libpq_options(credentials, path)
        self.secrets += [*map(self._options.get, ("user", "sslpassword")), *map(os.getenv, ("PGUSER", "PGPASSWORD"))]

    def text(self, value: str) -> str:
        """With an E, a backslash means the same under every setting of the server."""
        return "E'" + value.replace("\\", "\\\\").replace("'", "''") + "'"

    def open(self) -> Any:
        from adbc_driver_postgresql import dbapi

        return dbapi.connect("postgresql://?" + urlencode(self._options, quote_via=quote))

    def errors(self) -> tuple[type[Exception], ...]:
        from adbc_driver_postgresql import dbapi

        return (dbapi.Error,)

    def problem(self, error: Exception) -> str:
        return without_secrets(error, self.secrets)

    def is_outage(self, error: Exception) -> bool:
        if state := getattr(error, "sqlstate", None):
            return bool(state.startswith(OUTAGE_STATES))
        # A host may have several addresses, of which one refuses the connection and the next the password.
        message = re.sub(r'"[^"]*"', "", str(error))
        return bool(OUTAGE_WORDS.search(message)) and not re.search("authentication failed|does not exist", message)

    def columns(self, db: Any, rows: str) -> list[ServerColumn]:
        with db.cursor() as cursor:
            cursor.execute("set transaction read only")
            # Preparing the statement also refuses several.
            names = cursor.adbc_execute_schema(f"select * from {rows}").names
            # Under coalesce, a domain has its base type.
            types = (f"pg_typeof(coalesce({self.quote(name)}, null))::text as t{n}" for n, name in enumerate(names))
            blank = f"(select) as one left join (select * from {rows} limit 0) as blank on true"
            cursor.execute(f"select {', '.join(types)} from {blank}")
            return [self.column(name, stored) for name, stored in zip(names, cursor.fetchall()[0], strict=True)]

    def column(self, name: str, stored: str) -> ServerColumn:
        type, conversion = TYPES.get(stored, (pa.string(), "{0}::text"))
        return ServerColumn(name, self.quote(name), type, conversion, is_number_as_text=stored == "numeric")

    def batches(self, db: Any, select: str) -> Generator[pa.RecordBatch]:
        with db.cursor() as cursor:
            # A scan may otherwise start midway, and a table with no id is numbered by its order.
            cursor.execute("set synchronize_seqscans = off")
            cursor.execute("set transaction read only")
            cursor.execute(select)
            yield from cursor.fetch_record_batch()


def _libpq_options(stored: Credentials, path: str) -> dict[str, str]:
    try:
        written = from_uri(path)
    except ValueError:
        raise InputError("A database's path is written postgresql://host:port/database. Correct it.") from None
    # A connection's password goes to the connection's own server, whatever the campaign file names.
    server = stored if stored.host else written
    options = {
        **LIBPQ_DEFAULTS,
        **({} if stored.host else written.extra),
        **{key: value for key, value in stored.extra.items() if key in LIBPQ_EXTRAS},
    }
    named = {"host": server.host, "port": server.port, "dbname": written.schema or stored.schema}
    named |= {"user": stored.login or written.login, "password": stored.password}
    return {key: str(value) for key, value in options.items()} | {key: str(v) for key, v in named.items() if v}
