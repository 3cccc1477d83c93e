"""Sizes the experiment that a held run proposes, on the campaign's terms."""

import math

from liftline.models.core.trial import Trial
from liftline.models.evaluation.gate import ModelTest, Verdict
from liftline.models.evaluation.proposal import Planner
from liftline.models.evaluation.sizing import people_per_unit, uplift_error
from liftline.pipelines.store.message_test import people_short
from liftline.pipelines.store.proposal import MOST_LISTS, Proposal, WhyNoProposal
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.targeting.new_messages import tests_due


def error_to_aim_by(record: RunRecord, trial: Trial) -> float | None:
    """None where a list's results can come back only as one of the user's own waves, which has no strata."""
    if (record.outcome and record.outcome.is_logged) or not (error := uplift_error(trial)):
        return None
    return error * people_per_unit(trial) if record.by_household else error


def propose(
    record: RunRecord, test: ModelTest, verdict: Verdict, eligible: int
) -> tuple[Proposal | None, WhyNoProposal | None]:
    # A new message's test goes out by itself, and must not carry rows that nobody agreed to.
    if verdict.rule != "hold" or (tests_due(record) and not record.policy.test_if_held):
        return None, None
    planner = Planner(test, verdict, eligible)
    # Nothing can be proven where too few of the rows are of people like the audience.
    is_relevant = verdict.standard.error_rate > 0
    if isinstance(experiment := planner.settle(MOST_LISTS, is_relevant), str):
        return None, experiment
    # In a survey, only those who answer count.
    known, blank = record.counts["known_outcomes"], record.counts["blank_outcomes"]
    needed = people_short(math.ceil(experiment.needed * (known + blank) / known), record.rows_awaiting_results)
    if not needed:
        return None, "outcomes_pending"
    rows = min(
        max(needed, planner.fewest_rows), experiment.most_rows, record.policy.test_if_held or experiment.most_rows
    )
    proposal = Proposal(
        needed=max(needed, rows),
        most_targets=rows,
        gain_sought=experiment.gain_sought,
        is_a_search=experiment.is_a_search,
        gain_per_target=planner.gain_per_row(rows, is_relevant),
    )
    return proposal, None


def rows_awaiting_results(record: RunRecord, earlier_lists: list[RunRecord]) -> int:
    """Of the experiments that have gone out, and of which the data shows nothing yet."""
    if record.outcome and record.outcome.is_logged:
        known = record.counts["known_outcomes"]
        tests = [each for each in earlier_lists if each.rule == "test" and each.counts["known_outcomes"] == known]
        return sum({each.wave: each.targets for each in tests}.values())
    waves = {wave.wave for wave in record.waves}
    # A model's list announced a forecast, and teaches far less.
    return sum(
        account.contacted - account.contacted_always
        for account in record.open_accounts
        if account.status == "open" and account.wave in waves and account.predicted_outcomes is None
    )
