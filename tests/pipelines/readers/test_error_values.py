"""Infinities, a spreadsheet's errors, and the files of statistics programs."""

import math

import pandas as pd
import pytest
import xlsxwriter

from liftline.pipelines.config.reading import Source
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field
from liftline.pipelines.readers.values import ValueReader
from tests.campaigns import raw, run_to, table_campaign
from tests.pipelines.readers.test_shaping import read

ROWS = pd.DataFrame({"id": list("abcd"), "arm": ["control", "mail"] * 2, "bought": [0, 1, 1, 0]})


def test_errors_in_features_are_missing_and_counted(tmp_path):
    ROWS.assign(
        a_stored=[1.5, math.inf, -math.inf, math.nan],
        b_plain=["1.5", "inf", "#DIV/0!", "-Infinity"],
        c_spelt=["1,5", "#WERT!", "#####", "NA"],
        d_date=["1970-01-02 12:00", "#VALUE!", "", ""],
        e_level=["INF", "#REF!", "adult", "adult"],
    ).to_parquet(tmp_path / "table.parquet")
    run = run_to("ingest", table_campaign(tmp_path, source={"path": "table.parquet"}))
    values = raw(run, "records").sort_values("person_key").filter(like="attribute_").fillna(0).to_numpy().tolist()
    assert values == [[1.5] * 4, *[[0] * 4] * 3]
    assert sorted(raw(run, "categories")["level"]) == ["INF", "adult", "adult"]
    for column, rows in {"a_stored": 2, "b_plain": 3, "c_spelt": 2, "d_date": 1}.items():
        assert any(f"'{column}'" in note and f"error in {rows} rows" in note for note in run.record.notes)
    one_person = ValueReader("b_plain", Source(path="table.parquet"), "UTC")
    assert math.isnan(one_person.number("#DIV/0!")) and math.isnan(one_person.days("#VALUE!"))


@pytest.mark.parametrize("cast", [casts.money, casts.outcome, casts.person_id])
def test_an_error_is_no_outcome_and_no_id(tmp_path, cast):
    (tmp_path / "a.csv").write_text("n,total\n1,5\n2,#DIV/0!\n")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        (sheet := book.add_worksheet()).write_column(0, 0, ["total", 5])
        sheet.write_formula(2, 0, "=1/0", None, "#DIV/0!")
    pd.DataFrame({"total": [5, math.inf]}).to_parquet(tmp_path / "a.parquet")
    for path in ("a.csv", "a.xlsx", *(() if cast is casts.person_id else ["a.parquet"])):
        with pytest.raises(InputError, match=r"'(#DIV/0!|inf)' in column 'total'"):
            read(tmp_path, Source(path=path), {"value": Field("total", "value", cast)})


@pytest.mark.parametrize(
    ("name", "program"),
    [("a.dta", "Stata"), ("a.rds", "R"), ("a.RData", "R"), ("a.sav", "SPSS"), ("a.sas7bdat", "SAS")],
)
def test_the_file_of_a_statistics_program_is_named(tmp_path, name, program):
    (tmp_path / name).write_bytes(b"\x1f\x8b\x08\x00")
    with pytest.raises(InputError, match=f"is an? {program} file.*Save it as CSV"):
        read(tmp_path, Source(path=name), {})
