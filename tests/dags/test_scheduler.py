"""Real schedulers, from the built wheels, with sources in PostgreSQL, `out` on S3 and no disk in common.

The tests of each version share one Airflow, and run in order.
"""

import json
import signal
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pandas as pd
import pytest
from adbc_driver_postgresql import dbapi

from liftline.pipelines.runner import STEPS
from tests.campaigns import logs_campaign, make_logs
from tests.dags.airflow_api import eventually, free_port
from tests.dags.deployment import CONSTRAINTS, deployed_airflow, install_liftline, without_our_python
from tests.dags.test_compose import postgres_command
from tests.pipelines.programme.test_programme import edit
from tests.s3 import s3_server

pytestmark = pytest.mark.slow
AS_OF, PASSWORD = "2026-03-23T12:00", "s3cret-of-the-crm"
pinned = pytest.mark.skipif(not CONSTRAINTS.exists(), reason="set AIRFLOW_CONSTRAINTS to a folder of <version>.txt")
VERSIONS = [pytest.param("3.2.1", marks=[pinned, pytest.mark.long]), pytest.param("3.3.1", marks=pinned), "3.4"]
SOURCES = {
    "people": {"id": "user_id"},
    "exposures": {"id": "user_id", "time": "sent_at", "arm": "variant", "wave": "batch"},
    "events": {"id": "user_id", "time": "ts", "type": "action", "value": "amount"},
    "suppress": {"id": "user_id"},
}


class Database:
    def __init__(self, stack):
        port = free_port()
        self.command = postgres_command({"POSTGRES_USER": "crm", "POSTGRES_PASSWORD": PASSWORD}, port, stack)
        self.uri = f"postgresql://crm:{PASSWORD}@127.0.0.1:{port}/crm"
        self.connection = {"conn_type": "postgres", "host": "127.0.0.1", "port": port, "schema": "crm"}
        self.connection |= {"login": "crm", "password": PASSWORD}
        self.start()
        stack.callback(self.stop)

    def start(self):
        self.process = subprocess.Popen(self.command, cwd="/")
        eventually(lambda: subprocess.run(["pg_isready", "--quiet", "--dbname", self.uri]).returncode == 0)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def write(self, **tables):
        with dbapi.connect(self.uri, autocommit=True) as db, db.cursor() as cursor:
            for name, rows in tables.items():
                cursor.adbc_ingest(name, rows.reset_index(drop=True), mode="replace")


def write_campaign(folder, **settings):
    file = logs_campaign(folder, make_logs(100))
    for export in [*folder.glob("*.csv"), *folder.glob("*.parquet")]:
        export.unlink()
    in_postgresql = {"path": "postgresql://", "connection": "crm"}
    edit(file, sources={name: in_postgresql | {"table": name} | keys for name, keys in SOURCES.items()}, **settings)
    return file


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The servers, Liftline's environment, and the list that its command line makes."""
    folder, logs = tmp_path_factory.mktemp("world"), make_logs()
    with ExitStack() as stack:
        database, s3 = Database(stack), stack.enter_context(s3_server(folder / "s3"))
        opted_out = logs.people[["user_id"]].head(20)
        database.write(people=logs.people, exposures=logs.exposures, events=logs.events, suppress=opted_out)
        liftline, file = install_liftline(folder), write_campaign(folder / "by_hand")
        environment = without_our_python() | {"AIRFLOW_CONN_CRM": database.uri}
        subprocess.run([liftline / "bin/liftline", "run", file, "--as-of", AS_OF], env=environment, check=True)
        by_hand = (file.parent / "out/demo/latest/targets.csv").read_bytes()
        yield SimpleNamespace(database=database, s3=s3, liftline=liftline, by_hand=by_hand, opted_out=opted_out)


@pytest.fixture(scope="module", params=VERSIONS)
def airflow(request, world, tmp_path_factory):
    folder, bucket = tmp_path_factory.mktemp("airflow"), world.s3.new_bucket()
    campaigns, out = folder / "campaigns", {"path": f"s3://{bucket}/liftline", "connection": "aws_default"}
    write_campaign(campaigns / "demo", out=out, publish={"valid_days": 3650, "approval": True})
    (campaigns / "torn.yml").write_text("name: [")
    world.database.write(suppress=world.opted_out)
    aws = {"conn_type": "aws", "login": world.s3.user, "password": world.s3.secret}
    secrets = {"aws_default": aws | {"extra": {"endpoint_url": world.s3.endpoint, "region_name": "us-east-1"}}}
    with deployed_airflow(request.param, folder, campaigns, world.liftline, secrets) as airflow:
        airflow.wait_for_dags("liftline_demo", "crm_import")
        airflow.call("POST", "connections", connection_id="crm", **world.database.connection)
        airflow.call("PATCH", "dags/crm_import", is_paused=False)
        airflow.campaigns = campaigns
        airflow.stored = lambda key: world.s3.client.get_object(Bucket=bucket, Key=f"liftline/{key}")["Body"].read()
        airflow.live = lambda name: airflow.stored(
            json.loads(airflow.stored("demo/latest.json"))["folder"].partition("/liftline/")[2] + f"/{name}"
        )
        yield airflow


def logs_of(airflow, pattern="*"):
    return "".join(path.read_text() for path in airflow.home.glob(f"logs/dag_id=*/*/task_id={pattern}/*.log"))


def test_a_run_outlasts_a_restart_of_the_database_and_asks_for_approval(airflow, world):
    run = airflow.trigger("liftline_demo", as_of=AS_OF)
    eventually(lambda: airflow.states(run)["ingest"] in ("success", "failed"))
    world.database.stop()
    try:
        eventually(lambda: {"up_for_retry", "failed"} & set(airflow.states(run).values()))
    finally:
        world.database.start()
    question = airflow.question(run)
    assert "Effect of 'coupon'" in question["body"] and "As of 2026-03-23 12:00" in question["subject"]
    assert "Waiting for approval" in airflow.report(run)


def test_a_declined_list_is_not_announced(airflow):
    (run,) = airflow.runs("liftline_demo")
    airflow.answer(run, "Do not publish")
    ended = airflow.finished(run)
    assert (ended["state"], ended["tasks"]["publish"]["state"]) == ("success", "skipped")
    assert ("admin declined the list" in ended["note"], airflow.announcements("liftline_demo")) == (True, [])


def test_the_approved_list_is_the_clis(airflow, world):
    (run,) = airflow.runs("liftline_demo")
    airflow.clear(run, "publish")
    airflow.question(run)
    airflow.answer(run, "Publish")
    ended = airflow.finished(run)
    assert [ended["tasks"][step]["state"] for step in STEPS] == ["success"] * len(STEPS), ended["note"]
    assert max(ended["tasks"][step]["try_number"] for step in STEPS[:-1]) > 1
    assert airflow.live("targets.csv") == world.by_hand
    assert [event["targets"] for event in airflow.announcements("liftline_demo")] == [world.by_hand.count(b"\n") - 1]
    assert (ended["note"][:18], "Approved by admin" in airflow.report(run)) == ("Published: contact", True)
    assert not list(airflow.campaigns.rglob("out"))


def test_logs_say_what_was_done_and_no_secret_is_in_them_or_in_an_xcom(airflow, world):
    assert "Read events from postgresql://" in logs_of(airflow, "ingest")
    assert "Checks: " in logs_of(airflow, "validate")
    (run,) = airflow.runs("liftline_demo")
    entries = airflow.call("GET", f"{run}/taskInstances/~/xcomEntries")["xcom_entries"]
    xcoms = [
        airflow.call("GET", f"{run}/taskInstances/{each['task_id']}/xcomEntries/{each['key']}") for each in entries
    ]
    everything = logs_of(airflow) + json.dumps(xcoms)
    assert "Qini curve" in everything
    assert not [word for word in (PASSWORD, world.s3.secret, "great_expectations", "dbt.") if word in everything]


def test_the_crm_example_imports_the_list(airflow, world):
    (run,) = eventually(lambda: airflow.runs("crm_import"))
    assert (airflow.finished(run)["state"], airflow.stored("demo/crm/crm_inbox.csv")) == ("success", world.by_hand)


def test_clearing_a_run_that_published_is_a_new_attempt(airflow, world):
    (run,) = airflow.runs("liftline_demo")
    first = airflow.announcements("liftline_demo")[0]["run_id"]
    record = airflow.stored(f"demo/runs/{first}/run.json")
    airflow.clear(run, "score")
    question = airflow.question(run)
    if airflow.version == "3.4":
        assert "attempt-2" in question["body"] and airflow.call("GET", run)["note"].startswith("This is attempt 2.")
    else:
        # It would show the request of the first attempt.
        assert "use \\`liftline approve\\`" in airflow.finished(run)["note"]
    assert json.loads(airflow.stored(f"demo/runs/{first}-attempt-2/run.json"))["status"] == "awaiting_approval"
    assert (airflow.stored(f"demo/runs/{first}/run.json"), airflow.live("targets.csv")) == (record, world.by_hand)


def test_a_refusal_is_not_retried_and_opt_outs_still_reach_the_crm(airflow, world):
    leaving = [line.partition(",")[0] for line in world.by_hand.decode().splitlines()[1:6]]
    world.database.write(suppress=pd.concat([world.opted_out, pd.DataFrame({"user_id": leaving})]))
    file, imports = airflow.campaigns / "demo/campaign.yml", len(airflow.runs("crm_import"))
    file.write_text(file.read_text().replace('"table": "people"', '"table": "gone"'))
    run = airflow.finished(started := airflow.trigger("liftline_demo"))
    ingest, announce = run["tasks"]["ingest"], run["tasks"]["announce_removals"]
    assert (run["state"], ingest["try_number"], announce["state"]) == ("failed", 1, "success")
    assert (run["note"][:19], "Rejected: nothing" in airflow.report(started)) == ("Rejected at ingest:", True)
    eventually(lambda: airflow.runs("crm_import")[imports:])
    for each in airflow.runs("crm_import"):
        airflow.finished(each)
    assert sorted(airflow.stored("demo/crm/crm_removals.csv").decode().split()[1:]) == sorted(leaving)
    assert airflow.stored("demo/crm/crm_inbox.csv") == world.by_hand


def test_a_broken_file_is_a_red_dag(airflow):
    (dag,) = airflow.call("GET", "dags?tags=broken")["dags"]
    run = airflow.finished(eventually(lambda: airflow.runs(dag["dag_id"]))[0])
    assert (run["state"], "torn.yml is not valid YAML" in run["note"]) == ("failed", True)
