"""sources.always: on every list, within its limits, and in no comparison."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.closed_loop import World
from benchmarks.loop_people import COST
from liftline.models.targeting.options import Options
from liftline.pipelines.errors import InputError
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.targeting.always import choose_messages, with_limits_left
from liftline.pipelines.targeting.policy import list_terms
from liftline.pipelines.tools.forget import forget
from liftline.pipelines.tools.rollback import rollback
from tests.campaigns import (
    files_that_mention,
    ids_in,
    make_table,
    raw,
    run_to,
    table_campaign,
    targets,
    training,
    write_campaign,
    write_ids,
)

ALWAYS = {"path": "vips.csv", "id": "id"}


def added_in(folder):
    listed = targets(folder)
    return list(listed["person_id"][listed["reason"] == "always"])


@pytest.fixture(scope="module")
def households(tmp_path_factory):
    """Pairs share a home and an arm. The message harms everybody from 45 up."""
    folder, table = tmp_path_factory.mktemp("always"), make_table(3000, lambda table: 0.6 - 0.9 * (table["age"] >= 45))
    table = table.assign(home=table.index // 2, age=table["age"].where(table.index >= 10, 70))
    table = table[table.index % 2 == 0]
    table = pd.concat([table, table.assign(id=[f"{int(each) + 1:05}" for each in table["id"]])])
    write_ids(folder / "vips.csv", ["1", "00002", "00003", "00004", "00006", "seed@example.org", "gone", "00008"])
    write_ids(folder / "opt_outs.csv", ["00005", "00006"])
    forget(folder / "out" / "test", ["gone"])
    file = table_campaign(
        folder,
        table,
        sources={"always": ALWAYS, "suppress": {"path": "opt_outs.csv", "id": "id"}},
        experiment={"control": "control", "cluster": "home"},
        policy={"unit": "household", "value": 20, "costs": {"mail": 1}, "max_targets": 100, "audience": "age < 70"},
    )
    return run_campaign(file)


def test_they_lead_the_list_unless_their_household_opted_out_or_they_were_forgotten(households):
    listed, record = targets(households.dir), households.record
    assert added_in(households.dir) == list(listed["person_id"][:4]) == ["00001", "00002", "00008", "seed@example.org"]
    assert (record.status, record.targets, record.spend) == ("published", len(listed), pytest.approx(len(listed)))
    assert 95 <= len(listed) <= 100
    assert (record.counts["always"], record.counts["beyond_the_limits"]) == (7, 0)
    drawn = pd.read_parquet(households.dir / "assignments.parquet").query("reason == 'always'")
    assert set(drawn["probability"]) == {1} and set(drawn["listed_as"]) == set(added_in(households.dir))
    assert not ids_in(households.dir, "do_not_contact.csv") & set(drawn["person_id"])


def test_they_are_not_learnt_from(households):
    assert {f"{number:05}" for number in range(10)} & set(training(households)["person_id"]) == {
        *("00000", "00005", "00007", "00009")
    }


def test_each_gets_the_best_message_that_has_room_and_the_limits_hold(households):
    policy = {"value": 20, "costs": {"a": 1, "b": 2}, "budget": 10, "max_targets": 6, "max_per_arm": {"b": 1}}
    record = households.record.changed(arms=["control", "a", "b"], policy=type(households.record.policy)(**policy))
    terms = replace(list_terms(record, clustered=False), arm_for_everyone=None)
    options = Options(np.array([[1, 2], [1, 5], [-1, -2.0]]), np.tile([1.0, 2], (3, 1)), np.ones(3))
    chosen = choose_messages(terms, options, np.zeros(3))
    assert list(chosen) == [0, 1, 0]
    assert list(with_limits_left(terms, options.total_usage(chosen)).policy.limits) == [6, 3, np.inf, 0]

    all_b = choose_messages(replace(terms, always_arm="B"), options, np.zeros(3))
    for usage, limit in (
        (options.total_usage(all_b), "max_per_arm"),
        ([6, 6, 6, 0], "max_t"),
        ([10, 5, 5, 0], "budget"),
    ):
        with pytest.raises(InputError, match=f"policy.{limit}"):
            with_limits_left(terms, np.array(usage))
    with pytest.raises(InputError, match="cannot send"):
        choose_messages(replace(terms, always_arm="control"), options, np.zeros(3))


def test_ids_of_another_kind_wait_for_a_person_and_an_ambiguous_one_is_refused(tmp_path):
    table = pd.DataFrame({"id": ["07", "007", "8"], "arm": ["control", "mail", "mail"], "bought": [0, 1, 0]})
    file = table_campaign(tmp_path, table, sources={"always": ALWAYS})
    write_ids(tmp_path / "vips.csv", ["a@example.org"])
    run = run_to("ingest", file)
    assert "None of the ids in sources.always" in run.record.doubts[0]
    assert raw(run, "records")["in_audience"].sum() == 4
    write_ids(tmp_path / "vips.csv", ["7"])
    with pytest.raises(InputError, match="'7' could be any of several people"):
        run_to("ingest", file)


@pytest.mark.parametrize("people", [None, {}, {"time": "since"}])
def test_somebody_unknown_joins_any_audience_of_a_log(tmp_path, people):
    (tmp_path / "sends.csv").write_text("id,at,arm,bought\na,2026-03-02,control,0\nb,2026-03-02,mail,1\n")
    (tmp_path / "people.csv").write_text("id,since,age\na,2026-01-01,30\nb,2026-01-02,40\n")
    write_ids(tmp_path / "vips.csv", ["a", "seed"])
    sources = {"exposures": {"path": "sends.csv", "id": "id", "time": "at", "arm": "arm"}, "always": ALWAYS}
    if people is not None:
        sources["people"] = {"path": "people.csv", "id": "id"} | people
    file = write_campaign(tmp_path, sources=sources, experiment={"control": "control"}, outcome={"column": "bought"})
    run = run_to("ingest", file)
    assert set(raw(run, "records").query("in_audience").merge(raw(run, "people"))["person_id"]) == {"a", "b", "seed"}


@pytest.mark.slow
def test_their_sends_stay_out_of_every_comparison_when_the_file_changes(tmp_path):
    world = World(tmp_path, size=6000, strength=3, policy={"frequency_cap": {"contacts": 2, "days": 7}})
    settings = json.loads((file := tmp_path / "campaign.yml").read_text())
    file.write_text(json.dumps(settings | {"sources": settings["sources"] | {"always": ALWAYS}}))
    free = world.people.index.difference(world.opted_out)
    first, later, capped = list(free[:200]), list(free[200:300]), free[300]
    write_ids(tmp_path / "vips.csv", [*first, capped, "seed"])
    by_hand = pd.DataFrame({"id": [*first[:50], capped, capped], "arm": "coupon", "batch": "vips"})
    by_hand.assign(at=["2026-01-08"] * 51 + ["2026-01-09"]).to_csv(tmp_path / "sends/vips.csv", index=False)
    one = world.run(1)
    added = added_in(one.dir)
    assert "seed" in added and capped not in added and set(first[50:]) < set(added)
    assert one.record.spend == COST * one.record.targets <= world.budget
    world.log((sent := world.published(1))[["id", "arm"]], 1)
    world.live(1, sent["id"])

    write_ids(tmp_path / "vips.csv", later)
    two = world.run(2)
    assert sorted(added_in(two.dir)) == later
    assert [wave.wave for wave in two.record.waves] == ["pilot", one.record.wave]
    assert two.record.waves[0].people == one.record.waves[0].people
    learnt = training(two).groupby("wave")["person_id"].agg(set)
    assert not (learnt["pilot"] | learnt[one.record.wave]) & set(added) and set(later) < learnt[one.record.wave]
    (matched,), account = two.record.sent_lists, two.record.accounts[-1]
    assert (matched.sent, matched.held_out_contacted, matched.others_contacted) == (len(sent), 0, 0)
    assert (account.contacted, account.contacted_always, account.spend) == (len(sent), len(added), COST * len(sent))
    assert account.extra_spend == COST * (len(sent) - len(added))
    assert "seed" in ids_in(two.dir, "removals.csv")

    write_ids(tmp_path / "opt_outs.csv", [*world.opted_out, added[0]])
    assert added_in(rollback(file, valid_until="2030-01-01").dir) == added[1:]
    forget(two.out, ["seed"])
    assert not files_that_mention(two.out / "state" / "ledger", "seed")
