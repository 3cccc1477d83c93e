import numpy as np
import pytest

from liftline.models.core.trial import Trial
from liftline.models.diagnostics.outliers import decisive_rows, without_outcomes
from liftline.models.metrics.effects import average_effects


def spending(seed, planted=(), size=10_000):
    """Rows alternate between control and mail, and the first have the `planted` amounts."""
    random, arm = np.random.default_rng(seed), np.arange(size) % 2
    outcome = random.lognormal(3.7, 0.8, size) * (random.random(size) < 0.1 + 0.04 * arm)
    outcome[: len(planted)] = planted
    return Trial(("control", "mail"), arm, 0 * arm, np.arange(size), np.full(size, 0.5), outcome)


@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        ([60_000], [0]),
        ([0, -60_000], [1]),
        ([50_000, 51_000], [1, 0]),
        ([0, 20_000, 0, 21_000, 0, 22_000], [5, 3, 1]),
        ([900_000, 30_000], [0, 1]),
    ],
    ids=["one", "a refund", "two that cancel", "three", "one hides another"],
)
def test_the_few_outcomes_that_decide_a_result_are_found(planted, expected):
    assert list(decisive_rows(spending(0, planted))) == expected


def test_ordinary_skewed_spending_has_none():
    assert sum(len(decisive_rows(spending(seed))) > 0 for seed in range(200)) <= 2


def test_the_effect_without_an_outcome_is_that_without_its_row():
    trial = spending(0, [60_000])
    found = average_effects(without_outcomes(trial, np.array([0])))["mail"]
    removed = average_effects(trial.take(np.arange(1, len(trial))))["mail"]
    assert (found.estimate, found.low) == pytest.approx((removed.estimate, removed.low), rel=1e-3)
