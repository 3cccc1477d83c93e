"""What the tasks of a campaign's DAG do."""

from contextlib import ExitStack
from dataclasses import replace

from liftline.dags.protocol import Result
from liftline.pipelines.cli.task.attempts import attempt_id, copy_as_new_attempt, earlier_attempt
from liftline.pipelines.cli.task.handover import announce_removals, hand_over
from liftline.pipelines.cli.task.progress import logged_step
from liftline.pipelines.cli.task.state import Task, required
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.report.findings import findings
from liftline.pipelines.runner import opened_run, start_run, take_off_opt_outs
from liftline.pipelines.store.folder import campaign_folder
from liftline.pipelines.store.run import Run


def campaign_action(task: Task, stack: ExitStack) -> Result:
    request, step = task.request, task.request.action
    if step == "announce_removals":
        return announce_removals(stack.enter_context(opened_run(task.file, request.run)) if request.run else None)
    run = (
        _start(task)
        if step == "ingest"
        else stack.enter_context(opened_run(task.file, required(request.run, "ingest")))
    )
    # A person's answer holds for the list as it was drawn, also if they gave it on the command line.
    is_drawn = (
        run.record.can_be_approved or run.record.approved_by or (request.answer and run.record.status != "running")
    )
    # If only the table failed, only the table is tried again.
    lacks_only_table = run.record.status == "published" and run.record.table_error
    is_due = step != "publish" or not (is_drawn or lacks_only_table)
    if is_due and run.record.status == "published":
        run = copy_as_new_attempt(run, request.run_id)
    task.tell_address(run.address)
    task.report_folder = run.dir
    if step == "ingest":
        take_off_opt_outs(run)
    if is_due:
        logged_step(run, step)
    if step != "publish":
        return Result()
    result = hand_over(run, request.answer)
    return replace(
        result, note=[*earlier_attempt(request.run_id, run.record.run_id), *result.note, *findings(run.record)]
    )


def _start(task: Task) -> Run:
    request = task.request
    run_id = attempt_id(request.run_id, [campaign_folder(task.file, load_campaign(task.file))])
    return start_run(task.file, request.as_of, request.intent, run_id, unattended=True, previous=request.run)
