"""A PostgreSQL table or query, streamed into Parquet: one snapshot to read and to fingerprint, and no lock kept."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.credentials import credentials_of, from_uri, without_secrets
from liftline.pipelines.core.database import identifier
from liftline.pipelines.core.extras import require_postgres_extra
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.refusals import is_full_disk, outage
from liftline.pipelines.readers.statements import as_subquery

# Without keepalives, a server that vanishes in mid-read is awaited for hours.
LIBPQ_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 60}
# Other extras of an Airflow connection mean nothing to libpq, which refuses them.
LIBPQ_EXTRAS = ("sslmode", "sslcert", "sslkey", "sslrootcert", "sslpassword", "options", "connect_timeout")

# The driver would give infinity, or a year beyond its range, as some other time.
_TIME = "case when {0} >= '0001-01-01' and {0} < '10000-01-01' then {0} end"
# What to select, by type. Any other type is read as the server's own text, because the driver gives bytes for many.
SELECTED_AS = {
    **dict.fromkeys(("boolean", "smallint", "integer", "bigint", "real", "double precision"), "{0}"),
    **dict.fromkeys(("date", "timestamp without time zone", "timestamp with time zone"), _TIME),
    # As text, because a long id would lose digits as a double.
    "numeric": "case when {0}::text not in ('NaN', 'Infinity', '-Infinity') then {0}::text end",
    "money": "{0}::numeric::float8",
    "interval": "extract(epoch from {0})::float8 / 86400",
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


def copy_postgresql_table(source: Source, copy: Path) -> None:
    require_postgres_extra()
    import pyarrow.parquet
    from adbc_driver_postgresql import dbapi

    options = _libpq_options(source)
    table = source.table and ".".join(identifier(part.strip('"')) for part in source.table.split("."))
    rows = f"{as_subquery(source.query, table) if source.query else table} as given"
    try:
        with dbapi.connect("postgresql://?" + urlencode(options, quote_via=quote)) as db, db.cursor() as cursor:
            # A scan may otherwise start midway, and a table with no id is numbered by its order.
            cursor.execute("set synchronize_seqscans = off")
            cursor.execute("set transaction read only")
            cursor.execute(f"select {', '.join(selected(*column) for column in _columns(cursor, rows))} from {rows}")
            batches = cursor.fetch_record_batch()
            with pyarrow.parquet.ParquetWriter(copy, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
    except (dbapi.Error, pyarrow.ArrowException, OSError) as error:
        if is_full_disk(error):
            raise
        secrets = [*map(options.get, ("user", "password", "sslpassword")), *map(os.getenv, ("PGUSER", "PGPASSWORD"))]
        what = f"{'the query' if source.query else source.table} in {source.path}"
        problem = without_secrets(error, secrets)
        if is_outage(error):
            raise outage(what, problem) from None
        named = "that 'query' is one SELECT which changes nothing" if source.query else "the table's name"
        raise InputError(
            f"Cannot read {what}: {problem}. Check the address and {named}, and PGUSER and PGPASSWORD or the "
            "source's 'connection'."
        ) from None


def _columns(cursor: Any, rows: str) -> list[tuple[str, str]]:
    """Their names and types. Preparing the statement also refuses several."""
    names = cursor.adbc_execute_schema(f"select * from {rows}").names
    # Under coalesce, a domain has its base type.
    types = ", ".join(f"pg_typeof(coalesce({identifier(name)}, null))::text as t{n}" for n, name in enumerate(names))
    cursor.execute(f"select {types} from (select) as one left join (select * from {rows} limit 0) as blank on true")
    return list(zip(names, cursor.fetchall()[0], strict=True))


def selected(column: str, type: str) -> str:
    return f"{SELECTED_AS.get(type, '{0}::text').format(identifier(column))} as {identifier(column)}"


def is_outage(error: Exception) -> bool:
    if state := getattr(error, "sqlstate", None):
        return bool(state.startswith(OUTAGE_STATES))
    # A host may have several addresses, of which one refuses the connection and the next the password.
    message = re.sub(r'"[^"]*"', "", str(error))
    return bool(OUTAGE_WORDS.search(message)) and not re.search("authentication failed|does not exist", message)


def _libpq_options(source: Source) -> dict[str, str]:
    try:
        written = from_uri(source.path)
    except ValueError:
        raise InputError("A database's path is written postgresql://host:port/database. Correct it.") from None
    stored = credentials_of(source.connection)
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
