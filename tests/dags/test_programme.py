"""A programme's DAG under a real scheduler."""

import subprocess

import pytest

from liftline.pipelines.programme.runner import run_programme
from tests.campaigns import BIN, END, snapshot
from tests.dags.airflow_api import Airflow, eventually, free_port
from tests.pipelines.programme.test_programme import NAMES, edit, write_programme

pytestmark = pytest.mark.long


def test_the_lists_are_the_clis_although_one_campaign_is_broken_and_one_waits(tmp_path):
    file = write_programme(home := tmp_path / "campaigns")
    edit(home / "mail.yml", publish={"valid_days": 3650, "approval": True})
    command = [BIN / "liftline", "airflow", home, "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            airflow = Airflow.started_by(server)
            airflow.wait_for_dags("liftline_crm")
            started = airflow.trigger("liftline_crm", as_of=str(END.date()))
            eventually(lambda: airflow.call("GET", f"{started}/hitlDetails")["hitl_details"], seconds=1500)
            airflow.question(started, "mail.publish")
            airflow.answer(started, "Publish", "mail.publish")
            run = airflow.finished(started)
            announced = airflow.announcements("liftline_crm")
            report = airflow.report(started)
        finally:
            server.terminate()

    assert (run["state"], [run["tasks"][f"{name}.publish"]["state"] for name in NAMES]) == ("failed", ["success"] * 2)
    assert ("mail: Published" in run["note"], "mail: Published" in report, len(announced)) == (True, True, 2)
    by_hand = run_programme(write_programme(tmp_path / "by_hand"), str(END.date()))
    for name in NAMES:
        assert (
            snapshot(file.parent / "out" / name)["targets.csv"] == snapshot(by_hand.home / "out" / name)["targets.csv"]
        )
