"""`where`, `query`, `arm_names` and partition folders."""

import json
import unicodedata

import duckdb
import pandas as pd
import pytest
from pydantic import ValidationError

from liftline.pipelines.cli.main import main
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.config.sources import Events, Exposures, People, Table
from liftline.pipelines.core.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.opt_outs import read_ids
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource
from liftline.pipelines.readers.where import doubtful, renamed
from liftline.pipelines.runner import start_run
from liftline.pipelines.store.history import former_folders
from tests.campaigns import make_table, raw, run_to, table_campaign

LOG = """id,event,campaign,variant,at,test
1,Send,spring,Sept 10% off,04/03/2026 09:00,FALSE
2, SEND ,Spring-B,none,04/03/2026 09:00,n
3,Send,7.0,it's {{ free }},04/03/2026 09:00,0
4,Send,spring,none,04/03/2026 09:00,True
,Open,spring,,never,
5,Unsubscribe,,,25/03/2026 10:00,
"""
ORDERS = """Name;Customer;Created at;Total;Lineitem;Cancelled at
#1001;007;28/02/2026 23:30;1.234,50 €;Sofa;
#1001;007;28/02/2026 23:30;;Cushion;
#1001;007;02/03/2026 08:00;-34,40 €;Refund;
#1002;7;09/03/2026 12:00;9,99 €;Mug;
#1002;7;10/03/2026 12:00;100,00 €;Rug;
"""
BY_ORDER = 'select customer, min("created at") as created, sum(total) as total from source group by customer, name'


def read(folder, source, fields, zone="UTC"):
    with connect(zone=zone) as con:
        (opened := OpenSource(con, folder, "log", source, fields)).load("rows")
        return con.execute("from rows order by all").fetchall(), opened


def kept(folder, path="log.csv", **settings):
    (folder / "log.csv").write_text(LOG)
    rows, _ = read(folder, People(path=path, id="id", **settings), {"person_id": Field("id", "id", casts.person_id)})
    return "".join(person or "-" for (person,) in rows)


def orders(folder, text=ORDERS, query=BY_ORDER, path="orders.csv", **settings):
    (folder / "orders.csv").write_text(text)
    source = Events(path=path, id="customer", time="created", event="order", query=query, **settings)
    fields = {
        "person_id": Field("customer", "id", casts.person_id),
        "event_at": Field("created", "time", casts.time, "timestamp"),
        "value": Field("total", "value", casts.money, "double"),
    }
    return [(person, str(at), value) for person, at, value in read(folder, source, fields, "Europe/Berlin")[0]]


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({"Event": "send", "campaign": ["spring", "spring-b"]}, "124"),
        ({"campaign": 7}, "3"),
        ({"campaign": ""}, "5"),
        ({"test": False}, "123"),
        ({"variant": ["it's {{ free }}", "x') or true or ('"]}, "3"),
    ],
)
def test_where_compares_values_as_labels(tmp_path, where, ids):
    assert kept(tmp_path, where=where) == ids


def test_where_matches_stored_numbers_booleans_and_dates_by_value(tmp_path):
    rows = "values (1, 1.50, true, date '2026-03-01', 7), (2, 2.00, false, date '2026-03-02', 1)"
    duckdb.sql(f"from ({rows}) as rows(id, price, active, day, code)").write_parquet(str(tmp_path / "log.parquet"))
    for where in ({"price": "1.5"}, {"active": "1"}, {"day": "2026-03-01"}, {"code": ["007", "0.6"]}):
        assert kept(tmp_path, "log.parquet", where=where) == "1"


def test_arms_are_renamed_and_dropped_rows_are_not_judged_but_settle_the_order_of_dates(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    names = {"sept 10% OFF": "coupon", "it's {{ free }}": "o'free", "Sept 15% off": "x", "nonee": "holdout"}
    source = Exposures(path="log.csv", id="id", time="at", arm="variant", where={"event": "Send"}, arm_names=names)
    fields = {
        "person_id": Field("id", "id", casts.required(casts.person_id)),
        "arm": Field("variant", "arm", renamed(source.arm_names)),
        "sent": Field("at", "time", casts.time, "timestamp"),
    }
    rows, opened = read(tmp_path, source, fields)
    assert [arm for _, arm, _ in rows] == ["coupon", "none", "o'free", "none"]
    assert {str(sent) for *_, sent in rows} == {"2026-03-04 09:00:00"}
    assert [each.value for each in opened.unmatched] == ["Sept 15% off", "nonee"]
    assert [each.value for each in doubtful(opened.unmatched)] == ["nonee"]


def test_a_slip_in_a_filter_never_empties_the_opt_outs(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)

    def opt_outs(**settings):
        return list(read_ids(tmp_path, "suppress", People(path="log.csv", id="id", **settings)))

    assert opt_outs(where={"event": "unsubscribe"}) == ["5"]
    assert opt_outs(query="select id from source where event = 'Unsubscribe'") == ["5"]
    for settings, refusal in (
        ({"where": {"event": "Unsubscribed"}}, "Did you mean 'Unsubscribe'"),
        ({"where": {"event": ["Unsubscribe", "Complaint"]}}, "names 'Complaint'"),
        ({"where": {"event": "Unsubscribe", "campaign": "spring"}}, "together"),
        ({"where": {"evnt": "Unsubscribe"}}, "Did you mean 'event'"),
        ({"where": {"event": "Open"}}, "row 5 holds something, but not one id"),
        ({"query": "select id from source where event = 'unsubscribe'"}, "gives no rows"),
    ):
        with pytest.raises(InputError, match=refusal):
            opt_outs(**settings)
    (tmp_path / "log.csv").write_text("id,event\n1,opted out\n2,Opted\u00a0out\n")
    assert opt_outs(where={"event": "opted out"}) == ["1", "2"]
    (tmp_path / "log.csv").write_text("id,event\n1,opted out\n2,Opted out.\n")
    with pytest.raises(InputError, match=r"spell otherwise.*Add 'Opted out\.'"):
        opt_outs(where={"event": "opted out"})
    (tmp_path / "log.csv").write_text("id,event\n")
    assert opt_outs(query="select id from source where event = 'Unsubscribe'") == []
    assert opt_outs(where={"event": "Unsubscribe"}) == []


def test_a_filtered_table_keeps_its_row_numbers_and_its_filter_is_no_feature(tmp_path):
    (tmp_path / "a.csv").write_text("study,arm,bought,age\nx,A,0,20\na,A,1,30\n,,,\nb,B,0,40\nx,B,0,45\n")
    (tmp_path / "b.csv").write_text("study,arm,bought,age\nx,?,no idea,50\nb,A,0,60\n")
    source = {"path": "?.csv", "id": "", "where": {"study": ["a", "b", "x."]}, "arm_names": {"a": "control"}}
    run = run_to("ingest", table_campaign(tmp_path, source=source))
    rows = raw(run, "exposures").merge(raw(run, "records"))[["person_id", "arm", "attribute_1"]]
    assert sorted(map(tuple, rows.to_numpy())) == [("2", "control", 30), ("3", "B", 40), ("6", "control", 60)]
    assert list(raw(run, "attributes")["name"]) == ["age"]
    assert ["names 'x.'" in doubt for doubt in run.record.doubts] == [True]


def test_a_query_sees_the_numbers_and_times_that_an_export_spells(tmp_path):
    expected = [("007", "2026-02-28 22:30:00", 1200.1), ("7", "2026-03-09 11:00:00", 109.99)]
    assert orders(tmp_path) == expected
    assert orders(tmp_path, ORDERS.replace("-34,40 €", "(34,40 €)")) == expected
    assert (
        orders(tmp_path, query=BY_ORDER.replace("group", 'where "cancelled at" is null group') + "; -- x") == expected
    )
    assert orders(tmp_path, where={"lineitem": ["Sofa", "Refund"]}) == expected[:1]
    assert orders(tmp_path, where={"created": "2026-03-09 12:00:00+01"}) == expected[1:]
    assert orders(tmp_path, ORDERS.replace(";;C", ";-999;C"), missing=["-999", "7"]) == expected
    shopify = (
        'Name,Customer,Created at,Total\n#1,a,2026-03-01 09:00:00 -0500,"$1,000.10"\n#1,a,2026-03-01 12:00 +0000,-$5'
    )
    assert orders(tmp_path, shopify) == [("a", "2026-03-01 12:00:00", 995.1)]


def test_a_query_keeps_codes_as_they_are_written(tmp_path):
    text = "who,order,at,total\n007,1,2026-03-01,1\n7,2,2026-03-01,2\n12345678901234567891,3,2026-03-01,3\n7,2-R,,-1\n"
    query = 'select who as customer, min("at") as created, sum(total) as total from source group by who, "order"'
    totals = [(person, total) for person, _, total in orders(tmp_path, text, query)]
    assert totals == [("007", 1), ("12345678901234567891", 3), ("7", 2), ("7", -1)]


@pytest.mark.parametrize(
    ("text", "query", "refusal"),
    [
        (ORDERS.replace("28/", "08/"), BY_ORDER, "holds dates.*time_format"),
        (ORDERS.replace("9,99 €", "TBC"), BY_ORDER.replace("sum", "max"), "holds numbers, but 'TBC'"),
        (ORDERS, BY_ORDER.replace("total)", "totl)"), "totl.*Its columns are 'Name'"),
        (ORDERS.replace("9,99 €", "#DIV/0!"), BY_ORDER, "'#DIV/0!' in column 'Total'"),
        (ORDERS, "selec 1", "not valid SQL"),
        (ORDERS, "delete from source", "one SELECT"),
        (ORDERS, "from source; from source", "one SELECT"),
        (ORDERS, "with gone as (delete from source returning *) from gone", "one SELECT"),
        (ORDERS, "from orders", "reads the table 'orders'"),
        (ORDERS, "from read_csv('orders.csv')", "calls read_csv"),
        (ORDERS, "select *, 1 as total from source", "several columns named 'total'"),
    ],
    ids=range(11),
)
def test_a_query_that_cannot_be_trusted_is_refused(tmp_path, text, query, refusal):
    with pytest.raises(InputError, match=refusal):
        orders(tmp_path, text, query)


def test_a_duckdb_file_runs_a_query_on_any_of_its_tables(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as con:
        con.execute(
            "create table lines as select 'a' as customer, date '2026-03-01' as created, 5 as total from range(2)"
        )
        con.execute("create table refunds as select 'a' as customer, 3 as amount")
    query = (
        "select customer, created, sum(total) - min(amount) as total from {} join refunds using (customer) group by all"
    )
    expected = [("a", "2026-02-28 23:00:00", 7)]
    assert orders(tmp_path, path="shop.duckdb", query=query.format("lines")) == expected
    assert orders(tmp_path, path="shop.duckdb", query=query.format("source"), table="lines") == expected


def test_the_result_of_a_query_needs_ids():
    with pytest.raises(ValidationError, match="Name the 'id' column"):
        Table(path="a.csv", arm="arm", query="from source")


@pytest.mark.parametrize("path", ["env=prod/results", "env=prod/results/*/*.parquet", "env=prod/**/*.parquet"])
def test_partition_folders_are_columns(tmp_path, path):
    for variant in ("10%25 off", "control", "__HIVE_DEFAULT_PARTITION__"):
        (folder := tmp_path / f"env=prod/results/variant={variant}").mkdir(parents=True)
        pd.DataFrame({"bought": [1]}).to_parquet(folder / "part-0.parquet")
        (folder / ".part-0.parquet.crc").write_text("x")
    (folder.parent / "_SUCCESS").touch()
    fields = {
        "arm": Field("variant", "arm", casts.label),
        "outcome": Field("bought", "outcome", casts.outcome, "double"),
    }
    rows, opened = read(tmp_path, Table(path=path, arm="variant"), fields)
    assert rows == [("10% off", 1), ("control", 1), (None, 1)]
    assert list(opened.columns) == ["bought", "variant"]
    assert read(tmp_path, Table(path=path, arm="variant", where={"variant": "Control"}), fields)[0] == [("control", 1)]


def test_a_delta_table_is_not_read_as_a_folder(tmp_path):
    (tmp_path / "sends/_delta_log").mkdir(parents=True)
    (tmp_path / "sends/_delta_log/0.json").touch()
    with pytest.raises(InputError, match="is a Delta table"):
        kept(tmp_path, "sends")


def test_labels_that_differ_in_how_an_accent_is_stored_are_one(tmp_path):
    composed, apart = "Café", unicodedata.normalize("NFD", "Café")
    rows = [f"id,arm,bought,{apart},w", f"1,{composed},0,{apart},{apart}", f"2,{apart},1,{composed},{composed}"]
    (tmp_path / f"{apart}.csv").write_text("\n".join([*rows, f"3,mail,1,{apart},{apart}"]))
    source = {"path": f"{apart}.csv", "wave": "w", "where": {"w": apart}}
    settings = {"experiment": {"control": apart}, "features": {"include": [composed]}}
    run = run_to("ingest", table_campaign(tmp_path, source=source, **settings))
    assert list(raw(run, "exposures").sort_values("person_id")["arm"]) == [composed, composed, "mail"]
    assert {*raw(run, "exposures")["wave"], *raw(run, "categories")["level"], *raw(run, "settings")["control"]} == {
        composed
    }


def test_a_campaign_on_other_rows_of_the_log_is_no_former_name(tmp_path):
    def campaign(name, **source):
        opt_outs = {"suppress": {"path": "opt_outs.csv", "id": "id"}}
        return table_campaign(tmp_path, source=source, sources=opt_outs, name=name)

    start_run(campaign("spring", where={"campaign": "Spring"}))
    for where, former in (({"campaign": "autumn"}, []), ({"campaign": ["spring", "b"]}, ["spring"]), ({}, ["spring"])):
        renamed = load_campaign(campaign("new", where=where))
        assert [folder.name for folder in former_folders(tmp_path / "out" / "new", tmp_path, renamed)] == former


def test_a_table_is_the_same_under_the_path_that_an_earlier_release_stored(tmp_path):
    table = {"connection": "crm", "table": "sends"}
    start_run(table_campaign(tmp_path, source=table | {"path": "postgresql://"}, name="old"))
    renamed = load_campaign(table_campaign(tmp_path, source=table | {"path": ""}, name="new"))
    assert [folder.name for folder in former_folders(tmp_path / "out" / "new", tmp_path, renamed)] == ["old"]


def test_evaluate_takes_a_filter(tmp_path, capsys):
    make_table(400).assign(score=range(400), split=["test", "train"] * 200).to_csv(file := tmp_path / "scores.csv")
    options = ["--score", "score", "--arm", "arm", "--control", "control", "--outcome", "bought", "--json"]
    assert main(["evaluate", str(file), *options, "--where", "split=Test"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 200
