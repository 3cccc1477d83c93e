"""The DAG of one campaign: a task per step."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import pendulum
from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, chain, task
from croniter import croniter

from liftline.dags.tasks import announce_removals, run_task
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.errors import InputError
from liftline.pipelines.runner import STEPS

RETRIES = 2


def list_asset(campaign_name: str) -> Asset:
    """Updated when the campaign publishes a list, and at no other time."""
    return Asset(f"liftline_{campaign_name}_list")


def removals_asset(campaign_name: str) -> Asset:
    """Updated when opt-outs were taken off the live list. Its removals are then to be imported, and nothing sent."""
    return Asset(f"liftline_{campaign_name}_removals")


def campaign_dag(path: Path, campaign: Campaign) -> DAG:
    description = f"From the logs of {path.name} to a target list"
    dag = new_dag(campaign.name, description, campaign.schedule, campaign.timezone.key)

    def step_task(step: str) -> Any:
        outlets = [list_asset(campaign.name)] if step == "publish" else []
        # A closure and not arguments, which Airflow would render as Jinja.
        return task(task_id=step, dag=dag, outlets=outlets)(lambda: run_task(path, step))()

    ingest, *later = map(step_task, STEPS)
    chain(ingest, *later)
    if campaign.sources.suppress:
        ingest >> removals_task(dag, campaign.name)
    return dag


def removals_task(dag: DAG, campaign_name: str) -> Any:
    """A task of its own, because one that fails or is skipped updates no asset."""
    return task(dag=dag, outlets=[removals_asset(campaign_name)], trigger_rule="all_done")(announce_removals)()


def new_dag(name: str, description: str, schedule: str | None, zone: str) -> DAG:
    return DAG(
        f"liftline_{name}",
        description=description,
        schedule=_timetable(schedule, zone),
        # Airflow gives a date before the start date a green run with no tasks.
        start_date=pendulum.datetime(2000, 1, 1, tz=zone),
        catchup=False,
        # Unpausing fires the last missed tick at once, so a person does that.
        is_paused_upon_creation=bool(schedule),
        tags={"liftline"},
        default_args={"retries": RETRIES, "retry_delay": timedelta(minutes=1), "retry_exponential_backoff": 2.0},
        params={
            "as_of": Param(
                None,
                type=["null", "string"],
                title="As of",
                description=f"Such as 2026-03-31 or 2026-03-31T09:00, in {zone}. Blank means the run's date.",
            ),
            "do_not_publish": Param(
                False, type="boolean", title="Do not publish", description="Make the list, but leave the latest alone."
            ),
        },
    )


def _timetable(schedule: str | None, zone: str) -> CronTriggerTimetable | None:
    """Named outright: under Airflow's other cron timetable, as-of would lag a whole period."""
    if not schedule:
        return None
    if not croniter.is_valid(schedule, strict=True):
        raise InputError(f"schedule is '{schedule}'. Write a cron expression such as '0 6 * * 1', or '@weekly'.")
    return CronTriggerTimetable(schedule, timezone=zone)
