"""The end of a run: asking for approval, acting on the answer, and what the Assets are told."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from liftline.dags.protocol import Result
from liftline.pipelines.core.log import log
from liftline.pipelines.core.wording import moment
from liftline.pipelines.report.decision import approval_question, headline
from liftline.pipelines.report.findings import findings
from liftline.pipelines.runner import approve, decline
from liftline.pipelines.steps.table import update_table
from liftline.pipelines.store.access import latest_location
from liftline.pipelines.store.history import is_backfill, live_record
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.store.run import Run

# A day short of a week, so that an unanswered list is gone before the next one asks.
APPROVAL_TIMEOUT = timedelta(days=6)


def hand_over(run: Run, answer: dict[str, Any] | None) -> Result:
    """The result's note has only what the run's findings would not say."""
    remarks = _apply(run, answer) if answer else []
    result = _ask(run) if run.record.can_be_approved else _ending(run)
    log.info("%s", "\n".join([*remarks, *findings(run.record)]))
    return replace(result, note=[*remarks, *result.note])


def announce_removals(run: Run | None) -> Result:
    """For as long as the live list has any, so that no retry can lose them."""
    if run and (error := run.record.withdrawal_error):
        return Result("refused", f"Opt-outs could not be taken off the latest list. {error}")
    if not run or not (live := live_record(run.out)) or not live.counts.get("withdrawn"):
        return Result("skipped", "Nobody on the latest list has opted out.")
    update_table(run)
    log.info("%s people were taken off the list of run %s", f"{live.counts['withdrawn']:,}", live.run_id)
    return Result(event=_event(run.out, live))


def _apply(run: Run, answer: dict[str, Any]) -> list[str]:
    record, who = run.record, answer["by"]
    if not record.can_be_approved:
        if not record.approved_by:
            return ["The list was no longer waiting, so the request in Airflow changed nothing."]
        return [f"{record.approved_by} had already approved this list, so the request in Airflow changed nothing."]
    if answer["key"] != record.approval_key:
        return ["The list changed while the request was open, so the answer does not hold for it."]
    if why := _why_too_late(run):
        decline(run, why)
        return [why]
    if answer["approved"]:
        approve(run, who)
    else:
        decline(run, f"{who} declined the list." if who else "Nobody approved the list in time.")
    return []


def _why_too_late(run: Run) -> str | None:
    record, live = run.record, live_record(run.out)
    if live and live.as_of and is_backfill(record, live):
        return f"A newer list, as of {moment(live.as_of)}, was published while this one waited."
    if record.approvable_until and record.approvable_until <= datetime.now(UTC):
        return f"The list expired on {moment(record.approvable_until)}, before it was approved."
    return None


def _ask(run: Run) -> Result:
    record, zone = run.record, run.campaign.timezone
    assert record.as_of and record.approvable_until
    dates = f"Run {record.run_id}, as of {moment(record.as_of, zone)}."
    dates += f" It cannot be approved after {moment(record.approvable_until, zone)}, or once a newer list is out."
    wait = min(APPROVAL_TIMEOUT, record.approvable_until - datetime.now(UTC))
    question = {
        "subject": f"{approval_question(record)} As of {moment(record.as_of, zone)}",
        "paragraphs": [dates, *findings(record)],
        "seconds": max(wait.total_seconds(), 1),
        "key": record.approval_key,
    }
    return Result("waiting", question=question)


def _ending(run: Run) -> Result:
    record, live = run.record, live_record(run.out)
    if record.status != "published":
        return Result("skipped", f"{headline(record)}. {record.reason}")
    if live and live.run_id != record.run_id:
        how = f"{record.approved_by} approved this list" if record.approved_by else "This list was published"
        why = f"{how}, and another has since replaced it."
    elif record.valid_until and record.valid_until <= datetime.now(UTC):
        why = "The list has expired since it was published."
    else:
        update_table(run)
        return Result(event=_event(run.out, record))
    return Result("skipped", why, [why])


def _event(out: Path, record: RunRecord) -> dict[str, Any]:
    the_list = record.model_dump(mode="json", include={"run_id", "targets", "targets_sha256", "valid_until"})
    return latest_location(out) | the_list
