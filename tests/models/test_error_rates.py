"""Small seeded versions of benchmarks/validity.py. Bounds allow for their few repetitions."""

import numpy as np
import pytest

from benchmarks.experiments import Scenario, simulate
from benchmarks.validity import COVERED, FLAWS, SOUND, compare_covers, coverage, first_publication, stop_reasons
from liftline.models.learners import make_learner

pytestmark = pytest.mark.slow

# The gate judges rows that the learner never saw, so a quick learner tests it as well as any.
QUICK = make_learner("two_model", base="logistic")


def test_sound_experiments_are_rarely_stopped():
    reasons = stop_reasons(simulate(scenario, seed) for seed, scenario in enumerate([*SOUND.values()] * 35))
    assert np.mean([bool(reason) for reason in reasons]) <= 0.01


@pytest.mark.parametrize("flaw", FLAWS)
def test_flawed_experiments_are_stopped_and_named(flaw):
    assert all(FLAWS[flaw] in reason for reason in stop_reasons(map(flaw, range(3))))


@pytest.mark.parametrize("name", ["no effect", "households of 3", "4 waves, standing holdout"])
def test_intervals_cover_the_truth(name):
    rates = coverage(COVERED[name], 400)
    assert 0.93 <= np.mean(list(rates.values())) <= 0.97
    assert all(0.92 <= rate <= 0.98 for rate in rates.values()), rates


def test_a_year_of_looks_at_no_effect_rarely_publishes():
    weeks = [first_publication(Scenario(people=100, effect=0), seed, learner=QUICK)[0] for seed in range(30)]
    # At a true 5%, more than 4 of 30 has a chance of 1.6%.
    assert sum(map(bool, weeks)) <= 4


def test_a_real_effect_publishes():
    assert all(first_publication(Scenario(people=1000, effect=0.6), seed, 12, learner=QUICK)[0] for seed in range(5))


def test_cross_validated_intervals_allow_for_overlapping_folds():
    assert np.mean([compare_covers(seed) for seed in range(40)]) >= 0.88
