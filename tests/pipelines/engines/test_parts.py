"""Statistics added up from parts, the weighted sample, and what `engine: spark` refuses. None needs a cluster."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from liftline.expectations.wave_statistics import Design, block_totals, wave_statistics, wave_sums
from liftline.models.core.parts import Parts
from liftline.models.core.trial import Trial
from liftline.models.diagnostics.balance import balance_of, balance_sums, cell_totals
from liftline.models.metrics.accounts import incremental_outcomes, stratum_sums
from liftline.models.metrics.effects import average_effects
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.list_design import design_list
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.engines.spark.sample import cell_sums, sampled, sampling_rates, with_small_draws_pooled
from liftline.pipelines.errors import InputError
from liftline.pipelines.validation.blocks import Cells, with_a_comparison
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


def figures_in_parts(rows, features, design, parts):
    rows = rows.assign(wave_number=1, drawn_in_wave=1, stratum=0, list_number=0, in_two_arms=False)
    shares = Parts([(rows[first::parts], features[first::parts]) for first in range(parts)])
    totals = shares.sum(lambda part: block_totals(part[0], design))
    return wave_statistics("it", shares.sum(lambda part: wave_sums(*part, design, totals)), ["a", "b"], design)


@pytest.mark.parametrize(
    ("shares", "logged"), [([0.05, 0.95], True), ([0.1, 0.45, 0.45], True), ([0.1, 0.45, 0.45], False)]
)
def test_a_small_wave_in_many_parts_is_judged_as_it_would_be_whole(shares, logged):
    random, arms = np.random.default_rng(0), list("abc")[: len(shares)]
    arm, design = random.choice(len(arms), 400, p=shares), Design(arms, [], logged, False)
    rows = pd.DataFrame(
        {"arm": np.take(arms, arm), "probability": np.take(shares, arm), "unit": range(400), "outcome": 0}
    )
    features = np.c_[random.normal(size=400), random.normal(size=400) + 2 * (arm == 0)].astype(np.float32)
    whole, in_parts = (figures_in_parts(rows, features, design, parts) for parts in (1, 40))
    assert in_parts["ratio_p"] == pytest.approx(whole["ratio_p"]) and whole["ratio_p"] > 0.01
    assert (in_parts["suspects"], in_parts["shares"]) == ("'b'", whole["shares"])
    assert np.log(in_parts["feature_p"]) == pytest.approx(np.log(whole["feature_p"]), rel=0.3)


def test_balance_in_parts_keeps_its_error_rate():
    random, found = np.random.default_rng(0), []
    places = Parts([np.arange(first, 600, 30) for first in range(30)])
    for _ in range(120):
        trial = Trial.from_frame(experiment(random, np.full(600, 0.2)), ARMS)
        features, totals = random.normal(size=(600, 2)).astype(np.float32), cell_totals(trial)
        sums = places.sum(lambda rows: balance_sums(trial.take(rows), features[rows], totals))  # noqa: B023
        found.append(balance_of(sums, 2).joint_p)
    assert stats.kstest(found, "uniform", alternative="greater").pvalue > 0.01 and np.mean(found) < 0.65


def test_strata_too_small_to_sample_keep_their_weight():
    random, place = np.random.default_rng(0), np.arange(1_000_000)
    draw = np.where(place % 2, 1 + place // 500, 0)
    rows = experiment(random, np.where(draw % 2, 0.2, 0.5), draw, 0.2 * (draw > 0)).assign(list_number=0)
    sums = cell_sums(rows, cells := Cells(draw.max() + 1, ARMS))[1]
    rates = sampling_rates(0.02, *sums)
    sample = with_small_draws_pooled(sampled(rows, random.random(len(rows)), cells, 0.02, rates), sums[0] * rates)
    kept = with_a_comparison(Parts([sample]), cells).whole
    found = average_effects(Trial.from_frame(kept.assign(wave=kept["draw"]), ARMS))["mail"]
    assert len(kept) == len(sample) and found.low < 0.1 < found.high


def test_a_part_with_nobody_eligible_is_passed_over():
    policy = AgainstNoContact(10, np.ones(1), np.zeros(1), np.array([30, np.inf, np.inf]))
    sizes, draw = Parts([0, 200]), np.random.default_rng(0).random
    units = sizes.map(
        lambda size: Units(policy.options(np.c_[np.zeros(size), draw(size)], np.arange(size)), draw(size))
    )
    drawn = design_list(units, policy.limits, 0.1, 0.05).draw(sizes.map(draw))
    assert drawn.collect(lambda part: np.count_nonzero(part.message == 0)) == [0, 30]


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
        ({}, {"spark": {"settings": {"spark.hadoop.fs.s3a.encryption.key": "x"}}}, "spark-defaults.conf"),
        ({}, {"spark": {"settings": {"spark.driver.extraJavaOptions": "-Da.keyStorePassword=x"}}}, "holds a password"),
    ],
)
def test_what_an_engine_cannot_do_is_refused_with_the_campaign_file(tmp_path, source, sections, message):
    with pytest.raises(InputError, match=message):
        load_campaign(table_campaign(tmp_path, source=source, **sections))
