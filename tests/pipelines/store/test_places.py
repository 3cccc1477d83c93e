"""`out` as another local folder, and what happens when it changes."""

import shutil

import pytest

from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.core.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.programme.runner import start_programme
from liftline.pipelines.runner import opened_run, start_run
from liftline.pipelines.store.forgotten import find_forgotten, remember_as_forgotten
from liftline.pipelines.store.history import campaign_folders, former_folders, live_record
from liftline.pipelines.store.ledger import read_ledger
from liftline.pipelines.tools.move import move
from tests.campaigns import ROOT, killed_at, table_campaign


def forgotten_in(out):
    with connect() as con:
        find_forgotten(con, out, "(select unnest(['ann', 'bob', 'cy']) as person_id)")
        return set(con.execute("from forgotten").df()["person_id"])


def test_a_run_in_another_folder_opens_beside_any_copy_of_its_file(tmp_path):
    run = start_run(table_campaign(tmp_path / "one", out="../shared"))
    assert run.out == tmp_path / "shared" / "test" and not (tmp_path / "one" / "out").exists()
    assert campaign_folders(tmp_path / "one") == [run.out]
    with opened_run(table_campaign(tmp_path / "two"), run.address) as again:
        assert (again.record, again.home) == (run.record, tmp_path / "two")


@pytest.mark.parametrize(("old", "new"), [("out", "b"), ("a", "b"), ("a", "out")])
def test_a_changed_out_is_refused_until_the_history_has_moved(tmp_path, old, new):
    first = start_run(table_campaign(tmp_path, out=old))
    remember_as_forgotten(first.out.with_name("neighbour"), ["ann"])
    remember_as_forgotten(tmp_path / new / "neighbour", ["bob"])
    file = table_campaign(tmp_path, out=new)
    with pytest.raises(InputError, match=f"liftline move FILE --from .*{old}\\."):
        start_run(file)
    move(file)
    second = start_run(file, previous=first.address)
    assert (second.out / "runs" / first.dir.name).exists() and not first.out.exists()
    assert forgotten_in(second.out) == {"ann", "bob"}


def test_an_empty_machine_notices_by_the_previous_runs_address(tmp_path):
    file = table_campaign(tmp_path, out="b")
    with pytest.raises(InputError, match="is in s3://bucket/a, but"):
        start_run(file, previous="s3://bucket/a/test/runs/1")
    start_run(file, previous=f"{tmp_path}/b/test/runs/1")


def test_a_new_name_and_a_new_out_at_once_lose_nothing(tmp_path):
    remember_as_forgotten(start_run(table_campaign(tmp_path)).out, ["ann"])
    file = table_campaign(tmp_path, name="renamed", out="b")
    with pytest.raises(InputError, match="The history of 'test'"):
        start_run(file)
    move(file)
    assert forgotten_in((run := start_run(file)).out) == {"ann"} and former_names(run) == ["test"]


def test_a_new_campaign_elsewhere_leaves_out_those_forgotten_beside_it(tmp_path):
    remember_as_forgotten(tmp_path / "out" / "neighbour", ["cy"])
    assert forgotten_in(start_run(table_campaign(tmp_path, out="b")).out) == {"cy"}


def former_names(run):
    return [folder.name for folder in former_folders(run.out, run.home, run.campaign)]


def test_a_rename_in_a_shared_out_is_known_on_later_machines(tmp_path):
    shared = str(tmp_path / "shared")
    start_run(table_campaign(tmp_path / "one" / "campaigns", out=shared))
    for machine in ("one", "two"):
        file = table_campaign(tmp_path / machine / "campaigns", out=shared, name="renamed")
        assert former_names(start_run(file)) == ["test"]


def test_a_neighbour_in_a_shared_out_is_not_taken_for_a_former_name(tmp_path):
    shared = str(tmp_path / "shared")
    first = start_run(table_campaign(tmp_path / "campaigns" / "one", out=shared))
    second = start_run(table_campaign(tmp_path / "campaigns" / "two", out=shared, name="other"))
    assert former_names(first) == former_names(second) == []


@pytest.mark.parametrize("answer", [["test"], []])
def test_a_first_run_asks_if_it_cannot_tell_a_former_name_from_a_neighbour(tmp_path, answer):
    shared, elsewhere = str(tmp_path / "shared"), tmp_path / "two" / "campaigns"
    start_run(table_campaign(tmp_path / "one" / "campaigns", out=shared))
    with pytest.raises(InputError, match=r"former_names: \[test\]"):
        start_run(table_campaign(elsewhere, out=shared, name="new"))
    assert former_names(start_run(table_campaign(elsewhere, out=shared, name="new", former_names=answer))) == answer


def test_two_histories_are_not_merged(tmp_path):
    theirs = start_run(table_campaign(tmp_path / "one", out="../shared"))
    ours = start_run(table_campaign(tmp_path / "two"))
    with pytest.raises(InputError, match="both have a history"):
        move(table_campaign(tmp_path / "two", out="../shared"))
    assert theirs.dir.exists() and ours.dir.exists()


def test_a_killed_move_of_the_released_layout_can_be_repeated(tmp_path):
    stored = ROOT / "tests" / "stored_campaigns" / "version_2"
    for rename in range(1, 100):
        file = table_campaign(home := tmp_path / str(rename), out="b")
        remember_as_forgotten(shutil.copytree(stored, home / "out" / "test", symlinks=True), ["ann"])
        with killed_at(rename) as death:
            move(file)
        move(file)
        moved = home / "b" / "test"
        assert read_ledger(moved) == read_ledger(stored) != [] and live_record(moved) == live_record(stored)
        assert forgotten_in(moved) == {"ann"} and not list(home.glob("out/*/"))
        if not death.happened:
            break
    assert rename > 3


def test_a_programme_has_one_out(tmp_path):
    table_campaign(tmp_path, name="one", out="a").rename(tmp_path / "one.yml")
    (file := tmp_path / "crm.yml").write_text("name: crm\ncampaigns: [one.yml, campaign.yml]")
    table_campaign(tmp_path)
    with pytest.raises(InputError, match=r"Give campaign\.yml the same as one\.yml"):
        start_programme(file)
    table_campaign(tmp_path, out="./a/")
    assert start_programme(file).dir.parents[2] == tmp_path / "a"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"out": "gs://bucket"}, "s3://bucket/prefix"),
        ({"out": "s3://key:hunter2@bucket"}, "Credentials go in"),
        ({"out": "s3://bucket//a"}, "s3://bucket/prefix"),
        ({"out": {"path": "a", "connection": "aws"}}, "starts with s3://"),
        ({"out": "s3://bucket", "engine": "spark"}, "need a folder that they share"),
    ],
)
def test_an_out_that_cannot_work_is_refused(tmp_path, settings, problem):
    with pytest.raises(InputError, match=problem) as refusal:
        load_campaign(table_campaign(tmp_path, **settings))
    assert "hunter2" not in str(refusal.value)
