"""Servers that fail, played by stand-ins on loopback."""

import socket
import socketserver
import struct
import threading
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import pytest

from liftline.pipelines.cli.main import main
from liftline.pipelines.config.reading import Source
from liftline.pipelines.core import aws
from liftline.pipelines.core.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.locations import locate
from liftline.pipelines.readers.warehouses.opening import warehouse_for
from tests.campaigns import table_campaign

USER, SECRET = "reader7", "hunter2"
KEYS = ("logs/a.csv", "logs/.hidden.csv", "logs/old/b.csv")


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    given = {"PGUSER": USER, "PGPASSWORD": SECRET, "AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": SECRET}
    for name, value in (given | {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(aws, "ATTEMPTS", 1)


@contextmanager
def serving(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def fetch(folder, **source):
    with connect() as con:
        return [str(each.shown) for each in locate(con, folder, Source(**source), "the path")]


def failure(folder, **source):
    with pytest.raises((OSError, InputError), match="Cannot read") as caught:
        fetch(folder, **source)
    assert not any(secret in "".join(traceback.format_exception(caught.value)) for secret in (USER, SECRET))
    return caught.type


@pytest.mark.parametrize(
    ("state", "message", "expected"),
    [
        ("57P03", "the database system is starting up", OSError),
        ("53300", "sorry, too many clients already", OSError),
        ("53300", f'too many connections for role "{USER}"', OSError),
        (None, None, OSError),
        ("28P01", f'password authentication failed for user "{USER}"', InputError),
        ("3D000", 'database "timeout" does not exist', InputError),
    ],
)
def test_what_postgresql_answers_decides_whether_to_retry(tmp_path, state, message, expected):
    class Postgres(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(1024)
            if state:
                fields = f"SFATAL\0C{state}\0M{message}\0\0".encode()
                self.request.sendall(b"E" + struct.pack("!I", len(fields) + 4) + fields)

    with serving(Postgres) as port:
        path = f"postgresql://127.0.0.1:{port}/crm?sslmode=disable&gssencmode=disable"
        assert failure(tmp_path, path=path, table="sends") is expected


def test_a_refused_connection_is_an_outage(tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://{address}")
        assert failure(tmp_path, path=f"postgresql://{address}/crm", table="sends") is OSError
        assert failure(tmp_path, path="s3://crm/a.csv") is OSError
        assert failure(tmp_path, path="s3://crm/*.csv") is OSError


def test_the_command_line_reports_an_outage_in_one_line(tmp_path, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        source = {"path": f"postgresql://127.0.0.1:{deaf.getsockname()[1]}/crm", "table": "sends"}
        assert main(["run", str(table_campaign(tmp_path, source=source))]) == 1
    step, error = capsys.readouterr().err.splitlines()
    assert step.endswith("ingest")
    assert error.startswith("Error: Cannot read sends in postgresql://")
    assert error.endswith("try again later.")


def bucket(fails_on="nothing", status=200, code=""):
    """Requests whose method or address has `fails_on` get the error, or with status 200 only half an answer."""

    class Bucket(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            prefix = parse_qs(address.query).get("prefix", [""])[0]
            is_file, is_listing = address.path.removeprefix("/crm/") in KEYS, "list-type" in address.query
            answer = 200 if is_file or is_listing else 404
            body = listing(prefix, "delimiter" in address.query) if is_listing else "id\n1\n"
            fails = fails_on in f"{self.command} {address.path} {prefix}"
            if fails and status != 200:
                answer, body = status, code and f"<Error><Code>{code}</Code><Message>{USER}</Message></Error>"
            self.send_response(answer)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body.encode()[: 2 if fails and status == 200 else None])

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    return Bucket


def listing(prefix, by_folder):
    names = [key.removeprefix(prefix) for key in KEYS if key.startswith(prefix)]
    below = {name.partition("/")[:2] if by_folder else (name, "") for name in names}
    folder, file = "<CommonPrefixes><Prefix>{}/</Prefix></CommonPrefixes>", "<Contents><Key>{}</Key></Contents>"
    entries = "".join((folder if slash else file).format(prefix + name) for name, slash in below)
    return f"<ListBucketResult>{entries}</ListBucketResult>"


@pytest.mark.parametrize(
    ("fails_on", "status", "code", "expected"),
    [
        ("GET", 503, "SlowDown", OSError),
        ("GET", 500, "InternalError", OSError),
        ("GET", 502, "", OSError),
        ("GET", 429, "TooManyRequests", OSError),
        ("logs/old/", 503, "", OSError),
        ("HEAD /crm/logs/a.csv", 504, "", OSError),
        ("GET /crm/logs/a.csv", 200, "", OSError),
        ("GET", 403, "InvalidAccessKeyId", InputError),
    ],
)
def test_what_s3_answers_decides_whether_to_retry(tmp_path, monkeypatch, fails_on, status, code, expected):
    with serving(bucket(fails_on, status, code)) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{port}")
        assert failure(tmp_path, path="s3://crm/logs/*/*" if "old" in fails_on else "s3://crm/logs/**") is expected


def test_a_glob_on_s3_matches_as_on_disk(tmp_path, monkeypatch):
    with serving(bucket()) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{port}")
        assert fetch(tmp_path, path="s3://crm/logs/*.csv") == ["s3://crm/logs/a.csv"]
        assert fetch(tmp_path, path="s3://crm/**/?.csv") == ["s3://crm/logs/a.csv", "s3://crm/logs/old/b.csv"]
        assert fetch(tmp_path, path="s3://crm/l*/o?d/*") == ["s3://crm/logs/old/b.csv"]
        assert fetch(tmp_path, path="s3://crm/logs/.*") == ["s3://crm/logs/.hidden.csv"]
        for path in ("s3://crm", "s3://crm/logs", "s3://crm/logs/"):
            assert fetch(tmp_path, path=path) == ["s3://crm/logs/a.csv", "s3://crm/logs/old/b.csv"]
        for path in ("s3://crm/none/*.csv", "s3://crm/logs/none.csv"):
            with pytest.raises(InputError, match="No file matches"):
                fetch(tmp_path, path=path)


def test_the_server_converts_the_types_that_the_driver_misreads():
    """DuckDB speaks enough of PostgreSQL's dialect to run the conversions."""
    cases = [
        ("12.34", "money", 12.34),
        ("interval '36 hours'", "interval", 1.5),
        ("date 'infinity'", "date", None),
        ("timestamp '-infinity'", "timestamp without time zone", None),
        ("'Infinity'", "numeric", None),
        ("[1]", "integer[]", "[1]"),
    ]
    with connect() as con:
        for value, type, expected in cases:
            selected = warehouse_for(None, "postgresql://").column("x", type).selected
            assert con.execute(f"select {selected} from (select {value} as x)").fetchall() == [(expected,)]
