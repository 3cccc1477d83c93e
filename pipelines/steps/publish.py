"""Turns scores into the list, and makes it the latest unless it is held or a backfill."""

from datetime import timedelta

from liftline.pipelines.assignments import draw_assignments
from liftline.pipelines.delivery import deliver
from liftline.pipelines.eligibility import screened_audience
from liftline.pipelines.history import is_backfill
from liftline.pipelines.latest import list_before, locked_latest, make_latest
from liftline.pipelines.record import RunRecord, Status
from liftline.pipelines.run import Run
from liftline.pipelines.wording import moment

NOBODY = "But nobody in the audience is eligible, affordable and expected to gain."
TEST = "As policy.test_if_held asks, this list is a randomised test and not a model's choice."


def publish(run: Run) -> None:
    record, evaluation = run.record, run.details("evaluation")
    record.rule, verdict = evaluation["rule"], evaluation["verdict"]
    if record.rule == "hold" and record.policy.test_if_held:
        record.rule, verdict = "test", f"{verdict} {TEST}"
    if record.rule == "hold":
        record.status, record.reason = "held", verdict
        return

    audience = screened_audience(run)
    assignments = draw_assignments(run, audience) if audience["eligible"].any() else None
    if assignments is None or assignments["rank"].isna().all():
        record.status, record.reason = "held", f"{verdict} {NOBODY}"
        return

    assert record.as_of
    record.valid_until = record.as_of + timedelta(days=run.campaign.publish.valid_days)
    with locked_latest(run.out) as live:
        deliver(run, assignments, audience["person_id"][audience["suppressed"]])
        record.status, why = _fate(run, live)
        record.reason = f"{verdict} {why}".strip()
        if record.status == "published":
            make_latest(run, list_before(run, live))


def _fate(run: Run, live: RunRecord | None) -> tuple[Status, str]:
    record = run.record
    if record.intent == "draft":
        return "draft", "The run was asked not to publish."
    if is_backfill(record, live):
        newer = f", as of {moment(live.as_of)}" if live and live.as_of else ""
        return "backfill", f"A backfill never replaces the latest list{newer}."
    if run.details("ledger")["already_sent"]:
        return "backfill", f"The log shows that {record.wave} was already sent, and a sent list is never replaced."
    if run.campaign.publish.approval and not record.approved_by:
        return "awaiting_approval", "The list goes out once somebody approves it."
    return "published", f"Approved by {record.approved_by}." if record.approved_by else ""
