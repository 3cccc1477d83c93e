"""Stand-ins for the warehouses: emulators of Snowflake and BigQuery on loopback, and a mock of Databricks' driver.

Import a fixture to use it. `snowflake` and `bigquery` are slow, and define the connection of the same name.
"""

import json
import os
import socket
import subprocess
import sys
import time
import zlib
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
import sqlglot
from filelock import FileLock

from liftline.pipelines.readers.warehouses.opening import warehouse_for
from tests.campaigns import BIN
from tests.dags.airflow_api import free_port
from tests.dags.test_compose import kill

# Each has an environment of its own, since they pin libraries that Liftline uses too.
EMULATORS = {
    "fakesnow": ["fakesnow[server]==0.15.2"],
    # It would download DuckDB's spatial extension as it starts. DuckDB checks the signature of this copy.
    "bqemulator": ["bqemulator==1.4.0", "duckdb==1.5.5", "duckdb-extension-spatial==1.5.5", "numpy"],
}
ENVIRONMENTS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "liftline-tests"
LOGIN, PASSWORD = "reader7", "s3cr/t@p:ss"


def installed(name):
    """The emulator's command. Its environment is kept for later tests."""
    folder = ENVIRONMENTS / f"{name}-{zlib.crc32(repr((sys.version, EMULATORS[name])).encode()):x}"
    ENVIRONMENTS.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            subprocess.check_call([BIN / "uv", "venv", "--quiet", "--clear", "--python", sys.executable, folder])
            subprocess.check_call([BIN / "uv", "pip", "install", "--quiet", "--python", folder, *EMULATORS[name]])
            for extension in folder.glob("lib/*/site-packages/**/*.duckdb_extension"):
                install = "import duckdb, sys; duckdb.install_extension(sys.argv[1])"
                subprocess.check_call([folder / "bin/python", "-c", install, extension], env=variables(folder))
            (folder / "installed").touch()
    return folder / "bin" / name


def variables(environment):
    """DuckDB looks for extensions under HOME. The formats would have it download one more."""
    return {"HOME": str(environment), "BQEMU_ENABLE_FORMAT_EXTENSIONS": "false", "OMP_NUM_THREADS": "1"}


@contextmanager
def serving(command, folder, *ports):
    own = variables(command[0].parents[1])
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=own, stdout=log, stderr=log, start_new_session=True)
    try:
        for port in ports:
            while not is_listening(port):
                assert server.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.2)
        yield
    finally:
        kill(server)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def snowflake_connection(port):
    server = {"host": "127.0.0.1", "port": port, "protocol": "http"}
    extra = {"account": "shop", "database": "crm", "warehouse": "small", "role": "reader"} | server
    return {"conn_type": "snowflake", "login": LOGIN, "password": PASSWORD, "schema": "analytics", "extra": extra}


def bigquery_connection(port):
    extra = {"project": "shop", "is_anonymous": True, "api_endpoint": f"http://127.0.0.1:{port}"}
    return {"conn_type": "gcpbigquery", "extra": extra}


@pytest.fixture(scope="module")
def snowflake_server(tmp_path_factory):
    """Its connection. The database crm has the schema analytics."""
    port = free_port()
    command = [installed("fakesnow"), "--server", "--host", "127.0.0.1", "--port", str(port)]
    with serving(command, tmp_path_factory.mktemp("fakesnow"), port):
        yield snowflake_connection(port)


@pytest.fixture(scope="module")
def bigquery_server(tmp_path_factory):
    """Its connection. The project shop has the dataset analytics. The description is the Storage API's address."""
    ports = free_port(), free_port()
    command = [installed("bqemulator"), "start", "--ephemeral", "--project", "shop", "--log-level", "warning"]
    for api, port in zip(("rest", "grpc"), ports, strict=True):
        command += [f"--{api}-host", "127.0.0.1", f"--{api}-port", str(port)]
    with serving(command, tmp_path_factory.mktemp("bqemulator"), *ports), pytest.MonkeyPatch.context() as patch:
        with define(patch, "setup", bigquery_connection(ports[0])).connect("create a dataset") as db:
            db.create_dataset("analytics")
        # Its Storage API cannot read a query's anonymous result, so the connection leaves that out.
        yield bigquery_connection(ports[0]) | {"description": f"http://127.0.0.1:{ports[1]}"}


def define(monkeypatch, name, connection):
    monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(connection))
    return warehouse_for(name)


@pytest.fixture
def snowflake(snowflake_server, monkeypatch):
    return define(monkeypatch, "snowflake", snowflake_server)


@pytest.fixture
def bigquery(bigquery_server, monkeypatch):
    return define(monkeypatch, "bigquery", bigquery_server)


SPARK_TYPES = {"integer": "int", "varchar": "string", "blob": "binary", "timestamp": "timestamp_ntz"}
SPARK_TYPES |= {"timestamp with time zone": "timestamp"}


class MockDatabricks:
    """The driver's connection and cursor in one. SQLGlot reads each statement as Databricks would, for DuckDB."""

    def __init__(self):
        self.database = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.database.execute("create schema analytics; set TimeZone = 'UTC'")
        self.logins, self.statements, self.rows_fetched = [], [], 0

    def connect(self, server_hostname, http_path, access_token=None, **options):
        self.logins.append({"host": server_hostname, "http_path": http_path, "token": access_token} | options)
        return self

    @contextmanager
    def cursor(self):
        yield self

    def close(self):
        pass

    def execute(self, statement):
        from databricks.sql.exc import ServerOperationError

        self.statements.append(statement)
        try:
            (translated,) = sqlglot.transpile(statement.removeprefix("describe query "), "databricks", "duckdb")
            if statement.startswith("describe query "):
                columns = self.database.execute(f"describe {translated}").fetchall()
                types = [SPARK_TYPES.get(type.lower(), type.lower()) for _, type, *_ in columns]
                self._result = pa.table({"col_name": [name for name, *_ in columns], "data_type": types})
            else:
                self._result = self.database.execute(translated).to_arrow_reader().read_all()
        except (duckdb.Error, sqlglot.errors.SqlglotError, ValueError) as error:
            raise ServerOperationError(str(error)) from error

    def fetchall(self):
        return [tuple(row.values()) for row in self._result.to_pylist()]

    def fetchmany_arrow(self, size):
        batch, self._result = self._result.slice(0, size), self._result.slice(min(size, len(self._result)))
        self.rows_fetched += len(batch)
        return batch


@pytest.fixture
def databricks(monkeypatch):
    """The mock, behind the connection databricks. Its DuckDB database has the schema analytics."""
    mock = MockDatabricks()
    monkeypatch.setattr("databricks.sql.connect", mock.connect)
    extra = {"http_path": "/sql/1.0/warehouses/abc"}
    define(
        monkeypatch,
        "databricks",
        {"conn_type": "databricks", "host": "127.0.0.1", "password": PASSWORD, "extra": extra},
    )
    yield mock
    mock.database.close()
