"""What the tasks of a programme's DAG do."""

from contextlib import ExitStack
from dataclasses import replace

from liftline.dags.protocol import Result
from liftline.pipelines.cli.task.attempts import attempt_id, earlier_attempt
from liftline.pipelines.cli.task.handover import announce_removals, hand_over
from liftline.pipelines.cli.task.progress import logged_step
from liftline.pipelines.cli.task.state import Task, required
from liftline.pipelines.core.log import log
from liftline.pipelines.programme.runner import (
    ProgrammeRun,
    opened_programme_run,
    publish_lists,
    start_campaign,
    start_programme,
)
from liftline.pipelines.report.programme import programme_findings, write_programme_report
from liftline.pipelines.runner import opened_run, take_off_opt_outs
from liftline.pipelines.store.programme import ProgrammeFolder, member_folder, member_records
from liftline.pipelines.store.run import Run


def programme_action(task: Task, stack: ExitStack) -> Result:
    request = task.request
    if request.action == "start":
        return _start(task)
    if request.action == "announce_removals":
        return announce_removals(stack.enter_context(opened_run(task.file, request.run)) if request.run else None)
    programme_run = stack.enter_context(opened_programme_run(task.file, required(request.programme_run, "start")))
    if request.action == "allot":
        publish_lists(programme_run)
        return _with_summary(Result(), task, programme_run)
    if request.action == "ingest":
        run = _published_run(task, programme_run) or start_campaign(programme_run, str(request.member))
    else:
        run = stack.enter_context(opened_run(task.file, required(request.run, "ingest")))
    task.tell_address(run.address)
    if request.action == "publish":
        return _with_summary(_hand_over(task, run), task, programme_run)
    _run_step(run, request.action)
    return Result()


def _start(task: Task) -> Result:
    request, programme = task.request, ProgrammeFolder.open(task.file)
    run_id = attempt_id(request.run_id, [programme.out_of(each.name) for each in programme.members if each.name])
    started = start_programme(task.file, request.as_of, request.intent, run_id, unattended=True, previous=request.run)
    task.tell_address(started.address)
    log.info("Started run %s of %d campaigns", run_id, len(programme.members))
    return Result()


def _published_run(task: Task, programme_run: ProgrammeRun) -> Run | None:
    record = member_records(programme_run.dir, programme_run.record).get(str(task.request.member))
    if not record or record.status != "published":
        return None
    return Run.open(member_folder(programme_run.dir, record.campaign), programme_run.home)


def _run_step(run: Run, step: str) -> None:
    if run.record.status == "published":
        log.info("This campaign's list is out, and stays as it is. For a new attempt, clear 'start'.")
        return
    if step == "ingest":
        take_off_opt_outs(run)
    logged_step(run, step)


def _hand_over(task: Task, run: Run) -> Result:
    """The list was drawn by `allot`."""
    if run.record.status in ("rejected", "failed", "running"):
        return Result("refused", f"{run.record.reason} Once that is corrected, clear 'allot'.".strip())
    return hand_over(run, task.request.answer)


def _with_summary(result: Result, task: Task, programme_run: ProgrammeRun) -> Result:
    folder, record = programme_run.dir, programme_run.record
    write_programme_report(folder, record)
    task.report_folder = folder
    summary = programme_findings(folder, record)
    log.info("%s", "\n".join(summary))
    return replace(result, note=[*earlier_attempt(task.request.run_id, record.run_id), *result.note, *summary])
