"""Statistics added up from parts, the weighted sample, and what `engine: spark` refuses. None needs a cluster."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from liftline.models.accounts import incremental_outcomes, stratum_sums
from liftline.models.balance import balance, balance_of, balance_sums
from liftline.models.effects import average_effects
from liftline.models.parts import Parts
from liftline.models.trial import Trial
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.draws import Cells
from liftline.pipelines.errors import InputError
from liftline.pipelines.sample import cell_sums, sampled, sampling_rates
from tests.campaigns import table_campaign

ARMS = ["control", "mail"]


def experiment(random, chance, wave=0, effect=0.0, unit=None):
    treated = random.random(len(chance)) < chance
    return pd.DataFrame(
        {
            "arm": np.where(treated, "mail", "control"),
            "probability": np.where(treated, chance, 1 - chance),
            "outcome": (random.random(len(chance)) < 0.2 + effect * treated) * 1.0,
            "unit": np.arange(len(chance)) if unit is None else unit,
            "wave": wave,
            "draw": wave,
            "comparable": True,
        }
    )


def balance_in_parts(trial, features, parts):
    places = Parts([np.arange(first, len(trial), parts) for first in range(parts)])
    return balance_of(places.total(lambda rows: balance_sums(trial.take(rows), features[rows])), features.shape[1])


def test_balance_in_parts_keeps_its_error_rate_and_its_power():
    random, sound, bent = np.random.default_rng(0), [], []
    for _ in range(150):
        trial = Trial.from_frame(experiment(random, np.full(3000, 0.3)), ARMS)
        features = np.c_[random.normal(size=(3000, 2)), random.random(3000) < 0.02].astype(np.float32)
        sound.append(balance_in_parts(trial, features, 6).joint_p)
        features[:, 0] += 0.25 * trial.arm
        bent.append([each.feature_p[0] for each in (balance(trial, features), balance_in_parts(trial, features, 6))])
    assert stats.kstest(sound, "uniform", alternative="greater").pvalue > 0.01 and np.mean(sound) < 0.65
    whole, in_parts = np.log(bent).mean(axis=0)
    assert in_parts == pytest.approx(whole, rel=0.05)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_an_account_is_the_same_from_any_parts(seed):
    random = np.random.default_rng(seed)
    rows = experiment(
        random, random.uniform(0.3, 0.6, 900), random.integers(0, 3, 900), 0.1, random.integers(0, 400, 900)
    )
    rows = rows.sort_values("wave")
    parts = sum(stratum_sums(Trial.from_frame(part, ARMS)) for _, part in rows.groupby(rows["unit"] % 4))
    whole = incremental_outcomes(stratum_sums(Trial.from_frame(rows, ARMS)))
    assert vars(incremental_outcomes(parts)) == pytest.approx(vars(whole))


@pytest.mark.parametrize("chances_vary", [False, True])
def test_the_sample_stands_for_the_population_and_spares_small_arms(chances_vary):
    random, wave, keen = np.random.default_rng(0), np.arange(400_000) % 4 // 3, np.arange(400_000) % 3 == 0
    chance = np.where(wave, 0.9, 0.02) + 0.06 * keen * chances_vary
    effect = np.where(wave, 0.4, 0.05) + 0.2 * keen
    rows, cells = experiment(random, chance, wave, effect).assign(keen=keen), Cells(2, ARMS)
    rates = sampling_rates(0.1, *cell_sums(rows, cells)[1])
    sample = sampled(rows, random.random(len(rows)), cells, 0.1, rates)

    assert [len(sample) / len(rows), sample["wave"].mean(), sample["keen"].mean()] == pytest.approx(
        [0.1, 0.25, 1 / 3], rel=0.03
    )
    assert (1 / sample["probability"]).groupby(sample["arm"]).sum().tolist() == pytest.approx(
        [len(sample)] * 2, rel=0.1
    )
    whole, found = (average_effects(Trial.from_frame(each, ARMS))["mail"] for each in (rows, sample))
    assert abs(found.estimate - effect.mean()) < found.high - found.low
    # A plain tenth has an interval 3.2 times as wide.
    assert chances_vary or found.high - found.low < 1.6 * (whole.high - whole.low)


@pytest.mark.parametrize(
    ("source", "sections", "message"),
    [
        ({"path": "", "table": "lake.sends"}, {}, "in a catalog or lake.*engine: spark"),
        ({"path": "s3a://lake/sends"}, {}, "in a catalog or lake"),
        ({"id": ""}, {"engine": "spark"}, "Name sources.table.id"),
        ({}, {"engine": "spark", "experiment": {"control": "control", "randomised": False}}, "does not run on Spark"),
        ({}, {"spark": {"settings": {"spark.hadoop.fs.s3a.secret.key": "x"}}}, "spark-defaults.conf"),
    ],
)
def test_what_an_engine_cannot_do_is_refused_with_the_campaign_file(tmp_path, source, sections, message):
    with pytest.raises(InputError, match=message):
        load_campaign(table_campaign(tmp_path, source=source, **sections))
