from dataclasses import replace

import numpy as np
import pytest

from liftline.models.core.trial import Trial
from liftline.models.evaluation.gate import Gate, judge
from liftline.models.evaluation.sequential import fold_starts, sequential_predictions
from liftline.models.learners import make_learner
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.options import NO_CONTACT

FREE = AgainstNoContact.free(1)


def trial_of(effect, chance=0.5, seed=0, **columns):
    size, random = len(effect), np.random.default_rng(seed)
    arm = (random.random(size) < chance).astype(int)
    outcome = (random.random(size) < 0.4 + arm * effect).astype(float)
    trial = Trial(("control", "a"), arm, 0 * arm, np.arange(size), np.where(arm, chance, 1 - chance), outcome)
    return replace(trial, **columns)


def predicting(uplift):
    return 0.4 + np.column_stack([0 * uplift, uplift])


def test_no_outcome_has_a_say_in_the_list_of_its_own_fold_or_an_earlier_one():
    x, position = np.random.default_rng(1).uniform(-1, 1, (4000, 2)), np.random.default_rng(2).random(4000)
    trial, limited, lists = trial_of(0.3 * x[:, 0]), replace(FREE, limits=np.array([np.inf, 400, np.inf])), []
    for outcome in (trial.outcome, np.where(position < 0.45, trial.outcome, 1 - trial.outcome)):
        changed, learner = replace(trial, outcome=outcome), make_learner("two_model", base="logistic")
        rows, predicted, fold = sequential_predictions(learner, x, changed, position)
        lists.append(Gate(changed, limited, 4000).evaluator(rows, predicted, learnt_from=fold).by_model(predicted))
    assert rows.mean() == pytest.approx(0.8, abs=0.02)
    assert np.mean(lists[0] != NO_CONTACT) == pytest.approx(0.1, abs=0.002)
    assert (lists[0] == lists[1])[fold <= 0.45].all() and (lists[0] != lists[1])[fold == 0.8].any()


@pytest.mark.parametrize(
    ("rows", "earliest", "starts"),
    [(300, 0, [0.6]), (1500, 0, [0.45, 0.6, 0.8]), (5000, 0.6, [0.6, 0.8]), (600_000, 0, [0.5]), (600_000, 0.6, [0.6])],
)
def test_folds_have_enough_to_learn_from_and_large_data_has_few(rows, earliest, starts):
    assert fold_starts(trial_of(np.zeros(rows)), np.linspace(0, 1, rows), earliest) == starts


def test_models_that_differ_only_in_level_rank_nobody():
    fold = np.repeat([0.2, 0.6], 500)
    test = Gate(trial_of(fold / 2), FREE).test(fold > 0, predicting(fold / 2), learnt_from=fold)
    assert test.ranking.qini().estimate == 0


def test_a_few_picks_with_little_chance_of_contact_do_not_drown_an_aimed_test():
    is_aimed_at, everybody = np.arange(6000) < 4000, np.ones(6000, bool)
    blocks = {"wave": is_aimed_at.astype(int), "list_number": np.ones(6000, int)}
    trial = trial_of(np.full(6000, 0.07), np.where(is_aimed_at, 0.5, 0.005), **blocks)
    found = judge(Gate(trial, FREE).test(everybody, predicting(np.full(6000, 0.07))))
    assert found.everyone.z < 2 and found.targeted.z > 3.5 and found.rule == "targeted"


def test_a_list_that_loses_as_a_whole_does_not_pass_on_its_best_picks():
    is_best = np.arange(20_000) < 5000
    trial, predicted = trial_of(np.where(is_best, 0.15, -0.06)), predicting(np.where(is_best, 0.15, 0.001))
    found = judge(Gate(trial, FREE).test(np.ones(20_000, bool), predicted))
    assert found.targeted.z > 5 and found.rule == "hold"
