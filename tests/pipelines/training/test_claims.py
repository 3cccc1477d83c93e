"""A list's proof, model and fades carry over only to runs that make the same claim."""

import json
import shutil

import numpy as np
import pytest

from liftline.models.evaluation.looks import Looks
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.ledger import outcome_settings, read_ledger
from liftline.pipelines.training.claims import find_precedents
from liftline.pipelines.training.looks import save_looks
from tests.campaigns import ROOT, make_table, run_to, table_campaign

ARMS = ["control", "mail"]
FADES = {"week 2": 0.1}
SURVEY = {"scale": ["no", "maybe", "yes"]}


@pytest.fixture
def out(tmp_path):
    """As a release stored it, after one list that proved that 'mail' raises the column 'bought'."""
    return shutil.copytree(ROOT / "tests" / "stored_campaigns" / "version_2", tmp_path / "out" / "test", symlinks=True)


def campaign_with(out, outcome=None, **sections):
    campaign = load_campaign(table_campaign(out.parents[1], **sections))
    if outcome:
        return campaign.model_copy(update={"outcome": campaign.outcome.model_validate(outcome)})
    return campaign


def precedents(out, campaign, arms=ARMS, entries=({},)):
    """`entries` has the changes to the stored ledger entry, for each earlier list."""
    folder, (stored,) = RunFolder(out / "runs" / "next", out.parents[1]), read_ledger(out)
    earlier = [stored.model_dump(mode="json") | {"fades": FADES} | changes for changes in entries]
    folder.write_details("ledger", {"earlier": earlier})
    found = find_precedents(folder, campaign, arms)
    return found.is_first_list(arms[1:]), found.in_use is not None, found.fades


FIRST_LIST, LATER_LIST = True, False
CARRIED_OVER, AFRESH = (LATER_LIST, True, FADES), (FIRST_LIST, False, {})


@pytest.mark.parametrize(
    ("sections", "arms", "expected"),
    [
        ({}, ARMS, CARRIED_OVER),
        ({"policy": {"value": 10, "costs": {"mail": 1}}, "model": {"learner": "two_model"}}, ARMS, CARRIED_OVER),
        ({}, ["Control", "MAIL", "call"], CARRIED_OVER),
        ({"outcome": {"column": "visited"}}, ARMS, AFRESH),
        ({"outcome": {"column": "bought", "goal": "decrease"}}, ARMS, AFRESH),
        ({"experiment": {"control": "mail"}}, ["mail", "control"], AFRESH),
        ({"experiment": {"control": "leaflet"}}, ["leaflet", "mail"], AFRESH),
        ({"experiment": {"control": "control", "control_is": "message"}}, ARMS, AFRESH),
        ({}, ["control", "call"], AFRESH),
    ],
)
def test_only_the_same_claim_builds_on_a_stored_list(out, sections, arms, expected):
    assert precedents(out, campaign_with(out, **sections), arms) == expected


@pytest.mark.parametrize(
    ("proven", "now", "expected"),
    [
        ({"events": ["buy", "renew"]}, {"events": ["renew", "buy"]}, CARRIED_OVER),
        ({"events": ["buy"]}, {"events": ["buy", "renew"]}, AFRESH),
        ({"events": ["buy"]}, {"events": ["buy"], "window_days": 14}, AFRESH),
        ({"events": ["buy"]}, {"events": ["buy"], "measure": "count"}, AFRESH),
        ({"columns": ["a"], "weights": {"a": 1}}, {"columns": ["b"], "weights": {"b": 1}}, AFRESH),
        ({"events": ["buy"], "weights": {"buy": 1}}, {"events": ["buy"], "weights": {"buy": -1}}, AFRESH),
        ({"survey": SURVEY}, {"survey": {"scale": SURVEY["scale"][::-1]}}, AFRESH),
        ({"survey": SURVEY}, {"survey": SURVEY | {"measure": "distance"}}, AFRESH),
        ({"election": "2024"}, {"election": "2026"}, AFRESH),
    ],
)
def test_every_setting_of_the_outcome_is_part_of_the_claim(out, proven, now, expected):
    entry = {"outcome": outcome_settings(campaign_with(out, proven).outcome)}
    assert precedents(out, campaign_with(out, now), entries=[entry]) == expected


def test_a_randomised_test_proves_nothing_but_remembers_the_fades(out):
    assert precedents(out, campaign_with(out), entries=[{"rule": "test"}]) == (FIRST_LIST, False, FADES)


def test_going_back_to_a_proven_outcome_keeps_its_proof_but_not_the_other_outcomes_model(out):
    other = {"outcome": json.dumps({"events": ["visit"]}), "fades": {"week 5": 0.5}}
    assert precedents(out, campaign_with(out), entries=[{}, other]) == (LATER_LIST, False, FADES)


def test_a_list_whose_record_is_gone_proves_nothing(out):
    assert precedents(out, campaign_with(out), entries=[{"name": "deleted"}]) == AFRESH


@pytest.mark.parametrize(("column", "rule"), [("bought", "everyone"), ("visited", "hold")])
def test_modest_evidence_is_enough_only_for_the_outcome_that_was_proven(out, column, rule):
    # 30% against 35% of 1,000 each is 2.4 standard errors, and the two gates ask for 1.96 and over 2.6.
    save_looks(out, Looks(left=0.005))
    table = make_table(2000).drop(columns="bought").assign(arm=np.repeat(ARMS, 1000))
    table[column] = (table.index % 20 < np.repeat([6, 7], 1000)).astype(int)
    campaign = table_campaign(out.parents[1], table, outcome={"column": column})
    assert run_to("evaluate", campaign, "2026-03-08").record.rule == rule


@pytest.mark.slow
def test_a_proven_list_is_not_held_because_a_message_joined(out):
    # 'mail' has 2.15 standard errors. The gate asks for 1.96, or for 2.24 where two messages share its error rate.
    table = make_table(3000).assign(arm=np.repeat([*ARMS, "call"], 1000))
    table["bought"] = (table.index % 200 < np.repeat([60, 69, 60], 1000)).astype(int)
    record = run_to("evaluate", table_campaign(out.parents[1], table), "2026-03-08").record
    assert (record.rule, record.best_arm, record.withheld_messages) == ("everyone", "mail", ["call"])
