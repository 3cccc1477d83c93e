"""A category with more levels than one-hot columns, through the whole pipeline."""

import numpy as np
import pandas as pd
import pytest

from liftline.models.diagnostics.leaks import outcome_explained
from liftline.pipelines.core.catalog import Feature, without
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.published import load_model
from liftline.pipelines.runner import run_campaign
from tests.campaigns import files_that_mention, make_table, run_to, table_campaign

STORES = 80


def store_of(table):
    return table.index % STORES


def with_stores(table):
    return table.assign(store=[f"Störe {number}" for number in store_of(table)])


@pytest.mark.slow
def test_every_store_is_learnt_and_scored_alike_in_the_run_and_alone(tmp_path):
    table = with_stores(make_table(12_000, lambda table: np.where(store_of(table) % 3, -0.2, 0.4)))
    table.loc[1000:1003, "store"], table.loc[1004:1020, "store"] = "Tiny", "ann@example.com"
    audience = table[:400].copy()
    audience.loc[:3, "store"] = ["New", None, "Tiny", "STÖRE 3"]
    audience.to_csv(tmp_path / "next.csv", index=False)
    sources = {"audience": {"path": "next.csv", "id": "id"}}
    campaign = table_campaign(tmp_path, table, sources=sources, features={"max_levels": 5})
    run, model = run_campaign(campaign), load_model(campaign)

    uplift = pd.read_parquet(run.dir / "scores.parquet").sort_values("person_id")["uplift"].to_numpy()
    assert np.corrcoef(uplift[3:], store_of(audience)[3:] % 3 == 0)[0, 1] > 0.9
    assert model.inputs == ["age", "city", "store"]
    alone = [model.score(person).uplift["mail"] for person in audience[:100].to_dict("records")]
    assert alone == pytest.approx(list(uplift[:100]), abs=1e-6)
    first, *others = run.folder.details("drivers")["mail"]
    assert first["name"] == "store" and not any("#" in driver["name"] for driver in others)
    assert int(first["trend"].split(",")[0].split()[-1]) % 3 == 0
    assert not files_that_mention(run.dir / "model", "Tiny", "example.com")


@pytest.mark.slow
def test_a_leak_in_levels_that_have_no_one_hot_stops_the_run(tmp_path):
    table = make_table()
    table["store"] = [f"s{number}" for number in 2 * store_of(table) + table["bought"]]
    with pytest.raises(ValidationFailed, match="'store' nearly determines the outcome"):
        run_to("validate", table_campaign(tmp_path, table))


def test_a_code_gives_away_what_its_one_hots_do_not():
    level = np.arange(2000) % 100
    columns, outcome = np.column_stack([level == 0, level > 0, 7919 * level]).astype(np.float32), level % 2 * 1.0
    assert outcome_explained(columns[:, :2], outcome) < 0.1 < 0.99 < outcome_explained(columns, outcome)


def test_excluding_a_level_takes_the_code_too():
    catalog = [Feature(f"store={level}", "category", "store", "one_hot", level) for level in ("a", "other")]
    catalog.append(Feature("store#code", "code", "store", "code", None, {"a": 1, "b": 2}))
    assert [without(catalog, [name], "exclude") for name in ("store=a", "store#code", "store")] == [[1], [0, 1], []]
