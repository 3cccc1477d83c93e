"""Clusters that were not declared, and experiments that share a log."""

import numpy as np
import pandas as pd
import pytest

from liftline.models.diagnostics.design import find_clustering, find_experiments


@pytest.mark.parametrize(("groups", "size"), [(60, 50), (1000, 2), (20, 100)])
def test_groups_are_found_only_if_they_were_randomised_whole(groups, size):
    random = np.random.default_rng(0)
    group = pd.Series(np.repeat(np.arange(groups), size))
    by_group = pd.Series(np.where(random.permutation(groups) % 2, "mail", "control")[group])
    moved = by_group.mask(random.random(len(group)) < 0.01, "mail")
    assert find_clustering(group, by_group).groups == groups
    assert find_clustering(group, moved)
    by_person = pd.Series(random.permutation(by_group))
    assert not find_clustering(group, by_person)


def test_ids_and_columns_that_the_arm_sets_are_no_clusters():
    random = np.random.default_rng(0)
    arm = pd.Series(random.choice(["control", "mail", "sms"], 3000))
    code = pd.Series(random.integers(1, 40, 3000)) + 100 * (arm == "sms")
    assert not find_clustering(pd.Series(range(3000)), arm)
    assert not find_clustering(code.mask(arm == "control", 0), arm)
    assert not find_clustering(code.mask(arm == "control"), arm)


def test_each_experiment_gets_its_own_effect():
    random = np.random.default_rng(0)
    label, wave = pd.Series(random.choice(["a", "b"], 40_000)), pd.Series(random.integers(0, 2, 40_000))
    # The second wave has both more messages and more outcomes, which must not pass for an effect.
    treated = random.random(40_000) < 0.3 + 0.4 * wave
    chance = 0.2 + 0.2 * wave + treated * label.map({"a": -0.05, "b": 0.15})
    found = find_experiments(label, treated, wave, (random.random(40_000) < chance) * 1.0)
    assert found.effects == pytest.approx({"a": -0.05, "b": 0.15}, abs=0.02)
    assert found.concurrent and found.opposed and found.same_effect_p < 1e-9

    alike = find_experiments(wave, treated, wave, (random.random(40_000) < 0.2 + 0.1 * treated) * 1.0)
    assert not alike.concurrent and not alike.opposed and alike.same_effect_p > 0.01
    assert find_experiments(label, treated).units == label.value_counts().to_dict()
    assert not find_experiments(treated, treated)
