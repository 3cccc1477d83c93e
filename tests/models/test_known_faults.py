"""Cases that other uplift tools get wrong."""

import json

import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.config.reading import Source
from liftline.pipelines.errors import InputError, ValidationFailed
from liftline.pipelines.report.findings import findings
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.record import read_record
from liftline.pipelines.tools.score_file import evaluate_file
from tests.campaigns import NO_DRAWS, make_table, run_to, table_campaign, targets

pytestmark = pytest.mark.slow

TABLE = make_table()


def evaluate(folder, table):
    table.to_csv(folder / "scores.csv", index=False)
    return evaluate_file(Source(path=str(folder / "scores.csv")), "score", "arm", "control", "bought")


def test_tied_scores_in_any_order_give_the_same_metrics_and_constant_ones_zero(tmp_path):
    tied = TABLE.assign(score=-(TABLE["age"] // 20))
    assert evaluate(tmp_path, tied) == evaluate(tmp_path, tied.sort_values(["arm", "bought"]))
    constant = evaluate(tmp_path, TABLE.sort_values(["arm", "bought"]).assign(score=1))
    assert (constant["qini"], constant["qini_normalised"]) == ({"estimate": 0, "low": 0, "high": 0}, 0)


def test_a_top_decile_with_no_control_rows_has_a_defined_value(tmp_path):
    mailed = TABLE["arm"] == "mail"
    table = TABLE.assign(score=np.where(mailed & (mailed.cumsum() <= 600), 1, -TABLE["age"]))
    metrics, rates = evaluate(tmp_path, table), table.groupby("arm")["bought"].mean()
    json.dumps(metrics, allow_nan=False)
    excess = table["bought"][table["score"] == 1].mean() - rates["mail"]
    expected = rates["mail"] - rates["control"] + excess / mailed.mean()
    assert metrics["deciles"][0]["uplift"]["estimate"] == pytest.approx(expected, abs=1e-4)


def test_missing_scores_are_refused_with_their_count(tmp_path):
    with pytest.raises(InputError, match="has 7 missing scores"):
        evaluate(tmp_path, TABLE.assign(score=TABLE["age"].mask(TABLE.index < 7)))


def test_half_helped_and_half_harmed_gives_a_list_of_the_helped(tmp_path):
    table = make_table(effect=lambda table: np.where(table["age"] < 45, 0.2, -0.2))
    run = run_campaign(table_campaign(tmp_path, table, policy=NO_DRAWS))
    listed, helped = set(targets(run.dir)["person_id"]), set(table["id"][table["age"] < 45])
    assert run.record.effects["mail"].low < 0 < run.record.effects["mail"].high
    assert 0 < run.record.qini.low < 0.05 < run.record.qini.high
    assert len(listed & helped) > 0.9 * len(listed | helped)


def test_a_harmful_campaign_that_is_well_ranked_contacts_nobody(tmp_path):
    table = make_table(effect=lambda table: np.where(table["age"] < 45, -0.03, -0.27))
    run = run_campaign(table_campaign(tmp_path, table))
    assert (run.record.status, run.record.ranking_proven, run.record.targets) == ("held", False, 0)
    page = (run.dir / "report.html").read_text()
    assert run.record.qini.low > 0 and "On average the campaign does harm" in page
    assert "ranking is proven" not in " ".join([page, *findings(run.record)])

    # As when an approval is declined, or an earlier release stored the run.
    passed = run.record.changed(status="awaiting_approval", rule="targeted", ranking_proven=True)
    assert passed.ranking_proven and not passed.changed(status="held").ranking_proven
    (run.dir / "run.json").write_text(passed.model_copy(update={"status": "held"}).to_json())
    assert not read_record(run.dir).ranking_proven


def test_a_94_to_6_split_has_the_right_sign_and_scale(tmp_path):
    random, table = np.random.default_rng(0), make_table(30_000)
    mailed = random.random(len(table)) < 0.94
    table = table.assign(
        arm=np.where(mailed, "mail", "control"), bought=(random.random(len(table)) < 0.2 + 0.1 * mailed) * 1
    )
    run = run_to("score", table_campaign(tmp_path, table))
    assert run.record.effects["mail"].low < 0.1 < run.record.effects["mail"].high < 0.13
    assert pd.read_parquet(run.dir / "scores.parquet")["uplift"].mean() == pytest.approx(0.1, abs=0.025)


def test_an_outcome_in_one_of_a_thousand_is_measured_or_asks_for_more_people(tmp_path):
    def rare(size):
        table = make_table(size)
        chance = np.where(table["arm"] == "mail", 0.0015, 0.0005)
        return table_campaign(tmp_path, table.assign(bought=(np.random.default_rng(0).random(size) < chance) * 1))

    with pytest.raises(ValidationFailed, match=r"too few outcomes.*Grow it to \d+,\d+ people"):
        run_to("validate", rare(8000))
    effect = run_to("evaluate", rare(100_000)).record.effects["mail"]
    assert 0 < effect.low < 0.001 < effect.high < 0.002


def test_an_empty_column_and_a_city_seen_only_in_the_audience(tmp_path):
    TABLE[:500].assign(city="Oslo", empty=None).to_csv(tmp_path / "next.csv", index=False)
    sources = {"audience": {"path": "next.csv", "id": "id"}}
    run = run_to("score", table_campaign(tmp_path, TABLE.assign(empty=None), sources=sources))
    uplift = pd.read_parquet(run.dir / "scores.parquet")["uplift"]
    assert uplift[TABLE["age"][:500] < 40].min() > 0 > uplift[TABLE["age"][:500] > 50].max()
