"""`publish.table` in each database: PostgreSQL and DuckDB themselves, two emulators, and a mock of Databricks."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi

from liftline.pipelines.config.publish import PublishTable
from liftline.pipelines.errors import InputError
from liftline.pipelines.publishing.table.base import MergedTable
from liftline.pipelines.publishing.table.opening import open_table
from liftline.pipelines.publishing.table.rows import ListRows, write_rows
from liftline.pipelines.steps.table import update_table
from liftline.pipelines.tools.forget import forget
from tests.campaigns import END, Killed, copy_of, publish_again, snapshot
from tests.pipelines.publishing.tables import ODD_IDS, Publisher, published_without_a_table
from tests.pipelines.readers.test_servers import postgres  # noqa: F401
from tests.warehouses import bigquery, bigquery_server, databricks, snowflake, snowflake_server  # noqa: F401

pytestmark = pytest.mark.slow
NEIGHBOUR = "insert into {} (campaign, list_id, person_id, arm, rank) values ('other', 'theirs', '00010', 'sms', 1)"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return published_without_a_table(tmp_path_factory.mktemp("published"))


@pytest.fixture
def publisher(published, tmp_path):
    return Publisher(copy_of(published, tmp_path / "campaign"))


@pytest.fixture
def crm(postgres, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AIRFLOW_CONN_CRM", postgres[1])
    with dbapi.connect(postgres[1], autocommit=True) as db, db.cursor() as cursor:
        cursor.execute("create schema if not exists analytics")
        yield cursor


@pytest.fixture
def volume(databricks, tmp_path, monkeypatch):  # noqa: F811
    """Adds Unity Catalog volumes to the mock, as folders."""
    from databricks.sql.exc import ServerOperationError

    root, run_sql = tmp_path / "Volumes", databricks.execute

    def execute(statement, input_stream=None):
        found = re.search(r"/Volumes/([\w/.]+)", statement)
        path, verb = found and root / found[1], " ".join(statement.split()[:2])
        names = [path.name for path in root.glob("memory/analytics/*")]
        if verb == "create volume":
            root.joinpath(*statement.split()[-1].replace("`", "").split(".")).mkdir(parents=True)
        elif verb == "show volumes":
            databricks._result = pa.table({"database": names, "volume_name": names})
        elif verb.startswith("list"):
            files = list(path.iterdir())
            databricks._result = pa.table({"path": list(map(str, files)), "name": [file.name for file in files]})
        elif verb.startswith("put"):
            path.write_bytes(input_stream.read())
        elif verb.startswith("remove"):
            path.unlink()
        else:
            try:
                run_sql(re.sub(r"parquet\.`[^`]+`", f"read_parquet('{path}')", statement))
            except ServerOperationError as error:
                raise ServerOperationError(str(error).replace("Catalog Error", "[TABLE_OR_VIEW_NOT_FOUND]")) from None

    monkeypatch.setattr(databricks, "execute", execute)
    return root


@pytest.fixture(params=["duckdb", "crm", "snowflake", "bigquery", "databricks"])
def settings(request):
    table = f"analytics.{request.node.originalname[5:25]}"
    if request.param == "duckdb":
        return {"path": "crm.duckdb", "table": table}
    request.getfixturevalue(request.param.replace("databricks", "volume"))
    return {"connection": request.param, "table": table}


def staging_left(publisher, settings):
    with publisher.opened(settings) as table:
        if settings.get("connection") == "bigquery":
            return [each.table_id for each in table.db.list_tables("analytics") if "staging" in each.table_id]
    return list(publisher.run.home.parent.glob("Volumes/**/*.parquet")) + list(publisher.run.out.glob(".partial*"))


def test_two_weeks_of_a_campaign(publisher, settings):
    publisher.configure(table=settings)
    record = publish_again(publisher.run)
    assert publisher.rows(settings) == publisher.latest()
    assert set(ODD_IDS) <= {person for person, *_ in publisher.latest()}
    about = "list_id, wave, as_of, valid_until, household"
    assert set(publisher.rows(settings, about)) == {
        (record.ledger_entry, record.wave, record.as_of, record.valid_until, None)
    }
    assert all(0.3 < uplift < 0.5 for (uplift,) in publisher.rows(settings, "uplift"))

    publisher.execute(settings, NEIGHBOUR)
    everything = publisher.rows(settings, "*")
    (publisher.run.out / "state/tables.json").unlink()
    update_table(publisher.run)
    assert publisher.rows(settings, "*") == everything

    publisher.publish_without("00010")
    assert not forget(publisher.run.out, [ODD_IDS[1]]).table_errors
    assert publisher.rows(settings) == publisher.latest()
    assert len(publisher.latest()) == len(everything) - 2
    assert publisher.rows(settings, campaign="other") == [("00010", "sms", 1)]
    assert not staging_left(publisher, settings)


def test_a_late_writer_leaves_a_newer_list_alone(publisher, settings, tmp_path):
    record = publisher.run.record
    rows = ListRows(publisher.run.dir / "targets.csv", "older", record.wave, record.as_of, record.valid_until)
    write_rows(rows, file := tmp_path / "rows.parquet")
    with publisher.opened(settings) as table:
        table.create()
    publisher.execute(settings, NEIGHBOUR.replace("'other'", "'test'"))
    with publisher.opened(settings) as table:
        # As if that list arrived just after the last look at the table.
        table.contents = dict
        table.replace({}, rows, file)
    assert publisher.rows(settings) == [("00010", "sms", 1)]


@pytest.mark.parametrize("settings", ["bigquery", "databricks"], indirect=True)
def test_staged_rows_that_a_kill_left_are_removed(publisher, settings, monkeypatch):
    def killed(table, seen, rows, file):
        table.load(file, table.staging_prefix + "left")
        raise Killed

    publisher.configure(table=settings)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(MergedTable, "replace", killed)
        publish_again(publisher.run)
    assert staging_left(publisher, settings)
    update_table(publisher.run)
    assert publisher.rows(settings) == publisher.latest()
    assert not staging_left(publisher, settings)


def test_postgresql_keeps_grants_and_views_and_a_reader_sees_only_whole_lists(publisher, crm, postgres):  # noqa: F811
    publisher.configure(table=(settings := {"connection": "crm", "table": "analytics.Send list"}))
    publish_again(publisher.run)
    crm.executescript("""
        create view to_send as select * from analytics."Send list"; create role etl;
        grant select on analytics."Send list" to etl; alter table analytics."Send list" add note text;
        create function slowly() returns trigger language plpgsql as 'begin perform pg_sleep(0.3); return null; end';
        create trigger halfway after delete on analytics."Send list" execute function slowly()""")
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(0.02):
            crm.execute("select count(*), count(distinct list_id) from to_send")
            seen.update(crm.fetchall())

    (reader := threading.Thread(target=read)).start()
    try:
        publisher.publish_without("00010")
        done.wait(0.3)
    finally:
        done.set()
        reader.join()
    assert seen == {(1200, 1), (1199, 1)}
    crm.execute("""select has_table_privilege('etl', 'analytics."Send list"', 'select')""")
    assert crm.fetchall() == [(True,)]
    assert publisher.rows(settings) == publisher.latest()


def test_postgresql_needs_only_the_rights_to_rows_and_their_lack_stops_the_list(publisher, crm, postgres, monkeypatch):  # noqa: F811
    publisher.configure(table=(settings := {"connection": "crm", "table": "analytics.made_for_us"}))
    with publisher.opened(settings) as table:
        table.create()
    crm.executescript("""create role writer login password 'hunter2'; grant usage on schema analytics to writer;
        grant select, delete on analytics.made_for_us to writer""")
    monkeypatch.setenv("AIRFLOW_CONN_CRM", f"postgresql://writer:hunter2@127.0.0.1:{postgres[0]}/postgres")
    before = snapshot(publisher.run.out)
    with pytest.raises(InputError, match="permission denied"):
        publisher.publish_without("00010")
    assert snapshot(publisher.run.out) == before
    crm.execute("grant insert on analytics.made_for_us to writer")
    publisher.publish_without("00010")
    assert publisher.rows(settings) == publisher.latest()
    assert not any(b"hunter2" in path.read_bytes() for path in publisher.run.out.rglob("*.json"))


@pytest.mark.parametrize("settings", ["duckdb", "crm"], indirect=True)
def test_campaigns_create_and_write_one_table_at_once(settings, tmp_path):
    (tmp_path / "targets.csv").write_text("person_id,arm,uplift,rank,wave,reason,household\n007,mail,,1,w,model,012\n")
    rows = ListRows(tmp_path / "targets.csv", "first", "w", END.tz_localize("UTC"), END.tz_localize("UTC"))
    write_rows(rows, file := tmp_path / "rows.parquet")
    names = [f"campaign{number}" for number in range(4)]

    def publish(campaign):
        with open_table(PublishTable(**settings), tmp_path, campaign) as table:
            table.create()
            table.replace({}, rows, file)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, names))
    with open_table(PublishTable(**settings), tmp_path, "reader") as table:
        found = table.query(f"select campaign, person_id, uplift, household from {table.quoted} order by 1")
    assert found == [(name, "007", None, "012") for name in names]
