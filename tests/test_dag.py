import os
import subprocess
import sys
from pathlib import Path

from liftline.pipelines.runner import run_campaign
from tests.campaigns import logs_campaign


def test_the_dag_publishes_the_same_list_as_the_cli(tmp_path):
    campaign = logs_campaign(tmp_path / "scheduled")
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags" / "campaign.py").write_text(
        f"# An Airflow DAG\nfrom liftline.dags.campaign import campaign_dag\ndag = campaign_dag({str(campaign)!r})\n"
    )
    settings = os.environ | {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
    for command in (["db", "migrate"], ["dags", "test", "liftline_demo", "2026-03-23T12:00:00+00:00"]):
        subprocess.run([Path(sys.executable).with_name("airflow"), *command], env=settings, check=True, timeout=200)

    by_hand = run_campaign(logs_campaign(tmp_path / "by_hand"), "2026-03-23T12:00")
    scheduled = campaign.parent / "out" / "demo" / "latest" / "targets.csv"
    assert scheduled.read_bytes() == (by_hand.dir / "targets.csv").read_bytes()
