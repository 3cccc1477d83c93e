"""An offer that is added by naming it. benchmarks/new_offer.py is the full version."""

import json

import pandas as pd
import pytest

from benchmarks.closed_loop import START, WEEK
from benchmarks.new_offer import OFFER, OfferWorld
from liftline.pipelines.published import load_model
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.tools.rollback import rollback
from tests.campaigns import targets

pytestmark = pytest.mark.slow


def test_a_named_offer_is_tested_awaited_and_then_chosen(tmp_path):
    world = OfferWorld(tmp_path, size=6000, strength=2)
    world.name_the_offer()
    file = tmp_path / "campaign.yml"
    first, listed = world.run(1), world.published(1)
    test, tested = first.record.new_messages[OFFER], listed[listed["arm"] == OFFER]
    assert (test.contacts, set(tested["reason"]), first.record.spend) == (len(tested), {"test"}, world.budget)
    # It may take a third of the budget, and so needs a second list.
    assert (test.spend, test.lists_to_go) == (world.budget / 3, 1)
    assert "should be settled by 2026-01-25" in (first.dir / "report.html").read_text()
    model = load_model(file)
    assert list(model.score(dict.fromkeys(model.inputs)).uplift) == ["coupon"]

    # The CRM logs the offer in its own spelling, and under no list's name.
    world.log(listed[["id", "arm"]].replace(OFFER, "FreeShip"), 1)
    world.live(1, listed["id"])
    early = run_campaign(file, str((START + 1.6 * WEEK).date()))
    going_on, offered = early.record.new_messages["FreeShip"], targets(early.dir).query("arm == 'FreeShip'")
    assert (going_on.waiting, set(offered["reason"])) == (test.contacts, {"test"})
    assert len(offered) == going_on.needed - going_on.waiting
    assert set(targets(rollback(file).dir)["arm"]) == {"coupon", OFFER}

    # Nothing needs the name any longer.
    settings = json.loads(file.read_text())
    del settings["policy"]["new_messages"]
    file.write_text(json.dumps(settings))
    record, listed = world.run(2).record, world.published(2)
    chosen = listed["id"][(listed["arm"] == "FreeShip") & (listed["reason"] == "model")]
    effects = world.effects()
    assert record.effects["FreeShip"].low < effects[OFFER].mean() < record.effects["FreeShip"].high
    assert len(chosen) > 0.5 * world.oracle()[0] and effects[OFFER][chosen].mean() > 0.25


def test_a_held_campaign_tests_an_offer_and_says_if_the_crm_left_it_out(tmp_path):
    policy = {"value": 20, "test_if_held": 900, "max_per_arm": {OFFER: 150}}
    world = OfferWorld(tmp_path, size=3000, pilot=600, policy=policy)
    world.name_the_offer()
    record, listed = world.run(1).record, world.published(1)
    assert (record.rule, record.expected_outcomes, record.spend <= world.budget) == ("test", None, True)
    sent = pd.DataFrame(listed[listed["arm"] == "coupon"], columns=["id", "arm"])
    world.log(sent, 1)
    world.live(1, sent["id"])
    record = world.run(2).record
    assert (OFFER in record.effects, record.new_messages[OFFER].measured) == (False, 0)
    assert record.new_messages[OFFER].contacts > 0 and any(f"the CRM sends '{OFFER}'" in note for note in record.notes)
