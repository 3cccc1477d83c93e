"""`liftline airflow`, which has Liftline in its own environment. The tests share one Airflow, and run in order."""

import os
import shutil
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.history import list_runs
from tests.campaigns import (
    BIN,
    ROOT,
    logs_campaign,
    make_table,
    snapshot,
    table_campaign,
)
from tests.dags.airflow_api import Airflow, eventually, free_port

pytestmark = pytest.mark.slow
AS_OF = "2026-03-23T12:00"
# A daily schedule that was last due two hours ago.
HOUR = (datetime.now(UTC) - timedelta(hours=2)).hour


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campaigns")
    logs_campaign(folder / "demo")
    table_campaign(folder / "useless", make_table(effect=lambda table: 0), name="useless", schedule=f"0 {HOUR} * * *")
    (dags := folder / ".airflow" / "dags").mkdir(parents=True)
    shutil.copy(ROOT / "examples" / "crm_import.py", dags)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    command = [BIN / "liftline", "airflow", folder, "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.terminate()


@pytest.fixture(scope="module")
def airflow(server):
    airflow = Airflow.started_by(server)
    airflow.wait_for_dags("crm_import", "liftline_demo", "liftline_useless")
    for dag in ("crm_import", "liftline_useless"):
        airflow.call("PATCH", f"dags/{dag}", is_paused=False)
    return airflow


def test_two_campaigns_at_once_and_the_list_is_the_clis(airflow, folder, tmp_path):
    started = [airflow.trigger("liftline_demo", as_of=AS_OF), airflow.trigger("liftline_useless", do_not_publish=True)]
    published, held = map(airflow.finished, started)
    assert {task["state"] for task in published["tasks"].values()} == {"success"}
    assert held["start_date"] < published["end_date"] and published["start_date"] < held["end_date"]
    by_hand = run_campaign(logs_campaign(tmp_path), AS_OF)
    assert snapshot(folder / "demo/out/demo")["targets.csv"] == (by_hand.dir / "targets.csv").read_bytes()
    assert [event["targets"] for event in airflow.announcements("liftline_demo")] == [by_hand.record.targets]

    assert (held["tasks"]["publish"]["state"], held["note"][:27]) == ("skipped", "Held: nothing was published")
    assert not airflow.announcements("liftline_useless")


def test_trying_a_new_scheduled_campaign_sets_off_no_other_run(airflow):
    assert len(airflow.runs("liftline_useless")) == 1
    assert airflow.call("GET", "dags/liftline_useless")["next_dagrun_run_after"] > datetime.now(UTC).isoformat()


def test_the_crm_example_imports_the_list(airflow, folder):
    (run,) = eventually(lambda: airflow.runs("crm_import"))
    assert airflow.finished(run)["state"] == "success"
    out = folder / "demo/out/demo"
    assert (out / "crm" / "crm_inbox.csv").read_bytes() == snapshot(out)["targets.csv"]


def test_a_backfill_runs_as_of_its_date(airflow, folder):
    day = {"from_date": "2026-03-09T00:00Z", "to_date": "2026-03-09T23:59Z"}
    airflow.call("POST", "backfills", dag_id="liftline_useless", **day)
    (run,) = eventually(lambda: [run for run in airflow.runs("liftline_useless") if "backfill" in run])
    assert airflow.finished(run)["state"] == "success"
    (record,) = (record for record in list_runs(folder / "useless/out/useless") if record.intent == "backfill")
    assert record.as_of == datetime(2026, 3, 9, HOUR, tzinfo=UTC)


def test_a_browser_logs_in_and_sees_the_report(airflow, tmp_path):
    run_id = airflow.runs("liftline_demo")[0].rpartition("/")[2]
    assert httpx.get(f"{airflow.address}/liftline/report/liftline_demo/{run_id}", trust_env=False).status_code == 401

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["headless", "window-size=1600,1000", f"user-data-dir={tmp_path}", *(f"disable-{name}" for name in quiet)]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.implicitly_wait(90)
        browser.get(f"{airflow.address}/dags/liftline_demo/runs/{run_id}")
        browser.find_element(By.NAME, "username").send_keys("admin")
        browser.find_element(By.NAME, "password").send_keys(airflow.password + "\n")
        browser.find_element(By.CSS_SELECTOR, "a[href*='liftline-report']").click()
        browser.switch_to.frame(browser.find_element(By.TAG_NAME, "iframe"))
        assert browser.find_element(By.CSS_SELECTOR, ".decision h2").text.startswith("Published: contact")
        assert "Qini curve" in browser.find_element(By.TAG_NAME, "figure").text


def test_it_listens_on_loopback_only_and_stops_cleanly(airflow, server):
    family = psutil.Process(server.pid).children(recursive=True)
    listening = {
        connection.laddr.ip
        for connection in psutil.net_connections()
        if connection.status == "LISTEN" and connection.pid in {process.pid for process in family}
    }
    assert listening == {"127.0.0.1"}
    server.send_signal(signal.SIGINT)
    assert server.wait(120) == 0
    assert not psutil.wait_procs(family, 10)[1]
