"""On Spark, a lake's table and a server's are narrowed before they are read, and give the rows of a file."""

# ruff: noqa: F811
import shutil

import pandas as pd
import pytest

from liftline.pipelines.engines.opening import open_engine
from liftline.pipelines.engines.spark.lake import InLake
from liftline.pipelines.runner import start_run
from tests.campaigns import table_campaign
from tests.pipelines.readers.test_pushdown import (
    AWKWARD,
    HOURS,
    WITHIN,
    earlier_totals,
    expected_totals,
    old_and_new_events,
    read,
    store,
)
from tests.warehouses import databricks  # noqa: F401

pytestmark = pytest.mark.long


def test_where_and_the_time_range_reach_a_lake_and_a_server(tmp_path, databricks, monkeypatch):
    kinds = ["open", None, " Send", "${env:HOME}", *AWKWARD]
    rows = pd.DataFrame({"id": range(len(HOURS)), "ts": HOURS})
    rows = rows.assign(kind=[kinds[n % len(kinds)] for n in rows["id"]], unused="x")
    file, server = store(databricks, tmp_path, rows)
    (tmp_path / "lake").mkdir()
    shutil.copy(tmp_path / file["path"], tmp_path / "lake")
    narrowed, passed_on = InLake.narrowed, []
    monkeypatch.setattr(InLake, "narrowed", lambda *given: passed_on.append(narrowed(*given)) or passed_on[-1])
    where, early = {"kind": ["send", "", "opne", *kinds[3:]]}, rows[rows["ts"] < WITHIN.reaches]
    expected = read(tmp_path, WITHIN, where=where, **file)
    run = start_run(table_campaign(tmp_path, engine="spark", spark={"master": "local[1]"}))
    with open_engine(run.campaign, run.folder) as engine:
        assert read(tmp_path, WITHIN, engine=engine, where=where, path="lake") == expected
        assert 25 < len(expected[0]) < passed_on[0].rows.count() < 50
        # The mock would take Spark's escape for a dollar sign as it stands.
        where = {"kind": "send"}
        expected = read(tmp_path, WITHIN, where=where, **file)
        assert read(tmp_path, WITHIN, engine=engine, where=where, **server) == expected
        store(databricks, tmp_path, early)
        assert len(read(tmp_path, WITHIN, engine=engine, **server)[0]) == len(early)
        store(databricks, tmp_path, events := old_and_new_events())
        shutil.copy(tmp_path / file["path"], tmp_path / "lake")
        assert earlier_totals(tmp_path, engine, path="lake", value="amount") == expected_totals(events)
