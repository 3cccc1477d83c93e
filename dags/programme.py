"""The DAG of a programme: a group of tasks for each campaign, and between scoring and publishing one for them all."""

from pathlib import Path
from typing import Any

from airflow.sdk import DAG, TaskGroup, chain, task
from airflow.sdk.exceptions import AirflowFailException

from liftline.dags import FOLDER_KEY
from liftline.dags.campaign import list_asset, new_dag, removals_task
from liftline.dags.tasks import begin, hand_over, in_task, note, open_run, requested, shared_folder
from liftline.dags.text import as_identifier
from liftline.pipelines.config.programme import Member, Programme, load_members
from liftline.pipelines.programme.runner import (
    SCORING_STEPS,
    ProgrammeRun,
    publish_lists,
    start_campaign,
    start_programme,
)
from liftline.pipelines.report.programme import programme_findings, write_programme_report
from liftline.pipelines.runner import run_step


def programme_dag(path: Path, programme: Programme) -> DAG:
    members = load_members(path, programme)
    zone = next((member.campaign.timezone.key for member in members if member.campaign), "UTC")
    dag = new_dag(programme.name, f"From the campaigns of {path.name} to their target lists", programme.schedule, zone)
    start = task(task_id="start", dag=dag)(lambda: _start(path))()
    # Whatever became of any one campaign.
    allot = task(task_id="allot", dag=dag, trigger_rule="all_done")(_allot)()
    for member in members:
        with TaskGroup(_group_id(member), dag=dag):
            _add_campaign(dag, member, start, allot)
    return dag


def _group_id(member: Member) -> str:
    """A group's id may hold no dot, and must not be that of a task."""
    name = member.name if member.campaign and not member.problem else None
    return name if name and "." not in name and name not in ("start", "allot") else as_identifier(member.file.name)


def _add_campaign(dag: DAG, member: Member, start: Any, allot: Any) -> None:
    def step_task(step: str) -> Any:
        return task(task_id=step, dag=dag)(lambda: _run_step(member.file.name, step))()

    ingest, *later = map(step_task, SCORING_STEPS)
    outlets = [list_asset(member.campaign.name)] if member.campaign else []
    publish = task(task_id="publish", dag=dag, outlets=outlets)(_hand_over)()
    chain(start, ingest, *later, allot, publish)
    later[-1] >> publish
    if member.campaign and member.campaign.sources.suppress:
        ingest >> removals_task(dag, member.campaign.name)


def _start(path: Path) -> None:
    with in_task("start") as context:
        note(context, [])
        context["ti"].xcom_push(FOLDER_KEY, str(start_programme(path, *requested(context)).dir))


def _run_step(file: str, step: str) -> None:
    with in_task(f"{step} of {file}") as context:
        run_step(begin(start_campaign(_open(context), file), context) if step == "ingest" else open_run(context), step)


def _allot() -> None:
    with in_task("allot") as context:
        publish_lists(programme_run := _open(context))
        note(context, _summary(programme_run))


def _hand_over() -> None:
    """The list was drawn by `allot`."""
    with in_task("publish") as context:
        programme_run, run = _open(context), open_run(context)
        if run.record.status in ("rejected", "failed", "running"):
            raise AirflowFailException(f"{run.record.reason} Once that is corrected, clear 'allot'.")
        try:
            hand_over(run, context, lambda: _summary(programme_run))
        finally:
            write_programme_report(programme_run.dir, programme_run.record)


def _open(context: Any) -> ProgrammeRun:
    return ProgrammeRun.open(shared_folder(context["ti"].xcom_pull(task_ids="start", key=FOLDER_KEY), "start"))


def _summary(programme_run: ProgrammeRun) -> list[str]:
    return programme_findings(programme_run.dir, programme_run.record)
