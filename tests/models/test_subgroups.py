"""Telling a group that the arm never touched from one that records the outcome."""

import numpy as np
import pytest

from liftline.models.core.trial import Trial
from liftline.models.diagnostics.subgroups import may_be_changed_by_arm

ROWS = 20_000


def share_flagged(baseline, effect, membership):
    """`baseline` and `effect` are each for the rows outside and inside a group that was fixed before the send."""
    flagged = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        arm, group = random.integers(2, size=(2, ROWS))
        outcome = random.random(ROWS) < np.take(baseline, group) + arm * np.take(effect, group)
        trial = Trial(("control", "mail"), arm, 0 * arm, np.arange(ROWS), np.full(ROWS, 0.5), outcome.astype(float))
        flagged.append(may_be_changed_by_arm(trial, membership(group == 1, arm == 1, outcome, random.random(ROWS))))
    return np.mean(flagged)


@pytest.mark.parametrize("baseline", [(0.3, 0.3), (0.4, 0.1)])
def test_a_group_from_before_the_send_is_used_also_if_it_buys_less(baseline):
    assert share_flagged(baseline, (0.3, 0.05), lambda group, *_: group) <= 0.1


@pytest.mark.parametrize(
    ("baseline", "effect"), [((0.3, 0.3), (0.1, 0.1)), ((0.02, 0.02), (0.004, 0.004)), ((0.3, 0.3), (0.1, -0.1))]
)
def test_a_running_total_is_not_even_if_the_outcome_is_rare_or_the_effects_cancel(baseline, effect):
    assert share_flagged(baseline, effect, lambda group, mailed, bought, luck: ~bought & (luck < 0.7)) >= 0.95


def test_nor_is_something_that_only_the_message_brings_about():
    assert share_flagged((0.3, 0.3), (0, 0), lambda group, mailed, bought, luck: luck > 0.05 * mailed) == 1
