"""When `publish.table` is written, in a DuckDB file."""

import json
import shutil
from pathlib import Path

import duckdb
import pytest

from liftline.pipelines.cli.main import main
from liftline.pipelines.config.campaign import load_campaign, read_yaml
from liftline.pipelines.errors import InputError
from liftline.pipelines.publishing.table import duckdb_file, syncing
from liftline.pipelines.publishing.table.base import Table
from liftline.pipelines.runner import approve, run_campaign
from liftline.pipelines.steps.table import update_table
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.record import read_record
from liftline.pipelines.store.run import Run
from liftline.pipelines.tools.forget import forget
from liftline.pipelines.tools.rollback import rollback
from tests.campaigns import END, Killed, copy_of, files_that_mention, publish_again, snapshot, table_campaign
from tests.dags.test_tasks import DagRun
from tests.pipelines.programme.test_programme import NAMES, edit, write_programme
from tests.pipelines.publishing.tables import ODD_IDS, Publisher, published_without_a_table

TABLE = {"path": "crm.duckdb", "table": "marketing.targets"}
OTHER = {"path": "other.duckdb", "table": "targets"}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return published_without_a_table(tmp_path_factory.mktemp("published"))


@pytest.fixture
def publisher(published, tmp_path, monkeypatch):
    monkeypatch.setattr(duckdb_file, "WAIT_SECONDS", 0)
    publisher = Publisher(copy_of(published, tmp_path / "it's [here]"))
    publisher.configure(table=TABLE)
    return publisher


@pytest.fixture
def outage(monkeypatch):
    """From `begin()` until `end()`, writes fail. The check before a list goes out still passes."""

    class Outage:
        real = Table.replace

        def begin(self, error=OSError):
            def fail(*_):
                raise error("The server is down.")

            monkeypatch.setattr(Table, "replace", fail)

        def end(self):
            monkeypatch.setattr(Table, "replace", Outage.real)

    return Outage()


def test_opt_outs_and_forgotten_people_leave_the_table(publisher):
    publish_again(publisher.run)
    assert publisher.rows(TABLE) == publisher.latest()
    assert {"00010", "00011", *ODD_IDS} <= {person for person, *_ in publisher.rows(TABLE)}
    publisher.opt_out("00010")
    assert ("00010",) not in publisher.rows(TABLE, "person_id")
    assert not forget(publisher.run.out, ["00011"]).table_errors
    assert publisher.rows(TABLE) == publisher.latest()
    assert len(publisher.latest()) == 1198
    assert not (publisher.run.home / "crm.duckdb").stat().st_mode & 0o007


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"table": "t"}, "needs 'connection'"),
        ({"table": "t", "path": "s3://crm/a.duckdb"}, "is a DuckDB file"),
        ({"table": "t", "path": "a.duckdb", "connection": "crm"}, "is a DuckDB file"),
        ({"table": "t", "path": "postgresql://me:hunter2@host/db"}, "holds a password"),
    ],
)
def test_the_setting_names_one_database(tmp_path, table, problem):
    with pytest.raises(InputError, match=problem) as refusal:
        load_campaign(table_campaign(tmp_path, publish={"table": table}))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
class TestWeeks:
    def test_only_a_list_that_goes_out_is_written_and_a_rollback_follows(self, publisher):
        first, run = publisher.latest(), publisher.run
        before_publish = run.work / "records/score/run.json"
        for intent in ("draft", "backfill", "publish"):
            before_publish.write_text(read_record(before_publish.parent).changed(intent=intent).to_json())
            publisher.configure(table=TABLE, approval=True)
            assert publisher.publish_without("00010").status == intent.replace("publish", "awaiting_approval")
            assert not (run.home / "crm.duckdb").exists()
        publisher.opt_out("00010", "00011")
        approve(run, "somebody")
        assert publisher.rows(TABLE) == publisher.latest()
        assert len(publisher.latest()) == len(first) - 2
        restored = rollback(publisher.file)
        assert publisher.rows(TABLE) == publisher.latest()
        assert set(publisher.rows(TABLE, "list_id")) == {(restored.record.ledger_entry,)}

    @pytest.mark.parametrize(
        ("made_by", "problem"),
        [
            ("create table {} as select 'test' as campaign, '7' as person_id", "lacks the columns 'list_id'"),
            pytest.param(
                "alter table {} alter person_id type bigint using 0", "'person_id' as text", marks=pytest.mark.long
            ),
            pytest.param("update {} set list_id = 'newer'", "holds the list newer", marks=pytest.mark.long),
        ],
    )
    def test_somebody_elses_rows_stop_the_list_and_stay(self, publisher, made_by, problem):
        publisher.configure(table=OTHER)
        if not made_by.startswith("create"):
            publish_again(publisher.run)
        publisher.execute(OTHER, made_by)
        before = snapshot(publisher.run.out), (publisher.run.home / "other.duckdb").read_bytes()
        with pytest.raises(InputError, match=problem):
            publisher.publish_without("00010")
        assert (snapshot(publisher.run.out), (publisher.run.home / "other.duckdb").read_bytes()) == before

    def test_a_table_that_cannot_be_reached_stops_the_list(self, publisher):
        before = snapshot(publisher.run.out)
        with duckdb.connect(publisher.run.home / "crm.duckdb"), pytest.raises(OSError, match="another program"):
            publisher.publish_without("00010")
        publisher.configure(table={"connection": "nowhere", "table": "targets"})
        with pytest.raises(InputError, match="AIRFLOW_CONN_NOWHERE"):
            publisher.publish_without("00010")
        assert snapshot(publisher.run.out) == before

    @pytest.mark.long
    @pytest.mark.parametrize("error", [OSError, Killed])
    def test_a_write_that_broke_off_fails_the_step_and_is_mended(self, publisher, outage, error):
        publish_again(publisher.run)
        before = publisher.rows(TABLE)
        outage.begin(error)
        with pytest.raises(error):
            publisher.publish_without("00010")
        record = read_record(publisher.run.dir)
        assert (record.status, bool(record.table_error)) == ("published", error is OSError)
        assert publisher.rows(TABLE) == before != publisher.latest()
        outage.end()
        update_table(publisher.run)
        assert publisher.rows(TABLE) == publisher.latest()
        assert not read_record(publisher.run.dir).table_error

    def test_no_command_ends_well_while_the_table_is_behind(self, publisher, outage, capsys):
        publisher.configure(table=TABLE, approval=True)
        approval = ["approve", str(publisher.file), publish_again(publisher.run).run_id]
        for command in (approval, ["forget", "00010", "--campaign", str(publisher.file)]):
            outage.begin()
            assert main(command) == 1
            assert "table" in capsys.readouterr().err
            outage.end()
            assert main(command) == 0
            assert publisher.rows(TABLE) == publisher.latest()
        assert not files_that_mention(publisher.run.out / "lists", "\n00010,")

    def test_no_asset_is_updated_until_the_table_is_written(self, publisher, outage, monkeypatch):
        def retried(action):
            for _ in range(2):
                assert dag_run.do(action).ending == "failed"
            outage.end()
            event = dag_run.do(action).event
            assert publisher.rows(TABLE) == publisher.latest()
            return event

        dag_run = DagRun(publisher.file)
        dag_run.address = str(publisher.run.dir)
        outage.begin()
        assert retried("publish")["targets"] == 1200
        assert len(list(publisher.run.out.glob("lists/*"))) == 2
        outage.begin()
        publisher.run = Run.open(Path(dag_run.address))
        publisher.opt_out("00010")
        assert retried("announce_removals")["targets"] == 1199
        # A table that is up to date is not contacted.
        monkeypatch.setattr(syncing, "open_table", None)
        publisher.opt_out("00010")

    @pytest.mark.long
    def test_a_changed_setting_takes_effect_with_the_next_list(self, publisher):
        publisher.opt_out("00010")
        assert not (publisher.run.home / "crm.duckdb").exists()
        publisher.publish_without("00010")
        publisher.configure(table=OTHER)
        publisher.opt_out("00010", "00011")
        assert (publisher.rows(TABLE), publisher.rows(OTHER)) == (publisher.latest(), None)
        publish_again(publisher.run)
        assert (publisher.rows(TABLE), publisher.rows(OTHER)) == ([], publisher.latest())
        # The same table under another name, first with the same list and then with a new one.
        publisher.configure(table=OTHER | {"table": "main.targets"})
        for people in (["00010", "00011"], ["00010", "00011", "00012"]):
            publisher.publish_without(*people)
            assert publisher.rows(OTHER) == publisher.latest()
        publisher.configure()
        publisher.publish_without("00010", "00011", "00012", "00013")
        assert publisher.rows(OTHER) == []

    @pytest.mark.long
    def test_an_old_table_out_of_reach_stops_no_list_but_fails_forget(self, publisher):
        publish_again(publisher.run)
        (publisher.run.home / "crm.duckdb").write_text("no database")
        publisher.configure(table=OTHER)
        assert "earlier list is still in marketing.targets" in publisher.publish_without("00010").notes[-1]
        assert publisher.rows(OTHER) == publisher.latest()
        assert forget(publisher.run.out, ["00011"]).table_errors
        publisher.configure(table=OTHER, abandoned_tables=[TABLE["table"]])
        update_table(publisher.run)
        assert not forget(publisher.run.out, ["00011"]).table_errors

    @pytest.mark.long
    def test_a_renamed_campaign_takes_its_old_rows_away_for_good(self, publisher):
        publish_again(publisher.run)
        publisher.file.write_text(json.dumps(read_yaml(publisher.file) | {"name": "renamed"}))
        renamed = Publisher(run_campaign(publisher.file))
        assert not forget(publisher.run.out, ["00011"]).table_errors
        assert publisher.rows(TABLE) == []
        assert len(renamed.rows(TABLE, campaign="renamed")) == live_record(renamed.run.out).targets

    @pytest.mark.long
    def test_an_older_copy_of_the_campaign_cannot_overwrite_a_newer_list(self, publisher, tmp_path):
        shared = TABLE | {"path": str(tmp_path / "shared.duckdb")}
        publisher.configure(table=shared)
        publish_again(publisher.run)
        stale = shutil.copytree(publisher.run.home, tmp_path / "stale", symlinks=True)
        publisher.publish_without("00010")
        (error,) = forget(stale / "out/test", ["00011"]).table_errors
        assert "not in this campaign's history" in error
        assert publisher.rows(shared) == publisher.latest()


@pytest.mark.long
def test_a_programmes_campaigns_share_a_table_and_it_fails_while_that_is_behind(tmp_path, outage):
    file, settings = write_programme(tmp_path), {"valid_days": 3650, "table": TABLE}
    edit(file, campaigns=["promo.yml", "mail.yml"])
    for name in ("promo", "mail"):
        edit(tmp_path / f"{name}.yml", publish=settings)
    outage.begin()
    assert main(["run", str(file), "--as-of", str(END.date())]) == 1
    outage.end()
    for name in NAMES:
        (folder,) = tmp_path.glob(f"out/{name}/runs/*")
        update_table(run := Run.open(folder))
        assert (run.record.status, run.record.targets > 0) == ("published", True)
        assert Publisher(run).rows(TABLE, campaign=name) == Publisher(run).latest()
