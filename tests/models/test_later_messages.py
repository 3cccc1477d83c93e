"""Messages that were first tested in different waves, against a known truth."""

import numpy as np
import pytest

from liftline.models.core.trial import Trial
from liftline.models.evaluation.forecast import forecast
from liftline.models.evaluation.gate import Gate, judge
from liftline.models.evaluation.normalised import normalised_areas
from liftline.models.explain.rules import find_rules
from liftline.models.learners import OneModel, PlainOneModel
from liftline.models.learners.storage import load_learner, save_learner
from liftline.models.metrics.effects import average_effects, effect_scores, uplift_of
from liftline.models.metrics.ranking import Ranking
from liftline.models.targeting.no_contact import AgainstNoContact

# A wave's base rate, its list number, and the chances of control, the old message and the new one.
EARLY, LATE = (0.1, 0, (0.5, 0.5, 0)), (0.3, 0, (0.5, 0, 0.5))
ALL_THREE, LIST_WITH_A_TEST = (0.3, 0, (1 / 3, 1 / 3, 1 / 3)), (0.3, 1, (0.845, 0.005, 0.15))


def true_uplift(x):
    """The old message adds 5 points for the lower half. The new one adds 15 for the top three tenths."""
    return np.column_stack([0.05 * (x[:, 0] < 0.5) + 0.001, 0.15 * (x[:, 0] > 0.7)])


def simulate(waves, size, seed=0):
    """The features, the trial, and the true outcomes in an average wave."""
    random, wave = np.random.default_rng(seed), np.repeat(np.arange(len(waves)), size)
    base, number, chances = (np.array(column)[wave] for column in zip(*waves, strict=True))
    x, rows = random.random((len(wave), 3)).astype(np.float32), np.arange(len(wave))
    arm = (random.random((len(wave), 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    uplift = np.pad(true_uplift(x), ((0, 0), (1, 0)))
    outcome = (random.random(len(wave)) < base + uplift[rows, arm]).astype(float)
    return x, Trial(("none", "old", "new"), arm, wave, rows, chances[rows, arm], outcome, number), 0.2 + uplift


@pytest.mark.parametrize("last", [LATE, ALL_THREE, LIST_WITH_A_TEST], ids=["alone", "with the old", "in a list"])
def test_a_segment_is_measured_only_in_the_waves_that_tested_its_message(last):
    x, trial, truth = simulate([EARLY, EARLY, last], 60_000)
    test = Gate(trial, AgainstNoContact.free(2)).test(np.ones(len(trial), bool), truth)
    best = find_rules(x[test.ranking.rows], test.ranking)[0]
    assert best.measured.estimate == pytest.approx(0.15, abs=0.025)
    assert np.average(best.members, weights=test.ranking.weight) == pytest.approx(0.3, abs=0.01)
    deciles = [decile.uplift.estimate for decile in test.ranking.deciles()]
    assert deciles == pytest.approx([0.15] * 3 + [0.05] * 5 + [0] * 2, abs=0.025)
    assert average_effects(trial)["new"].estimate == pytest.approx(0.045, abs=0.012)

    verdict, gain = judge(test), 0.3 * 0.15 + 0.5 * 0.05
    assert (verdict.rule, verdict.best_arm) == ("targeted", "new")
    assert verdict.targeted.gain.estimate == pytest.approx(gain, abs=0.008)
    # A list of the best three tenths has only the new message, and a full one has both.
    curve = forecast(test, verdict, 0, 0).by_share.outcomes
    assert [curve[30], curve[100]] == pytest.approx([0.3 * 0.15, gain], abs=0.008)


def test_intervals_cover_the_truth_when_messages_ran_in_different_waves():
    grid = np.linspace(0, 1, 100_000)[:, None]
    effect = true_uplift(grid).max(axis=1)
    true_qini, covered = Ranking(effect, effect, np.arange(len(grid))).qini().estimate, []
    for seed in range(300):
        _, trial, truth = simulate([EARLY, EARLY, LIST_WITH_A_TEST], 1500, seed)
        ranking = Ranking.by_best_arm(uplift_of(truth), effect_scores(trial), trial)
        found = ranking.qini(), ranking.deciles()[0].uplift, ranking.at(1).gain
        wanted = true_qini, 0.15, effect.mean()
        covered.append([each.low <= value <= each.high for each, value in zip(found, wanted, strict=True)])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.035)


def test_the_normalised_qini_ranks_each_wave_by_the_message_that_it_had():
    _, trial, truth = simulate([EARLY, LATE], 2000)
    as_tested = truth.copy()
    as_tested[trial.wave == 0, 2], as_tested[trial.wave == 1, 1] = 0, 0
    fold = np.ones(len(trial))
    assert normalised_areas(trial, truth, 1, fold) == normalised_areas(trial, as_tested, 1, fold)


def test_a_message_of_one_wave_in_many_keeps_its_weight_in_fitting():
    _, trial, _ = simulate([EARLY] * 9 + [LATE], 20_000)
    assert np.abs(trial.fitting_weight - 1).max() < 0.05


@pytest.mark.parametrize("learner", [OneModel(), PlainOneModel()], ids=["one model", "plain"])
def test_a_message_that_only_a_list_tested_is_learnt_and_stored(learner, tmp_path):
    x, trial, truth = simulate([(0.3, *EARLY[1:]), LIST_WITH_A_TEST], 20_000)
    uplift, suits = learner.fit_trial(x, trial).predict(x), x[:, 0] > 0.7
    assert [uplift[suits, 1].mean(), uplift[~suits, 1].mean()] == pytest.approx([0.15, 0], abs=0.055)
    assert uplift[:, 0].mean() == pytest.approx(uplift_of(truth)[:, 0].mean(), abs=0.015)
    save_learner(learner, tmp_path)
    assert (load_learner(tmp_path).predict(x) == uplift).all()
