"""Drafts, approval, the list of runs, rollback and pruning."""

import json
import shutil

import pytest

from liftline.pipelines.cli.main import main
from liftline.pipelines.errors import InputError
from liftline.pipelines.published import load_model
from liftline.pipelines.runner import run_campaign, run_step
from liftline.pipelines.store.history import list_runs, live_record
from liftline.pipelines.store.ledger import read_ledger
from liftline.pipelines.store.run import Run
from tests.campaigns import NO_DRAWS, ROOT, ids_in, make_table, snapshot, table_campaign, targets

SUPPRESS = {"suppress": {"path": "stop.csv", "id": "id"}}


def campaign_with_opt_outs(folder, seed=0, **publish):
    (folder / "stop.csv").write_text("id\n")
    return table_campaign(folder, make_table(seed=seed), sources=SUPPRESS, publish=publish, policy=NO_DRAWS)


@pytest.mark.slow
def test_rollback_goes_back_a_list_at_a_time_less_anyone_suppressed_since(tmp_path, capsys):
    runs = [run_campaign(campaign_with_opt_outs(tmp_path, day, keep_runs=1), f"2026-03-0{day}") for day in (1, 2, 3)]
    campaign, out, first = str(tmp_path / "campaign.yml"), runs[0].out, targets(runs[0].dir)
    assert [(run.dir / "training.parquet").exists() for run in runs] == [False, False, True]
    with pytest.raises(InputError, match="were pruned"):
        run_step(Run.open(runs[0].dir), "train")

    assert main(["rollback", campaign]) == 0
    assert snapshot(out)["targets.csv"] == (runs[1].dir / "targets.csv").read_bytes()
    (tmp_path / "stop.csv").write_text(f"id\n{first['person_id'][0]}\n")
    assert main(["rollback", campaign]) == 0
    assert list(targets(out / "latest")["person_id"]) == list(first["person_id"][1:])
    assert (targets(out / "latest")["rank"][0], live_record(out).valid_until) == (1, runs[0].record.valid_until)
    assert main(["rollback", campaign]) == main(["rollback", campaign, "--to", "absent"]) == 2

    assert main(["rollback", campaign, "--to", runs[2].record.run_id, "--valid-until", "2030-01-01"]) == 0
    assert (live_record(out).restored_run, live_record(out).valid_until.year) == (runs[2].record.run_id, 2030)
    assert len(list(out.glob("state/models/*"))) == 3
    capsys.readouterr()
    assert main(["runs", campaign]) == 0
    _, newest, *older = capsys.readouterr().out.splitlines()
    assert (f"latest; rollback to {runs[2].record.run_id}" in newest, len(older)) == (True, 5)


@pytest.mark.slow
def test_a_draft_or_an_unapproved_list_is_not_published(tmp_path, capsys):
    campaign, out = str(campaign_with_opt_outs(tmp_path, approval=True)), tmp_path / "out" / "test"
    assert (main(["run", campaign, "--no-publish"]), main(["run", campaign])) == (0, 4)
    waiting, draft = list_runs(out)
    assert (draft.status, waiting.status, live_record(out)) == ("draft", "awaiting_approval", None)
    assert main(["approve", campaign, draft.run_id]) == main(["approve", campaign, "../.."]) == 2

    listed = targets(out / "runs" / waiting.run_id)["person_id"]
    (tmp_path / "stop.csv").write_text(f"id\n{listed[0]}\n")
    assert main(["approve", campaign, waiting.run_id]) == 0
    assert list(targets(out / "latest")["person_id"]) == list(listed[1:])
    capsys.readouterr()
    main(["runs", campaign, "--json"])
    assert [record["status"] for record in json.loads(capsys.readouterr().out)] == ["published", "draft"]

    for step in ("score", "publish"):
        run_step(Run.open(out / "runs" / waiting.run_id), step)
    assert list_runs(out)[0].status == "awaiting_approval"


def test_a_list_never_mixes_two_attempts(tmp_path):
    run = run_campaign(campaign_with_opt_outs(tmp_path))
    run_step(run, "downsample")
    with pytest.raises(InputError, match="'train' has to run before 'publish'"):
        run_step(run, "publish")


def test_a_list_that_expired_while_it_waited_cannot_be_approved(tmp_path):
    campaign = campaign_with_opt_outs(tmp_path, approval=True)
    run = run_campaign(campaign, "2026-03-01")
    (run.dir / "run.json").write_text(run.record.changed(started_at=run.record.as_of).to_json())
    assert (main(["approve", str(campaign), run.record.run_id]), live_record(run.out)) == (2, None)
    # It had expired when it was asked for.
    (run.dir / "run.json").write_text(run.record.to_json())
    assert main(["approve", str(campaign), run.record.run_id]) == 0


@pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "stored_campaigns").iterdir()), ids=lambda path: path.name)
def test_what_a_release_stored_still_opens(stored, tmp_path):
    out = shutil.copytree(stored, tmp_path / "out" / "test", symlinks=True)
    campaign, before = table_campaign(tmp_path, make_table(2500), policy={"max_targets": 300}), snapshot(out)
    (record,) = list_runs(out)
    assert Run.open(out / "runs" / record.run_id).record.targets == 300
    assert load_model(campaign).score({"age": 20, "city": "York"}).arm == "mail"
    later = run_campaign(campaign, "2026-03-08")
    assert [entry.number for entry in read_ledger(out)] == [1, 2]
    assert later.record.counts["forgotten"] == record.counts.get("forgotten", 0)
    assert main(["rollback", str(campaign)]) == 0
    assert snapshot(out)["targets.csv"] == before["targets.csv"]
    first, *others = targets(out / "latest")["person_id"]
    assert main(["forget", str(campaign), first]) == 0
    assert list(targets(out / "latest")["person_id"]) == others
    assert first not in ids_in(out, "lists/*/targets.csv")
