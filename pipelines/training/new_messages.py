"""Sizes the test of each of policy.new_messages, and decides whether it goes on."""

import math

import numpy as np

from liftline.models.core.trial import CONTROL, Trial
from liftline.models.evaluation.sizing import arm_means, effect_to_seek, people_per_unit, people_to_show
from liftline.pipelines.store.message_test import MessageTest, TestStatus, people_short
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.targeting.policy import policy_of

# A message that has not been measured is budgeted at this many times the highest rate of any arm.
CAUTION = 2


def plan_tests(
    record: RunRecord, trial: Trial, effect_of_list: float, earlier: dict[str, MessageTest]
) -> dict[str, MessageTest]:
    """`record` has this run's effects. `effect_of_list` is per contact, and 0 if the model is held.

    `earlier` has the last list's tests, in lower case. A test keeps the size that it was announced with, and one that
    has ended stays ended.
    """
    tests = {}
    for name, progress in record.new_messages.items():
        per_contact = people_per_unit(trial) if record.by_household else 1
        cost, break_even = _costs(record, trial, name, per_contact)
        test = progress.changed(people_per_contact=per_contact, cost_per_contact=cost)
        if before := earlier.get(name.lower()):
            test = test.changed(needed=before.needed, effect_sought=before.effect_sought)
        else:
            effect = effect_to_seek(trial, max(break_even, effect_of_list))
            test = test.changed(needed=_people_needed(record, trial, effect), effect_sought=effect)
        has_ended = before and before.status in ("complete", "ended early")
        tests[name] = test.changed(status=before.status) if before and has_ended else _reviewed(record, name, test)
    return tests


def _reviewed(record: RunRecord, name: str, test: MessageTest) -> MessageTest:
    if name not in record.arms and not test.waiting and not test.still_needed:
        # It has had all its people, and they brought too few outcomes to judge it by.
        test = test.changed(needed=2 * test.measured)
    return test.changed(status=_status(record, name, test))


def _status(record: RunRecord, name: str, test: MessageTest) -> TestStatus:
    if name in record.arms and not people_short(test.needed, test.measured):
        return "complete"
    effect = record.effects.get(name)
    if effect and max(record.sign * effect.low, record.sign * effect.high) < test.effect_sought:
        return "ended early"
    if record.policy.max_per_arm.get(name) == 0:
        return "paused"
    return "testing" if test.still_needed else "waiting"


def _people_needed(record: RunRecord, trial: Trial, effect: float) -> int:
    """Counting those whose outcome will stay unknown, as in a survey."""
    known, blank = record.counts["known_outcomes"], record.counts["blank_outcomes"]
    return math.ceil(people_to_show(trial, effect) * (known + blank) / known)


def _costs(record: RunRecord, trial: Trial, name: str, people_per_contact: float) -> tuple[float, float]:
    """The cost of a contact in the test, and the effect per person at which the message would pay for itself."""
    policy = policy_of(record.changed(arms=[str(record.control), name]))
    orders = () if trial.orders is None else trial.orders.T
    by_arm = arm_means(trial, np.column_stack([trial.outcome, *orders])).clip(0)
    if name in trial.arms:
        expected = by_arm[trial.arms.index(name)]
    else:
        expected = CAUTION * by_arm.max(axis=0)
        expected[0] = min(expected[0], 1) if trial.is_binary else expected[0]

    def one_contact(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        totals = people_per_contact * np.array([[by_arm[CONTROL], rates]])
        return totals[..., 0], np.zeros(1, int), totals[..., 1:]

    loss_with_no_effect = -policy.net(*one_contact(by_arm[CONTROL]))[0, -1]
    break_even = loss_with_no_effect / abs(policy.value) / people_per_contact
    return float(policy.cost(*one_contact(expected))[0, -1]), float(break_even)
