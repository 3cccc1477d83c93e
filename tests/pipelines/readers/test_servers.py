"""Sources on real PostgreSQL and S3 servers, started on loopback."""

import datetime
import json
import os
import socket
import subprocess
import sys
import time
import traceback
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest
from adbc_driver_postgresql import dbapi

from liftline.pipelines.config.reading import Source
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.warehouses.copying import ServerTable
from tests.campaigns import table_campaign
from tests.dags.test_compose import free_port, kill, postgres_command
from tests.pipelines.readers.test_formats import ingest_from
from tests.pipelines.readers.test_reading import CLEAN, EXPECTED, contents_of
from tests.s3 import s3_server

pytestmark = pytest.mark.slow
USER, SECRET = "reader7", "s3cr/t@p:ss"


@contextmanager
def serving(command, port):
    server = subprocess.Popen(command, start_new_session=True, cwd="/")
    try:
        for _ in range(100):
            time.sleep(0.2)
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
        time.sleep(0.5)
        yield
    finally:
        kill(server)


@pytest.fixture(scope="module")
def postgres():
    port = free_port()
    with ExitStack() as stack:
        command = postgres_command({"POSTGRES_USER": USER, "POSTGRES_PASSWORD": SECRET}, port, stack)
        stack.enter_context(serving(command, port))
        uri = f"postgresql://{USER}:{quote(SECRET, safe='')}@127.0.0.1:{port}/postgres"
        with dbapi.connect(uri, autocommit=True) as db, db.cursor() as cursor:
            cursor.executescript("""
                create type arm as enum ('control', 'T');
                create table sends (id text, arm arm, bought bool, spend numeric, city varchar(9),
                    "to""ken" uuid default gen_random_uuid(), "when" timestamptz default now());
                insert into sends values ('007', 'control', false, 1.5, 'Leeds'),
                    ('12345678901234567891', 'T', true, null, 'Köln'), ('9', 'control', true, 20, 'York');
                create view plain as select id, arm, bought, spend, city from sends""")
        yield port, uri


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    header, *rows = CLEAN.splitlines(keepends=True)
    names = zip(("a", "b", "c", "copy", "old/d"), [*rows, rows[0], "1,T,1,1,York\n"], strict=True)
    files = {f"sends/{name}.csv": header + row for name, row in names} | {"by_arm/_SUCCESS": "", "by_arm/none/": ""}
    for arm, name in (("control", "a"), ("T", "b"), ("control", "c")):
        files[f"by_arm/variant={arm}/{name}.txt"] = files[f"sends/{name}.csv"]
    with s3_server(tmp_path_factory.mktemp("s3"), USER, SECRET) as server:
        server.new_bucket("crm")
        for key, text in files.items():
            server.client.put_object(Bucket="crm", Key=key, Body=text)
        yield server.endpoint


def assert_no_secret(folder, *texts):
    left = [path.read_bytes() for path in (folder / "out").rglob("*") if path.is_file()]
    for secret in (USER, SECRET, quote(SECRET, safe="")):
        assert not any(secret.encode() in each for each in [*left, *map(str.encode, texts)])


def refusal_of(folder, **source):
    with pytest.raises(InputError, match="Cannot read") as refusal:
        ingest_from(folder, **source)
    return "".join(traceback.format_exception(refusal.value))


def test_postgresql_with_credentials_from_the_environment(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("PGUSER", USER)
    monkeypatch.setenv("PGPASSWORD", SECRET)
    path = f"postgresql://127.0.0.1:{postgres[0]}/postgres"
    assert contents_of(ingest_from(tmp_path, path=path, table="public.plain")) == EXPECTED
    first, second = (ingest_from(tmp_path, path=path, table="sends").record.inputs for _ in range(2))
    assert first == second
    assert first[0].path == f"{path}#sends"
    assert "does not exist" in refusal_of(tmp_path, path=path, table="nothing")
    monkeypatch.setenv("PGPASSWORD", SECRET + "!")
    assert_no_secret(tmp_path, refusal_of(tmp_path, path=path, table="sends"))


# A value of the type, and what is read.
TYPED = {
    "money": ("12.34", 12.34),
    "price": ("1234.5", 1234.5),
    "interval": ("1 day 12:00", 1.5),
    "numeric": ("12345678901234567891", "12345678901234567891"),
    "date": ("2026-03-01", datetime.date(2026, 3, 1)),
    "timestamp": ("2026-03-01 09:00", datetime.datetime(2026, 3, 1, 9)),
    "timestamptz": ("2026-03-01 09:00+01", datetime.datetime(2026, 3, 1, 8, tzinfo=datetime.UTC)),
    "oid": ("4294967295", "4294967295"),
    "time": ("24:00:00", "24:00:00"),
    "char(5)": ("ab", "ab"),
    "jsonb": ("[1]", "[1]"),
    "int[]": ("{1,2}", "{1,2}"),
    "int2": ("-7", -7),
    "real": ("0.5", 0.5),
}


def copied(folder, postgres, monkeypatch, script, table):
    with dbapi.connect(postgres[1], autocommit=True) as db, db.cursor() as cursor:
        cursor.executescript(script)
    monkeypatch.setenv("AIRFLOW_CONN_CRM", postgres[1])
    ServerTable(Source(connection="crm", table=table)).copy_whole(folder / "copy.parquet")
    return [list(row.values()) for row in pq.read_table(folder / "copy.parquet").to_pylist()]


def test_postgresql_values_keep_their_meaning(tmp_path, postgres, monkeypatch):
    values = ", ".join(f"'{value}'::{type} as \"{{{type}}}\"" for type, (value, _) in TYPED.items())
    script = f"create domain cash as money; create domain price as cash; create table typed as select {values}"
    assert copied(tmp_path, postgres, monkeypatch, script, "typed") == [[read for _, read in TYPED.values()]]
    script = """create table endless (a date, b timestamp, c timestamptz, d numeric);
        insert into endless values ('infinity', 'infinity', 'infinity', 'infinity'),
            ('-infinity', '-infinity', '-infinity', '-infinity'), ('5000000-01-01', '294276-01-01', null, 'NaN')"""
    assert copied(tmp_path, postgres, monkeypatch, script, "endless") == [[None] * 4] * 3


def test_a_column_of_any_postgresql_type_can_be_read(tmp_path, postgres, monkeypatch):
    script = """do $$ begin execute (
        select format('create view every as select %s',
            string_agg(format('null::%s as %I', oid::regtype, typname), ','))
        from pg_type where typtype in ('b', 'd', 'e', 'r', 'm') and typelem = 0
            or typname in ('_money', 'point', 'sends')
    ); end $$"""
    (row,) = copied(tmp_path, postgres, monkeypatch, script, "every")
    assert len(row) > 70
    assert set(row) == {None}


def test_a_connection_that_drops_in_mid_read_is_an_outage_but_a_bad_view_is_not(tmp_path, postgres, monkeypatch):
    view = "create view {} as select n, case when n = 900000 then {} end from generate_series(1, 1000000) as n"
    with pytest.raises(OSError, match="try again later"):
        copied(tmp_path, postgres, monkeypatch, view.format("cut", "pg_terminate_backend(pg_backend_pid())"), "cut")
    with pytest.raises(InputError, match="division by zero"):
        copied(tmp_path, postgres, monkeypatch, view.format("bad", "1 / (n - 900000)"), "bad")


def test_postgresql_runs_a_query_that_only_reads(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_CRM", postgres[1])
    crm = {"path": "", "connection": "crm"}
    doubled = "with a as (select * from plain) select *, 'x' as study from a union all select *, '50%' from a; -- both"
    assert contents_of(ingest_from(tmp_path, **crm, query=doubled, where={"study": "50%"})) == EXPECTED
    of_source = "select id, arm, bought, spend, city from source where id ~ '^[0-9]{1,20}$'"
    assert contents_of(ingest_from(tmp_path, **crm, table="sends", query=of_source)) == EXPECTED
    for writing in (
        "delete from sends",
        "with gone as (delete from sends returning *) select * from gone",
        "select * from plain; delete from sends",
        "select * from sends for update",
    ):
        assert "one SELECT" in refusal_of(tmp_path, **crm, query=writing)
    assert contents_of(ingest_from(tmp_path, **crm, table="plain")) == EXPECTED


def test_postgresql_through_a_connection(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_CRM", postgres[1])
    assert contents_of(ingest_from(tmp_path, path="", connection="crm", table="plain")) == EXPECTED
    assert_no_secret(tmp_path)


def test_a_dag_task_finds_the_connection_in_airflows_database(tmp_path, postgres):
    table_campaign(tmp_path / "campaigns", source={"path": "postgresql://", "connection": "crm", "table": "plain"})
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/campaigns.py").write_text(
        "# airflow dag\nfrom liftline.dags.discovery import campaign_dags\n"
        f"globals().update(campaign_dags({str(tmp_path / 'campaigns')!r}))"
    )

    def airflow(*arguments):
        home = os.environ | {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
        done = subprocess.run([sys.executable, "-m", "airflow", *arguments], env=home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    airflow("db", "migrate")
    airflow("connections", "add", "crm", "--conn-uri", postgres[1])
    log = airflow("dags", "test", "liftline_test", "--mark-success-pattern", "(?!ingest).*")
    (record,) = (tmp_path / "campaigns").glob("out/*/runs/*/run.json")
    assert json.loads(record.read_text())["inputs"][0]["path"].endswith("#plain")
    assert_no_secret(tmp_path / "campaigns", log)


def test_s3_with_credentials_from_the_environment(tmp_path, s3, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": USER, "SECRET_ACCESS_KEY": SECRET, "ENDPOINT_URL_S3": s3}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    run = ingest_from(tmp_path, path="s3://crm/sends/*.csv")
    assert contents_of(run) == EXPECTED
    assert [file.path for file in run.record.inputs] == [f"s3://crm/sends/{name}.csv" for name in "abc"]
    assert len(ingest_from(tmp_path, path="s3://crm/**/*.csv").record.inputs) == 4
    for path in ("s3://crm/by_arm", "s3://crm/by_arm/", "s3://crm/by_arm/*/*"):
        by_folder = ingest_from(tmp_path, path=path, arm="variant", where={"arm": ["control", "T"]})
        assert contents_of(by_folder) == EXPECTED
    with pytest.raises(InputError, match="No file matches"):
        ingest_from(tmp_path, path="s3://crm/sends/z.csv")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET + "!")
    assert_no_secret(tmp_path, refusal_of(tmp_path, path="s3://crm/sends/*.csv"))


def test_s3_through_a_connection(tmp_path, s3, monkeypatch):
    connection = {"conn_type": "aws", "login": USER, "password": SECRET, "extra": {"endpoint_url": s3}}
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(connection))
    assert contents_of(ingest_from(tmp_path, path="s3://crm/sends/?.csv", connection="lake")) == EXPECTED
    assert_no_secret(tmp_path)


def test_s3_through_a_role_whose_policy_then_applies(tmp_path, s3, monkeypatch):
    def assume_role_that_may(*actions):
        policy = {
            "Version": "2012-10-17",
            "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "arn:aws:s3:::*"}],
        }
        role = {
            "role_arn": "arn:aws:iam::123456789012:role/reader",
            "assume_role_kwargs": {"Policy": json.dumps(policy)},
        }
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps({"login": USER, "password": SECRET, "extra": role}))

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3)
    source = {"path": "s3://crm/sends/?.csv", "connection": "lake"}
    assume_role_that_may("s3:ListBucket", "s3:GetObject")
    assert contents_of(ingest_from(tmp_path, **source)) == EXPECTED
    assume_role_that_may("s3:GetObject")
    refusal = refusal_of(tmp_path, **source)
    assert "ListObjectsV2 was answered with AccessDenied" in refusal
    assert_no_secret(tmp_path, refusal)
