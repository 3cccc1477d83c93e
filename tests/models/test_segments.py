"""A segment's label is given only where held-out rows bear it out."""

import numpy as np
import pytest

from liftline.models.core.trial import Trial
from liftline.models.metrics.effects import effect_scores, uplift_of
from liftline.models.metrics.ranking import Ranking
from liftline.models.targeting.segments import segment_evidence, segments

SIZE = 60_000
PLACE = np.linspace(0, 1, SIZE)
BASELINE = np.where(np.arange(SIZE) % 2, 0.4, 0.2)


def labels(effect, predicted_effect, sign=1, rows=slice(None), published=1):
    random = np.random.default_rng(0)
    arm = random.integers(2, size=SIZE)
    outcome = 1.0 * (random.random(SIZE) < BASELINE + arm * effect)
    trial = Trial(("none", "mail"), arm, 0 * arm, np.arange(SIZE), np.full(SIZE, 0.5), outcome).take(rows)
    predicted = np.column_stack([BASELINE, BASELINE + predicted_effect])[rows]
    scores = effect_scores(trial, predicted)
    ranking = Ranking.by_best_arm(uplift_of(predicted), scores, trial, sign)
    evidence = segment_evidence(ranking, predicted[:, 0], scores.outcomes[:, 0], sign, True)
    return segments(np.column_stack([BASELINE, BASELINE + published * predicted_effect]), 0.3, sign, True, evidence)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_model_that_is_right_keeps_its_labels(sign):
    effect = np.select([PLACE < 0.2, PLACE > 0.7], [-0.12, 0.15], 0)
    unmoved = np.where(sign * (BASELINE - 0.3) > 0, "sure thing", "lost cause")
    truth = np.select([sign * effect > 0, sign * effect < 0], ["persuadable", "sleeping dog"], unmoved)
    assert list(labels(effect, effect, sign, published=0.9)) == list(truth)


def test_predictions_that_are_shrunk_to_the_mean_do_not_make_everybody_persuadable():
    is_labelled = labels(0.12 * (PLACE > 0.52), 0.04 + 0.04 * PLACE) == "persuadable"
    assert is_labelled.mean() > 0.3 and np.mean(PLACE[is_labelled] > 0.52) > 0.9


def test_noise_makes_nobody_persuadable_or_a_sleeping_dog():
    assert not labels(0, 0.4 * (PLACE - 0.5)).isin(["persuadable", "sleeping dog"]).any()


def test_an_effect_that_the_model_missed_makes_no_lost_causes_and_few_rows_show_nothing():
    assert set(labels(0.1, 0 * PLACE)) == set(labels(0, 0 * PLACE, rows=slice(400))) == {"uncertain"}


def test_an_effect_near_0_whose_range_is_wider_than_a_material_one_makes_no_lost_causes():
    assert set(labels(0, 0 * PLACE, rows=slice(2400))) == {"uncertain"}
