"""Which keys sign a request to S3. A stand-in on loopback plays both STS and S3."""

import json
import re
import sys
import traceback
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest

from liftline.pipelines.core import aws
from liftline.pipelines.errors import InputError
from tests.pipelines.readers.test_outages import serving

pytestmark = pytest.mark.slow
ROLE = "arn:aws:iam::123456789012:role/liftline"


@pytest.fixture
def server(monkeypatch, tmp_path):
    state = SimpleNamespace(assumed=[], signed=[], minutes=60, refusal=None)

    class Aws(BaseHTTPRequestHandler):
        def scope(self):
            found = re.search(r"Credential=(\w+)/\d+/([\w-]+)", self.headers.get("Authorization", ""))
            return found.groups() if found else (None, None)

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def do_GET(self):
            state.signed.append(self.scope())
            self.answer(200, "")

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            state.assumed.append(form | {"by": self.scope()[0]})
            if state.refusal:
                status, code = state.refusal
                error = f"<Error><Code>{code}</Code><Message>hunter2</Message></Error>"
                return self.answer(status, f"<ErrorResponse>{error}</ErrorResponse>")
            until = (datetime.now(UTC) + timedelta(minutes=state.minutes)).isoformat()
            keys = (
                f"<AccessKeyId>role{len(state.assumed)}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
                f"<SessionToken>t</SessionToken><Expiration>{until}</Expiration>"
            )
            result = f"{form['Action']}Result"
            self.answer(200, f"<Response><{result}><Credentials>{keys}</Credentials></{result}></Response>")

        def log_message(self, *_):
            pass

    (tmp_path / "token").write_text("a.jwt")
    printed = json.dumps({"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "s"})
    (tmp_path / "keys.py").write_text(f"print({printed!r})")
    (tmp_path / "config").write_text(
        "[profile plain]\naws_access_key_id = profile\naws_secret_access_key = s\nregion = eu-west-2\n"
        f"[profile chained]\nrole_arn = {ROLE}\nsource_profile = plain\n"
        f"[profile process]\ncredential_process = {sys.executable} {tmp_path / 'keys.py'}\n"
    )
    monkeypatch.setattr(aws, "ATTEMPTS", 1)
    monkeypatch.chdir(tmp_path)
    with serving(Aws) as port:
        state.address = f"http://127.0.0.1:{port}"
        given = {"AWS_ENDPOINT_URL": state.address, "AWS_CONFIG_FILE": "config", "NO_PROXY": "127.0.0.1"}
        for name, value in given.items():
            monkeypatch.setenv(name, value)
        yield state


def read(monkeypatch, variables=(), times=1, **connection):
    for name, value in dict(variables).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps({"conn_type": "aws", **connection}))
    with aws.aws_errors("read s3://crm/a"):
        client = aws.s3_client("lake" if connection else None)
        for _ in range(times):
            client.get_object(Bucket="crm", Key="a")


KEYS = {"ACCESS_KEY_ID": "variable", "SECRET_ACCESS_KEY": "hunter2"}
WEB = {"assume_role_method": "assume_role_with_web_identity", "assume_role_with_web_identity_token_file": "token"}


@pytest.mark.parametrize(
    ("variables", "connection", "signed", "assumed"),
    [
        (KEYS | {"REGION": "eu-north-1"}, {}, ("variable", "eu-north-1"), None),
        ({"PROFILE": "process"}, {}, ("process", "us-east-1"), None),
        ({"PROFILE": "chained"}, {}, ("role1", "us-east-1"), {"by": "profile"}),
        ({"ROLE_ARN": ROLE, "WEB_IDENTITY_TOKEN_FILE": "token"}, {}, ("role1", "us-east-1"), {"by": None}),
        (KEYS, {"login": "login", "password": "s"}, ("login", "us-east-1"), None),
        (KEYS, {"extra": {"profile_name": "plain"}}, ("profile", "eu-west-2"), None),
        (KEYS, {"extra": {"config_kwargs": {"signature_version": "unsigned"}}}, (None, None), None),
        (
            KEYS,
            {"extra": {"role_arn": ROLE, "region_name": "eu-west-1", "assume_role_kwargs": {"ExternalId": "ours"}}},
            ("role1", "eu-west-1"),
            {"by": "variable", "ExternalId": "ours"},
        ),
        ({}, {"extra": {"role_arn": ROLE, **WEB}}, ("role1", "us-east-1"), {"WebIdentityToken": "a.jwt"}),
    ],
)
def test_each_of_the_usual_credentials_signs(server, monkeypatch, variables, connection, signed, assumed):
    read(monkeypatch, variables, times=2, **connection)
    assert server.signed == [signed] * 2
    assert len(server.assumed) == bool(assumed)
    assert not assumed or server.assumed[0].items() >= (assumed | {"RoleArn": ROLE}).items()


def test_a_role_that_is_about_to_expire_is_assumed_again(server, monkeypatch):
    server.minutes = 0.5
    read(monkeypatch, KEYS, times=2, extra={"role_arn": ROLE})
    first, second = server.signed
    assert first != second


def test_a_connection_names_the_endpoint_of_each_service(server, monkeypatch):
    monkeypatch.undo()
    endpoints = {"endpoint_url": server.address, "service_config": {"sts": {"endpoint_url": server.address}}}
    read(monkeypatch, KEYS, extra={"role_arn": ROLE, **endpoints})
    assert server.signed == [("role1", "us-east-1")]


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [(403, "InvalidClientTokenId", InputError), (400, "Throttling", OSError), (503, "Unavailable", OSError)],
)
def test_what_sts_answers_decides_whether_to_retry(server, monkeypatch, status, code, expected):
    server.refusal = status, code
    with pytest.raises(expected, match=f"AssumeRole was answered with {code}") as caught:
        read(monkeypatch, KEYS, extra={"role_arn": ROLE})
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert not server.signed


@pytest.mark.parametrize(
    ("connection", "problem"),
    [
        ({}, "no AWS credentials"),
        ({"extra": {"role_arn": ROLE}}, "no AWS credentials"),
        ({"password": "hunter2"}, "needs both"),
        ({"extra": {"profile_name": "absent"}}, "absent"),
        ({"extra": {"config_kwargs": {"retry": 1}}}, "'lake' has a setting.*retry"),
        ({"extra": {"role_arn": ROLE, "assume_role_method": "assume_role_with_saml"}}, "credential_process"),
        ({"login": "a", "password": "b", "extra": {"aws_session_token": "hunter2\n"}}, "line break"),
    ],
)
def test_wrong_credentials_are_refused_without_their_secrets(server, monkeypatch, connection, problem):
    with pytest.raises(InputError, match=problem) as caught:
        read(monkeypatch, **connection)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert not server.signed
