"""A run's decision in plain words, the same in the report, the terminal and Airflow."""

from liftline.models.core.estimate import Interval
from liftline.pipelines.core.wording import listing, rough, rough_range
from liftline.pipelines.report.new_messages import new_message_lines
from liftline.pipelines.report.outcome import outcome_noun
from liftline.pipelines.report.proposal import proposal_lines
from liftline.pipelines.report.wording import wording_of
from liftline.pipelines.store.record import ONLY_MESSAGE, RunRecord

NEXT_STEPS = {
    "held": "Send nothing for now. Any earlier list stays the latest.",
    "rejected": "Correct this, try it with 'liftline check', and run again. Any earlier list stays the latest.",
    "failed": "Run it again once the cause is gone. Any earlier list stays the latest.",
}
DOUBTFUL = "The inputs look wrong, which may be why no list is shown to pay."
# These runs have a list, and their reason says why it is not out.
NOT_OUT = ("awaiting_approval", "backfill", "draft")


def headline(record: RunRecord) -> str:
    audience = f"{record.counts.get('audience', 0):,} people"
    people = f"{record.targets:,} " + ("households, from " if record.policy.unit == "household" else "of ") + audience
    people += " at random, as a test" if record.rule == "test" else ""
    return {
        "published": f"Published: contact {people}",
        "backfill": f"Backfill, not published: a list of {people}",
        "draft": f"Draft, not published: a list of {people}",
        "awaiting_approval": f"Waiting for approval: contact {people}",
        "checked": "Checked: a list would wait for approval" if record.doubts else "Checked: ready to run",
    }.get(record.status, f"{record.status.capitalize()}: nothing was published")


def approval_question(record: RunRecord) -> str:
    """For a run that `can_be_approved`. Its findings give the details."""
    if record.status != "held" or not (proposal := record.proposal):
        return f"{record.campaign}: publish a list of {record.targets:,} people?"
    cost = "" if proposal.spend is None else f", for {proposal.spend:,.2f}"
    return f"{record.campaign} is held: send an experiment to {proposal.targets:,} people{cost}?"


def decision(record: RunRecord) -> list[str]:
    """Who to contact, what that should bring and how sure it is. Or why nobody, and what to do next."""
    tests, doubts = proposal_lines(record) + new_message_lines(record), other_doubts(record)
    if record.status == "held":
        if doubts:
            return [DOUBTFUL, *record.doubts, record.reason, *tests, NEXT_STEPS["rejected"]]
        return [_why_held(record), record.reason, *tests, NEXT_STEPS["held"]]
    if record.status in NEXT_STEPS:
        return [record.reason, *doubts, NEXT_STEPS[record.status]]
    if not record.expected_outcomes:
        return [record.reason, *doubts, *tests]
    the_list = [_who(record), _expectation(record, record.expected_outcomes), wording_of(record).certainty()]
    why = [record.reason, *doubts]
    return [*why, *the_list, *tests] if record.status in NOT_OUT else [*the_list, *why, *tests]


def other_doubts(record: RunRecord) -> list[str]:
    """Those that its reason does not give. They may be why a run was held or rejected."""
    start = "Approved despite this:" if record.approved_by else "A list would wait for approval:"
    return [f"{start} {doubt}" for doubt in record.doubts if doubt not in record.reason]


def _why_held(record: RunRecord) -> str:
    if record.rule != "hold":
        return "A list passed the test, but is not going out."
    harm = [
        arm for arm, effect in record.effects.items() if max(record.sign * effect.low, record.sign * effect.high) < 0
    ]
    if len(harm) == len(record.effects):
        return "On average the campaign does harm, and no group is shown to gain from it."
    if record.policy.costs:
        return "No list is shown to bring in more than it costs."
    return "No list is shown to do better than sending nothing."


def _who(record: RunRecord) -> str:
    sends = ", ".join(f"'{arm}' to {rows:,}" for arm, rows in record.targets_by_arm.items())
    if list(record.targets_by_arm) == [ONLY_MESSAGE]:
        sends = f"the message to {record.targets:,}"
    if record.rule == "everyone":
        return f"Send {sends}.{_winner(record)}"
    return f"Send {sends}{wording_of(record).whom_the_model_picks()}"


def _winner(record: RunRecord) -> str:
    if not wording_of(record).has_rival_messages():
        return ""
    words = f" The winning message is '{record.best_arm}'"
    if best := record.effects.get(str(record.best_arm)):
        rivals = {arm: effect for arm, effect in record.effects.items() if arm != record.best_arm}
        if close := [arm for arm, effect in rivals.items() if best.low <= effect.estimate <= best.high]:
            words += f", though its effect is not clearly different from that of {listing(close)}"
    explored = record.counts.get("explored")
    return f"{words}." + (f" To keep learning, {explored:,} people get one at random." if explored else "")


def _expectation(record: RunRecord, outcomes: Interval) -> str:
    change = "extra" if record.sign > 0 else "fewer"
    words = (
        f"Expect about {rough(outcomes.estimate)} {change} {outcome_noun(record)} (95% range {rough_range(outcomes)})"
    )
    if profit := record.expected_profit:
        words += f", and a profit of about {rough(profit.estimate)} ({rough_range(profit)})"
        spend = (record.spend or 0) - sum(test.spend for test in record.new_messages.values())
        words += f" after spending {spend:,.0f}" if round(spend, 6) else ""
    return f"{words}, against sending {wording_of(record).baseline()}."
