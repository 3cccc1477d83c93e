"""Publishes a list that a person has approved. It is the list that they saw, less anybody who is barred since."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.config.policy import Policy
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.frames import load_frame
from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.row_numbers import refuse_if_renumbered
from liftline.pipelines.publishing.amending import amend_in_place, finish_amending, withdraw
from liftline.pipelines.publishing.companions import count_missing_removals
from liftline.pipelines.publishing.latest import locked_latest
from liftline.pipelines.publishing.manifest import changed_files
from liftline.pipelines.steps.audience import capped_for_list, end_of_list
from liftline.pipelines.steps.membership import ROUNDING, Membership, added_by_hand, for_drawn_list
from liftline.pipelines.steps.release import Ending, publish_status, release
from liftline.pipelines.steps.result import StepResult, with_result
from liftline.pipelines.store.folder import ASSIGNMENTS
from liftline.pipelines.store.ledger import earlier_entries, lists_in_the_crm
from liftline.pipelines.store.programme import programme_lock, programme_of
from liftline.pipelines.store.record import RunRecord, read_record
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.eligibility import Bars, barred_since
from liftline.pipelines.targeting.opt_outs import read_opt_outs


@dataclass(frozen=True, kw_only=True)
class Approved(StepResult):
    approved_by: str


@dataclass(frozen=True, kw_only=True)
class Amended(StepResult):
    targets: int
    targets_sha256: str | None
    targets_by_arm: dict[str, int]
    spend: float | None


def publish_approved(run: Run, engine: Engine, who: str) -> list[StepResult]:
    """A refusal leaves the run waiting."""
    record, approved = run.record, Approved(approved_by=who)
    if _has_expired(record) or not (run.dir / ASSIGNMENTS).exists():
        raise InputError(f"The list of run {record.run_id} expired before it was approved. Run the campaign again.")
    refuse_if_renumbered(run.campaign, run.home, record.inputs)
    _refuse_if_edited(run)
    _refuse_if_beyond_todays_limits(run)
    with programme_lock(programme := programme_of(run.out, run.home)), locked_latest(run.out) as live:
        status, why = publish_status(run := with_result(run, approved), engine, live)
        if status == "published" and record.rule == "test" and live and _has_overtaken(live, run):
            status, why = "backfill", f"The list of run {live.run_id} went out since this experiment was drawn."
        ending = Ending(status=status, reason=f"{why} {run.folder.details('evaluation')['verdict']}")
        if status != "published":
            return [approved, ending]
        _refuse_if_removals_are_stale(run, engine)
        assert record.as_of
        membership = for_drawn_list(run, programme, record.as_of, end_of_list(run)) if programme else None
        _refuse_if_over_budget(run, membership)
        amended = _take_off_barred(run, engine, membership)
        return [approved, amended, release(with_result(run, amended), engine, live, ending)]


def _has_expired(record: RunRecord) -> bool:
    """Somebody who chose an old as-of gets their list, as they would have with no approval."""
    assert record.valid_until
    was_asked_for_expired = record.may_be_expired and record.valid_until <= record.started_at
    return record.valid_until <= datetime.now(UTC) and not was_asked_for_expired


def _has_overtaken(live: RunRecord, experiment: Run) -> bool:
    """A later run knows better, and two experiments that did not know of each other would overlap."""
    known = {experiment.record.wave, *(entry.wave for entry in earlier_entries(experiment.folder))}
    return live.started_at > experiment.record.started_at or (live.rule == "test" and live.wave not in known)


def _refuse_if_beyond_todays_limits(run: Run) -> None:
    """The run itself keeps to the settings that it began with."""
    record = run.record
    if not record.campaign_file or not (file := run.home / record.campaign_file).exists():
        return
    refuse_other_audience(record, today := load_campaign(file).policy)
    rows = {arm.lower(): count for arm, count in record.targets_by_arm.items()}
    usage = {"budget": (record.spend, today.budget), "max_targets": (record.targets, today.max_targets)}
    usage |= {f"max_per_arm.{arm}": (rows.get(arm.lower()), cap) for arm, cap in today.max_per_arm.items()}
    for name, (used, limit) in usage.items():
        if used and limit is not None and used > limit + ROUNDING:
            raise InputError(
                f"The list of run {record.run_id} takes {used:,.10g} of policy.{name}, which is now {limit:,.10g}. "
                "Run the campaign again."
            )
    cap, drawn_under = today.frequency_cap, record.policy.frequency_cap
    if cap and not (drawn_under and drawn_under.contacts <= cap.contacts and drawn_under.days >= cap.days):
        raise InputError(f"policy.frequency_cap is stricter than for run {record.run_id}. Run the campaign again.")


def refuse_other_audience(earlier: RunRecord, today: Policy) -> None:
    """Only a run can tell who meets today's condition."""
    if today.audience and today.audience != earlier.policy.audience:
        was = f"for the audience {earlier.policy.audience}" if earlier.policy.audience else "with no policy.audience"
        raise InputError(
            f"The list of run {earlier.run_id} was drawn {was}, and may hold people outside today's. Set "
            "policy.audience as it was, or run the campaign again."
        )


def _refuse_if_edited(run: Run) -> None:
    finish_amending(run.dir)
    if changed := changed_files(run.dir):
        raise InputError(
            f"{listing(changed)} of run {run.record.run_id} changed after the list was written. To leave people out, "
            "put them in sources.suppress. Run the campaign again."
        )


def _refuse_if_removals_are_stale(run: Run, engine: Engine) -> None:
    earlier = lists_in_the_crm(run.folder, run.campaign, run.record)
    if stranded := engine.on_worker(partial(count_missing_removals, engine.worker_connect, run.folder, earlier)):
        raise InputError(
            f"Another list was published while run {run.record.run_id} waited, and its removals lack {stranded:,} "
            "people of that list. Run the campaign again."
        )


def _refuse_if_over_budget(run: Run, membership: Membership | None) -> None:
    left, spend = membership.budget(run.record.policy) if membership else None, run.record.spend
    if left is not None and spend and spend > left + ROUNDING:
        raise InputError(
            f"The list of run {run.record.run_id} costs {spend:,.2f}, and the programme's other lists have since left "
            f"only {max(left, 0):,.2f} of its budget. Run the programme again."
        )


def _take_off_barred(run: Run, engine: Engine, membership: Membership | None) -> Amended:
    record = run.record
    with engine.connect() as con:
        opt_outs = read_opt_outs(con, run.campaign, run.folder)
        bars = Bars(opt_outs.in_force(record.opt_outs, record.wave) if opt_outs else None, capped_for_list(con, run))
        if membership:
            bars, doubts = membership.bars(con, engine, bars, added_by_hand(run.dir / ASSIGNMENTS))
            # The approval covers only the doubts that its request showed.
            if unseen := [doubt for doubt in doubts if doubt not in record.doubts]:
                raise InputError(" ".join(unseen))
        files = (run.dir / ASSIGNMENTS, run.dir / "scores.parquet")
        barred = barred_since(con, run.out, bars, *files, record.by_household)
    spend = record.spend
    if barred.people:
        spend = spend and spend - engine.on_worker(partial(_cost_of, barred.people, run.dir / ASSIGNMENTS))
        engine.on_worker(partial(amend_in_place, run.dir, partial(withdraw, barred)))
    now = read_record(run.dir)
    return Amended(
        targets=now.targets,
        targets_sha256=now.targets_sha256,
        targets_by_arm=now.targets_by_arm,
        spend=spend,
        counts=now.counts,
    )


def _cost_of(people: set[str], assignments: Path) -> float:
    rows = load_frame(assignments, ["person_id", "cost"])
    return float(rows["cost"][rows["person_id"].isin(people)].sum())
