"""Whole campaigns with `out` on a real S3 server, each beside a twin that keeps its files in out/."""

import io
import json
import re
import shutil
from datetime import timedelta

import pandas as pd
import pytest

from liftline.pipelines.cli.main import main
from liftline.pipelines.config.campaign import read_yaml
from liftline.pipelines.programme.runner import (
    SCORING_STEPS,
    opened_programme_run,
    publish_lists,
    run_programme,
    start_campaign,
    start_programme,
)
from liftline.pipelines.published import load_model
from liftline.pipelines.runner import STEPS, opened_run, run_campaign, run_step, start_run, take_off_opt_outs
from liftline.pipelines.store.access import latest_location, using_store
from tests.campaigns import END, logs_campaign, targets, write_ids
from tests.pipelines.programme.test_programme import edit, write_programme
from tests.pipelines.store.test_s3 import around_requests

FIRST_WEEK, SECOND_WEEK = str((END - timedelta(days=7)).date()), str(END.date())


def on_new_machine(file, folder):
    """The campaign's files, with nothing that a run left beside them."""
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(file.parent, folder, ignore=shutil.ignore_patterns("out", ".liftline")) / file.name


def run_as_tasks(file, as_of, machines):
    """Returns the run's address, and the keys that each step downloaded."""
    fetched = {step: [] for step in STEPS}

    def watch(operation, parameters, send):
        fetched[step] += [parameters["Key"]] if operation == "GetObject" else []
        return send()

    with using_store():
        take_off_opt_outs(run := start_run(on_new_machine(file, machines / "start"), as_of))
        address = run.address
    for step in STEPS:
        with around_requests(watch), opened_run(on_new_machine(file, machines / step), address) as run:
            run_step(run, step)
        assert not list(machines.glob("*/out"))
    return address, fetched


@pytest.fixture
def liftline(capsys):
    def command(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status, capsys.readouterr().err
        printed = capsys.readouterr()
        assert "liftline-out-" not in printed.out + printed.err
        return printed.out

    return command


def as_text(key, body):
    return pd.read_parquet(io.BytesIO(body)).to_csv().encode() if key.endswith(".parquet") else body


@pytest.mark.slow
def test_a_campaign_moves_to_s3_and_goes_on_there_as_it_would_have_in_its_folder(server, address, tmp_path, liftline):
    server.client.put_bucket_versioning(Bucket=address.split("/")[2], VersioningConfiguration={"Status": "Enabled"})
    twin, stored = logs_campaign(tmp_path / "twin"), f"{address}/demo"
    write_ids(twin.with_name("opt_outs.csv"), ["000001"])
    sources = read_yaml(twin)["sources"] | {"suppress": {"path": "opt_outs.csv", "id": "id"}}
    edit(twin, sources=sources, publish={"valid_days": 3650, "keep_runs": 1})
    first = run_campaign(twin, FIRST_WEEK)
    gone_before, opted_out, *listed = targets(first.out / "latest")["person_id"]
    liftline("forget", twin, gone_before)

    file = shutil.copytree(twin.parent, tmp_path / "moved", symlinks=True) / twin.name
    edit(file, out=address)
    liftline("run", file, status=2)
    assert stored in liftline("move", file) and not (file.parent / "out" / "demo").exists()
    assert server.latest(stored) == (first.out / "latest" / "targets.csv").read_bytes()

    for each in (twin, file):
        write_ids(each.with_name("opt_outs.csv"), ["000001", opted_out])
    second = run_campaign(twin, SECOND_WEEK)
    run_address, fetched = run_as_tasks(file, SECOND_WEEK, tmp_path / "machines")
    record = json.loads(server.read(f"{run_address}/run.json"))
    assert (record["status"], record["dir"], record["taken_off_latest"]) == ("published", run_address, 1)
    for name in ("targets.csv", "removals.csv"):
        assert server.latest(stored, name) == (second.out / "latest" / name).read_bytes()
    assert b"<html" in server.read(f"{run_address}/report.html")

    of_first_run = {key.rpartition("/")[2] for keys in fetched.values() for key in keys if first.dir.name in key}
    assert of_first_run.isdisjoint({"training.parquet", "warehouse.duckdb", "events.parquet", "targets.csv"})
    assert not [key for step in ("build", "downsample", "score") for key in fetched[step] if "/ledger/" in key]
    assert not [key for step in STEPS[2:] for key in fetched[step] if key.endswith("raw/events.parquet")]
    keys = [each["Key"] for each in server.client.list_objects_v2(Bucket=address.split("/")[2])["Contents"]]
    assert {key.split("/")[4] for key in keys if "/work/" in key} == {record["run_id"]}, "the first was pruned"

    person = next(each for each in targets(second.out / "latest")["person_id"] if each in listed)
    for command, *options in (["accounts"], ["explain", person], ["what-if", "--max-targets", 50]):
        ours, theirs = (liftline(command, each, *options, "--json") for each in (file, twin))
        assert ours.replace(record["run_id"], second.record.run_id) == theirs
    assert [each["status"] for each in json.loads(liftline("runs", file, "--json"))] == ["published"] * 2
    ours, theirs = load_model(file), load_model(twin)
    assert ours.score(blank := dict.fromkeys(ours.inputs)) == theirs.score(blank)

    liftline("rollback", twin)
    shown = liftline("rollback", file).partition("List: ")[2].splitlines()[0]
    assert server.read(shown) == server.latest(stored) == (first.out / "latest" / "targets.csv").read_bytes()

    def mentions(pattern):
        return {key for key, body in server.contents(address) if re.search(pattern, as_text(key, body))}

    assert not {key for key in mentions(b"liftline-out-") if "/logs/" not in key and "/warehouse/" not in key}
    as_a_cell = rf"(?m)(^|,){person}(,|$)".encode()
    assert len(mentions(as_a_cell)) > 10
    liftline("forget", file, person)
    assert not mentions(as_a_cell) and not mentions(rb"(?s)^.{8}DUCK"), "a database keeps what it has deleted"
    assert server.latest(stored).count(b"\n") == (first.out / "latest" / "targets.csv").read_bytes().count(b"\n") - 1

    last_list = server.latest(stored)
    edit(file, out="out")
    liftline("runs", file, status=2)
    liftline("move", file)
    assert (file.parent / "out/demo/latest/targets.csv").read_bytes() == last_list
    assert not [key for key, _ in server.contents(address) if key.endswith((".csv", ".parquet", ".html"))]
    assert not list(tmp_path.glob("tmp/liftline-out-*"))


@pytest.mark.long
def test_a_programme_with_approval_on_s3(server, address, tmp_path, liftline):
    twin = write_programme(tmp_path / "twin")
    edit(twin.with_name("mail.yml"), publish={"valid_days": 3650, "approval": True})
    file = on_new_machine(twin, tmp_path / "files")
    for name in ("promo.yml", "mail.yml"):
        edit(file.with_name(name), out=address)
    local = run_programme(twin, SECOND_WEEK)
    liftline("approve", twin.with_name("mail.yml"), local.record.run_id)

    with using_store():
        run_address = start_programme(file, SECOND_WEEK).address
    for name in ("promo.yml", "mail.yml"):
        with opened_programme_run(file, run_address) as programme_run:
            own_address = start_campaign(programme_run, name).address
        for step in SCORING_STEPS:
            with opened_run(on_new_machine(file, tmp_path / "machine").with_name(name), own_address) as run:
                run_step(run, step)
    with opened_programme_run(file, run_address) as programme_run:
        publish_lists(programme_run)
        assert latest_location(programme_run.dir.parents[2] / "demo")["pointer"] == f"{address}/demo/latest.json"
    liftline("approve", file.with_name("mail.yml"), programme_run.record.run_id)
    for name in ("demo", "mail"):
        assert server.latest(f"{address}/{name}") == (twin.parent / "out" / name / "latest/targets.csv").read_bytes()
    assert liftline("runs", file).count("published") == 2
    assert b"mail" in server.read(f"{run_address}/report.html")
