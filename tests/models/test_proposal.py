"""The size of the experiment that a held run proposes, against what such experiments then show."""

import numpy as np
import pytest

from liftline.models.core.parts import Parts
from liftline.models.core.trial import Trial
from liftline.models.evaluation.gate import Gate, judge
from liftline.models.evaluation.looks import FIRST_LOOK
from liftline.models.evaluation.proposal import Planner
from liftline.models.evaluation.sizing import uplift_error
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.list_design import design_test
from liftline.models.targeting.no_contact import AgainstNoContact

AUDIENCE, VALUE, MOST_LISTS = 40_000, 40, 26


def predicted(interest):
    """At a cost of 0.5, the model picks the top three eighths."""
    return 0.1 + np.c_[0 * interest, 0.1 * (interest - 0.5)]


def pilot(random, rows, effect):
    interest, arm = random.random(rows), random.integers(2, size=rows)
    outcome = (random.random(rows) < 0.1 + arm * effect(interest)).astype(float)
    return interest, Trial(("c", "m"), arm, 0 * arm, np.arange(rows), np.full(rows, 0.5), outcome, 0 * arm)


def judged(interest, trial, standard=FIRST_LOOK, cost=0.5, budget=np.inf):
    limits = np.array([budget, np.inf, np.inf])
    policy = AgainstNoContact(VALUE, np.array([cost]), np.zeros(1), limits, uplift_error=uplift_error(trial))
    test = Gate(trial, policy, AUDIENCE).test(np.ones(len(trial), bool), predicted(interest))
    verdict = judge(test, standard)
    return verdict, Planner(test, verdict, AUDIENCE), policy


def advice(rows, effect=lambda interest: 0, **terms):
    return judged(*pilot(np.random.default_rng(3), rows, effect), **terms)[1].settle(MOST_LISTS)


def test_a_small_experiment_that_shows_nothing_is_no_reason_to_give_up_but_a_large_one_is():
    assert advice(1000).needed > 1000
    assert advice(120_000) == "cannot_pay"


def test_a_budget_that_could_never_settle_it_is_called_so():
    assert advice(1000, budget=5) == "out_of_reach"


def test_a_loss_on_average_does_not_rule_out_the_models_favourites():
    assert advice(30_000, lambda interest: np.where(interest > 0.6, 0.017, -0.05)).needed > 0


@pytest.mark.long
def test_the_proposed_experiment_proves_the_gain_sought_about_four_times_in_five():
    random, proven, covered = np.random.default_rng(0), [], []
    everybody = random.random(AUDIENCE)
    while len(proven) < 100:
        interest, first = pilot(random, 3000, lambda interest: 0.03 * (interest > 0.625))
        verdict, planner, policy = judged(interest, first)
        if verdict.rule != "hold" or verdict.targeted.z < 0.5:
            continue
        if (found := planner.settle(MOST_LISTS)).needed > found.most_rows:
            continue
        units = Parts([Units(policy.options(predicted(everybody), np.arange(AUDIENCE)), random.random(AUDIENCE))])
        design = design_test(units, policy.limits, found.needed, error=policy.gain_error)
        drawn = design.draw(Parts([random.random(AUDIENCE)])).whole
        arm, effect = drawn.message + 1, (found.gain_sought + 0.5) / VALUE * (everybody > 0.625)
        covered.append(
            planner.gain_per_row(found.needed).low < np.mean(VALUE * 0.03 * (everybody > 0.625) - 0.5, where=arm == 1)
        )
        both = Trial(
            first.arms,
            np.r_[first.arm, arm],
            np.r_[first.wave, 1 + drawn.stratum],
            np.arange(len(first) + AUDIENCE),
            np.r_[first.probability, design.chances[drawn.stratum, arm]],
            np.r_[first.outcome, random.random(AUDIENCE) < 0.1 + arm * effect],
            np.r_[first.list_number, np.ones(AUDIENCE, int)],
        )
        growth = np.sum(1 - both.probability) / np.sum(1 - first.probability) - 1
        proven.append(judged(np.r_[interest, everybody], both, FIRST_LOOK.after(growth))[0].rule != "hold")
    assert 0.7 <= np.mean(proven) <= 0.95 and np.mean(covered) >= 0.9
