"""Costs, limits, households and goals, through the pipeline."""

import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.errors import InputError
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.ledger import read_assignments
from tests.campaigns import NO_DRAWS, make_table, table_campaign, targets


def ages(table, people):
    return table.set_index("id")["age"][people]


def test_the_budget_goes_to_the_persuadables_and_sleeping_dogs_are_named(tmp_path):
    table = make_table()
    run = run_campaign(table_campaign(tmp_path, table, policy={"value": 20, "costs": {"Mail": 2}, "budget": 2000}))
    listed, record = targets(run.dir), run.record
    assert (len(listed), record.spend, (listed["reason"] == "explore").sum()) == (1000, 2000, 50)
    assert ages(table, listed["person_id"][listed["reason"] == "model"]).max() < 45
    avoid = pd.read_csv(run.out / "latest" / "do_not_contact.csv", dtype=str)["person_id"]
    assert len(avoid) > 2500 and ages(table, avoid).min() >= 43 and not avoid.isin(listed["person_id"]).any()
    assert record.alternatives["list"].low < 1000 * (20 * 0.25 - 2) < record.alternatives["list"].high
    assert record.alternatives["random"].low < 1000 * (20 * 0.05 - 2) < record.alternatives["random"].high < 0
    (account,) = record.accounts
    assert account.profit.estimate == pytest.approx(20 * account.incremental_outcomes.estimate - 2 * account.contacted)


def test_a_message_that_works_but_costs_more_than_it_brings_is_held_and_not_tested(tmp_path):
    policy = {"value": 10, "costs": {"mail": {"contact": 0.5, "redemption": 7}}, "test_if_held": 300}
    record = run_campaign(table_campaign(tmp_path, make_table(), policy=policy)).record
    assert (record.status, record.why_no_proposal, record.can_be_approved) == ("held", "cannot_pay", False)
    assert "costs more than it brings" in record.reason
    with pytest.raises(InputError, match="Did you mean 'mail'"):
        run_campaign(table_campaign(tmp_path, policy={"value": 10, "costs": {"mial": 1}}))


def test_with_the_goal_of_fewer_outcomes_the_list_turns_round(tmp_path):
    table = make_table()
    run = run_campaign(
        table_campaign(tmp_path, table, outcome={"column": "bought", "goal": "decrease"}, policy=NO_DRAWS)
    )
    listed = targets(run.dir)
    assert run.record.ranking_proven and (ages(table, listed["person_id"]) >= 45).mean() > 0.95
    assert listed["uplift"].is_monotonic_increasing and listed["uplift"].max() < 0


@pytest.mark.parametrize("unit", ["person", "household"])
def test_households_stay_together(tmp_path, unit):
    homes = make_table(3000).drop(columns="id")
    table = homes.loc[np.repeat(homes.index, 1 + homes.index % 3)].reset_index(names="home")
    table["id"] = [f"{number:05}" for number in table.index]
    (tmp_path / "stop.csv").write_text("id\n" + "\n".join(table["id"][::50]))
    campaign = table_campaign(
        tmp_path,
        table,
        sources={"suppress": {"path": "stop.csv", "id": "id"}},
        experiment={"control": "control", "cluster": "home"},
        policy={"value": 20, "costs": {"mail": 1}, "budget": 1200, "unit": unit},
    )
    run = run_campaign(campaign)
    drawn, listed = read_assignments(run.dir), targets(run.dir)
    assert drawn.groupby("unit")["arm"].nunique().max() == 1 and 1190 <= len(listed) <= 1200
    housemates = table["id"][table["home"].isin(table["home"][::50])]
    assert run.record.counts["suppressed"] == (len(housemates) if unit == "household" else 120)
    if unit == "household":
        reached = drawn[drawn["arm"] == "mail"]
        assert listed["household"].is_unique and len(reached) > 1.5 * len(listed)
        assert (listed["uplift"].sum(), run.record.spend) == pytest.approx((reached["uplift"].sum(), len(listed)))
