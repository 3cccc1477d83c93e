"""Contacts that are drawn at random go where they teach most, with known chances and a floor."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftline.models.core.parts import Parts
from liftline.models.core.trial import Trial
from liftline.models.evaluation.change import find_collapse
from liftline.models.metrics.accounts import incremental_outcomes, stratum_sums
from liftline.models.metrics.effects import average_effects
from liftline.models.targeting.aiming import FLOOR_OF_LIST, FLOOR_OF_TEST, HIGHEST_IN_TEST, TEMPERATURE
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.list_design import design_test
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.options import BUDGET, TARGETS
from tests.models.test_allocation import case, in_parts, joined, messages

PEOPLE, INF = 20_000, np.inf
UPLIFT = np.linspace(-0.04, 0.08, PEOPLE)


def designed(kind, error, parts=1):
    """A list or a test with 4,000 rows, and each person's chance of contact."""
    policy = AgainstNoContact(40, np.array([0.5]), np.zeros(1), np.array([2000, INF, INF]), uplift_error=error)
    options = policy.options(np.c_[0 * UPLIFT, UPLIFT] + 0.1, np.arange(PEOPLE))
    units = in_parts(Units(options, np.random.default_rng(0).random(PEOPLE)), parts)
    if kind == "list":
        _, design = policy.design(units, None, 0.1, 0.05, None)
    else:
        design = design_test(units, policy.limits, 4000, error=policy.gain_error)
    return design, design.chances[joined(design.plan.stratum.collect(np.asarray)), 1]


def test_exploration_gathers_at_the_boundary_and_leaves_everybody_a_chance():
    (aimed, chance), (even, even_chance) = designed("list", 0.005), designed("list", None)
    left_out = chance < 0.5
    assert aimed.counts[:, 2].sum() == even.counts[:, 2].sum() == 200 and (left_out == (even_chance < 0.5)).all()
    assert (np.diff(chance[left_out]) >= 0).all() and chance[left_out][-1] > 4 * even_chance[0]
    assert chance.min() >= 0.95 * FLOOR_OF_LIST * even_chance[0]


def test_a_test_is_aimed_only_as_far_as_the_model_is_sure():
    (_, sure), (_, unsure) = designed("test", 0.005), designed("test", 1 / TEMPERATURE)
    assert (sure.sum(), unsure.sum()) == pytest.approx((4000, 4000)) and np.ptp(unsure) < 0.02
    assert sure.min() >= FLOOR_OF_TEST * 0.2 and sure.max() == pytest.approx(HIGHEST_IN_TEST, abs=0.01)


@pytest.mark.parametrize("kind", ["list", "test"])
def test_chances_are_the_same_in_any_number_of_parts(kind):
    # The two people on either side of the list's end are as good as tied.
    assert np.count_nonzero(~np.isclose(designed(kind, 0.01, parts=3)[1], designed(kind, 0.01)[1])) <= 2


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([1e-6, 0.5]))
def test_whoever_is_drawn_for_an_aimed_test_the_limits_and_its_size_hold(seed, error):
    options, limits, random = case(3 * seed + 1, people=3000)
    design = design_test(Parts([Units(options, random.random(len(options.rows)))]), limits, 500, error=error)
    usage = options.total_usage(messages(design, random.random(len(options.rows))))
    assert (usage <= limits + 1e-6).all() and usage[TARGETS] <= 500 and usage[BUDGET] == pytest.approx(design.usage[0])


def sent(design, chance, random, baseline, effect, number=1):
    drawn = design.draw(Parts([random.random(PEOPLE)])).whole
    arm = drawn.message + 1
    outcome = (random.random(PEOPLE) < baseline + arm * effect).astype(float)
    probability = np.where(arm, chance, 1 - chance)
    return Trial(("c", "m"), arm, drawn.stratum, np.arange(PEOPLE), probability, outcome, np.full(PEOPLE, number))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["list", "test"])
def test_estimates_cover_the_truth_though_the_favoured_buy_more_anyway(kind):
    (design, chance), random, covered = designed(kind, 0.005), np.random.default_rng(1), []
    for _ in range(300):
        trial = sent(design, chance, random, 0.2 + 2 * UPLIFT, UPLIFT)
        added, average = incremental_outcomes(stratum_sums(trial)), average_effects(trial)["m"]
        covered.append([added.low <= trial.arm @ UPLIFT <= added.high, average.low <= UPLIFT.mean() <= average.high])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)


def share_collapsed(baseline, effect, tries):
    """Three sound lists, and then one with that baseline and effect. Returns how often it is found to differ."""
    (design, chance), random = designed("list", 0.005), np.random.default_rng(2)
    period, found = np.repeat(np.arange(4), PEOPLE), 0
    predicted = np.tile(np.c_[0 * UPLIFT, UPLIFT] + 0.1, (4, 1))
    for _ in range(tries):
        weeks = [sent(design, chance, random, *truth) for truth in [(0.1, UPLIFT)] * 3 + [(baseline, effect)]]
        arm, wave, unit, probability, outcome = (
            np.concatenate([getattr(week, name) for week in weeks])
            for name in ("arm", "wave", "unit", "probability", "outcome")
        )
        trial = Trial(("c", "m"), arm, wave + period * (wave.max() + 1), unit, probability, outcome, period + 1)
        found += bool((change := find_collapse(trial, period, predicted, 1)) and change.period == 3)
    return found / tries


@pytest.mark.slow
def test_a_collapse_shows_in_one_list_and_a_change_in_who_buys_anyway_seldom_passes_for_one():
    assert share_collapsed(0.1, 0, 20) >= 0.8
    assert share_collapsed(0.1, UPLIFT, 40) == share_collapsed(0.2, UPLIFT, 20) == 0
    assert share_collapsed(0.1 - UPLIFT.clip(0), UPLIFT, 60) <= 0.05
