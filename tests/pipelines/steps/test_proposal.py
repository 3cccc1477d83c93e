"""A held run's experiment: nothing goes out without consent, and its approval obeys the rules for any list."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.closed_loop import World
from liftline.pipelines.cli.summary import of_run
from liftline.pipelines.errors import InputError
from liftline.pipelines.programme.runner import run_programme
from liftline.pipelines.report.decision import approval_question
from liftline.pipelines.runner import approve, decline, run_campaign
from liftline.pipelines.store.folder import LIST_FILES
from liftline.pipelines.store.ledger import assignments_of, read_assignments
from liftline.pipelines.store.record import read_record
from liftline.pipelines.store.run import Run
from liftline.pipelines.tools.explain import explain
from liftline.pipelines.tools.forget import forget
from liftline.pipelines.tools.what_if import what_if
from tests.campaigns import copy_of, files_that_mention, make_table, table_campaign, targets, training, write_ids

POLICY = {"value": 20, "costs": {"mail": 0.5}, "budget": 200}


def unproven_table():
    return make_table(1500, effect=lambda table: 0.04)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("held")
    write_ids(folder / "stop.csv", ["00001"])
    sources = {"suppress": {"path": "stop.csv", "id": "id"}}
    return run_campaign(table_campaign(folder, unproven_table(), sources=sources, policy=POLICY))


@pytest.fixture
def held(first_run, tmp_path):
    return copy_of(first_run, tmp_path)


def has_no_list(run):
    is_held = read_record(run.dir).status == "held"
    return is_held and not (run.out / "latest").exists() and not any((run.dir / name).exists() for name in LIST_FILES)


def proposed_people(run):
    return list(pd.read_parquet(run.dir / "proposal.parquet").query("arm == 'mail'")["person_id"])


def test_a_held_run_proposes_within_its_limits_and_has_no_list(held):
    record, proposal = held.record, held.record.proposal
    assert has_no_list(held) and (record.targets, record.spend, record.valid_until) == (0, None, None)
    assert (proposal.targets, proposal.spend, len(proposed_people(held))) == (400, 200, 400)
    assert proposal.worst_loss == -proposal.expected_gain.low > 0
    assert approval_question(record) == "test is held: send an experiment to 400 people, for 200.00?"
    for said in (of_run(held), (held.dir / "report.html").read_text()):
        assert all(words in said for words in ("Proposed experiment", "This list costs 200.00", "likely worst loss"))
    assert f"liftline approve <campaign file> {record.run_id}" in of_run(held)


def test_approval_sends_the_draw_less_those_who_have_since_opted_out_or_were_forgotten(held):
    opted_out, forgotten, *others = proposed_people(held)
    write_ids(held.home / "stop.csv", ["00001", opted_out])
    forget(held.out, [forgotten])
    assert not files_that_mention(held.out, f"\n{forgotten},", f",{forgotten},")
    approve(held, "ann")
    record = held.record
    assert (record.status, record.rule, record.approved_by, record.can_be_approved) == (
        "published",
        "test",
        "ann",
        False,
    )
    assert set(targets(held.out / "latest")["person_id"]) == set(others)
    drawn = pd.read_parquet(assignments_of(held.out, record.ledger_entry))
    assert "00001" not in set(drawn["person_id"]) and set(drawn["probability_mail"]) == {400 / 1499}
    assert (record.spend, record.counts["withdrawn"]) == (199, 2)
    assert all(words in of_run(held) for words in ("'mail' to 398", "costs 199.00", "2 people were", "Controls: 1,099"))
    assert explain(held.home / "campaign.yml", others[0]).reason == "tested"


@pytest.mark.parametrize(
    ("today", "refusal"),
    [
        ({"budget": 50}, "200 of policy.budget, which is now 50"),
        ({"max_per_arm": {"Mail": 0}}, "400 of policy.max_per_arm.Mail"),
        ({"audience": "age > 30"}, "outside today's"),
    ],
)
def test_approval_keeps_to_todays_limits(held, today, refusal):
    table_campaign(held.home, policy=POLICY | today)
    with pytest.raises(InputError, match=refusal):
        approve(held, "ann")
    assert has_no_list(held)


def test_a_damaged_draw_is_refused(held):
    (held.dir / "proposal.parquet").write_bytes((held.dir / "proposal.parquet").read_bytes()[:999])
    with pytest.raises(InputError, match="damaged or was edited"):
        approve(held, "ann")


@pytest.mark.parametrize("ending", ["expired", "declined"])
def test_an_experiment_that_expired_or_was_declined_is_never_sent(held, ending):
    if ending == "expired":
        expired = held.record.proposal.changed(valid_until=datetime.now(UTC) - timedelta(minutes=1))
        (held.dir / "run.json").write_text(held.record.changed(proposal=expired).to_json())
    else:
        decline(held, "Bo declined it.")
    with pytest.raises(InputError, match="expired before" if ending == "expired" else "not waiting"):
        approve(held, "ann")
    assert has_no_list(held)


@pytest.mark.slow
def test_an_experiment_never_replaces_a_newer_list(held):
    make_table().to_csv(held.home / "table.csv", index=False)
    newer = run_campaign(held.home / "campaign.yml")
    approve(held, "ann")
    assert (held.record.status, read_record(held.out / "latest").run_id) == ("backfill", newer.record.run_id)


@pytest.mark.slow
def test_a_draft_shows_its_experiment_but_nobody_can_send_it(held):
    draft = run_campaign(held.home / "campaign.yml", publish=False)
    assert (draft.record.proposal.targets, draft.record.can_be_approved) == (400, False)


@pytest.mark.slow
def test_approval_shows_doubts_about_the_opt_outs_first(held):
    write_ids(held.home / "stop.csv", [f"{number:05}" for number in range(300)])
    approve(run_campaign(held.home / "campaign.yml"), "ann")
    write_ids(held.home / "stop.csv", ["00001"])
    run = run_campaign(held.home / "campaign.yml")
    assert run.record.status == "held" and "no longer in sources.suppress" in of_run(run).partition("Proposed")[0]


@pytest.mark.slow
def test_a_table_is_told_how_to_bring_the_results_back_and_that_works(held):
    assert "as a new wave" in of_run(held)
    approve(held, "ann")
    first, drawn = unproven_table().assign(wave="pilot", p=0.5), read_assignments(held.dir)
    second = first.drop(columns=["arm", "p"]).merge(drawn, left_on="id", right_on="person_id")
    bought = np.random.default_rng(1).random(len(second)) < 0.3 + 0.2 * (second["arm"] == "mail")
    second = second.assign(wave="test", p=second["probability"], bought=bought.astype(int))[list(first)]
    campaign = table_campaign(
        held.home, pd.concat([first, second]), {"wave": "wave", "probability": "p"}, policy=POLICY
    )
    record = run_campaign(campaign, publish=False).record
    assert [wave.used for wave in record.waves] == [True, True] and record.rule != "hold"


@pytest.mark.slow
def test_an_unattended_experiment_is_aimed_and_learnt_from_with_its_true_chances(tmp_path):
    world = World(tmp_path, size=8000, pilot=1500, seed=1, policy={"test_if_held": 1200})
    world.configure(policy=world.terms | {"value": 25})
    run = world.run(1)
    listed, drawn = world.published(1), read_assignments(run.dir).set_index("person_id")
    assert (run.record.rule, len(listed)) == ("test", run.record.proposal.targets) and len(listed) <= 1200
    chance = drawn["probability_coupon"]
    assert chance.sum() == pytest.approx(len(listed)) and 0 < chance.min() < chance.max() / 1.5
    assert world.uplift(1)[listed["id"]].mean() > 1.1 * world.uplift(1).mean()
    assert what_if(tmp_path / "campaign.yml", budget=world.budget + 1).targets == len(listed)

    world.log(listed[["id", "arm"]], 1)
    world.live(1, listed["id"])
    rows = training(later := world.run(2)).query("wave == @run.record.wave").set_index("person_id")
    assert rows[["arm", "probability"]].equals(drawn[["arm", "probability"]])
    assert all(wave.used for wave in later.record.waves)


@pytest.mark.slow
def test_no_second_experiment_goes_out_while_the_first_waits_for_its_outcomes(tmp_path):
    world = World(tmp_path, size=4000, pilot=300, seed=2, policy={"test_if_held": 500})
    assert world.run(1).record.proposal.lists_needed > 1
    listed = world.published(1)
    world.live(1, listed["id"])
    for is_logged in (False, True):
        if is_logged:
            world.log(listed[["id", "arm"]], 1)
        record = run_campaign(tmp_path / "campaign.yml", "2026-01-14").record
        assert (record.status, record.why_no_proposal) == ("held", "outcomes_pending")


@pytest.mark.slow
def test_households_and_a_crms_files_come_through_approval(tmp_path):
    homes = make_table(900, effect=lambda table: 0.04).drop(columns="id")
    table = homes.loc[np.repeat(homes.index, 1 + homes.index % 2)].reset_index(names="home")
    table = table.assign(id=[f"{number:05}" for number in table.index], mail=lambda rows: rows["id"] + "@example.org")
    write_ids(tmp_path / "stop.csv", ["00001"])
    campaign = table_campaign(
        tmp_path,
        table,
        sources={"suppress": {"path": "stop.csv", "id": "id"}},
        experiment={"control": "control", "cluster": "home"},
        policy=POLICY | {"unit": "household"},
        publish={"formats": ["klaviyo"], "contacts": {"email": "mail"}},
    )
    run = run_campaign(campaign)
    drawn = pd.read_parquet(run.dir / "proposal.parquet").query("arm == 'mail' and listed_as != person_id").iloc[0]
    write_ids(tmp_path / "stop.csv", ["00001", drawn["person_id"]])
    proposed = run.record.proposal.targets
    approve(run, "ann")
    listed, sent = targets(run.out / "latest"), pd.concat(map(pd.read_csv, run.out.glob("latest/crm/*/send/*.csv")))
    assert len(listed) == len(sent) == proposed - 1 and listed["household"].is_unique
    assert drawn["listed_as"] not in set(listed["person_id"])


@pytest.mark.slow
def test_in_a_programme_an_experiment_takes_only_the_people_and_money_that_are_left(tmp_path):
    for name, table in (("proven", make_table()), ("unproven", make_table(effect=lambda table: 0.03))):
        settings = {"source": {"path": f"{name}.csv"}, "policy": {"value": 20, "costs": {"mail": 0.5}}}
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        table_campaign(tmp_path, name=name, **settings).rename(tmp_path / f"{name}.yml")
    programme = {"name": "crm", "campaigns": ["unproven.yml", "proven.yml"], "budget": 1600}
    (tmp_path / "crm.yml").write_text(json.dumps(programme))
    records = run_programme(tmp_path / "crm.yml").campaigns
    run = Run.open(Path(records["unproven"].dir), tmp_path)
    assert has_no_list(run) and 0 < run.record.proposal.spend <= 1600 - records["proven"].spend

    (tmp_path / "crm.yml").write_text(json.dumps(programme | {"budget": records["proven"].spend + 1}))
    with pytest.raises(InputError, match="of its budget"):
        approve(run, "ann")
    assert has_no_list(run) and run.record.can_be_approved

    (tmp_path / "crm.yml").write_text(json.dumps(programme))
    approve(run, "ann")
    ours, theirs = (set(read_assignments(Path(record.dir))["person_id"]) for record in records.values())
    assert run.record.status == "published" and ours.isdisjoint(theirs)
