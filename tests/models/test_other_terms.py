"""The difference between two lists, and the budget at which profit peaks, against a known truth."""

from dataclasses import asdict
from functools import cache

import numpy as np
import pytest

from liftline.models.core.parts import Parts
from liftline.models.core.trial import Trial
from liftline.models.evaluation.forecast import choices_of
from liftline.models.evaluation.gate import Gate
from liftline.models.evaluation.other_terms import (
    budget_for,
    influence_of,
    paired_difference,
    spend_at_peak,
    with_budget,
)
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.options import BUDGET, NO_CONTACT, pick
from liftline.pipelines.publishing.forecast import expected_total, share_picked

AUDIENCE, ROWS, HOLDOUT, EXPLORE = 20_000, 6000, 0.1, 0.05


def true_outcomes(interest):
    """Under control and the message. At a value of 20 and a cost of 1, it pays for the top 40%."""
    return np.column_stack([np.full(len(interest), 0.2), 0.2 + 0.25 * (interest - 0.4)])


def optimistic(interest, by=0.07):
    return true_outcomes(interest) + np.array([0, by])


def policy(budget=np.inf, value=20, redemption=0.0):
    return AgainstNoContact(value, np.ones(1), np.array([redemption]), np.array([budget, np.inf, np.inf]))


@cache
def drawn_list(budget, value):
    """Its people by their reason, and its true profit. The published model is not quite the evaluated one."""
    random, interest, terms = np.random.default_rng(1), np.linspace(0, 1, AUDIENCE), policy(budget, value)
    units = Units(terms.options(optimistic(interest, 0.09), np.arange(AUDIENCE)), random.random(AUDIENCE))
    _, design = terms.design(Parts([units]), None, HOLDOUT, EXPLORE, None)
    drawn = design.draw(Parts([random.random(AUDIENCE)])).whole
    contacted, planned = drawn.message != NO_CONTACT, design.plan.planned[drawn.stratum] != NO_CONTACT
    reasons = np.select([drawn.explored, contacted, planned], ["explore", "model", "holdout"], "not targeted")
    profit = pick(terms.net(true_outcomes(interest), np.arange(AUDIENCE)), drawn.message).sum()
    return dict(zip(*np.unique(reasons, return_counts=True), strict=True)), profit


def held_out_test(seed, terms):
    random = np.random.default_rng(seed)
    interest, arm, rows = random.random(ROWS), random.integers(2, size=ROWS), np.arange(ROWS)
    outcome = (random.random(ROWS) < true_outcomes(interest)[rows, arm]).astype(float)
    trial = Trial(("control", "mail"), arm, np.zeros(ROWS, int), rows, np.full(ROWS, 0.5), outcome)
    return Gate(trial, terms, AUDIENCE, held_out_only=True).test(np.ones(ROWS, bool), optimistic(interest))


def forecast_profit(seed, budget, value):
    people, _ = drawn_list(budget, value)
    choices = choices_of(held_out_test(seed, policy(budget, value)), None, HOLDOUT, EXPLORE)
    influence = influence_of(choices, np.ones(ROWS, bool), people, share_picked(people), in_outcomes=False)
    return expected_total(asdict(choices.forecast()), people, "gain"), influence


def differences(today, asked, seeds):
    for seed in range(seeds):
        (old, old_influence), (new, new_influence) = forecast_profit(seed, *today), forecast_profit(seed, *asked)
        yield paired_difference(new.estimate - old.estimate, new_influence, old_influence, np.arange(ROWS)), new


def test_a_difference_is_known_more_closely_than_either_list_and_none_is_exact():
    ((difference, asked),) = differences((6000, 20), (6600, 20), 1)
    assert 0 < difference.high - difference.low < 0.4 * (asked.high - asked.low)
    ((same, _),) = differences((6000, 20), (6000, 20), 1)
    assert (same.low, same.high) == (0, 0)


def test_a_budget_covers_its_spend_and_the_reserve_for_redemptions():
    terms = policy(redemption=5)
    assert with_budget(terms, budget_for(terms, 3000)).plannable[BUDGET] == pytest.approx(3000)
    assert budget_for(policy(), 3000) == 3000


@pytest.mark.long
@pytest.mark.parametrize(
    ("today", "asked"),
    [((4000, 20), (10_000, 20)), ((4000, 20), (4200, 20)), ((12_500, 20), (np.inf, 20)), ((np.inf, 20), (np.inf, 10))],
)
def test_the_range_of_a_difference_holds_the_truth(today, asked):
    truth = drawn_list(*asked)[1] - drawn_list(*today)[1]
    found = [difference for difference, _ in differences(today, asked, 200)]
    errors = np.array([each.estimate - truth for each in found])
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.92
    assert abs(errors.mean()) < 0.25 * errors.std()


@pytest.mark.slow
def test_the_peak_is_where_spend_truly_stops_paying_and_not_where_the_model_thinks():
    stretch = policy().list_stretch(HOLDOUT, EXPLORE)
    tests = (held_out_test(seed, policy()) for seed in range(100))
    peaks = [spend_at_peak(test.held_out, test.predicted, None, stretch) for test in tests]
    truth = 0.4 / stretch
    # The model would contact 68%.
    assert np.median([peak.estimate for peak in peaks]) == pytest.approx(truth, abs=0.04)
    assert np.mean([peak.low <= truth <= peak.high for peak in peaks]) >= 0.93
