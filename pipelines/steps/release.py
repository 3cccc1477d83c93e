"""Whether a written list goes out, and making it the latest if so."""

from dataclasses import dataclass
from datetime import UTC, datetime

from liftline.pipelines.config.publish import PublishTable
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import sha256
from liftline.pipelines.core.wording import moment
from liftline.pipelines.publishing.latest import list_before, make_latest
from liftline.pipelines.publishing.table.syncing import check_table
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.steps.sent_lists import is_sent_by_now
from liftline.pipelines.store.folder import ASSIGNMENTS
from liftline.pipelines.store.history import is_backfill
from liftline.pipelines.store.ledger import read_ledger
from liftline.pipelines.store.opt_outs import settle_opt_outs
from liftline.pipelines.store.record import RunRecord, Status
from liftline.pipelines.store.run import Run


@dataclass(frozen=True, kw_only=True)
class Ending(StepResult):
    status: Status
    reason: str


@dataclass(frozen=True, kw_only=True)
class Published(Ending):
    ledger_entry: str | None
    model: str | None
    previous_list: str | None
    table: PublishTable | None


def too_late_or_draft(record: RunRecord, live: RunRecord | None) -> tuple[Status, str] | None:
    """Why nothing that this run has drawn can go out."""
    assert record.as_of and record.valid_until
    if record.intent == "draft":
        return "draft", " ".join(["The run was asked not to publish.", *record.doubts])
    if is_backfill(record, live):
        newer = f", as of {moment(live.as_of)}" if live and live.as_of else ""
        return "backfill", f"A backfill never replaces the latest list{newer}."
    if record.valid_until <= datetime.now(UTC) and not record.may_be_expired:
        cause = "As-of is" if record.requested_as_of else "The event log ends on"
        return "backfill", (
            f"{cause} {moment(record.as_of)}, so this list expired on {moment(record.valid_until)}, and is not "
            "published. Run again on newer data."
        )
    return None


def publish_status(run: Run, engine: Engine, live: RunRecord | None) -> tuple[Status, str]:
    if stopped := too_late_or_draft(record := run.record, live):
        return stopped
    if _would_replace_a_sent_list(run, engine):
        return "backfill", f"The log shows that {record.wave} was already sent, and a sent list is never replaced."
    if record.approved_by:
        return "published", f"Approved by {record.approved_by}."
    if record.doubts or run.campaign.publish.approval:
        return "awaiting_approval", " ".join([*record.doubts, "The list goes out once somebody approves it."])
    return "published", ""


def release(run: Run, engine: Engine, live: RunRecord | None, ending: Ending) -> Ending:
    """Call with the publishing lock held. Makes the list the latest, if that is how the run ends."""
    if ending.status != "published":
        return ending
    record = ending.added_to(run.timed_record()).changed(previous_list=list_before(run.out, run.record, live))
    check_table(table := run.campaign.publish.table, run.out, run.home, record.campaign)
    record = make_latest(engine, run.folder, record.changed(table=table), run.campaign.outcome)
    if record.opt_outs:
        settle_opt_outs(run.out, record.opt_outs, str(record.wave))
    return Published(
        **vars(ending),
        ledger_entry=record.ledger_entry,
        model=record.model,
        previous_list=record.previous_list,
        table=table,
    )


def _would_replace_a_sent_list(run: Run, engine: Engine) -> bool:
    versions = [entry for entry in read_ledger(run.out) if entry.wave == run.record.wave]
    if not versions or not run.campaign.sources.exposures:
        return False
    return versions[-1].assignments_sha256 != sha256(run.dir / ASSIGNMENTS) and is_sent_by_now(run, engine)
