"""The regression adjustment, against statsmodels and known truth."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from benchmarks.adjustment import SCENARIOS, Scenario, measure, simulate
from liftline.models.core.parts import Parts
from liftline.models.core.trial import Trial
from liftline.models.evaluation.gate import Gate
from liftline.models.metrics.adjustment import adjustment_of
from liftline.models.metrics.covariate import FOLDS, FittingRows, fit_covariate
from liftline.models.metrics.effects import average_effects
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.order_costs import OrderCosts


def linear_trial(size=6000, chance=0.5, household=1, slopes=(1, 1), seed=0):
    random, unit = np.random.default_rng(seed), np.arange(size) // household
    features = (random.normal(size=(size, 4)) + random.normal(size=(size, 4))[unit]).astype(np.float32)
    arm = (random.random(size)[unit] < chance).astype(int)
    outcome = 0.3 * arm + np.array(slopes)[arm] * (features @ [1, -0.5, 0, 0]) + random.normal(size=size)[unit]
    return Trial(("none", "mail"), arm, 0 * arm, unit, np.where(arm, chance, 1 - chance), outcome), features


def adjusted(trial, features):
    return average_effects(trial, adjustment_of(trial, features, trial.unit % FOLDS))["mail"]


def margin(found):
    return (found.high - found.low) / 2


@pytest.mark.parametrize("design", [{}, {"chance": 0.9, "slopes": (0.5, 1)}, {"household": 3}])
def test_it_agrees_with_lins_regression(design):
    trial, features = linear_trial(**design)
    centred = features - features.mean(axis=0)
    terms = sm.add_constant(np.column_stack([trial.arm, centred, trial.arm[:, None] * centred]))
    lin = sm.OLS(trial.outcome, terms).fit(cov_type="cluster", cov_kwds={"groups": trial.unit})
    found = adjusted(trial, features)
    assert found.estimate == pytest.approx(lin.params[1], abs=0.25 * lin.bse[1])
    assert margin(found) == pytest.approx(1.96 * lin.bse[1], rel=0.05)
    assert margin(found) < 0.8 * margin(average_effects(trial)["mail"])


def test_features_that_predict_only_in_the_large_arm_add_no_variance():
    trial, features = linear_trial(chance=0.9, slopes=(0, 2))
    assert margin(adjusted(trial, features)) < margin(average_effects(trial)["mail"])


def test_useless_and_wild_features_cost_next_to_nothing():
    for seed in range(5):
        trial, _ = linear_trial(300, seed=seed)
        features = np.random.default_rng([seed, 1]).standard_cauchy((300, 200)).astype(np.float32)
        features[:, 0], features[:, 1], features[::2, 2], features[7, 3] = 20_000, np.nan, np.nan, 3e38
        assert margin(adjusted(trial, features)) == pytest.approx(margin(average_effects(trial)["mail"]), rel=0.02)


@pytest.mark.parametrize("outcome", [0, 1])
def test_an_outcome_that_never_varies_is_not_adjusted(outcome):
    trial, features = linear_trial(200)
    assert not adjustment_of(replace(trial, outcome=np.full(200, float(outcome))), features, trial.unit % FOLDS).any()


def test_the_covariate_is_the_same_from_any_parts_in_any_order():
    trial, features, _ = simulate(Scenario(people=1000, waves=2, amount=True), 0)
    columns = features, trial.outcome, 2 * trial.wave + trial.arm, (fold := trial.unit % FOLDS)
    shuffled = np.split(np.random.default_rng(0).permutation(2000), [0, 3, 700])
    whole, split = (
        fit_covariate(Parts([FittingRows(*(each[rows] for each in columns)) for rows in parts]), 4)
        for parts in ([np.arange(2000)], shuffled)
    )
    assert whole.predict(features, fold).std() > 1
    np.testing.assert_allclose(split.predict(features, fold), whole.predict(features, fold), atol=1e-8)


def test_sending_to_everyone_is_tested_more_sharply_also_where_discounts_take_most_of_the_value():
    trial, features = linear_trial()
    trial = replace(trial, outcome=trial.outcome + 10, orders=(trial.outcome + 10)[:, None] * trial.arm[:, None])
    discount = OrderCosts(rates=np.array([[0.9]]), deducted=np.zeros((1, 1)), sizes=np.ones(1))
    policy, rows = replace(AgainstNoContact.free(1), order_costs=discount), np.ones(len(trial), bool)

    def error(adjustment):
        everyone = Gate(trial, policy, None, adjustment).test(rows, np.zeros((len(trial), 2))).experiment
        return margin(everyone.evidence(everyone.all_get(0)).gain)

    # The variances are 2 * 1.01 * 3.5, and then 2 * 1.01 of noise and 0.81 * 2.5 by which people's gains differ.
    ratio = error(adjustment_of(trial, features, trial.unit % FOLDS)) / error(None)
    assert ratio**2 == pytest.approx(4.045 / 7.07, rel=0.05)


@pytest.mark.slow
def test_people_in_several_waves_are_measured_without_bias():
    """Only a gross fault shows in so few experiments."""
    figures = measure(Scenario(people=600, waves=3, household=2, chances=(0.3, 0.7)), range(200))
    assert (figures["covered"] > 0.9).all() and (figures["bias"].abs() < 0.2).all() and (figures["saved"] > 0.05).all()


@pytest.mark.long
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_ranges_cover_as_the_plain_ones_do(scenario):
    figures = measure(SCENARIOS[scenario], range(1000))
    assert (figures["covered"] > figures["plain_covered"].clip(upper=0.95) - 0.02).all()
    assert (figures["bias"].abs() < 0.12).all() and (figures["saved"] > -0.03).all()
