"""The default learner against known truth. benchmarks/ranking.py is the full version."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from benchmarks.experiments import Scenario, simulate
from benchmarks.ranking import marks
from benchmarks.suite import FLAT, SUITE, draw
from liftline.models.learners import OneModel, PlainOneModel

pytestmark = pytest.mark.slow


def uplift_of(learner, data):
    return learner.fit(data.features, data.arm, data.outcome).predict(data.audience)


def test_it_ranks_better_than_a_single_booster_and_is_calibrated():
    found = []
    for name in ("smooth", "stepped", "pure interaction", "additive", "200 features", "skewed revenue"):
        data = draw(name, SUITE[name], seed=7)
        found.append([marks(uplift_of(learner, data), data.uplift) for learner in (OneModel(), PlainOneModel())])
    ours, plain = np.array([[each["regret"] for each in pair] for pair in found]).T
    assert ours.mean() < 0.5 * plain.mean() and (ours < plain + 0.05).all()
    assert 0.8 < np.mean([ours["slope"] for ours, _ in found]) < 1.2


@pytest.mark.parametrize("name", FLAT)
def test_with_no_signal_scores_shrink_to_the_average_effect(name):
    data = draw(name, FLAT[name], seed=7)
    uplift = uplift_of(OneModel(), data)
    assert (uplift.mean(), uplift.std()) == pytest.approx((data.uplift.mean(), 0), abs=0.008)


def test_logged_probabilities_undo_assignment_by_age():
    experiment = simulate(Scenario(people=30_000, effect=1.5, logged=True), seed=0)
    uplift = OneModel().fit_trial(experiment.features, experiment.trial).predict(experiment.features)[:, 0]
    assert np.corrcoef(uplift, 80 - experiment.features[:, 0])[0, 1] > 0.8
    assert uplift.mean() == pytest.approx(experiment.uplift.mean(), abs=0.025)


def test_copies_of_a_person_are_not_more_evidence():
    random = np.random.default_rng(0)
    features, arm, outcome = random.normal(size=(2000, 10)), random.integers(0, 2, 2000), random.random(2000) < 0.3
    unit = np.repeat(np.arange(2000), 10)
    spreads = [
        OneModel().fit(features[unit], arm[unit], outcome[unit], unit=given).predict(features).std()
        for given in (unit, None)
    ]
    assert spreads[0] < 0.015 < 0.05 < spreads[1]


@pytest.mark.parametrize("size", [30_000, 400_000])
def test_a_small_segment_far_from_a_rare_baseline_does_not_overshoot(size):
    random = np.random.default_rng(0)
    features, arm = (random.random((size, 3)) < 0.03).astype(float), random.integers(0, 2, size)
    outcome = random.random(size) < np.where(features[:, 0], 0.3 + 0.2 * arm, 0.004)
    predicted = OneModel().fit(features, arm, outcome).predict_outcomes([[1, 0, 0], [0, 0, 0]])
    assert predicted == pytest.approx(np.array([[0.3, 0.5], [0.004, 0.004]]), rel=0.15, abs=0.002)


def test_an_effect_that_comes_through_large_orders_is_not_capped_away():
    random = np.random.default_rng(0)
    features, arm = random.normal(size=(30_000, 4)), random.integers(0, 2, 30_000)
    upgrade = np.where(features[:, 0] > 0, 300 * (random.random(30_000) < 0.04), 1.5)
    model = OneModel().fit(features, arm, random.lognormal(3, 0.5, 30_000) + arm * upgrade)
    assert model.predict([[1, 0, 0, 0], [-1, 0, 0, 0]])[:, 0] == pytest.approx([12, 1.5], abs=2)


def test_one_refund_changes_next_to_nothing():
    data = draw("skewed revenue", SUITE["skewed revenue"], seed=7)
    before = uplift_of(OneModel(), data)
    data.outcome[np.argmin(data.outcome)] = -5
    assert np.corrcoef(before.T, uplift_of(OneModel(), data).T)[0, 1] > 0.96


def test_hundreds_of_waves_with_few_outcomes_leave_scores_calibrated():
    random = np.random.default_rng(0)
    features, arm = random.normal(size=(50_000, 3)), random.integers(0, 2, 50_000)
    outcome = random.random(50_000) < 0.005 + 0.005 * arm
    predicted = OneModel().fit(features, arm, outcome, wave=random.integers(0, 700, 50_000)).predict_outcomes(features)
    assert predicted.mean(axis=0) == pytest.approx([outcome[arm == each].mean() for each in (0, 1)], rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_strong_effects_on_a_flat_baseline_do_not_unsettle_the_fit(seed):
    random = np.random.default_rng(seed)
    features, arm = random.integers(0, 2, (8000, 4)), random.choice(3, 8000, p=[0.6, 0.1, 0.3])
    truth = 0.12 + 0.3 * np.column_stack([0 * arm, features[:, 0], features[:, 1]])
    model = OneModel().fit(features, arm, random.random(8000) < truth[np.arange(8000), arm])
    assert np.abs(model.predict_outcomes(features) - truth).mean(axis=0).max() < 0.05


def test_trees_join_in_where_the_effect_is_strong_and_tangled():
    random = np.random.default_rng(0)
    features, arm = random.normal(size=(100_000, 10)).astype(np.float32), random.integers(0, 2, 100_000)

    def tree(depth):
        if not depth:
            return random.normal()
        return np.where(features[:, random.integers(10)] > random.uniform(-0.5, 0.5), tree(depth - 1), tree(depth - 1))

    effect = tree(5)
    model = OneModel().fit(features, arm, random.random(100_000) < expit(arm * effect))
    truth = (expit(effect) - 0.5)[:, None]
    blended, terms = (marks(each, truth) for each in (model.predict(features), np.diff(model.fitted_.terms(features))))
    assert blended["regret"] < 0.9 * terms["regret"]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.integers(4, 300), st.sampled_from([0, 0.02, 0.5, 1]), st.sampled_from([None, 1e-6, 1e9, -5]), st.integers(0, 99)
)
def test_any_experiment_gives_outcomes_in_range(size, rate, scale, seed):
    random = np.random.default_rng(seed)
    features = random.standard_cauchy((size, 3)).round(seed % 3) * [1, 1e30, 0]
    outcome = (random.random(size) < rate) * (scale * random.lognormal(0, 2, size) if scale else 1)
    predicted = OneModel().fit(features, np.arange(size) % 3, outcome).predict_outcomes(3 * features)
    assert np.isfinite(predicted).all()
    assert scale or (0 <= predicted.min() <= predicted.max() <= 1)


def test_a_score_does_not_depend_on_who_else_is_in_the_batch():
    random = np.random.default_rng(0)
    features, arm = random.normal(size=(3000, 40)).astype(np.float32), random.integers(2, size=3000)
    outcome = 1.0 * (random.random(3000) < 0.3 + 0.2 * arm * np.tanh(features[:, :9].sum(axis=1)))
    model = OneModel().fit(features, arm, outcome)
    in_batches = np.concatenate([model.predict(batch) for batch in np.array_split(features, 131)])
    assert (in_batches == model.predict(features)).all()
