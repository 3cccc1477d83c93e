"""What the default learner adds to its terms, against known truth."""

import numpy as np
import pytest
from scipy.linalg import eigvalsh
from scipy.special import expit
from scipy.stats import multivariate_normal

from liftline.models.learners import OneModel
from liftline.models.learners.corrections import gaussian_process
from liftline.models.learners.corrections.levels import LevelEffects
from liftline.models.learners.storage import load_learner, save_learner


def correlation(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


def level_effects(model):
    return [each for each in model.fitted_.second_opinions if isinstance(each, LevelEffects)]


def stores(size=20_000, seed=0):
    """The features are the store's code and an age. Also each row's store, and a draw for that store."""
    random = np.random.default_rng(seed)
    store = random.integers(100, size=size)
    features = np.column_stack([random.permutation(10**5)[store], random.integers(18, 80, size)]).astype(float)
    return random, features, store, random.normal(size=100)[store]


def test_the_gaussian_process_agrees_with_its_textbook_form():
    random = np.random.default_rng(0)
    root, other = random.normal(size=(2, 4, 4))
    gram, kernel, noise = root @ root.T, other @ other.T, np.array([[0.03, 0.01], [0.01, 0.05]])
    scores = random.normal(size=(1, 4, 2))
    found = gaussian_process.estimate_posterior(gram, scores, noise, kernel[None], np.ones(1))

    messages = np.array([[1, gaussian_process.CORRELATION], [gaussian_process.CORRELATION, 1]])
    unit = np.kron(kernel / np.sum(kernel * gram), messages / eigvalsh(messages, noise).max())
    estimate, error = np.linalg.solve(gram, scores[0]).ravel(), np.kron(np.linalg.inv(gram), noise)
    priors = [size * unit for size in gaussian_process.SIZES]
    density = np.array([multivariate_normal(cov=prior + error).pdf(estimate) for prior in priors])
    means = [prior @ np.linalg.solve(prior + error, estimate) for prior in priors]
    weights = density * gaussian_process.SIZE_PRIORS
    assert found.coefficients.ravel() == pytest.approx(np.average(means, axis=0, weights=weights))
    assert found.log_evidence == pytest.approx([np.log(weights.sum() / density[0])])


def test_a_trait_behind_many_noisy_counts_is_found_better_than_by_terms_alone():
    ours, terms, best = [], [], []
    for seed in range(3):
        random = np.random.default_rng(seed)
        trait, arm = random.normal(size=5000), random.integers(0, 2, 5000)
        features = random.poisson(np.exp(0.5 * trait[:, None]), (5000, 30)).astype(np.float32)
        model = OneModel().fit(features, arm, random.random(5000) < 0.4 + 0.04 * trait * (2 * arm - 1))
        ours.append(correlation(model.predict(features), trait))
        terms.append(correlation(np.diff(model.fitted_.terms(features)), trait))
        best.append(correlation(features.sum(axis=1), trait))
    assert np.mean(best) - np.mean(ours) < 0.7 * (np.mean(best) - np.mean(terms))


def test_each_store_gets_its_effect_and_an_unknown_one_the_average(tmp_path):
    random, features, _, pull = stores()
    features[:4, 0], arm, effect = 10**6, random.integers(0, 2, len(pull)), 0.05 + 0.1 * pull
    save_learner(OneModel().fit(features, arm, random.random(len(arm)) < 0.4 + arm * effect), tmp_path)
    model = load_learner(tmp_path)
    uplift = model.predict(features)[:, 0]
    assert correlation(uplift, effect) > 0.75
    assert np.polyfit(uplift, effect, 1)[0] == pytest.approx(1, abs=0.2)
    assert model.predict([[np.nan, 40]])[0, 0] == pytest.approx(effect.mean(), abs=0.03)
    # Nothing is kept of a level that only four people have, or of the ages.
    assert [(each.column, len(each.codes)) for each in level_effects(model)] == [(0, 100)]


def test_stores_that_differ_only_in_baseline_and_split_show_no_effect():
    random, features, store, level = stores()
    chance = np.where(store % 2, 0.8, 0.2)
    arm, outcome = random.random((2, len(store))) < [chance, expit(0.7 * level)]
    model = OneModel().fit(features, arm * 1, outcome, probability=np.where(arm, chance, 1 - chance))
    assert correlation(model.predict_outcomes(features)[:, 0], level) > 0.9
    assert model.predict(features).std() < 0.015


def test_one_persons_many_rows_make_no_level():
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(200), 30)
    outcome = random.random(6000) < random.random(200)[person]
    assert not level_effects(OneModel().fit(person[:, None], random.integers(0, 2, 6000), outcome, unit=person))


def test_revenue_follows_both_who_buys_and_what_they_spend(tmp_path):
    random = np.random.default_rng(0)
    features, arm = random.integers(0, 2, (20_000, 2)), random.integers(0, 2, 20_000)
    buys = random.random(20_000) < 0.2 + 0.1 * arm * features[:, 0]
    spend = (50 + 25 * arm * features[:, 1]) * random.lognormal(-0.125, 0.5, 20_000)
    save_learner(OneModel().fit(features, arm, buys * spend), tmp_path)
    uplift = load_learner(tmp_path).predict([[0, 0], [1, 0], [0, 1], [1, 1]])[:, 0]
    assert uplift == pytest.approx([0, 5, 5, 12.5], abs=1.5)
