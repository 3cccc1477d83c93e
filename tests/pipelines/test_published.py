from datetime import date

import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.config.reading import Source
from liftline.pipelines.errors import InputError
from liftline.pipelines.published import load_model
from liftline.pipelines.readers.values import ValueReader
from liftline.pipelines.runner import run_campaign
from tests.campaigns import make_table, table_campaign


def test_codes_for_missing_and_codes_without_their_zeros_score_as_in_the_run(tmp_path):
    table = make_table().assign(ward=lambda table: table["age"] // 6)
    table["city"] = pd.Series(pd.factorize(table["city"])[0] + 7).map("{:04}".format)
    table.loc[:299, ["age", "city"]] = [-999, "refused"]
    wards = pd.DataFrame({"ward": range(3, 12), "age": [-1, *range(8)]})
    wards.to_csv(tmp_path / "wards.csv", index=False)
    table[:400].to_csv(tmp_path / "next.csv", index=False)
    codes = {"missing": [-999, "refused"]}
    sources = {
        "audience": {"path": "next.csv", "id": "id"} | codes,
        "lookups": {"path": "wards.csv", "key": "ward", "missing": {"age": -1}},
    }
    campaign = table_campaign(tmp_path, table, codes, sources)
    run, model = run_campaign(campaign), load_model(campaign)

    people = table[:400].assign(ward_age=table["ward"].map(wards.set_index("ward")["age"])).to_dict("records")
    expected = pd.read_parquet(run.dir / "scores.parquet").sort_values("person_id")["uplift"]
    assert [model.score(person).uplift["mail"] for person in people] == pytest.approx(list(expected), abs=1e-6)
    blank = model.score({"age": None, "city": None, "ward": None, "ward_age": None})
    assert model.score({"age": " -999.0", "city": "Refused", "ward": -999, "ward_age": -1}) == blank
    assert model.score({"age": 20, "city": None, "ward": None, "ward_age": None}) != blank
    in_city = [model.score(people[-1] | {"city": city}) for city in ("0007", "7", 7, 7.0, "70")]
    assert in_city[:4] == [in_city[0]] * 4 and in_city[4] != in_city[0]


@pytest.mark.parametrize(
    ("settings", "kind", "value", "expected"),
    [
        ({}, "number", "$1,234.50", 1234.5),
        ({}, "number", "Yes", 1),
        ({}, "number", np.True_, 1),
        ({}, "number", "N/A", np.nan),
        ({}, "number", np.inf, np.nan),
        ({"decimal": ","}, "number", "1.234", 1234),
        ({"decimal": ","}, "number", 1.234, 1.234),
        ({}, "days", "25/03/2026", 20537 - 9 / 24),
        ({}, "days", 20260325, 20537 - 9 / 24),
        ({}, "days", 20537.5, 20537.5),
        ({}, "days", pd.NaT, np.nan),
        ({"missing": ["1900-01-01"]}, "days", "1900-01-01", np.nan),
        ({"time_format": "%Y%d%m"}, "days", date(2026, 3, 25), 20537 - 9 / 24),
    ],
)
def test_one_value_is_read_as_its_column_would_be(settings, kind, value, expected):
    reader = ValueReader("x", Source(path="a.csv", **settings), "Asia/Tokyo")
    assert getattr(reader, kind)(value) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("kind", "value"), [("number", "18_24"), ("number", "1,234"), ("days", "03/04/2026")])
def test_a_value_that_a_run_would_refuse_is_refused(kind, value):
    with pytest.raises(InputError, match=f"'{value}' in column 'x'"):
        getattr(ValueReader("x", Source(path="a.csv"), "UTC"), kind)(value)
