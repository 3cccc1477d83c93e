import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.experiments import Scenario, simulate
from liftline.models.gate import judge
from liftline.models.one_model import OneModel
from liftline.models.sampling import downsample_control, held_out, uniform_draw
from liftline.models.trial import Trial


def uplift_of(model, features):
    predicted = model.predict(features)
    return predicted[:, 1] - predicted[:, 0]


@pytest.mark.parametrize("scenario", [{}, {"amount": True}, {"logged": True}])
def test_scores_follow_the_true_effect(scenario):
    experiment = simulate(Scenario(people=30_000, effect=1.5, **scenario), seed=0)
    uplift = uplift_of(OneModel().fit(experiment.features, experiment.trial), experiment.features)
    assert np.corrcoef(uplift, 80 - experiment.features[:, 0])[0, 1] > 0.6
    assert uplift.mean() == pytest.approx(experiment.uplift.mean(), abs=0.025)


def test_downsampling_leaves_scores_calibrated():
    experiment = simulate(Scenario(people=60_000, shares=(0.9, 0.1), effect=1), seed=0)
    trial = experiment.trial
    kept = downsample_control(trial.arm, uniform_draw(experiment.rows["unit"], "salt"), ratio=1)
    predicted = OneModel().fit(experiment.features[kept], trial.take(kept)).predict(experiment.features)
    assert predicted.mean(axis=0) == pytest.approx(
        [trial.outcome[trial.arm == arm].mean() for arm in (0, 1)], abs=0.015
    )


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), min_size=1), st.integers(1, 4))
def test_downsampling_removes_only_surplus_control(arms, ratio):
    arm = np.array(arms)
    kept = downsample_control(arm, uniform_draw(pd.Series(range(len(arm))), "salt"), ratio)
    assert kept[arm > 0].all()
    assert kept[arm == 0].sum() == min((arm == 0).sum(), ratio * (arm > 0).sum())


def test_a_saved_model_scores_the_same(tmp_path):
    experiment = simulate(Scenario(shares=(0.4, 0.3, 0.3)), seed=0)
    model = OneModel(trees=20).fit(experiment.features, experiment.trial)
    model.save(tmp_path)
    assert (OneModel.load(tmp_path).predict(experiment.features) == model.predict(experiment.features)).all()


def test_an_arm_gets_no_credit_for_the_wave_it_ran_in():
    random = np.random.default_rng(0)
    wave = np.repeat([0, 1], 10_000)
    arm = np.where(random.random(20_000) < 0.5, "control", np.where(wave == 0, "a", "b"))
    rows = {"wave": wave, "arm": arm, "unit": range(20_000), "probability": 0.5}
    trial = Trial.from_frame(
        pd.DataFrame(rows | {"outcome": random.random(20_000) < 0.1 + 0.5 * wave}), ["control", "a", "b"]
    )
    features = random.normal(size=(20_000, 2))
    assert np.ptp(OneModel().fit(features, trial).predict(features).mean(axis=0)) < 0.05


def verdict_for(effects_by_arm, size=20_000):
    random = np.random.default_rng(0)
    x, arm = random.uniform(-1, 1, (size, 3)), random.integers(0, 1 + len(effects_by_arm), size)
    effect = np.column_stack([np.zeros(size), *(np.broadcast_to(each(x[:, 0]), size) for each in effects_by_arm)])
    outcome = (random.random(size) < 0.4 + effect[np.arange(size), arm]).astype(float)
    arms = ("control", "a", "b")[: effect.shape[1]]
    trial = Trial(arms, arm, np.zeros(size, int), np.arange(size), np.full(size, 1 / len(arms)), outcome)
    unseen = held_out(pd.Series(trial.unit), "test")
    return judge(trial, unseen, OneModel().fit(x[~unseen], trial.take(~unseen)).predict(x[unseen]))[0]


@pytest.mark.parametrize(
    ("effects", "rule", "proven"),
    [
        ([lambda x: 0.08], "everyone", False),
        ([lambda x: 0.15 * np.sign(x)], "targeted", True),
        ([lambda x: -0.15 + 0.14 * x], "hold", True),
        ([lambda x: 0], "hold", False),
    ],
    ids=["helps all equally", "half helped, half harmed", "harmful but well ranked", "no effect"],
)
def test_the_gate_picks_the_list_that_the_evidence_supports(effects, rule, proven):
    verdict = verdict_for(effects)
    assert (verdict.rule, verdict.ranking_proven) == (rule, proven)


def test_messages_are_matched_to_people_even_when_all_gain_the_same():
    assert verdict_for([lambda x: 0.2 * (x > 0), lambda x: 0.2 * (x < 0)]).rule == "targeted"
