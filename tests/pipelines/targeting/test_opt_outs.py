"""Who must not be contacted: opt-outs, however their file is damaged, and the frequency cap."""

import json

import pandas as pd
import pytest

from liftline.pipelines.cli.main import main
from liftline.pipelines.config.policy import Policy
from liftline.pipelines.core.database import connect, first_row
from liftline.pipelines.errors import InputError
from liftline.pipelines.published import load_model
from liftline.pipelines.publishing.amending import withdraw
from liftline.pipelines.report.findings import withdrawals
from liftline.pipelines.runner import approve, run_campaign, start_run, take_off_opt_outs
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.lists import SentList
from liftline.pipelines.store.opt_outs import settle_opt_outs
from liftline.pipelines.targeting.eligibility import Bars, NewlyBarred, barred_since, review_sends
from liftline.pipelines.targeting.opt_outs import read_opt_outs, review_opt_outs
from liftline.pipelines.tools.rollback import rollback
from tests.campaigns import (
    END,
    copy_of,
    ids_in,
    logs_campaign,
    make_table,
    publish_again,
    snapshot,
    table_campaign,
    write_ids,
)

SUPPRESS = {"suppress": {"path": "stop.csv", "id": "id"}}
EVERYBODY = [f"C{700_000 + number}" for number in range(3000)]
OPTED_OUT = EVERYBODY[::5]
DAMAGED = {
    "only its header": [],
    "its first half": OPTED_OUT[:300],
    "its last twentieth lost": OPTED_OUT[:570],
    "ids that match nobody": [each[1:] for each in OPTED_OUT],
    "as many other people": EVERYBODY[1::5],
}


def emails(ids):
    return [f"{each.lower()}@example.org" for each in ids]


def read_week(folder, day, ids, publish=True, name="test"):
    """The number of ids in force for that day's list, and the doubts about it."""
    run = start_run(table_campaign(folder, name=name, sources=SUPPRESS))
    write_ids(folder / "stop.csv", ids)
    with connect() as con:
        con.register("audience", pd.DataFrame({"person_id": EVERYBODY}))
        opt_outs = read_opt_outs(con, run.campaign, run.folder)
        review = review_opt_outs(con, opt_outs, "audience", wave := f"list-2026-03-{day:02}")
        (in_force,) = first_row(con, f"select count(*) from {opt_outs.in_force(review.reading, wave)}")
    if publish:
        settle_opt_outs(run.out, review.reading, wave)
    return in_force, " ".join(review.doubts)


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_file_is_doubted_until_it_is_corrected_or_approved(tmp_path, damage):
    assert read_week(tmp_path, 1, OPTED_OUT) == (600, "")
    for day in (8, 15):
        assert (
            "of the 600 people who had opted out are no longer" in read_week(tmp_path, day, DAMAGED[damage], False)[1]
        )
    assert "no longer" in read_week(tmp_path, 15, DAMAGED[damage], False, name="renamed")[1]
    read_week(tmp_path, 15, DAMAGED[damage])
    assert read_week(tmp_path, 22, DAMAGED[damage]) == (len(DAMAGED[damage]), "")


def test_a_few_who_resubscribe_need_nobody_and_are_back_after_one_list(tmp_path):
    weeks = [(1, OPTED_OUT), (8, OPTED_OUT[8:]), (8, OPTED_OUT[8:]), (15, OPTED_OUT[8:]), (22, OPTED_OUT[7:])]
    assert [read_week(tmp_path, *week) for week in weeks] == [(600, ""), (600, ""), (600, ""), (592, ""), (593, "")]


def test_another_spelling_of_the_same_ids_is_no_damage(tmp_path):
    read_week(tmp_path, 1, OPTED_OUT)
    assert read_week(tmp_path, 8, [each.lower() for each in OPTED_OUT])[1] == ""


def test_ids_that_match_nobody_are_doubted_unless_that_is_normal(tmp_path):
    strangers = DAMAGED["ids that match nobody"]
    assert read_week(tmp_path / "empty", 1, []) == (0, "")
    for publish in (False, True):
        assert "None of the 300 ids" in read_week(tmp_path, 1, strangers[:300], publish)[1]
    assert read_week(tmp_path, 8, strangers)[1] == ""
    read_week(tmp_path / "appended", 1, OPTED_OUT[:300])
    assert "None of the 20 new ids" in read_week(tmp_path / "appended", 8, OPTED_OUT[:300] + strangers[-20:])[1]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opt_outs")
    write_ids(folder / "stop.csv", OPTED_OUT)
    publish = {"formats": ["parquet", "braze", "mailchimp"], "contacts": {"braze_external_id": "id", "email": "email"}}
    table = make_table(3000).assign(id=EVERYBODY, email=emails(EVERYBODY))
    return run_campaign(table_campaign(folder, table, sources=SUPPRESS, publish=publish))


def test_a_doubted_list_waits_and_only_approval_lists_those_who_left_the_file(published, tmp_path):
    run = copy_of(published, tmp_path)
    before = snapshot(run.out)
    write_ids(tmp_path / "stop.csv", OPTED_OUT[:300])
    record = publish_again(run)
    assert (record.status, "300 of the 600" in record.reason, snapshot(run.out)) == ("awaiting_approval", True, before)
    assert not ids_in(rollback(tmp_path / "campaign.yml", run.record.run_id).dir) & set(OPTED_OUT)

    reviewed = ids_in(run.dir)
    write_ids(tmp_path / "stop.csv", OPTED_OUT[:450])
    for name in ("targets.csv", "crm/braze/send/list_1.csv"):
        written = (run.dir / name).read_bytes()
        (run.dir / name).write_bytes(written + b"stranger\n")
        with pytest.raises(InputError, match=f"{name}' of run .* changed after the list was written"):
            approve(run, "somebody")
        (run.dir / name).write_bytes(written)
    approve(run, "somebody")
    assert ids_in(run.out / "latest") == reviewed - set(OPTED_OUT[:450]) > reviewed - set(OPTED_OUT)
    assert publish_again(run).status == "published"


def test_a_renamed_campaign_with_a_new_export_keeps_its_opt_outs_and_removes_its_old_members(published, tmp_path):
    listed = ids_in(copy_of(published, tmp_path).dir)
    (tmp_path / "table.csv").rename(tmp_path / "march.csv")
    write_ids(tmp_path / "stop.csv", [])
    run = run_campaign(table_campaign(tmp_path, source={"path": "march.csv"}, name="renamed", sources=SUPPRESS))
    assert (run.record.status, "600 of the 600" in run.record.reason) == ("awaiting_approval", True)
    assert ids_in(run.dir, "removals.csv") == listed - ids_in(run.dir) != set()


def test_a_list_that_only_counted_its_opt_outs_is_compared_by_that_count(published, tmp_path):
    run = copy_of(published, tmp_path)
    (run.out / "state" / "opt_outs.parquet").unlink()
    (run.out / "latest" / "run.json").write_text(live_record(run.out).changed(opt_outs=None).to_json())
    write_ids(tmp_path / "stop.csv", OPTED_OUT[:300])
    assert (publish_again(run).status, "300 of the 600" in run.record.reason) == ("awaiting_approval", True)
    write_ids(tmp_path / "stop.csv", OPTED_OUT)
    assert publish_again(run).status == "published"


@pytest.mark.parametrize(("table", "status"), [(make_table(3000, effect=lambda table: 0), 4), (make_table(0), 2)])
def test_a_run_that_publishes_nothing_takes_opt_outs_off_the_live_list(published, tmp_path, capsys, table, status):
    run = copy_of(published, tmp_path)
    listed, latest = ids_in(run.dir), run.out / "latest"
    leaving = set(sorted(listed)[:200])
    write_ids(tmp_path / "stop.csv", [*OPTED_OUT, *leaving])
    ids = EVERYBODY[: len(table)]
    table.assign(id=ids, email=emails(ids)).to_csv(tmp_path / "table.csv", index=False)
    assert main(["run", str(tmp_path / "campaign.yml")]) == status
    assert "200 people who opted out or were forgotten were taken off the latest list" in capsys.readouterr().out
    assert ids_in(latest) == ids_in(latest, "crm/braze/send/*.csv", "external_id") == listed - leaving
    assert ids_in(latest, "removals.csv") == ids_in(latest, "crm/braze/remove/*.csv", "external_id") == leaving
    assert set(pd.read_parquet(latest / "targets.parquet")["person_id"]) == listed - leaving
    manifest = json.loads((latest / "manifest.json").read_bytes())
    assert manifest["targets"] == live_record(run.out).targets == len(listed) - 200
    assert ids_in(run.dir) == listed


@pytest.mark.parametrize("name", ["targets.csv", "crm/mailchimp/send/mail_1.csv"])
def test_a_live_list_that_was_cut_short_gets_no_new_manifest(published, tmp_path, name):
    latest = copy_of(published, tmp_path).out / "latest"
    write_ids(tmp_path / "stop.csv", [*OPTED_OUT, min(ids_in(latest))])
    (latest / name).write_text("".join((latest / name).read_text().splitlines(keepends=True)[:100]))
    manifest = (latest / "manifest.json").read_bytes()
    take_off_opt_outs(run := start_run(tmp_path / "campaign.yml"))
    assert f"'{name}' is damaged" in " ".join(withdrawals(run.record.as_started()))
    assert (latest / "manifest.json").read_bytes() == manifest


def test_a_stored_model_that_was_cut_short_is_named(published, tmp_path):
    (path,) = copy_of(published, tmp_path).out.glob("state/models/*/model.json")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{path.parent.name} is damaged"):
        load_model(tmp_path / "campaign.yml")


def test_only_those_who_opted_out_themselves_are_unsubscribed(published, tmp_path):
    run = copy_of(published, tmp_path)
    opted_out, capped_or_housemate = sorted(ids_in(run.dir))[:2]
    withdraw(NewlyBarred({opted_out, capped_or_housemate}, {opted_out}), run.dir)
    assert ids_in(run.dir, "crm/mailchimp/remove/*.csv", "Email") == set(emails([opted_out]))
    assert ids_in(run.dir, "crm/mailchimp/send/*.csv", "Email") == set(emails(ids_in(run.dir)))
    assert ids_in(run.dir, "crm/braze/remove/*.csv", "external_id") == {opted_out, capped_or_housemate}


def test_housemates_and_the_capped_are_barred_without_having_opted_out(tmp_path):
    people = ["001", "002", "003", "004", "005"]
    pd.DataFrame({"person_id": people, "unit": list("aabbc")}).to_parquet(drawn := tmp_path / "drawn.parquet")
    bars = Bars("(select '002' as person_id)", capped="(select '3' as person_id)")
    with connect() as con:
        found = [barred_since(con, tmp_path / "test", bars, drawn, drawn, together) for together in (False, True)]
    assert found == [NewlyBarred({"002", "003"}, {"002"}), NewlyBarred(set(people[:4]), {"002"})]


@pytest.mark.parametrize(
    ("sent_now", "days", "is_doubted"), [(0, 10, True), (700, 10, True), (980, 10, False), (0, 5, False)]
)
def test_a_log_that_has_lost_sends_within_the_cap_is_doubted(published, sent_now, days, is_doubted):
    record = published.record.changed(policy=Policy(frequency_cap={"contacts": 1, "days": days}))
    sent = SentList.model_construct(wave="last week", sent=1000, first_send=record.as_of - pd.Timedelta(days=7))
    now = record.changed(sent_lists=[sent.model_copy(update={"sent": sent_now})] if sent_now else [])
    assert bool(review_sends(now, [record.changed(sent_lists=[sent])])) == is_doubted


def test_an_approved_list_is_the_reviewed_one_or_none(tmp_path):
    table = make_table(3000).assign(email=[f"{each}@example.org" for each in EVERYBODY]).drop(columns="id")
    publish = {"approval": True, "formats": ["mailchimp"], "contacts": {"email": "email"}}
    run = run_campaign(table_campaign(tmp_path, table, {"id": ""}, publish=publish))
    reviewed = ids_in(run.dir, "crm/mailchimp/send/*.csv", "Email")
    table.sort_values("age").to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(InputError, match="row numbers may now mean other people"):
        approve(run, "somebody")
    table.to_csv(tmp_path / "table.csv", index=False)
    approve(run, "somebody")
    assert ids_in(run.out / "latest", "crm/mailchimp/send/*.csv", "Email") == reviewed
    table.sort_values("age").to_csv(tmp_path / "table.csv", index=False)
    for again in (lambda: rollback(tmp_path / "campaign.yml", run.record.run_id), lambda: publish_again(run)):
        with pytest.raises(InputError, match="row numbers may now mean other people"):
            again()


def test_an_old_log_gives_a_backfill_and_the_cap_sees_sends_after_its_end(tmp_path):
    file = logs_campaign(tmp_path)
    file.write_text(
        file.read_text().replace("publish: {valid_days: 3650}", "policy: {frequency_cap: {contacts: 2, days: 2}}")
    )
    run = run_campaign(file)
    assert (run.record.status, "so this list expired on" in run.record.reason) == ("backfill", True)
    assert not (run.out / "latest").exists()

    mailed = sorted(ids_in(run.dir))[:500]
    with (tmp_path / "sends.csv").open("a") as log:
        columns = pd.read_csv(tmp_path / "sends.csv", nrows=0).columns
        for hour in (7, 8):
            sends = {
                "user_id": mailed,
                "variant": "coupon",
                "batch": "other",
                "sent_at": END + pd.Timedelta(hours=hour),
            }
            pd.DataFrame(sends)[columns].to_csv(log, header=False, index=False)
    assert publish_again(run).counts["at_frequency_cap"] == 500
    assert not ids_in(run.dir) & set(mailed)


def test_only_a_persons_own_as_of_may_publish_an_expired_list(tmp_path):
    file = table_campaign(tmp_path)
    started = [start_run(file), start_run(file, "2026-03-01"), start_run(file, "2026-03-01", unattended=True)]
    assert [run.record.may_be_expired for run in started] == [False, True, False]


@pytest.mark.parametrize(
    "name",
    [
        *("state/ledger/*/entry.json", "state/ledger/*/assignments.parquet", "state/opt_outs.parquet"),
        *("latest/run.json", "latest/manifest.json", "latest/details/crm_shared.parquet"),
        "latest/crm/braze/send/list_1.csv",
    ],
)
def test_a_stored_file_that_was_cut_short_is_named(published, tmp_path, name):
    run = copy_of(published, tmp_path)
    (path,) = run.out.glob(name)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        publish_again(run)
