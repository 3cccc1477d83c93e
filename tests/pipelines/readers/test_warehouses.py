"""Snowflake and BigQuery as emulators play them, and a real PostgreSQL, against the same rows in files."""

# ruff: noqa: F811
import io
import json
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import Mock

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.cloud.bigquery import LoadJobConfig, SchemaField, Table

from liftline.models.simulation.voters import simulate_voters
from liftline.pipelines.config.campaign import read_yaml
from liftline.pipelines.config.reading import Source
from liftline.pipelines.config.sources import People
from liftline.pipelines.core.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.loading import load_ids
from liftline.pipelines.readers.warehouses.bigquery import BigQuery
from liftline.pipelines.readers.warehouses.copying import ServerTable
from liftline.pipelines.readers.warehouses.opening import warehouse_for
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.tools.demo import example, write_files
from tests.campaigns import END, logs_campaign, make_logs, raw, run_to, table_campaign, targets
from tests.pipelines.readers.test_pushdown import (
    FILTERS,
    HOURS,
    TIMES,
    WITHIN,
    earlier_totals,
    expected_totals,
    labelled_log,
    old_and_new_events,
    read,
)
from tests.pipelines.readers.test_servers import assert_no_secret, postgres  # noqa: F401
from tests.warehouses import bigquery, bigquery_server, databricks, define, snowflake, snowflake_server  # noqa: F401

pytestmark = pytest.mark.slow
LONG_ID = "12345678901234567891"


@pytest.fixture
def postgresql(postgres, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_POSTGRESQL", postgres[1])
    execute(warehouse := warehouse_for("postgresql"), "create schema if not exists analytics")
    return warehouse


@pytest.fixture(params=["snowflake", "bigquery", "postgresql"])
def server(request):
    return request.getfixturevalue(request.param)


def execute(server, *statements):
    with server.connect("set up") as db:
        for statement in statements:
            if server.name == "BigQuery":
                db.query(statement).result()
            else:
                with db.cursor() as cursor:
                    cursor.execute(statement)
                db.commit()


def upload(server, folder, name, rows):
    """Returns the settings of the rows as a file, and on the server. Snowflake's names are in upper case."""
    table = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
    pq.write_table(table, file := folder / f"{name}.parquet")
    if server.name == "Snowflake":
        pq.write_table(table.rename_columns([each.upper() for each in rows]), upper := folder / "upper.parquet")
        execute(server, f"create or replace table analytics.{name} as select * from read_parquet('{upper}')")
    else:
        with server.connect("set up") as db:
            if server.name == "BigQuery":
                schema = [SchemaField(each.name, bigquery_type(each.type)) for each in table.schema]
                db.create_table(Table(f"shop.analytics.{name}", schema))
                as_parquet = LoadJobConfig(source_format="PARQUET")
                db.load_table_from_file(
                    io.BytesIO(file.read_bytes()), f"analytics.{name}", job_config=as_parquet
                ).result()
            else:
                with db.cursor() as cursor:
                    cursor.adbc_ingest(name, table, "replace", db_schema_name="analytics")
                db.commit()
    return {"path": file.name}, {"connection": server.connection, "table": f"analytics.{name}"}


def bigquery_type(type):
    if pa.types.is_timestamp(type):
        return "TIMESTAMP" if type.tz else "DATETIME"
    return {pa.int64(): "INT64", pa.float64(): "FLOAT64", pa.bool_(): "BOOL", pa.date32(): "DATE"}.get(type, "STRING")


def copied(folder, server, **source):
    ServerTable(Source(connection=server.connection, **source)).copy_whole(copy := folder / "copy.parquet")
    return pq.read_table(copy)


NINE, EIGHT_UTC = datetime(2026, 3, 1, 9), datetime(2026, 3, 1, 8, tzinfo=UTC)
# A column's type, a value as SQL, and what is read.
TYPED = {
    "Snowflake": [
        ("number(38, 0)", LONG_ID, Decimal(LONG_ID)),
        ("number(12, 2)", "12.34", Decimal("12.34")),
        ("timestamp_ntz", "'2026-03-01 09:00:00'", NINE),
        ("timestamp_ntz", "'9999-12-31 00:00:00'", datetime(9999, 12, 31)),
        ("timestamp_tz", "'2026-03-01 09:00:00+01:00'", EIGHT_UTC),
        ("timestamp_ltz", "'2026-03-01 09:00:00+01:00'", EIGHT_UTC),
        ("date", "'2026-03-01'", date(2026, 3, 1)),
        ("time", "'09:00:00'", "09:00:00"),
        ("variant", "parse_json('[1]')", "[1]"),
    ],
    "BigQuery": [
        ("numeric(38, 9)", f"numeric '{LONG_ID}'", Decimal(LONG_ID)),
        ("numeric", "numeric '12.34'", Decimal("12.34")),
        ("bignumeric(38, 20)", "bignumeric '0.12345678901234567891'", "0.12345678901234567891"),
        ("datetime", "datetime '2026-03-01 09:00:00'", NINE),
        ("timestamp", "timestamp '2026-03-01 09:00:00+01'", EIGHT_UTC),
        ("date", "date '2026-03-01'", date(2026, 3, 1)),
        ("time", "time '09:00:00'", "09:00:00"),
        ("array<int64>", "[1, 2]", "[1,2]"),
    ],
}


@pytest.mark.parametrize("server", ["snowflake", "bigquery"], indirect=True)
def test_values_keep_their_meaning_and_an_empty_result_its_types(tmp_path, server):
    types, values, expected = zip(*TYPED[server.name], strict=True)
    columns = ", ".join(f"c{n} {type}" for n, type in enumerate(types))
    execute(
        server, f"create table analytics.typed ({columns})", f"insert into analytics.typed select {', '.join(values)}"
    )
    table = copied(tmp_path, server, table="analytics.typed")
    assert table.to_pylist() == [{f"c{n}": value for n, value in enumerate(expected)}]
    empty = copied(tmp_path, server, table="analytics.typed", query="select * from source where false; -- none")
    assert (empty.num_rows, empty.schema) == (0, table.schema)
    with connect() as con:
        ids = load_ids(
            con, tmp_path, "suppress", People(connection=server.connection, table="analytics.typed", id="C0")
        )
        assert con.execute(f"from {ids.table}").fetchall() == [(LONG_ID,)]


def test_where_keeps_the_rows_that_it_keeps_of_a_file(tmp_path, server):
    file, table = upload(server, tmp_path, "labelled", labelled_log())
    for where in FILTERS:
        assert read(tmp_path, where=where, **table) == read(tmp_path, where=where, **file)


def test_a_time_range_gives_the_rows_that_it_gives_of_a_file(tmp_path, server):
    for kind in ("instants", "local", "dates", "text", "microseconds"):
        file, table = upload(server, tmp_path, kind, pd.DataFrame({"id": range(len(HOURS)), "ts": TIMES[kind]}))
        zone = "Pacific/Kiritimati"
        assert read(tmp_path, WITHIN, zone, **table) == read(tmp_path, WITHIN, zone, **file)


def test_older_events_are_added_up_on_the_server(tmp_path, server):
    _, table = upload(server, tmp_path, "history", rows := old_and_new_events())
    exact = "select id, ts, action, shop, cast(amount as decimal(12, 2)) as amount from source"
    for settings in (
        {},
        {"event_id": "number"},
        {"query": exact.replace("(12, 2)", "" if server.name == "BigQuery" else "(12, 2)")},
    ):
        assert earlier_totals(tmp_path, value="amount", **table, **settings) == expected_totals(rows)


def test_a_missing_table_is_refused_and_a_query_cannot_write(tmp_path, server):
    _, kept = upload(server, tmp_path, "kept", pd.DataFrame({"id": [1, 2]}))
    with pytest.raises(InputError, match=r"Cannot read analytics\.none in"):
        copied(tmp_path, server, table="analytics.none")
    for writing in ("delete from analytics.kept where true", "select 1 as id; delete from analytics.kept where true"):
        with pytest.raises(InputError, match="one SELECT"):
            copied(tmp_path, server, query=writing)
    assert copied(tmp_path, server, table=kept["table"]).num_rows == 2


def test_rows_with_no_id_keep_their_numbers_however_the_server_orders_them(tmp_path, snowflake):
    rows, runs = pd.DataFrame({"age": range(60), "arm": ["control", "mail"] * 30, "bought": 1}), []
    for each in (rows, rows[::-1]):
        _, table = upload(snowflake, tmp_path, "unnamed", each)
        runs.append(run_to("ingest", table_campaign(tmp_path, source=table | {"path": "", "id": ""})))
    assert runs[0].record.inputs == runs[1].record.inputs


def test_bigquerys_storage_api_gives_the_rows_of_its_pages(tmp_path, bigquery, bigquery_server, monkeypatch):
    _, table = upload(bigquery, tmp_path, "streamed", labelled_log())
    paged, extra = copied(tmp_path, bigquery, table=table["table"]), bigquery_server["extra"]
    streaming = bigquery_server | {"extra": extra | {"storage_api_endpoint": bigquery_server["description"]}}
    # The emulator cannot stream a query's result, so the table stands in for it.
    query = BigQuery._query

    def as_its_table(self, db, sql, config=None):
        return query(self, db, sql, config) if config else Mock(result=lambda **_: db.list_rows(table["table"]))

    monkeypatch.setattr(BigQuery, "_query", as_its_table)
    monkeypatch.setattr("google.cloud.bigquery.table.RowIterator._get_next_page_response", None)
    streamed = copied(tmp_path, define(monkeypatch, "streaming", streaming), table=table["table"])
    assert streamed.sort_by("id") == paged.sort_by("id")


def test_votes_surveys_lookups_and_lists_of_people_are_read_as_from_files(tmp_path, databricks):
    tables = {f"{name}.csv": table for name, table in simulate_voters(1500, END).items()}
    tables |= {
        f"{name}.csv": tables["voters.csv"][["voter_id"]][n::50] for n, name in enumerate(("always", "suppress"))
    }
    campaign = read_yaml(file := write_files(tmp_path, example("voter"), tables))
    campaign["sources"] |= {name: {"path": f"{name}.csv", "id": "voter_id"} for name in ("always", "suppress")}
    file.write_text(json.dumps(campaign))
    from_files = run_to("ingest", file)
    for name, source in campaign["sources"].items():
        databricks.database.register("given", tables[source.pop("path")])
        databricks.database.execute(f"create table analytics.{name} as from given")
        source |= {"connection": "databricks", "table": f"analytics.{name}"}
    file.write_text(json.dumps(campaign))
    from_tables = run_to("ingest", file)
    assert (from_tables.record.counts, from_tables.record.columns) == (
        from_files.record.counts,
        from_files.record.columns,
    )
    for path in (from_files.work / "raw").iterdir():
        one, other = (raw(run, path.stem) for run in (from_files, from_tables))
        pd.testing.assert_frame_equal(*(each.sort_values(list(each), ignore_index=True) for each in (one, other)))


def test_a_campaign_across_the_warehouses_gives_the_list_of_its_files(tmp_path, snowflake, bigquery, databricks):
    logs = make_logs(2000)
    old = logs.events.assign(ts=logs.events["ts"] - pd.Timedelta(days=700))
    events = pd.concat([logs.events, old]).assign(url="unused")
    sends = pd.concat([logs.exposures.assign(kind="Send"), logs.exposures[::3].assign(kind="open")])
    opt_outs = logs.people[["user_id"]][::7]
    file = logs_campaign(tmp_path, logs)
    logs.people.to_parquet(people := tmp_path / "people.parquet")
    databricks.database.execute(f"create table analytics.people as from '{people}'")
    places = {
        "people": ({"path": people.name}, {"connection": "databricks", "table": "analytics.people"}),
        "events": upload(snowflake, tmp_path, "events", events),
        "exposures": upload(bigquery, tmp_path, "sends", sends),
        "suppress": upload(snowflake, tmp_path, "opt_outs", opt_outs),
    }
    campaign, records, lists = read_yaml(file), [], []
    campaign["sources"]["exposures"]["where"], campaign["sources"]["suppress"] = {"kind": "send"}, {"id": "user_id"}
    campaign["policy"] = {"frequency_cap": {"contacts": 1, "days": 14}}
    for side in (0, 1):
        sources = {name: campaign["sources"][name] | {"path": ""} | each[side] for name, each in places.items()}
        file.write_text(json.dumps(campaign | {"sources": sources}))
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        run = run_campaign(file)
        records.append(run.record)
        lists.append(targets(run.dir))
    assert [record.status for record in records] == ["published"] * 2
    assert (records[0].targets_sha256, records[0].counts) == (records[1].targets_sha256, records[1].counts)
    assert records[1].counts["at_frequency_cap"] and records[1].counts["events"] <= len(logs.events)
    listed = set(lists[1]["person_id"])
    assert len(listed) > 100 and listed.isdisjoint(opt_outs["user_id"])
    assert_no_secret(tmp_path)
