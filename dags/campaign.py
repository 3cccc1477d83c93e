"""An Airflow DAG for one campaign file, with one task per step."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from liftline.pipelines.config import load_campaign
from liftline.pipelines.errors import LiftlineError
from liftline.pipelines.run import Run
from liftline.pipelines.runner import STEPS, run_step


def campaign_dag(campaign_file: Path | str) -> DAG:
    path = Path(campaign_file)
    campaign = load_campaign(path)

    def step(name: str, folder: str | None = None, **context: Any) -> str:
        try:
            run = Run.open(Path(folder)) if folder else _start(path, context)
            run_step(run, name)
        except LiftlineError as error:
            raise AirflowFailException(str(error)) from None
        if run.record.status == "held":
            raise AirflowSkipException(run.record.reason)
        return str(run.dir)

    with DAG(
        f"liftline_{campaign.name}",
        schedule=campaign.schedule,
        start_date=datetime(2000, 1, 1, tzinfo=UTC),
        params={"as_of": Param(None, type=["null", "string"])},
    ) as dag:
        folder: Any = None
        for name in STEPS:
            folder = task(task_id=name)(step)(name, folder)
    return dag


def _start(path: Path, context: dict[str, Any]) -> Run:
    dag_run = context["dag_run"]
    as_of = context["params"]["as_of"] or (dag_run.logical_date or dag_run.run_after).isoformat()
    return Run.start(path, as_of, run_id=re.sub(r"[^\w.-]", "_", dag_run.run_id))
