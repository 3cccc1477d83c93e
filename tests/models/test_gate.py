import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.experiments import Scenario, simulate
from benchmarks.validity import in_sequence
from liftline.models.core.estimate import Interval
from liftline.models.core.sampling import downsample_control, uniform_draw
from liftline.models.core.trial import Trial
from liftline.models.evaluation.forecast import ByShare
from liftline.models.evaluation.gate import judge
from liftline.models.learners import OneModel
from liftline.models.targeting.no_contact import AgainstNoContact


def test_downsampling_leaves_scores_calibrated():
    experiment = simulate(Scenario(people=60_000, shares=(0.9, 0.1), effect=1), seed=0)
    trial = experiment.trial
    kept = downsample_control(trial.arm, uniform_draw(experiment.rows["unit"], "salt"), ratio=1)
    predicted = OneModel().fit_trial(experiment.features[kept], trial.take(kept)).predict_outcomes(experiment.features)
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


def verdict_for(effects_by_arm, size=20_000):
    random = np.random.default_rng(0)
    x, arm = random.uniform(-1, 1, (size, 3)), random.integers(0, 1 + len(effects_by_arm), size)
    effect = np.column_stack([np.zeros(size), *(np.broadcast_to(each(x[:, 0]), size) for each in effects_by_arm)])
    outcome = (random.random(size) < 0.4 + effect[np.arange(size), arm]).astype(float)
    arms = ("control", "a", "b")[: effect.shape[1]]
    trial = Trial(arms, arm, np.zeros(size, int), np.arange(size), np.full(size, 1 / len(arms)), outcome)
    return judge(in_sequence(x, trial, AgainstNoContact.free(len(arms) - 1), "test")[1])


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
    found = verdict_for(effects)
    assert (found.rule, found.ranking_proven) == (rule, proven)


def test_messages_are_matched_to_people_even_when_all_gain_the_same():
    assert verdict_for([lambda x: 0.2 * (x > 0), lambda x: 0.2 * (x < 0)]).rule == "targeted"


def test_a_short_list_bears_only_its_share_of_the_gap_between_the_curve_and_the_evaluated_list():
    by_share = ByShare(rehearsed=0.5, outcomes=np.linspace(0, 0.3, 101).tolist(), gain=[])
    for share in (0.01, 0.1, 0.5):
        assert by_share.per_contact("outcomes", Interval(0.34, 0.31, 0.37), share).estimate == pytest.approx(0.34)
