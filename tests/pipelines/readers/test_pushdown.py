"""What stays on the server, with Databricks' mock as the server. test_warehouses.py has the others."""

# ruff: noqa: F811
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.sources import People
from liftline.pipelines.core.database import connect, scratch_file
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.earlier_events import write_earlier_events
from liftline.pipelines.ingest.events import load_events, open_events
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource, id_field, load_ids
from liftline.pipelines.readers.time_range import TimeRange
from liftline.pipelines.readers.warehouses import copying
from tests.warehouses import databricks  # noqa: F401

SINCE, UNTIL = datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 10, tzinfo=UTC)
WITHIN = TimeRange("sent_at", SINCE, UNTIL, reaches=SINCE + timedelta(days=5))
FIELDS = {"person_id": id_field("log", "id"), "sent_at": Field("ts", "time", casts.required(casts.time), "timestamp")}
# Each is a label that only a wrongly quoted literal would change.
AWKWARD = ["O'Neil", "back\\", "\\' or 1=1 --", "50%s ? :1 {0}", "two\nlines", 'a "b" `c`', "Köln 😀"]


def read(folder, within=None, zone="UTC", engine=None, **source):
    """The rows, and the notes on `where`."""
    with engine.connect() if engine else connect(zone=zone) as con:
        log = OpenSource(con, folder, "log", People(id="id", **source), FIELDS)
        log.within = within
        log.load("log")
        rows = f"select person_id, sent_at from log where {log.within.holds() if log.within else 'true'}"
        return sorted(con.execute(rows).fetchall()), [each.note for each in log.unmatched]


def labelled_log():
    kinds = ["Send", " send\t", "SEND", "Send.", "open", None, "Ko\u0308ln 😀", *AWKWARD]
    rows = pd.DataFrame({"kind": kinds * 6}).assign(id=lambda rows: rows.index, ts=SINCE, unused="x")
    return rows.assign(week=rows["id"] % 3, is_test=rows["id"] % 4 == 0, share=rows["id"] % 5 / 10)


FILTERS = [
    {"kind": "send"},
    {"KIND": ["", "opne"], "week": ["1.0", 2]},
    {"kind": AWKWARD, "is_test": "no"},
    {"share": 0.1, "week": 1},
]


def store(mock, folder, table):
    """Returns the settings of it as a file, and on the server."""
    pq.write_table(pa.table(table), file := folder / "log.parquet")
    mock.database.execute(f"create or replace table analytics.log as from '{file}'")
    return {"path": file.name}, {"connection": "databricks", "table": "analytics.log"}


@pytest.mark.parametrize("where", FILTERS)
def test_where_keeps_the_rows_that_it_keeps_of_a_file(tmp_path, databricks, where):
    file, server = store(databricks, tmp_path, labelled_log())
    assert read(tmp_path, where=where, **server) == read(tmp_path, where=where, **file)
    assert databricks.rows_fetched < len(labelled_log())
    assert not any("unused" in statement for statement in databricks.statements)


def test_a_where_that_keeps_nothing_offers_the_servers_values(tmp_path, databricks):
    _, server = store(databricks, tmp_path, labelled_log())
    with pytest.raises(InputError, match=r"'opne', which no row has.*'open'"):
        read(tmp_path, where={"kind": "opne"}, **server)


HOURS = pd.date_range("2025-01-01", "2026-03-12", freq="7h", tz="UTC", unit="us")
TIMES = {
    "instants": HOURS,
    "local": HOURS.tz_localize(None),
    "dates": HOURS.date,
    "text": HOURS.tz_convert("Pacific/Honolulu").strftime("%Y-%m-%dT%H:%M:%S%z"),
    "seconds": HOURS.asi8 // 10**6,
    "microseconds": HOURS.asi8,
    "compact": HOURS.strftime("%Y%m%d").astype(int),
}


@pytest.mark.parametrize("kind", TIMES)
def test_a_time_range_gives_the_rows_that_it_gives_of_a_file(tmp_path, databricks, kind):
    file, server = store(databricks, tmp_path, pd.DataFrame({"id": range(len(HOURS)), "ts": TIMES[kind]}))
    zone = "Pacific/Kiritimati"
    everything, _ = read(tmp_path, zone=zone, **file)
    expected = [row for row in everything if SINCE <= row[1].replace(tzinfo=UTC) < UNTIL]
    assert read(tmp_path, WITHIN, zone, **server)[0] == read(tmp_path, WITHIN, zone, **file)[0] == expected
    assert 25 < len(expected) < databricks.rows_fetched < 50


def test_a_log_that_ends_too_early_is_read_whole(tmp_path, databricks):
    early = HOURS[WITHIN.reaches > HOURS]
    for source in store(databricks, tmp_path, pd.DataFrame({"id": range(len(early)), "ts": early})):
        assert len(read(tmp_path, WITHIN, **source)[0]) == len(early)


def old_and_new_events():
    rows = pd.DataFrame({"ts": HOURS, "id": [f" {n % 7}" for n in range(len(HOURS))]})
    rows = rows.assign(action=[("Order", "order", "view")[n % 3] for n in rows.index], amount=rows.index % 11 * 1.25)
    return rows.assign(shop=rows.index % 2, price=rows["amount"].astype(str), number=rows.index.astype(str))


def earlier_totals(folder, engine=None, **source):
    """By person and type, as the ingest step writes them."""
    events = {"id": "id", "time": "ts", "type": "action", "where": {"shop": 1}} | source
    others = {
        "people": {"path": "none", "id": "id"},
        "exposures": {"path": "none", "id": "id", "time": "t", "arm": "a"},
    }
    rules = {"experiment": {"control": "c"}, "outcome": {"events": ["order"]}}
    campaign = Campaign.model_validate({"name": "test", "sources": others | {"events": events}} | rules)
    with engine.connect() if engine else connect() as con:
        load_events(con, campaign, logs := open_events(con, campaign, folder), replace(WITHIN, field="event_at"))
        con.execute("""
            create table people as select distinct person_id, person_id::int as person_key from events;
            create table event_types as select distinct event_type, event_type as type_id from events""")
        write_earlier_events(con, campaign, logs, path := scratch_file(con, ".parquet"))
        return sorted(tuple(row.values()) for row in pq.read_table(path).to_pylist())


def expected_totals(rows):
    old = rows[(rows["ts"] < SINCE) & (rows["shop"] == 1)]
    totals = old.groupby([old["id"].astype(int), old["action"].str.lower()])["amount"].agg(["size", "sum"])
    return sorted(totals.reset_index().itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "settings", [{"value": "amount"}, {"value": "price"}, {"value": "amount", "event_id": "number"}]
)
def test_older_events_are_added_up_on_the_server_as_in_a_file(tmp_path, databricks, settings):
    rows = old_and_new_events()
    for source in store(databricks, tmp_path, pd.concat([rows, rows[::4]]) if "event_id" in settings else rows):
        assert earlier_totals(tmp_path, **settings, **source) == expected_totals(rows)
    assert databricks.rows_fetched < (100 if settings == {"value": "amount"} else len(rows) / 2)


def test_a_value_that_only_old_rows_have_is_no_slip(tmp_path, databricks):
    rows = pd.DataFrame({"id": [1, 2], "ts": [HOURS[0], WITHIN.reaches], "kind": ["sends", "send"]})
    for source in store(databricks, tmp_path, rows):
        kept, notes = read(tmp_path, WITHIN, where={"kind": ["send", "sends"]}, **source)
        assert ([row[0] for row in kept], notes) == (["2"], [])


def test_a_blank_time_is_refused_and_not_left_on_the_server(tmp_path, databricks):
    for source in store(databricks, tmp_path, pd.DataFrame({"id": [1, 2], "ts": [None, WITHIN.reaches]})):
        with pytest.raises(InputError, match="'ts' has a blank"):
            read(tmp_path, WITHIN, **source)


def test_an_opt_out_with_no_id_is_refused_for_the_columns_that_were_not_asked_for(tmp_path, databricks):
    def ids(emails):
        _, server = store(databricks, tmp_path, {"id": ["007", None], "email": emails})
        with connect() as con:
            return con.execute(
                f"from {load_ids(con, tmp_path, 'suppress', People(id='id', **server)).table}"
            ).fetchall()

    assert ids(["a@example.org", None]) == [("007",)]
    with pytest.raises(InputError, match="holds something, but not one id"):
        ids(["a@example.org", "b@example.org"])


def test_columns_that_differ_only_in_case_are_refused(tmp_path, databricks, monkeypatch):
    _, server = store(databricks, tmp_path, {"id": [1], "ts": [SINCE]})
    monkeypatch.setattr(databricks, "fetchall", lambda: [("id", "int"), ("ID", "int"), ("ts", "timestamp")])
    with pytest.raises(InputError, match="2 columns named 'id'"):
        read(tmp_path, **server)


def test_batches_of_any_width_and_size_give_one_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "MOST_GROUP_ROWS", 4)
    schema, values = pa.schema({"id": pa.decimal128(38, 0)}), [1, 2, 3, 300, 70_000, 2**40, 2**41]
    widths = [(values[:3], pa.int8()), ([], pa.null()), (values[3:5], pa.int32()), (values[5:], pa.int64())]
    copying.write_batches((pa.table({"ID": pa.array(*each)}) for each in widths), schema, cut := tmp_path / "cut")
    copying.write_batches([pa.table({"ID": values})], schema, whole := tmp_path / "whole")
    assert pq.read_table(cut)["id"].to_pylist() == values
    assert (cut.read_bytes(), pq.read_metadata(cut).num_row_groups) == (whole.read_bytes(), 2)
