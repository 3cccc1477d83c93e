"""Turns scores into the list, and makes it the latest unless something says that it must not go out."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

from liftline.pipelines.core.engine import Engine
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.row_numbers import refuse_if_renumbered
from liftline.pipelines.publishing.latest import locked_latest
from liftline.pipelines.publishing.staging import Staged, stage
from liftline.pipelines.report.proposal import way_on
from liftline.pipelines.steps.audience import Screening, end_of_list, expiry_of, screen_audience
from liftline.pipelines.steps.doubts import doubted
from liftline.pipelines.steps.membership import SPENT, Membership, for_new_list
from liftline.pipelines.steps.proposal import Proposed, as_drawn, keep_draw
from liftline.pipelines.steps.release import Ending, publish_status, release, too_late_or_draft
from liftline.pipelines.steps.result import StepResult, with_result
from liftline.pipelines.steps.writing import write_list
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.history import list_runs, live_record
from liftline.pipelines.store.ledger import earlier_entries
from liftline.pipelines.store.memory import release_memory
from liftline.pipelines.store.message_test import MessageTest
from liftline.pipelines.store.programme import programme_lock, programme_of
from liftline.pipelines.store.proposal import Proposal
from liftline.pipelines.store.record import OptOutReading, Rule, RunRecord
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.assignments import draw_assignments
from liftline.pipelines.targeting.eligibility import count_screened, review_sends
from liftline.pipelines.targeting.forecast_pool import forecast_pool
from liftline.pipelines.targeting.new_messages import rule_of_list, with_this_list
from liftline.pipelines.targeting.opt_outs import review_suppressed_count
from liftline.pipelines.targeting.policy import list_terms
from liftline.pipelines.validation.forecast_anomalies import review_forecast

NOBODY = "But nobody in the audience is eligible, affordable and expected to gain."
TEST = "As {} asks, this list is a randomised test and not a model's choice."


@dataclass(frozen=True, kw_only=True)
class Drawn(StepResult):
    rule: Rule | None
    valid_until: datetime | None
    opt_outs: OptOutReading | None


@dataclass(frozen=True, kw_only=True)
class Sized(StepResult):
    new_messages: dict[str, MessageTest]
    forecast_pool: int | None
    proposal: Proposal | None = None


def publish(run: Run, engine: Engine) -> list[StepResult]:
    rule, verdict = rule_of_list(run.record), run.folder.details("evaluation")["verdict"]
    if rule == "hold":
        return _hold(run, engine, verdict)
    verdict = f"{verdict} {way_on(run.record)}".strip()
    if rule == "test":
        verdict += " " + TEST.format("policy.test_if_held" if run.record.proposal else "policy.new_messages")
    refuse_if_renumbered(run.campaign, run.home, run.record.inputs)

    with ExitStack() as stack:
        membership = _membership(run, stack)
        if membership and membership.is_spent(run.record.policy):
            return [Ending(status="held", reason=f"{verdict} {SPENT}"), Proposed(proposal=None)]
        run = with_result(run, joined := membership.joined(run.record.policy) if membership else StepResult())
        screening, counts, staged, sized = _draw(run, engine, rule, membership, stack)
        if not staged:
            ending = Ending(status="held", reason=f"{verdict} {_why_nobody(counts)}", counts=counts)
            return [joined, Proposed(proposal=None), ending]
        release_memory()
        live = stack.enter_context(locked_latest(run.out))
        drawn = Drawn(
            rule=rule,
            valid_until=expiry_of(run),
            opt_outs=screening.opt_outs.reading,
            doubts=_doubts(run, live, screening, counts),
            counts=counts | screening.opt_outs.counts,
        )
        written = write_list(
            run := with_result(with_result(run, sized), drawn), engine, staged, screening.bars.opt_outs
        )
        run = with_result(run, written)
        reviewed = doubted(run, review_forecast(run.record))
        status, why = publish_status(run := with_result(run, reviewed), engine, live)
        ending = Ending(status=status, reason=f"{why} {verdict}".strip())
        return [joined, sized, drawn, written, reviewed, release(run, engine, live, ending)]


def _hold(run: Run, engine: Engine, verdict: str) -> list[StepResult]:
    """Whatever keeps an experiment from being drawn, the run is only held."""
    try:
        results = _propose(run, engine) if run.record.proposal else []
    except InputError as error:
        results = [Proposed(proposal=None, notes=[f"No experiment could be drawn. {error}"])]
    for result in results:
        run = with_result(run, result)
    return [*results, Ending(status="held", reason=f"{verdict} {way_on(run.record)}".strip())]


def _propose(run: Run, engine: Engine) -> list[StepResult]:
    no_room = Proposed(proposal=None, why_no_proposal="no_room")
    with ExitStack() as stack:
        membership = _membership(run, stack)
        if membership and membership.is_spent(run.record.policy):
            return [no_room]
        run = with_result(run, joined := membership.joined(run.record.policy) if membership else StepResult())
        screening, counts, staged, _ = _draw(run, engine, "test", membership, stack)
        if not staged or not (proposal := as_drawn(run.record, staged)):
            return [no_room]
        live = live_record(run.out)
        if not too_late_or_draft(run.record.changed(valid_until=expiry_of(run)), live):
            proposal = proposal.changed(valid_until=expiry_of(run), sha256=keep_draw(run, engine, staged))
        drawn = Drawn(
            rule="hold",
            valid_until=None,
            opt_outs=screening.opt_outs.reading,
            doubts=_doubts(run, live, screening, counts),
            counts=counts | screening.opt_outs.counts,
        )
        return [joined, drawn, Proposed(proposal=proposal)]


def _membership(run: Run, stack: ExitStack) -> Membership | None:
    """The programme stays locked until `stack` closes."""
    if not (programme := programme_of(run.out, run.home)):
        return None
    stack.enter_context(programme_lock(programme))
    return for_new_list(run, programme, end_of_list(run))


def _why_nobody(counts: Counts) -> str:
    if not (taken := counts["in_other_campaign"]):
        return NOBODY
    return f"{NOBODY} The programme's other campaigns have {taken:,} people. Only a run of it shares them out afresh."


def _draw(
    run: Run, engine: Engine, rule: Rule | None, membership: Membership | None, stack: ExitStack
) -> tuple[Screening, Counts, Staged | None, StepResult]:
    """The screening and the staged list last until `stack` closes. There is no list if nobody is picked."""
    audience, screening = screen_audience(stack.enter_context(engine.connect()), run, engine, membership)
    counts = count_screened(audience)
    terms = list_terms(run.record.changed(rule=rule), bool(run.campaign.experiment.cluster))
    scores = engine.distribute([partition.work / "scores.parquet" for partition in run.folder.partitions("audience")])
    assignments = draw_assignments(terms, scores, audience)
    if not assignments:
        return screening, counts, None, StepResult()
    sized = Sized(
        new_messages=with_this_list(run.record, assignments, _time_between_lists(run)),
        forecast_pool=forecast_pool(terms, scores, audience, assignments, counts),
    )
    staging = stage(engine, run.dir, assignments, audience, run.record.control, run.record.by_household)
    staged = stack.enter_context(staging)
    # Only where everybody is to get a message are some of the eligible left out of the draw.
    counts["beyond_the_limits"] = counts["eligible"] + counts["always"] - sum(staged.reasons.values())
    return screening, counts, staged, replace(sized, proposal=as_drawn(run.record, staged))


def _time_between_lists(run: Run) -> timedelta:
    """As it has mostly been of late. Before the second list, each is taken to follow when the last expires."""
    assert run.record.as_of
    times = sorted({run.record.as_of, *(entry.as_of for entry in earlier_entries(run.folder)[-5:])})
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return median_low(gaps) if gaps else timedelta(days=run.campaign.publish.valid_days)


def _doubts(run: Run, live: RunRecord | None, screening: Screening, counts: Counts) -> list[str]:
    opt_outs = screening.opt_outs.doubts or review_suppressed_count(live, counts["suppressed"])
    return opt_outs + screening.doubts + review_sends(run.record, _runs_since(run, live))


def _runs_since(run: Run, live: RunRecord | None) -> Iterator[RunRecord]:
    """What the live list went by is the normal, also if it was approved. Nothing is read until one is asked for."""
    yield from (record for record in list_runs(run.out) if not live or record.started_at >= live.started_at)
