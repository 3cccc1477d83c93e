import datetime
import json
from pathlib import Path

import duckdb
import pandas as pd
import pytest
import xlsxwriter

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.delimited import find_header
from liftline.pipelines.readers.loading import Field, OpenSource
from liftline.pipelines.readers.locations import find_files
from liftline.pipelines.readers.typed import SAMPLE_ROWS
from liftline.pipelines.runner import start_run
from tests.campaigns import raw, run_to, table_campaign
from tests.pipelines.readers.test_reading import CLEAN, EXPECTED, contents_of, ingest

HEADER = CLEAN.splitlines()[0].split(",")
ROWS = [[None if cell == -1 else cell for cell in row] for row in EXPECTED]


def ingest_from(folder, **source):
    return run_to("ingest", table_campaign(folder, source=source))


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)


def read(folder, cast, type, path="*.csv", **settings):
    """The values of the column x, and the notes."""
    with connect() as con:
        source = OpenSource(con, folder, "it", Source(path=path, **settings), {"x": Field("x", "x", cast, type)})
        source.load("loaded")
        return [value for (value,) in con.execute("from loaded").fetchall()], " ".join(source.notes)


def test_json_lines_may_leave_keys_out(tmp_path):
    lines = [json.dumps({k: v for k, v in zip(HEADER, row, strict=True) if v is not None}) for row in ROWS]
    contents = "\n".join(lines).replace('"12345678901234567891"', "12345678901234567891")
    assert contents_of(ingest(tmp_path, contents, "table.jsonl")) == EXPECTED


def test_a_workbook_with_a_title_totals_and_another_sheet(tmp_path):
    write_workbook(tmp_path / "t.xlsx", About=[["Hello"]], Data=[["Spring"], [], HEADER, *ROWS, ["Total", None, 2]])
    assert contents_of(ingest_from(tmp_path, path="t.xlsx")) == EXPECTED
    write_workbook(tmp_path / "t.xlsx", May=[HEADER, ROWS[0]], June=[HEADER, [*ROWS[0][:4], "Two\nlines"], *ROWS[1:]])
    assert contents_of(ingest_from(tmp_path, path="t.xlsx", sheet="june"))[0][-1] == "Two\nlines"
    with pytest.raises(InputError, match=r"'May', 'June'.*'sheet'"):
        ingest_from(tmp_path, path="t.xlsx")


def test_a_workbooks_dates_and_numbers_need_no_setting(tmp_path):
    write_workbook(tmp_path / "t.xlsx", day=[["x"], [datetime.date(2026, 4, 3)]], number=[["x"], [1.234]])
    assert read(tmp_path, casts.time, "date", "t.xlsx", sheet="day")[0] == [datetime.date(2026, 4, 3)]
    assert read(tmp_path, casts.number, "double", "t.xlsx", sheet="number", decimal=",")[0] == [1.234]


def test_ids_that_lost_digits_are_refused(tmp_path):
    write_workbook(tmp_path / "t.xlsx", Data=[["x"], [1234567890123456]])
    pd.DataFrame({"x": [1.2345678901234567e19]}).to_parquet(tmp_path / "t.parquet")
    for path in ("t.xlsx", "t.parquet"):
        with pytest.raises(InputError, match="in column 'x' has lost digits"):
            read(tmp_path, casts.person_id, "text", path)


def test_a_duckdb_table_with_codes_for_missing(tmp_path):
    with duckdb.connect(tmp_path / "crm.duckdb") as crm:
        crm.execute("create table sends (id hugeint, arm text, bought bool, spend float, city text)")
        crm.executemany("insert into sends values (?, ?, ?, ?, ?)", EXPECTED)
    run = ingest_from(tmp_path, path="crm.duckdb", table="sends", missing=[-1, "none"])
    assert contents_of(run)[0] == EXPECTED[1]
    assert raw(run, "records")["attribute_2"].isna().sum() == 1
    assert run.record.inputs[0].path.endswith("crm.duckdb#sends")
    with pytest.raises(InputError, match="Did you mean 'sends'"):
        ingest_from(tmp_path, path="crm.duckdb", table="send")


@pytest.mark.parametrize("type", ["date", "timestamp", "timestamptz", "timestamp_s", "timestamp_ns", "double"])
def test_an_infinity_is_a_blank(tmp_path, type):
    with duckdb.connect(tmp_path / "a.duckdb") as db:
        db.execute(f"create table t as select unnest(['infinity', '-infinity'])::{type} as x, 1 as y")
        db.execute(f"copy t to '{tmp_path}/a.parquet'")
    for cast, read_as in ((casts.time, "timestamp"), (casts.text, "text")):
        assert read(tmp_path, cast, read_as, "a.parquet")[0] == [None, None]
        assert read(tmp_path, cast, read_as, "a.duckdb", table="t")[0] == [None, None]
    with connect() as con:
        fields = {"x": Field("x", "x", casts.time, "timestamp")}
        OpenSource(con, tmp_path, "it", Source(path="a.parquet"), fields).load_or_view("times")
        assert con.execute("select count(x) from times").fetchall() == [(0,)]


def test_no_duckdb_type_makes_a_table_unreadable(tmp_path):
    with duckdb.connect(tmp_path / "a.duckdb") as db:
        db.execute("create table t as select interval '-36 hours' as x, * from test_all_types()")
    assert read(tmp_path, casts.number, "double", "a.duckdb", table="t")[0] == [-1.5] * 3


def test_a_glob_matches_as_a_shell_does(tmp_path, monkeypatch):
    home = tmp_path / ".data [old]"
    for name in ("a.csv", ".b.csv", "~$c.csv", "in/d.csv", "in/.tmp/e.csv", "in/deep/f.csv", "folder.csv/g.txt"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
    (home / "link.csv").symlink_to("a.csv")
    (home / "broken.csv").symlink_to("nothing")
    (home / "linked").symlink_to("in/deep")
    expected = {
        "*.csv": "a link",
        "./**/*.csv": "a d f link f",
        "*/?.csv": "d f",
        ".*.csv": ".b",
        "in/.tmp/*": "e",
        "in/../[a-c].csv": "a",
    }
    for pattern, stems in expected.items():
        assert [path.stem for path in find_files(home, pattern, "it")] == stems.split()
    for pattern in ("in", "in**.csv", "~nobody.csv", "x" * 5000, "[z-a].csv"):
        with pytest.raises(InputError, match="Correct it"):
            find_files(home, pattern, "it")
    monkeypatch.chdir(home / "in")
    assert list(map(str, find_files(Path(), "../a*", "it"))) == ["../a.csv"]


def test_a_file_delivered_twice_is_read_once(tmp_path):
    for name, value in {"a": 1, "b": 2, "c": 1}.items():
        (tmp_path / f"{name}.csv").write_text(f"x\n{value}\n{value}\n")
    values, notes = read(tmp_path, casts.number, "double")
    assert values == [1, 1, 2, 2]
    assert "c.csv is a copy of" in notes


def test_rows_are_numbered_in_the_files_order_also_when_one_is_read_twice(tmp_path):
    (tmp_path / "a.csv").write_text("x;y\n" + "7;1\n" * 150_000 + "2,5;1\n")
    (tmp_path / "b.csv").write_text("x;y\n3;1\n;\n1;1\n")
    with connect() as con:
        source = OpenSource(con, tmp_path, "it", Source(path="*.csv"), {"x": Field("x", "x", casts.number, "double")})
        source.load("loaded", numbered=True)
        last = con.execute("from loaded where source_row >= 150000 order by source_row").fetchall()
    assert last == [(2.5, 150_000), (3, 150_001), (1, 150_002)]


def test_only_a_last_line_is_totals(tmp_path):
    (tmp_path / "a.csv").write_text("brand,x\nTotal,1\nShell,2\nGrand total,3\n")
    values, notes = read(tmp_path, casts.number, "double")
    assert values == [1, 2]
    assert "line 4 was skipped" in notes
    assert "Grand" not in notes


def test_values_beyond_the_sample_settle_or_contradict_a_reading(tmp_path):
    (tmp_path / "a.csv").write_text("x;y\n" + "1.234;1\n" * SAMPLE_ROWS + "2,5;1\n")
    values, notes = read(tmp_path, casts.number, "double")
    assert (values[0], values[-1], "decimal commas" in notes) == (1234, 2.5, True)
    (tmp_path / "a.csv").write_text("x\n" + "25/03/2026\n" * SAMPLE_ROWS + "03/25/2026\n")
    with pytest.raises(InputError, match="'03/25/2026' in column 'x'"):
        read(tmp_path, casts.time, "date")


def test_other_files_of_a_glob_settle_the_order_of_dates(tmp_path):
    (tmp_path / "a.csv").write_text("x\n03/04/2026\n")
    (tmp_path / "b.csv").write_text("x\n13/04/2026\n")
    values, notes = read(tmp_path, casts.time, "date")
    assert values == [datetime.date(2026, 4, 3), datetime.date(2026, 4, 13)]
    assert "day first" in notes


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("signup_date", ("45123", "45200"), "date"),
        ("income", ("45123", "45200"), "number"),
        ("seen", ("4 Mar 2025", "25/03/2025"), "date"),
        ("kids", ("1", "3+"), "category"),
        ("ages", ("18_24", "25_34"), "category"),
        ("{{ it's }} <b>\\ 年齢", ("1", "2"), "number"),
    ],
)
def test_the_kind_of_a_feature(tmp_path, name, values, kind):
    run = ingest(tmp_path, CLEAN.replace("spend", name).replace("1.5", values[0]).replace(",20,", f",{values[1]},"))
    assert raw(run, "attributes").set_index("name")["kind"][name] == kind


@pytest.mark.parametrize(
    "path", ["postgresql://ann:hunter2@db/crm", "postgresql://db/crm?password=hunter2", "s3://key:hunter2/x@b/a.csv"]
)
def test_a_password_in_the_campaign_file_is_refused_and_not_repeated(tmp_path, path):
    with pytest.raises(InputError, match="holds a password") as refusal:
        start_run(table_campaign(tmp_path, source={"path": path, "table": "sends"}))
    assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "out").exists()


def test_missing_credentials_are_named_before_anything_is_contacted(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    with pytest.raises(InputError, match="no AWS credentials"):
        ingest_from(tmp_path, path="s3://bucket/sends.csv")
    with pytest.raises(InputError, match="set AIRFLOW_CONN_CRM"):
        ingest_from(tmp_path, path="s3://bucket/sends.csv", connection="crm")


@pytest.mark.parametrize(
    "contents",
    [
        "Spring export, March\nFilter: all\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Report:,Spring,Created:,\n\n" + CLEAN,
        CLEAN.replace("Leeds", "a|b|c|d|e|f|g|h"),
        CLEAN.replace("\n", "\n\n"),
    ],
)
def test_a_header_is_found_with_no_names_to_look_for(tmp_path, contents):
    (tmp_path / "t.csv").write_text(contents)
    assert find_header("t.csv", tmp_path / "t.csv", "utf-8", []).names == HEADER
