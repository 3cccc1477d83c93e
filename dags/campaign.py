"""The DAG of one campaign: a task per step."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param

from liftline.dags.operators import PublishOperator, StepOperator
from liftline.dags.outline import Outline

LATER_STEPS = ("build", "validate", "downsample", "train", "evaluate", "score")
RETRIES = 2
# A run that waits for approval counts as active. This leaves room for six days of an hourly schedule.
MAX_ACTIVE_RUNS = 200


def list_asset(campaign_name: str) -> Asset:
    """Updated when the campaign publishes a list, and at no other time."""
    return Asset(f"liftline_{campaign_name}_list")


def removals_asset(campaign_name: str) -> Asset:
    """Updated when opt-outs were taken off the live list. Its removals are then to be imported, and nothing sent."""
    return Asset(f"liftline_{campaign_name}_removals")


def campaign_dag(campaign: Outline, command: Sequence[str]) -> DAG:
    with new_dag(campaign, f"From the logs of {campaign.file.name} to a target list", campaign.timezone) as dag:
        add_steps(campaign, file=str(campaign.file), command=command)
    return dag


def add_steps(campaign: Outline | None, **settings: Any) -> tuple[StepOperator, StepOperator, StepOperator]:
    """To the current DAG and group. Returns ingest, score and publish. A file that cannot be read has no `campaign`."""
    ingest = last = StepOperator(action="ingest", **settings)
    for step in LATER_STEPS:
        last = StepOperator(action=step, after=last, **settings)
    outlets = [list_asset(campaign.name)] if campaign else []
    publish = PublishOperator(action="publish", after=last, outlets=outlets, **settings)
    if campaign and campaign.has_opt_outs:
        # A task of its own, because one that fails or is skipped updates no asset.
        outlets = [removals_asset(campaign.name)]
        StepOperator(action="announce_removals", after=ingest, outlets=outlets, trigger_rule="all_done", **settings)
    return ingest, last, publish


def new_dag(outline: Outline, description: str, zone: str) -> DAG:
    # With no start date, any past date can be run or backfilled.
    return DAG(
        f"liftline_{outline.name}",
        description=description,
        schedule=_timetable(outline.schedule, zone) if outline.schedule else None,
        catchup=False,
        max_active_runs=MAX_ACTIVE_RUNS,
        # A person turns the schedule on.
        is_paused_upon_creation=bool(outline.schedule),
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


def _timetable(schedule: str, zone: str) -> CronTriggerTimetable:
    """Named outright: under Airflow's other cron timetable, as-of would lag a whole period.

    Triggering a new DAG unpauses it. A trial must not set off the last missed date too, which would publish.
    """
    return CronTriggerTimetable(schedule, timezone=zone, run_immediately=timedelta(minutes=5))
