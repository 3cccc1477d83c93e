"""`publish.table` with `out` on S3, where every command starts on an empty machine."""

import json

import duckdb
import pytest

from liftline.pipelines.cli.main import main
from liftline.pipelines.publishing.table import syncing
from tests.campaigns import NO_DRAWS, make_table, table_campaign
from tests.pipelines.store.test_s3 import elsewhere, let_leases_run_out

pytestmark = pytest.mark.long


def test_a_writer_that_lost_its_lock_cannot_bring_a_forgotten_person_back(address, server, tmp_path, monkeypatch):
    people, publish = make_table(1200, effect=lambda _: 0.4), {"table": {"path": "crm.duckdb", "table": "targets"}}
    file = str(table_campaign(tmp_path / "campaign", people, out=address, policy=NO_DRAWS, publish=publish))

    def listed():
        with duckdb.connect(tmp_path / "campaign/crm.duckdb") as con:
            return {person for (person,) in con.sql("select person_id from targets").fetchall()}

    def forget(person):
        return main(["forget", person, "--campaign", file])

    def rows_and_then_sleep(*arguments):
        rows = real(*arguments)
        monkeypatch.setattr(syncing, "_rows_of", real)
        let_leases_run_out(address)
        assert elsewhere(forget, "00011") == 0
        return rows

    assert main(["run", file]) == 0
    assert listed() == set(people["id"])
    real = syncing._rows_of
    monkeypatch.setattr(syncing, "_rows_of", rows_and_then_sleep)
    assert forget("00010") == 1
    assert listed() == set(people["id"]) - {"00010", "00011"}
    assert json.loads(server.latest(f"{address}/test", "run.json"))["targets"] == 1198
