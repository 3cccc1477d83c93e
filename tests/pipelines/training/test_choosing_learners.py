"""Learners through the pipeline: by name, compared, chosen, adjusted and served."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from liftline.models.core.sampling import HELD_OUT_FROM, position_of
from liftline.pipelines.cli.main import main
from liftline.pipelines.errors import InputError, ValidationFailed
from liftline.pipelines.published import load_model
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.training.learning import sequential_folders
from tests.campaigns import NO_DRAWS, logs_campaign, make_table, run_to, table_campaign, targets, training


@pytest.mark.slow
def test_a_named_learner_publishes_and_the_svm_shows_its_weights(tmp_path):
    run = run_campaign(table_campaign(tmp_path, make_table(), model={"learner": "svm_upl"}))
    assert (run.record.status, run.record.learner, run.record.ranking_proven) == ("published", "svm_upl", True)
    assert "<td>age</td>" in (run.dir / "report.html").read_text().partition("Weights for")[2].partition("</tr>")[0]
    amounts = make_table().assign(bought=lambda table: table["bought"] * 9.5)
    with pytest.raises(InputError, match="needs a yes/no outcome"):
        run_campaign(table_campaign(tmp_path, amounts, model={"learner": "svm_upl"}))


@pytest.mark.slow
def test_compare_puts_learners_on_the_same_folds(tmp_path, capsys):
    campaign = str(logs_campaign(tmp_path))
    assert main(["compare", campaign, "--learners", "two_modle"]) == 2
    assert main(["compare", campaign, "--json", "--learners", "two_model", "standard_svm"]) == 0
    comparison = json.loads(capsys.readouterr().out)
    default, _, svm = comparison["learners"].values()
    assert (default["qini"]["low"] > 0, svm["qini_difference"]["high"] < 0, svm["mann_whitney_p"] < 0.05) == (True,) * 3
    assert default["persuadable_auc"] > 0.7 > svm["persuadable_auc"]
    folds = pd.DataFrame(svm["by_fold"])
    assert list(folds["auu"]) == pytest.approx(list(folds["aul_treated"] - folds["aul_control"])) and len(folds) == 10
    assert (Path(comparison["dir"]) / "compare.html").read_text().count("<polyline") == 6
    assert not (tmp_path / "out" / "demo" / "latest").exists()


@pytest.mark.slow
def test_auto_never_looks_at_the_rows_that_judge_it(tmp_path):
    table = make_table(2000)
    unseen = position_of("person " + table["id"], "test") >= HELD_OUT_FROM
    evaluated = []
    for outcomes in (table["bought"], table["bought"].mask(unseen, 1 - table["bought"])):
        run = run_to(
            "train",
            table_campaign(tmp_path, table.assign(bought=outcomes), model={"learner": "auto", "base": "logistic"}),
        )
        models = sequential_folders(run.folder)
        assert min(models) == HELD_OUT_FROM
        evaluated.append((run.record.learner, (models[HELD_OUT_FROM] / "model.json").read_bytes()))
    assert evaluated[0] == evaluated[1]


def not_randomised(folder, chance_if_old, effect):
    """Older people are mailed more, and buy more anyway."""
    table, random = make_table(12_000), np.random.default_rng(1)
    old = table["age"] >= 45
    mailed = random.random(12_000) < np.where(old, chance_if_old, 0.2)
    bought = random.random(12_000) < 0.1 + 0.4 * old + effect * mailed
    table = table.assign(arm=np.where(mailed, "mail", "control"), bought=bought.astype(int))
    return table_campaign(folder, table, experiment={"control": "control", "randomised": False})


@pytest.mark.parametrize(("effect", "status"), [(0, "held"), (0.1, "published")])
@pytest.mark.slow
def test_a_log_that_was_not_randomised_is_adjusted(tmp_path, effect, status):
    run = run_campaign(not_randomised(tmp_path, 0.8, effect))
    found, rows = run.record.effects["mail"], training(run)
    assert (run.record.status, found.low < effect < found.high < effect + 0.05) == (status, True)
    assert rows.query("age > 50 and arm == 'mail'")["probability"].mean() == pytest.approx(0.8, abs=0.02)
    assert "Assignment was not random" in (run.dir / "report.html").read_text()


@pytest.mark.slow
def test_arms_that_do_not_overlap_are_refused(tmp_path):
    with pytest.raises(ValidationFailed, match=r"overlap too little.*differ most on 'age'\."):
        run_campaign(not_randomised(tmp_path, 1, 0.1))


def test_people_like_nobody_contacted_are_not_listed(tmp_path):
    campaign, table = not_randomised(tmp_path, 0.5, 0.1), pd.read_csv(tmp_path / "table.csv", dtype={"id": str})
    table["exempt"] = (table.index % 15 == 0).astype(int)
    table.assign(arm=table["arm"].mask(table["exempt"] == 1, "control")).to_csv(tmp_path / "table.csv", index=False)
    run = run_campaign(campaign)
    assert run.record.counts["without_overlap"] == 800
    assert not targets(run.dir)["person_id"].isin(table["id"][table["exempt"] == 1]).any()


@pytest.mark.slow
def test_many_stores_are_adjusted_for_or_refused(tmp_path):
    table, random = make_table(12_000), np.random.default_rng(1)
    store = random.integers(0, 100, 12_000)
    keen = random.uniform(0.2, 0.8, 100)[store]
    table["arm"], table["bought"] = (
        np.where(random.random(12_000) < keen, "mail", "control"),
        random.random(12_000) < keen,
    )
    experiment = {"control": "control", "randomised": False}
    assert (
        run_campaign(table_campaign(tmp_path, table.assign(store=store), experiment=experiment)).record.status == "held"
    )
    with pytest.raises(ValidationFailed, match=r"In 'store'.*max_levels"):
        run_campaign(table_campaign(tmp_path, table.assign(store=[f"s{n}" for n in store]), experiment=experiment))


@pytest.mark.slow
def test_the_published_model_scores_one_person_as_the_run_did(tmp_path):
    table = make_table(effect=lambda table: 0.3 * (table["city"] == "York") - 0.1)
    table = table.assign(
        member=np.where(table["age"] % 2, "yes", "no"), joined="2020-01-0" + (table["age"] % 9 + 1).astype(str)
    )
    campaign = table_campaign(
        tmp_path, table, sources={"audience": {"path": "next.csv", "id": "id"}}, policy=NO_DRAWS, timezone="Asia/Tokyo"
    )
    audience = table[:4].assign(city=[" york", "Oslo", None, "Leeds"], age=[30, None, 50, 70])
    audience.to_csv(tmp_path / "next.csv", index=False)
    with pytest.raises(InputError, match="published nothing yet"):
        load_model(campaign)
    run, model = run_campaign(campaign), load_model(campaign)

    scored = [model.score(person) for person in audience.to_dict("records")]
    expected = pd.read_parquet(run.dir / "scores.parquet")
    assert np.array([(each.uplift["mail"], each.baseline) for each in scored]) == pytest.approx(
        expected[["uplift", "baseline"]].to_numpy(), abs=1e-6
    )
    assert (
        list(audience["id"][[each.arm == "mail" for each in scored]])
        == list(targets(run.dir)["person_id"])
        == ["00000"]
    )
    assert model.score(training(run).iloc[0].to_dict()) == model.score(table.iloc[0].to_dict())
    with pytest.raises(InputError, match="needs 'joined', 'member'"):
        model.score({"age": 30, "city": "York"})
