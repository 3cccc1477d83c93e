"""Airflow's connections as each warehouse's provider defines them, and which failures are worth another try."""

# ruff: noqa: F811
import base64
import json
import os
import socket
import traceback
from http.server import BaseHTTPRequestHandler
from unittest.mock import Mock
from urllib.parse import parse_qsl

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from liftline.pipelines.config.reading import Source
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.warehouses import bigquery, snowflake
from liftline.pipelines.readers.warehouses import databricks as databricks_module
from liftline.pipelines.readers.warehouses.copying import ServerTable
from liftline.pipelines.readers.warehouses.opening import warehouse_for
from tests.pipelines.readers.test_outages import serving
from tests.warehouses import (
    LOGIN,
    PASSWORD,
    bigquery_connection,
    databricks,  # noqa: F401
    define,
    snowflake_connection,
)


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(65537, 2048)


def pem(key, passphrase=None):
    lock = serialization.BestAvailableEncryption(passphrase.encode()) if passphrase else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock).decode()


def answering(status, body, requests=None):
    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["Content-Length"]))
            if requests is not None:
                requests.append((self.path, self.headers, sent))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer := json.dumps(body).encode())))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    return serving(Server)


def failure(monkeypatch, connection):
    define(monkeypatch, "crm", connection)
    with pytest.raises((OSError, InputError)) as caught:
        ServerTable(Source(connection="crm", table="analytics.sends"))
    assert not any(secret in "".join(traceback.format_exception(caught.value)) for secret in (LOGIN, PASSWORD))
    return caught.value


def with_extra(connection, **extra):
    return connection | {"extra": connection["extra"] | extra}


def test_a_connections_type_picks_the_warehouse(monkeypatch):
    for scheme, name in {
        "google-cloud-platform": "BigQuery",
        "databricks": "Databricks",
        "postgres": "PostgreSQL",
    }.items():
        monkeypatch.setenv("AIRFLOW_CONN_CRM", f"{scheme}://")
        assert warehouse_for("crm").name == name
    assert "has the type 'mysql'" in str(failure_of(monkeypatch, "mysql://"))
    monkeypatch.setattr(snowflake.Snowflake, "modules", ("no_such_package.connector",))
    assert 'pip install ".[snowflake]"' in str(failure_of(monkeypatch, "snowflake://"))


def failure_of(monkeypatch, uri):
    monkeypatch.setenv("AIRFLOW_CONN_CRM", uri)
    with pytest.raises(InputError) as caught:
        warehouse_for("crm")
    return caught.value


@pytest.mark.parametrize(
    ("kind", "given", "table", "text"),
    [
        ("postgres", 'crm."a.b""c"', '"crm"."a.b""c"', r"E'a''\\${x}'"),
        ("snowflake", 'crm."Sends".x; drop', '"CRM"."Sends"."x; drop"', r"'a\'\\${x}'"),
        ("gcpbigquery", "`my-shop.crm.a\\`", r"`my-shop.crm.a\\`", r"'a\'\\${x}'"),
        ("databricks", "main.`a.b`.c`d", "`main`.`a.b`.`c``d`", r"'a\'\\\u0024{x}'"),
    ],
)
def test_names_and_values_stay_data(monkeypatch, kind, given, table, text):
    warehouse = define(monkeypatch, "crm", {"conn_type": kind})
    assert (warehouse.table(given), warehouse.text("a'\\${x}")) == (table, text)


def test_snowflake_from_a_uri_with_telemetry_off(monkeypatch):
    extras = "account=xy123&region=eu-west-1&extra__snowflake__warehouse=small&role=reader&database=crm"
    session = 'session_parameters={"QUERY_TAG":"crm","CLIENT_TELEMETRY_ENABLED":true}'
    monkeypatch.setenv("AIRFLOW_CONN_CRM", f"snowflake://ann:p%40ss@/analytics?{extras}&{session}")
    options = warehouse_for("crm").options()
    expected = {"user": "ann", "password": "p@ss", "schema": "analytics", "account": "xy123.eu-west-1"}
    assert options.items() >= (expected | {"warehouse": "small", "role": "reader", "database": "crm"}).items()
    assert options["session_parameters"].items() >= {"QUERY_TAG": "crm", "CLIENT_TELEMETRY_ENABLED": False}.items()


def test_snowflakes_search_for_its_platform_is_off_before_it_connects(monkeypatch):
    monkeypatch.setenv(variable := "SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "false")
    monkeypatch.setattr("snowflake.connector.connect", lambda **_: Mock(found=os.environ[variable]))
    with define(monkeypatch, "crm", snowflake_connection(1)).connect("log in") as db:
        assert (db.found, db.telemetry_enabled) == ("true", False)


def test_snowflake_takes_a_token_or_gets_one(monkeypatch):
    token = with_extra(snowflake_connection(1), authenticator="programmatic_access_token")
    assert define(monkeypatch, "crm", token).options()["token"] == PASSWORD
    with answering(200, {"access_token": "granted"}, requests := []) as port:
        oauth = with_extra(snowflake_connection(1), refresh_token="again", token_endpoint=f"http://127.0.0.1:{port}")
        options = define(monkeypatch, "crm", oauth).options()
    assert (options["authenticator"], options["token"], "password" in options) == ("oauth", "granted", False)
    ((_, headers, form),) = requests
    assert dict(parse_qsl(form.decode())) == {"grant_type": "refresh_token", "refresh_token": "again"}
    assert base64.b64decode(headers["Authorization"].split()[1]).decode() == f"{LOGIN}:{PASSWORD}"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["file", "plain", "base64"])
def test_snowflakes_driver_logs_in_with_a_key_pair(tmp_path, monkeypatch, key, form):
    (file := tmp_path / "key.p8").write_text(locked := pem(key, PASSWORD))
    extra = {
        "file": {"private_key_file": str(file)},
        "plain": {"private_key_content": locked},
        "base64": {"private_key_content": base64.b64encode(locked.encode()).decode()},
    }[form]
    refusal = {"success": False, "code": "390144", "message": "JWT token is invalid.", "data": {}}
    with answering(200, refusal, requests := []) as port:
        error = failure(monkeypatch, with_extra(snowflake_connection(port), **extra))
    assert isinstance(error, InputError) and "JWT token is invalid" in str(error)
    assert {path.partition("?")[0] for path, *_ in requests} == {"/session/v1/login-request"}
    login = json.loads(requests[0][2])["data"]
    assert (login["AUTHENTICATOR"], "PASSWORD" in login) == ("SNOWFLAKE_JWT", False)
    assert login["CLIENT_ENVIRONMENT"]["CERT_REVOCATION_CHECK_MODE"] == "DISABLED"
    assert str(login["SESSION_PARAMETERS"]["CLIENT_TELEMETRY_ENABLED"]).lower() == "false"


def google_error(reason):
    return {"error": {"message": "No", "errors": [{"reason": reason}]}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("connection", "status", "body", "expected"),
    [
        (snowflake_connection, 200, {"success": False, "code": "390100", "message": f"Wrong {PASSWORD}"}, InputError),
        (snowflake_connection, 404, {}, InputError),
        (snowflake_connection, 503, {}, OSError),
        (bigquery_connection, 403, google_error("accessDenied"), InputError),
        (bigquery_connection, 403, google_error("rateLimitExceeded"), OSError),
        (bigquery_connection, 503, {}, OSError),
    ],
)
def test_what_a_server_answers_decides_whether_to_retry(monkeypatch, impatient, connection, status, body, expected):
    with answering(status, body) as port:
        assert type(failure(monkeypatch, connection(port))) is expected


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setitem(snowflake.OPTIONS, "retry_max_attempts", 1)
    monkeypatch.setattr(bigquery, "RETRY_SECONDS", 0.01)
    for option in ("stop_after_attempts_count", "delay_min", "delay_max"):
        monkeypatch.setitem(databricks_module.OPTIONS, f"_retry_{option}", 1)


@pytest.mark.slow
@pytest.mark.parametrize("connection", [snowflake_connection, bigquery_connection])
def test_a_refused_connection_is_an_outage(monkeypatch, impatient, connection):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert type(failure(monkeypatch, connection(deaf.getsockname()[1]))) is OSError


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "expected"), [(401, InputError), (403, InputError), (404, InputError), (503, OSError)]
)
def test_what_databricks_answers_its_real_driver(monkeypatch, impatient, status, expected):
    with answering(status, {}) as port:
        monkeypatch.setitem(databricks_module.OPTIONS, "_connection_uri", f"http://127.0.0.1:{port}/sql")
        connection = {"conn_type": "databricks", "host": f"127.0.0.1:{port}", "password": PASSWORD}
        assert type(failure(monkeypatch, connection | {"extra": {"http_path": "/sql"}})) is expected


def test_google_keys_in_each_of_their_forms(tmp_path, monkeypatch, key):
    monkeypatch.setattr("google.auth.default", lambda scopes: ("the machine's", "ambient"))
    email = "reader@shop.iam.gserviceaccount.com"
    account = {"type": "service_account", "project_id": "shop", "client_email": email, "private_key": pem(key)}
    (file := tmp_path / "key.json").write_text(json.dumps(account := account | {"token_uri": "http://127.0.0.1"}))

    def identity(**extra):
        return define(monkeypatch, "crm", {"conn_type": "google_cloud_platform", "extra": extra}).identity

    prefixed = {"extra__google_cloud_platform__keyfile_dict": json.dumps(account)}
    for extra in ({"keyfile_dict": account}, prefixed, {"key_path": str(file), "keyfile_dict": ""}):
        credentials, project = identity(**extra)
        assert (credentials.service_account_email, project) == (email, "shop")
    credentials, project = identity(keyfile_dict=account, impersonation_chain="a@x.iam.test, b@crm.iam.test")
    assert (credentials.service_account_email, project) == ("b@crm.iam.test", "crm")
    assert identity() == ("the machine's", "ambient")
    for bad in ({"key_path": "none.json"}, {"keyfile_dict": account | {"private_key": PASSWORD}}):
        assert "no readable JSON key" in str(failure(monkeypatch, {"conn_type": "gcpbigquery", "extra": bad}))


def test_databricks_takes_a_token_or_gets_one(monkeypatch, databricks):
    def login(**fields):
        extra = {"http_path": "/sql/abc"} | fields.pop("extra", {})
        connection = {"conn_type": "databricks", "host": "https://127.0.0.1/", "extra": extra} | fields
        with define(monkeypatch, "crm", connection).connect("log in"):
            return databricks.logins[-1]

    expected = {"host": "127.0.0.1", "http_path": "/sql/abc", "token": PASSWORD, "enable_telemetry": False}
    for fields in ({"password": PASSWORD}, {"login": "token", "password": PASSWORD}, {"extra": {"token": PASSWORD}}):
        assert login(**fields).items() >= expected.items()
    with answering(200, {"access_token": "granted"}, requests := []) as port:
        azure = {"azure_tenant_id": "shop", "azure_ad_endpoint": f"http://127.0.0.1:{port}"}
        assert login(login=LOGIN, password=PASSWORD, extra=azure)["token"] == "granted"
    assert requests[0][0] == "/shop/oauth2/v2.0/token"
    with pytest.raises(InputError, match="has no token"):
        login(login=LOGIN, password=PASSWORD)
    with pytest.raises(InputError, match=r"Cannot read analytics\.none in Databricks"):
        ServerTable(Source(connection="databricks", table="analytics.none"))
