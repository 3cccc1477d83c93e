"""Who may be contacted when campaigns share their customers: one with logs, one from a table, and a broken one."""

import json
import shutil
from datetime import timedelta

import pandas as pd
import pytest

from liftline.pipelines import runner
from liftline.pipelines.cli.main import main
from liftline.pipelines.config.campaign import read_yaml
from liftline.pipelines.config.programme import load_members, load_programme
from liftline.pipelines.core.database import connect
from liftline.pipelines.engines.opening import open_engine
from liftline.pipelines.errors import InputError
from liftline.pipelines.programme.holdout import measure_holdout
from liftline.pipelines.programme.runner import ProgrammeRun, publish_lists, run_programme
from liftline.pipelines.store.ledger import assignments_of, read_ledger
from liftline.pipelines.store.programme import ProgrammeFolder, programme_of
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.programme import Occasion, budget_left, in_holdout, programme_bars
from liftline.pipelines.tools.programme import explain_in_programme
from liftline.pipelines.tools.rollback import rollback
from tests.campaigns import END, ids_in, logs_campaign, make_table, table_campaign, write_ids

BUDGET, NAMES = 900, ("demo", "mail")
AS_OF = END.tz_localize("UTC").to_pydatetime()
VIPS = [f"{number:06}" for number in range(1, 41)]


def edit(file, **sections):
    file.write_text(json.dumps(read_yaml(file) | sections))


def write_programme(home):
    promo = logs_campaign(home).rename(home / "promo.yml")
    edit(promo, policy={"value": 40, "costs": {"coupon": 1.5}})
    table = make_table(3000).assign(id=[f"{number:06}" for number in range(1, 3001)])
    write_ids(home / "vips.csv", VIPS)
    settings = {"policy": {"value": 40, "costs": {"mail": 1}}, "publish": {"valid_days": 3650}}
    always = {"always": {"path": "vips.csv", "id": "id"}}
    table_campaign(home, table, sources=always, name="mail", **settings).rename(home / "mail.yml")
    (home / "torn.yml").write_text("name: [")
    limits = {"frequency_cap": {"contacts": 2, "days": 7}, "holdout": 0.1, "budget": BUDGET}
    (home / "crm.yml").write_text(
        json.dumps({"name": "crm", "campaigns": ["torn.yml", "promo.yml", "mail.yml"]} | limits)
    )
    return home / "crm.yml"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return run_programme(write_programme(tmp_path_factory.mktemp("programme")), str(END.date()))


@pytest.fixture
def home(first, tmp_path):
    return shutil.copytree(first.home, tmp_path / "copy", symlinks=True)


def drawn(home, name):
    out = home / "out" / name
    return pd.read_parquet(assignments_of(out, read_ledger(out)[-1].name)).set_index("person_id")


def picked(home, name):
    return set(drawn(home, name).query("reason != 'not targeted'").index)


def listed(home, name):
    return ids_in(home / "out" / name / "latest")


def standing_holdout(home):
    with connect() as con:
        everybody = "(select printf('%06d', range) as person_id from range(1, 3001))"
        return set(
            con.execute(f"from {everybody} where {in_holdout(load_programme(home / 'crm.yml'))}").df()["person_id"]
        )


def run_of(home, first, name):
    return Run.open(home / "out" / name / "runs" / first.record.run_id)


def test_nobody_is_in_two_draws_and_the_lists_share_the_budget(first):
    records, home = first.campaigns, first.home
    assert {name: record.status for name, record in records.items()} == dict.fromkeys(NAMES, "published")
    assert "not valid YAML" in first.record.campaigns[0].problem
    assert not set(drawn(home, "demo").index) & set(drawn(home, "mail").index)
    assert min(record.targets for record in records.values()) > 100
    assert 0.98 * BUDGET < sum(record.spend for record in records.values()) <= BUDGET


def test_the_standing_holdout_is_in_no_draw_but_for_those_added_by_hand(first):
    held_out = standing_holdout(first.home)
    assert 250 < len(held_out) < 350 and held_out & set(VIPS)
    assert held_out & {*drawn(first.home, "demo").index, *drawn(first.home, "mail").index} == held_out & set(VIPS)
    assert set(VIPS) <= listed(first.home, "mail")


def barred_next_week(home, days, contacts=1):
    edit(home / "crm.yml", frequency_cap={"contacts": contacts, "days": 7})
    start = AS_OF + timedelta(days=days)
    occasion = Occasion(start, start + timedelta(days=7), "later", "later", NAMES)
    with connect() as con:
        bars = programme_bars(con, connect, ProgrammeFolder.open(home / "crm.yml"), occasion)
        return set(con.execute(f"from {bars.capped}").df()["person_id"])


def send(home, ids, hours=9):
    rows = {"user_id": sorted(ids), "sent_at": END + timedelta(hours=hours), "variant": "coupon", "batch": "x"}
    pd.DataFrame(rows).to_csv(home / "sends.csv", mode="a", header=False, index=False)


def test_the_cap_counts_every_campaign_and_a_holdout_as_if_contacted(home):
    send(home, listed(home, "demo"))
    # The table's campaign has no log, and so may have sent its list on any day.
    assert barred_next_week(home, 7) == picked(home, "demo") | picked(home, "mail")
    assert barred_next_week(home, 8) == picked(home, "mail")
    twice = sorted(listed(home, "mail"))[:5]
    send(home, twice, hours=30)
    assert barred_next_week(home, 7, contacts=2) == set(twice)


@pytest.mark.parametrize("damaged", ["sends.csv", "promo.yml"])
def test_a_broken_campaigns_lists_still_count_against_the_cap(home, damaged):
    (home / damaged).write_text("name: [")
    assert barred_next_week(home, 8) == picked(home, "demo") | picked(home, "mail")


def test_a_campaign_on_its_own_keeps_clear_of_the_others_and_within_what_they_left(home, first):
    (run := run_of(home, first, "demo")).dir.joinpath("details/allotment.json").unlink()
    runner.run_step(run, "publish")
    assert run.record.status == "published" and run.record.programme.run_id is None
    assert not set(drawn(home, "demo").index) & (set(drawn(home, "mail").index) | standing_holdout(home))
    assert run.record.spend + first.campaigns["mail"].spend <= BUDGET


def waiting_list(home, first, name):
    folder = run_of(home, first, name).dir
    settings = json.loads((folder / "campaign.json").read_text())
    (folder / "campaign.json").write_text(json.dumps(settings | {"publish": settings["publish"] | {"approval": True}}))
    runner.run_step(waiting := Run.open(folder), "publish")
    return waiting


def test_approval_is_refused_when_another_campaigns_ledger_was_damaged_after_the_request(home, first):
    waiting = waiting_list(home, first, "mail")
    out = home / "out" / "demo"
    assignments_of(out, read_ledger(out)[-1].name).write_text("torn")
    with pytest.raises(InputError, match="may hold people who are on the live list of 'demo'"):
        runner.approve(waiting, "somebody")
    assert Run.open(waiting.dir).record.status == "awaiting_approval"


def test_approval_and_rollback_leave_out_whom_the_programme_has_barred_since(home, first):
    waiting = waiting_list(home, first, "mail")
    edit(home / "crm.yml", budget=first.campaigns["demo"].spend + 10)
    with pytest.raises(InputError, match=r"left only 10\.00 of its budget"):
        runner.approve(waiting, "somebody")

    edit(home / "crm.yml", budget=BUDGET, holdout=0.4)
    before, barred = {name: listed(home, name) for name in NAMES}, standing_holdout(home) - set(VIPS)
    runner.approve(waiting, "somebody")
    rollback(home / "promo.yml", first.record.run_id)
    for name in NAMES:
        assert before[name] & barred and listed(home, name) == before[name] - barred


def test_a_list_that_waits_for_approval_keeps_its_people_and_its_budget(home, first):
    (home / "out" / "mail" / "latest").unlink()
    waiting = run_of(home, first, "mail")
    (waiting.dir / "run.json").write_text(waiting.record.changed(status="awaiting_approval").to_json())
    programme = ProgrammeFolder.open(home / "crm.yml")
    occasion = Occasion(AS_OF, None, waiting.record.wave, first.record.round, ["demo"], is_drawing=True)
    with connect() as con:
        barred = con.execute(f"from {programme_bars(con, connect, programme, occasion).in_other_campaign}").df()
    assert set(barred["person_id"]) == set(drawn(home, "mail").index)
    assert budget_left(programme, occasion) == BUDGET - waiting.record.spend


def test_a_damaged_programme_file_stops_its_campaigns_and_leaving_it_does_not(home):
    edit(home / "crm.yml", campaigns=["mail.yml"])
    assert programme_of(home / "out" / "demo", home) is None
    (home / "crm.yml").write_text("name: crm\ncampaigns: [")
    with pytest.raises(InputError, match=r"crm\.yml is not valid YAML"):
        programme_of(home / "out" / "demo", home)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"name": "demo"}, "is taken"),
        ({"timezone": "Asia/Tokyo"}, "one 'timezone'"),
        ({"policy": {}}, "compared by profit"),
        ({"experiment": {"control": "control", "control_is": "message"}}, "control is a message"),
    ],
)
def test_a_campaign_that_cannot_be_weighed_against_the_rest_is_named(home, change, problem):
    edit(home / "mail.yml", **change)
    _, promo, mail = load_members(home / "crm.yml", load_programme(home / "crm.yml"))
    assert promo.problem is None and problem in mail.problem


def test_allotting_again_changes_no_list_that_is_out(home, first):
    before = [(home / "out" / name / "latest").resolve() for name in NAMES]
    publish_lists(ProgrammeRun.open(home / first.dir.relative_to(first.home)))
    assert [(home / "out" / name / "latest").resolve() for name in NAMES] == before


def test_a_side_experiment_keeps_clear_of_lists_holdouts_and_opt_outs(home, monkeypatch, capsys):
    monkeypatch.chdir(home)
    (home / "stop.csv").write_text("Customer Number\n" + "\n".join(map(str, range(100, 200))))
    edit(
        home / "promo.yml",
        sources=read_yaml(home / "promo.yml")["sources"] | {"suppress": {"path": "stop.csv", "id": "Customer Number"}},
    )
    options = "--id user_id --split holdout=0.5 mail=0.5 --control holdout --send-at 2026-03-25"
    assert main(["assign", "people.csv", *options.split()]) == 0
    barred = picked(home, "demo") | picked(home, "mail") | standing_holdout(home) | {f"{n:06}" for n in range(100, 200)}
    assert ids_in(home / "pilot", "exposures.csv") == ids_in(home, "people.csv", "user_id") - barred
    assert "Left out 100 people who have opted out" in capsys.readouterr().out


def test_explain_names_the_campaign_that_won_and_the_commands_take_the_programme(first, capsys):
    person = drawn(first.home, "demo").query("reason == 'holdout'").index[0]
    found = explain_in_programme(file := first.home / "crm.yml", person)
    assert (found.listed, found.given_to) == (False, "demo")
    assert [each.reason for each in found.campaigns] == ["held_out", "other_campaign"]
    assert "gave them to 'demo'" in found.campaigns[1].why
    assert main(["runs", str(file), "--json"]) == 0
    (printed,) = json.loads(capsys.readouterr().out)
    assert [each["run"] and each["run"]["status"] for each in printed["campaigns"]] == [None, "published", "published"]
    assert main(["rollback", str(file)]) == 2 and "is a programme" in capsys.readouterr().err


@pytest.mark.slow
def test_a_second_run_gives_the_same_lists_and_the_status_of_the_broken_campaign(home, capsys):
    before = [(home / "out" / name / "latest" / "targets.csv").read_bytes() for name in NAMES]
    assert main(["run", str(home / "crm.yml"), "--as-of", str(END.date())]) == 2
    assert [(home / "out" / name / "latest" / "targets.csv").read_bytes() for name in NAMES] == before
    assert "torn.yml: Rejected" in capsys.readouterr().out


def test_the_holdout_counts_late_events_and_keeps_a_week_that_has_left_the_export(home, first):
    programme, run = ProgrammeFolder.open(home / "crm.yml"), run_of(home, first, "demo")
    run.record = run.record.changed(cutoff=(later := AS_OF + timedelta(days=7)))
    record = first.record.model_copy(update={"as_of": later, "round": "later"})
    earlier, held_out = pd.read_parquet(home / "events.parquet"), standing_holdout(home)
    everybody = sorted(ids_in(home, "people.csv", "user_id"))

    def added(buyers, history=earlier):
        orders = pd.DataFrame({"user_id": buyers, "ts": END + timedelta(days=1), "action": "purchase", "amount": 1.0})
        pd.concat([history, orders]).to_parquet(home / "events.parquet")
        with open_engine(run.campaign, run.folder) as engine:
            (result,) = measure_holdout(programme, record, [(run, engine)])
        return result.added

    with_no_effect = added(everybody[::5])
    assert with_no_effect.low < 0 < with_no_effect.high
    persuaded = [person for person in everybody[1::5] if person not in held_out]
    with_effect = added(everybody[::5] + persuaded)
    assert 0 < with_effect.low < len(persuaded) < with_effect.high
    assert added(everybody[:1], history=earlier[:0]) == with_effect
