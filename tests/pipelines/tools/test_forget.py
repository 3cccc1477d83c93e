import itertools
import json
import shutil
import stat
from hashlib import sha256

import pandas as pd
import pytest

from liftline.pipelines.cli import summary
from liftline.pipelines.cli.main import main
from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.published import load_model
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.tools.forget import forget
from liftline.pipelines.tools.rollback import rollback
from tests.campaigns import (
    ROOT,
    copy_of,
    files_that_mention,
    ids_in,
    killed_at,
    make_table,
    run_to,
    table_campaign,
    targets,
)

PUBLISH = {"formats": ["csv", "parquet", "mailchimp", "meta"], "contacts": {"email": "email"}}


def test_a_person_leaves_every_file_and_stays_off_later_lists(tmp_path, monkeypatch, capsys):
    table = make_table(2500).assign(
        id=lambda table: "id-" + table["id"], email=lambda table: table["id"].str[::-1] + "@x.org"
    )
    campaign = table_campaign(tmp_path, table, publish=PUBLISH, policy={"max_targets": 600})
    first, second = (run_campaign(campaign, day) for day in ("2026-03-01", "2026-03-08"))
    on_first, on_second = (set(targets(run.dir)["person_id"]) for run in (first, second))
    ids = [min(on_first - on_second), min(on_first & on_second)]
    emails = [each[::-1] + "@x.org" for each in ids]
    traces, out = [*ids, *emails, *(sha256(email.encode()).hexdigest() for email in emails)], first.out
    assert {"mail_1.csv", "removals.csv", "assignments.parquet"} <= files_that_mention(out, *traces)

    monkeypatch.chdir(tmp_path)
    assert main(["forget", *ids, "nobody"]) == 0
    assert not files_that_mention(out, *traces)
    assert f"Take {listing(sorted(ids))} off the latest list" in (printed := capsys.readouterr().out)
    assert "Nothing was stored about 'nobody'" in printed
    assert set(targets(out / "latest")["person_id"]) == on_second - set(ids)
    for file in json.loads((out / "latest" / "manifest.json").read_bytes())["files"]:
        assert sha256((out / "latest" / file["path"]).read_bytes()).hexdigest() == file["sha256"]
        assert file["purpose"] != "send" or file["rows"] == len(on_second) - 1

    assert set(targets(rollback(campaign).dir)["person_id"]) == on_first - set(ids)
    assert run_campaign(campaign, "2026-03-15").record.counts["forgotten"] == 2
    assert not files_that_mention(out, *traces)


def test_a_neighbour_is_erased_from_too_and_a_damaged_list_stops_nothing_else(tmp_path, capsys):
    table = make_table(2500).assign(id=lambda table: "id-" + table["id"])
    run = run_campaign(campaign := table_campaign(tmp_path, table), "2026-03-01")
    who, neighbour = targets(run.dir)["person_id"][0], run.out.with_name("neighbour")
    shutil.copytree(run.out, neighbour, symlinks=True)
    for folder in (run.out / "latest", neighbour / "runs" / run.dir.name):
        (folder / "targets.csv").write_text(f'person_id,arm\n"{who}')

    assert main(["forget", str(campaign), who]) == 2
    assert "latest/targets.csv is damaged" in capsys.readouterr().err
    assert not files_that_mention(neighbour, who) and who not in ids_in(neighbour / "latest")
    assert not files_that_mention(run.out / "state", who) | files_that_mention(run.dir, who)

    run_campaign(campaign, "2026-03-08")
    assert main(["forget", str(campaign), who]) == 0
    assert not files_that_mention(run.out.parent, who)
    assert "Do not send it" in summary.of_run(run) and f"List: {run.dir}" in summary.of_run(run)


def test_a_model_made_of_peoples_rows_is_deleted(tmp_path):
    campaign = table_campaign(tmp_path, make_table(4000), model={"learner": "two_model", "base": "knn"})
    out = run_campaign(campaign).out
    assert main(["forget", str(campaign), "00007"]) == 0
    assert not files_that_mention(out, "Neighbours")
    with pytest.raises(InputError, match="deleted it"):
        load_model(campaign)


@pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "stored_campaigns").iterdir()), ids=lambda path: path.name)
def test_what_a_release_stored_can_be_erased_from(stored, tmp_path):
    out = shutil.copytree(stored, tmp_path / "out" / "test", symlinks=True)
    who, *others = targets(out / "latest")["person_id"]
    (tmp_path / "ids.csv").write_text(f"customer\n{who}\n")
    assert main(["forget", str(table_campaign(tmp_path)), "--file", str(tmp_path / "ids.csv"), "--id", "customer"]) == 0
    assert list(targets(out / "latest")["person_id"]) == others
    assert not any(who in set(pd.read_parquet(path)["person_id"]) for path in out.rglob("*.parquet"))


BRAZE = {"formats": ["braze"], "contacts": {"braze_external_id": "key"}}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    table = make_table(2500).assign(id=lambda table: "=id" + table["id"], key=lambda table: "k" + table["id"].str[3:])
    return run_campaign(table_campaign(tmp_path_factory.mktemp("forget"), table, publish=BRAZE))


def test_everybody_to_take_off_the_crm_is_named_and_in_a_file(published, tmp_path, capsys):
    run = copy_of(published, tmp_path)
    cells = sorted(ids_in(run.dir))[:40]
    ids = [cell.removeprefix("'") for cell in cells]
    assert main(["forget", str(tmp_path / "campaign.yml"), *cells]) == 0
    printed, (removals,) = capsys.readouterr().out, (tmp_path / "crm-removals" / "test").iterdir()
    assert ids != cells and "found 40 of 40" in printed and all(each in printed for each in ids)
    assert ids_in(removals, "removals.csv") == set(cells)
    assert ids_in(removals, "crm/braze/remove/*.csv", "external_id") == {"k" + each[3:] for each in ids}
    assert not files_that_mention(run.out, *ids)


def test_a_renamed_campaign_does_not_bring_them_back(published, tmp_path):
    run, file = copy_of(published, tmp_path), tmp_path / "campaign.yml"
    file.write_text(file.read_text().replace('"test"', '"renamed"'))
    assert main(["forget", str(file), "=id00007"]) == 0
    assert not files_that_mention(run.out, "=id00007")
    shutil.rmtree(run.out)
    file.write_text(file.read_text().replace('"renamed"', '"again"'))
    assert run_to("ingest", file).record.counts["forgotten"] == 1


def test_an_id_leaves_the_notes(published, tmp_path):
    run = copy_of(published, tmp_path)
    noted = run.record.changed(notes=["The file's line 9 ('=ID00007') was skipped."])
    (run.dir / "run.json").write_text(noted.to_json())
    forget(run.out, ["=id00007"])
    assert not files_that_mention(run.out, "ID00007")


def test_a_kill_at_any_point_loses_nobody_else_and_leaves_no_trace_once_repeated(published, tmp_path):
    who, *others = (cell[4:] for cell in sorted(ids_in(published.dir)))
    for rename in itertools.count(1, 4):
        run = copy_of(published, tmp_path / str(rename))
        with killed_at(rename) as death:
            forget(run.out, [f"=id{who}"])
        sent = ids_in(run.out / "latest", "crm/braze/send/*.csv", "external_id")
        assert sent == {f"k{cell[4:]}" for cell in ids_in(run.out / "latest")} >= {f"k{each}" for each in others}
        erasure = forget(run.out, [f"=id{who}"])
        assert not files_that_mention(run.out, f"=id{who}", f"k{who}")
        assert ids_in(erasure.removals, "*/removals.csv") == {f"'=id{who}"}
        for folder in (run.dir, *run.out.glob("lists/*")):
            assert len(ids_in(folder, "crm/braze/send/*.csv", "external_id")) == len(others)
        if not death.happened:
            break
    assert rename > 20


def test_other_users_can_read_nothing_and_the_group_keeps_what_the_umask_gives(published):
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (published.out, *published.dir.glob("**/*.*"))]
    assert not any(mode & stat.S_IRWXO for mode in modes)
    assert modes[0] & stat.S_IRWXG == published.out.parent.stat().st_mode & stat.S_IRWXG
