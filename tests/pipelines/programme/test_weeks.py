"""A programme from one week to the next, on both engines."""

import shutil

import pytest

from benchmarks.programme import COSTS, World, play
from benchmarks.spark_cluster import spark_cluster
from liftline.pipelines.programme.runner import run_programme
from liftline.pipelines.tools.programme import programme_accounts
from tests.campaigns import ids_in
from tests.pipelines.programme.test_programme import edit

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("weeks"), 20_000, seed=0)
    edit(world.folder / "crm.yml", campaigns=["promo.yml", "winback.yml"])
    world.configure = lambda week: None
    return world, play(world, weeks=1)


def test_spark_draws_the_lists_of_duckdb_and_the_holdout_measures_what_was_added(played, tmp_path):
    world, weeks = played
    twin = shutil.copytree(world.folder, tmp_path / "twin", symlinks=True)
    with spark_cluster(tmp_path) as cluster:
        for name in COSTS:
            edit(twin / f"{name}.yml", **cluster.settings(rows_per_part=12_000))
        on_spark = run_programme(twin / "crm.yml", "2026-01-19")
    on_duckdb = run_programme(world.folder / "crm.yml", "2026-01-19")

    for name, record in on_duckdb.campaigns.items():
        assert (record.status, on_spark.campaigns[name].status) == ("published", "published")
        for excluded in ("in_programme_holdout", "in_other_campaign"):
            assert record.counts[excluded] == on_spark.campaigns[name].counts[excluded] > 0
        lists = [ids_in(home / "out" / name / "latest") for home in (world.folder, twin)]
        assert len(lists[0] & lists[1]) >= 0.99 * max(map(len, lists))
    assert on_spark.record.holdout_results == on_duckdb.record.holdout_results
    accounts = programme_accounts(world.folder / "crm.yml")
    for found in (accounts.lists.outcomes, accounts.holdout[0].added):
        assert found.low < weeks["added"].sum() < found.high
