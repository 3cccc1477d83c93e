"""Sizes the experiment that a held run proposes, on the campaign's terms."""

import math

from liftline.models.core.trial import Trial
from liftline.models.evaluation.gate import ModelTest, Verdict
from liftline.models.evaluation.proposal import Planner
from liftline.models.evaluation.sizing import people_per_unit, uplift_error
from liftline.pipelines.store.message_test import people_short
from liftline.pipelines.store.proposal import MOST_LISTS, OpenExperiments, Proposal, WhyNoProposal
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.targeting.new_messages import tests_due

# As for a list's controls, a send in the last tenth of a window does not spoil it.
MOST_OF_WINDOW = 0.9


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
    if record.open_experiments.would_overlap:
        return None, "outcomes_pending"
    planner = Planner(test, verdict, eligible)
    # Nothing can be proven where too few of the rows are of people like the audience.
    is_relevant = verdict.standard.error_rate > 0
    if isinstance(experiment := planner.settle(MOST_LISTS, is_relevant), str):
        return None, experiment
    # In a survey, only those who answer count.
    known, blank = record.counts["known_outcomes"], record.counts["blank_outcomes"]
    needed = people_short(math.ceil(experiment.needed * (known + blank) / known), record.open_experiments.rows)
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


def open_experiments(record: RunRecord, earlier_lists: list[RunRecord]) -> OpenExperiments:
    """Those that have gone out, or may have, and of which the data does not yet show every outcome."""
    assert record.as_of and record.outcome
    tests = {each.wave: each for each in earlier_lists if each.rule == "test" and each.wave != record.wave}
    if record.outcome.is_logged:
        known = record.counts["known_outcomes"]
        rows = sum(each.targets for each in tests.values() if each.counts["known_outcomes"] == known)
        return OpenExperiments(rows=rows, would_overlap=bool(rows))
    waves, sent = {wave.wave for wave in record.waves}, {each.wave for each in record.sent_lists}
    # A model's list announced a forecast. It teaches far less, and a standing holdout never closes.
    started = [
        (account.first_send, account.contacted - account.contacted_always)
        for account in record.open_accounts
        if account.status == "open" and account.wave in waves
        if account.predicted_outcomes is None and not account.standing
    ]
    since = record.as_of - MOST_OF_WINDOW * record.outcome.closes_after
    # The log may lag behind a test that is still live.
    started += [
        (each.as_of, each.targets)
        for wave, each in tests.items()
        if wave not in sent
        and each.as_of
        and each.valid_until
        and each.as_of > since
        and each.valid_until > record.as_of
    ]
    would_overlap = any(not start or start > since for start, _ in started)
    return OpenExperiments(rows=sum(rows for _, rows in started), would_overlap=would_overlap)
