"""A model's own mistakes must not pass for an effect that has moved."""

import numpy as np
import pandas as pd
import pytest

from liftline.models.core.trial import Trial
from liftline.pipelines.store.dataset import Dataset
from liftline.pipelines.training.fading import find_fades
from liftline.pipelines.training.samples import Sample

ROWS, WAVES, FEATURES = 4000, 3, 150


class Overfitted:
    """Least squares in each arm, on many columns."""

    def fit_trial(self, features, trial):
        design = np.c_[np.ones(len(trial)), features]
        self.by_arm = [np.linalg.lstsq(design[trial.arm == arm], trial.outcome[trial.arm == arm])[0] for arm in (0, 1)]
        return self

    def predict_outcomes(self, features):
        return np.c_[np.ones(len(features)), features] @ np.transpose(self.by_arm)


@pytest.mark.parametrize(("strength", "last_sign", "expected"), [(0, 1, []), (0.4, 1, []), (0.4, -1, ["2"])])
def test_only_a_real_fall_along_the_ranking_is_a_move(monkeypatch, strength, last_sign, expected):
    monkeypatch.setattr("liftline.pipelines.training.fading.OneModel", Overfitted)
    random, period = np.random.default_rng(0), np.repeat(np.arange(WAVES), ROWS)
    features, arm = random.normal(size=(len(period), FEATURES)).astype(np.float32), random.integers(2, size=len(period))
    # It is spread over all columns, so that none shows a change alone.
    effect = strength * features.sum(axis=1) / FEATURES**0.5 * np.where(period == WAVES - 1, last_sign, 1)
    outcome = random.normal(size=len(arm)) + arm * (0.05 + effect)
    trial = Trial(("c", "m"), arm, period, np.arange(len(arm)), np.full(len(arm), 0.5), outcome, period)
    data = Dataset(pd.DataFrame({"wave": period.astype(str), "period": period}), trial)
    sample, seen = Sample(np.ones(len(arm), bool), features), random.random(len(arm)) < 0.6
    assert list(find_fades(data, sample, seen, {}, 1)) == expected
