"""The part of a list that goes to tests of policy.new_messages."""

import math
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from liftline.models.core.parts import Parts
from liftline.models.targeting.list_design import MOST_TESTED, Tests
from liftline.models.targeting.options import BUDGET, CAPS, TARGETS
from liftline.pipelines.config.policy import Cost
from liftline.pipelines.store.message_test import MessageTest, people_short
from liftline.pipelines.store.record import Rule, RunRecord

# What tests may take from a list that the model would otherwise fill. A held campaign has no other use for its limits.
SHARE_OF_LIMITS, SHARE_OF_AUDIENCE = 1 / 3, 1 / 4


@dataclass(frozen=True)
class Needs:
    contacts: int
    people: int
    """The fewest eligible people among whom those contacts can be drawn."""
    spend: float


def tests_due(record: RunRecord) -> dict[str, MessageTest]:
    return {name: test for name, test in record.new_messages.items() if test.status == "testing"}


def rule_of_list(record: RunRecord) -> Rule | None:
    """Where the gate holds the model, a list may still go out that is only a randomised test."""
    has_consent = (record.policy.test_if_held and record.proposal) or tests_due(record)
    return "test" if record.rule == "hold" and has_consent else record.rule


def as_listed(record: RunRecord) -> RunRecord:
    """With every message that its list may hold. One that the model has no estimate of costs a flat, cautious sum."""
    unjudged = {name: test for name, test in tests_due(record).items() if name not in record.arms}
    costs = record.policy.costs | {name: Cost(contact=test.cost_per_contact) for name, test in unjudged.items()}
    policy = record.policy.model_copy(update={"costs": costs})
    return record.changed(arms=[*record.arms, *unjudged], policy=policy, withheld_messages=[])


def needs_of_tests(record: RunRecord, budget: float | None = None) -> Needs:
    """What this week's tests would take, for a programme that shares people and a `budget` between campaigns."""
    if budget is not None:
        # Other campaigns have a use for the joint budget, also where this one is held.
        record = record.changed(budget_for_tests=min(SHARE_OF_LIMITS * budget, _money_for_tests(record)))
    tests, contacts = tests_due(record), _contacts(record, math.inf)
    people = sum(count * tests[name].people_per_contact for name, count in contacts.items())
    spend = sum(count * tests[name].cost_per_contact for name, count in contacts.items())
    return Needs(sum(contacts.values()), math.ceil(people / _share_of_audience(record)), spend)


def tests_of(record: RunRecord, eligible: int, limits: np.ndarray | None = None) -> Tests:
    """By the messages of `as_listed(record)`. `limits` are a `Policy`'s, where less is left than the record has."""
    messages = as_listed(record).messages
    if limits is not None:
        caps = dict(zip(messages, limits[CAPS], strict=True))
        left = {"budget": limits[BUDGET], "max_targets": limits[TARGETS], "max_per_arm": caps}
        record = record.changed(policy=record.policy.model_copy(update=left))
    contacts = _contacts(record, eligible)
    return Tests(
        rows=np.array([contacts.get(name, 0) for name in messages], float),
        unplanned=np.array([not _may_be_planned(record, name) for name in messages]),
    )


def with_this_list(record: RunRecord, assignments: Parts[pd.DataFrame], interval: timedelta) -> dict[str, MessageTest]:
    """The tests, with their part of a drawn list and when they will end if a list goes out every `interval`."""
    if not (due := tests_due(record)):
        return record.new_messages
    assert record.as_of and record.outcome
    sums = assignments.sum(lambda rows: {name: _drawn(rows[rows["arm"] == name]) for name in due})
    for name, (people, contacts, spend) in sums.items():
        test = due[name]
        short = people_short(test.needed, test.measured + test.waiting + people)
        lists_to_go = math.ceil(short / people) if people else 0
        ends = record.as_of + lists_to_go * interval + record.outcome.closes_after if people else None
        due[name] = test.changed(contacts=contacts, spend=spend, lists_to_go=lists_to_go, settled_by=ends)
    return record.new_messages | due


def _drawn(rows: pd.DataFrame) -> tuple[int, int, float]:
    """Everybody who gets the message, and the test's contacts and spend."""
    tested = rows[rows["reason"] == "test"]
    return len(rows), int(tested["gain"].count()), float(tested["cost"].sum())


def _contacts(record: RunRecord, eligible: float) -> dict[str, int]:
    """What each test still needs. Where that does not fit, all are cut by the same share."""
    if not (tests := tests_due(record)):
        return {}
    settings = record.policy
    caps = [settings.max_per_arm.get(name, math.inf) / (2 if _may_be_planned(record, name) else 1) for name in tests]
    wanted = np.minimum([test.still_needed / test.people_per_contact for test in tests.values()], caps)
    usage = wanted @ np.array([[1, test.people_per_contact, test.cost_per_contact] for test in tests.values()])
    most_rows = _share_of_limits(record) * (settings.max_targets or math.inf)
    room = np.array([most_rows, _share_of_audience(record) * eligible, _money_for_tests(record)])
    share = np.min(room[usage > 0] / usage[usage > 0], initial=1)
    return {name: math.floor(share * contacts + 1e-6) for name, contacts in zip(tests, wanted, strict=True)}


def _may_be_planned(record: RunRecord, message: str) -> bool:
    return message in record.arms and message not in record.withheld_messages


def _money_for_tests(record: RunRecord) -> float:
    if record.budget_for_tests is not None:
        return record.budget_for_tests
    return _share_of_limits(record) * (math.inf if record.policy.budget is None else record.policy.budget)


def _share_of_limits(record: RunRecord) -> float:
    return 1 if record.rule in ("hold", "test") else SHARE_OF_LIMITS


def _share_of_audience(record: RunRecord) -> float:
    return MOST_TESTED if record.rule in ("hold", "test") else SHARE_OF_AUDIENCE
