"""`liftline explain` and `liftline what-if`, on what a campaign stored."""

import json
import shutil
import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest

from liftline.models.explain.shapley import shap_values_of
from liftline.pipelines.cli.main import main
from liftline.pipelines.errors import InputError
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.ledger import read_assignments
from liftline.pipelines.tools.explain import explain
from liftline.pipelines.tools.forget import forget
from liftline.pipelines.tools.rollback import rollback
from liftline.pipelines.tools.what_if import what_if
from tests.campaigns import ROOT, copy_of, make_table, table_campaign, targets, write_ids

POLICY = {"value": 20, "costs": {"mail": 1}, "budget": 500, "unit": "household", "audience": "city <> 'York'"}
HOMES = make_table(3000).drop(columns="id")
TABLE = HOMES.loc[HOMES.index.repeat(2)].reset_index(names="home").assign(id=[f"{n:05}" for n in range(6000)])
OPTED_OUT, HOUSEMATE = TABLE["id"][TABLE["city"] != "York"][:2]


def campaign_in(folder, table=None, **policy):
    sources, experiment = {"suppress": {"path": "stop.csv", "id": "id"}}, {"control": "control", "cluster": "home"}
    return table_campaign(folder, table, sources=sources, experiment=experiment, policy=POLICY | policy)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    write_ids((folder := tmp_path_factory.mktemp("explain")) / "stop.csv", [OPTED_OUT])
    return run_campaign(campaign_in(folder, TABLE))


def first(rows):
    return rows["person_id"].iloc[0]


def test_a_persons_shap_values_are_their_terms_against_the_average():
    background = np.random.default_rng(0).random((200, 3))
    values = shap_values_of(lambda rows: rows @ [[2], [0], [-1]], np.array([1.0, 1, 1]), background, [[0], [1], [2]])
    assert values[:, 0] == pytest.approx([2, 0, -1] * (1 - background.mean(axis=0)))


def test_a_list_of_the_last_release_gets_what_can_be_known(tmp_path):
    shutil.copytree(ROOT / "tests" / "stored_campaigns" / "version_2", tmp_path / "out" / "test", symlinks=True)
    campaign = table_campaign(tmp_path)
    reasons = {"5": "targeted", "00202": "held_out", "232.0": "explored", "00000": "unprofitable", "x'": "unknown"}
    assert {person: explain(campaign, person).reason for person in reasons} == reasons
    found = explain(campaign, "5")
    assert (found.person_id, found.arm, found.rank, found.scores) == ("00005", "mail", 24, {})
    with pytest.raises(InputError, match="made by an earlier release"):
        what_if(campaign)


def test_a_campaign_that_never_ran_has_no_list(tmp_path):
    assert explain(table_campaign(tmp_path), "1").reason == "no_list"
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_everybody_has_their_own_reason(published):
    campaign, drawn = published.home / "campaign.yml", read_assignments(published.dir)
    age = TABLE.set_index("id")["age"][drawn["person_id"]].to_numpy()
    people = {
        "targeted": first(drawn[drawn["reason"] == "model"]),
        "explored": first(drawn[drawn["reason"] == "explore"]),
        "held_out": first(drawn[drawn["reason"] == "holdout"]),
        "beyond_budget": first(drawn[(drawn["reason"] == "not targeted") & (age < 35)]),
        "unprofitable": first(drawn[(drawn["reason"] == "not targeted") & (age > 55)]),
        "outside_audience": TABLE["id"][TABLE["city"] == "York"].iloc[0],
        "opted_out": OPTED_OUT,
    }
    found = {reason: explain(campaign, person) for reason, person in people.items()}
    assert [each.reason for each in found.values()] == list(people)
    assert [each.listed for each in found.values()] == [True, True] + 5 * [False]
    housemate = explain(campaign, HOUSEMATE)
    assert (housemate.reason, housemate.through_housemate, found["opted_out"].through_housemate) == (
        "opted_out",
        True,
        False,
    )
    second = drawn[(drawn["reason"] == "model") & drawn["rank"].isna()].iloc[0]
    assert explain(campaign, second["person_id"]).listed_as == second["listed_as"] != second["person_id"]

    for reason, sign in (("targeted", 1), ("unprofitable", -1)):
        score, driver = found[reason].scores["mail"], found[reason].drivers[0]
        assert (score.cost, score.gain) == pytest.approx((0.5, 20 * score.uplift - 0.5))
        assert (driver.feature, driver.value) == ("age", TABLE.set_index("id")["age"][people[reason]])
        assert sign * driver.uplift > 0.1


@pytest.mark.slow
def test_the_live_list_is_explained_after_a_held_run_a_rollback_and_forgetting(published, tmp_path, capsys):
    run = copy_of(published, tmp_path)
    leaver, erased, stays = targets(run.dir)["person_id"][:3]
    write_ids(tmp_path / "stop.csv", [OPTED_OUT, leaver])
    held = run_campaign(campaign := campaign_in(tmp_path, value=1))
    found = explain(campaign, leaver)
    assert (found.reason, found.listed) == ("withdrawn", False) and "they opted out" in found.why
    assert f"The last run, {held.record.run_id}, was held" in " ".join(found.notes)
    rescued = what_if(campaign, value=20)
    assert (rescued.today.targets, rescued.rule, rescued.targets) == (0, "targeted", 500)

    with pytest.raises(InputError, match="may hold people outside today's"):
        rollback(campaign_in(tmp_path, audience="age > 18"), run.record.run_id)
    rollback(campaign := campaign_in(tmp_path), run.record.run_id)
    forget(run.out, [erased])
    kept = [path for name in ("features", "evidence", "excluded") for path in run.out.rglob(f"{name}.parquet")]
    assert len(kept) > 9 and not any(erased in set(pd.read_parquet(path)["person_id"]) for path in kept)
    assert [explain(campaign, person).reason for person in (leaver, erased)] == ["withdrawn", "forgotten"]
    assert main(["explain", str(campaign), stays, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["reason"], printed["drivers"][0]["feature"]) == ("targeted", "age")
    assert what_if(campaign, budget=300).targets == 300


@pytest.mark.slow
def test_what_if_gives_the_figures_of_a_real_run_and_changes_nothing(published, tmp_path):
    run = copy_of(published, tmp_path)
    campaign = tmp_path / "campaign.yml"

    def figures(found):
        outcomes, profit = (
            getattr(found, name, None) or getattr(found, f"expected_{name}") for name in ("outcomes", "profit")
        )
        return [found.targets, found.spend, *astuple(outcomes), *astuple(profit)]

    files = {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}
    same, unbound, other = what_if(campaign), what_if(campaign, max_targets=9999), what_if(campaign, 800, value=30)
    assert files == {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert figures(same) == figures(run.record) == pytest.approx(figures(unbound))
    real = run_campaign(campaign_in(tmp_path, budget=800, value=30))
    assert figures(other) == pytest.approx(figures(real.record))

    # A household of two young people gains 0.5 purchases, and about half of the 2,000 in the audience are young.
    assert other.difference.targets == 300 and other.difference.outcomes.low < 140 < other.difference.outcomes.high
    assert other.break_even_budget.low < 950 < 1.1 * other.break_even_budget.high


@pytest.mark.slow
def test_what_if_loads_no_slow_library_and_refuses_bad_terms(published, capsys):
    campaign = str(published.home / "campaign.yml")
    script = f"""
import sys
from liftline.pipelines.cli.main import main
main(["what-if", {campaign!r}, "--budget", "700"])
assert not {{"dbt", "great_expectations", "pyspark", "sklearn", "xgboost"}} & sys.modules.keys()"""
    assert "+200" in subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True).stdout
    assert main(["what-if", campaign, "--budget", "-1"]) == 2 and "greater than 0" in capsys.readouterr().err
