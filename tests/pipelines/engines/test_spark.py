"""`engine: spark` on a real standalone cluster, against the same campaigns on DuckDB."""

import json
import shutil
import subprocess
import time

import numpy as np
import pandas as pd
import pytest

from benchmarks.closed_loop import World
from benchmarks.marketplace import write_marketplace
from benchmarks.new_offer import OFFER, OfferWorld
from benchmarks.processes import LIFTLINE, measure
from benchmarks.spark_cluster import spark_cluster
from liftline.pipelines.config.campaign import read_yaml
from liftline.pipelines.engines.opening import open_engine
from liftline.pipelines.engines.spark.session import holding_spark, spark_of
from liftline.pipelines.errors import InputError
from liftline.pipelines.runner import run_campaign, start_run
from liftline.pipelines.tools.demo import write_demo
from liftline.pipelines.tools.explain import explain
from liftline.pipelines.tools.forget import forget
from liftline.pipelines.tools.rollback import rollback
from liftline.pipelines.tools.what_if import what_if
from tests.campaigns import (
    logs_campaign,
    make_logs,
    make_table,
    raw,
    run_to,
    staged_exposures,
    table_campaign,
    targets,
    write_campaign,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with spark_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def changed(file, **sections):
    file.write_text(json.dumps(read_yaml(file) | sections))
    return file


def twin_on_spark(file, settings):
    """In a folder whose name means something to SQL and in a URL."""
    folder = shutil.copytree(file.parent, file.parent.with_name("it's `on` $spark 100%20#"), symlinks=True)
    return changed(folder / file.name, **settings)


def assert_same_table(one, other, name, keys):
    tables = (pd.read_parquet(folder / name).sort_values(keys, ignore_index=True) for folder in (one, other))
    pd.testing.assert_frame_equal(*tables, rtol=1e-12, atol=0)


def assert_same_results(one, other):
    assert_same_table(one, other, "training.parquet", ["person_id", "wave"])
    assert_same_table(one, other, "scores.parquet", ["person_id", "arm"])
    # The limits cut between people whose gains all but tie, and each engine rounds that cut its own way.
    lists = [targets(folder).drop(columns="rank") for folder in (one, other)]
    assert len(lists[0]) == len(lists[1]) > 500
    assert len(lists[0].merge(lists[1])) >= 0.998 * len(lists[0])
    records = [json.loads((folder / "run.json").read_text()) for folder in (one, other)]
    for key in ("status", "waves", "plain_effects", "qini", "sent_lists", "notes", "doubts", "columns"):
        assert records[0][key] == records[1][key]
    # These are added up from the partitions, which rounds differently.
    for key in ("effects", "accounts"):
        pd.testing.assert_frame_equal(*(pd.json_normalize(record[key]) for record in records))
    files = [{path.name for path in folder.iterdir()} for folder in (one, other)]
    assert files[0] == files[1]


def as_sorted_values(table):
    """The engines' readers give a column with blanks different pandas types."""
    table = table.sort_values(list(table), ignore_index=True)
    return table.astype(object).where(table.notna(), None)


def wait_for_step(home, step, process):
    while not any(step in json.loads(file.read_text())["seconds"] for file in home.glob("out/*/runs/[!.]*/run.json")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.2)


@pytest.mark.long
def test_the_coupon_example_survives_the_loss_of_workers_with_the_results_of_duckdb(cluster, tmp_path):
    file = write_demo(tmp_path / "coupon")
    twin = twin_on_spark(file, cluster.settings(rows_per_part=20_000))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([LIFTLINE, "run", twin, "--json"], **pipes) as process:
        for step, seconds in (("build", 15), ("publish", 2)):
            wait_for_step(twin.parent, step, process)
            time.sleep(seconds)
            cluster.lose_worker()
            cluster.add_worker()
        printed, progress = process.communicate(timeout=900)
    assert (process.returncode, progress.count("Lost executor") >= 2) == (0, True), progress
    assert_same_results(run_campaign(file).dir, twin.parent / json.loads(printed)["dir"])


@pytest.mark.long
def test_the_drivers_memory_stays_flat_when_the_audience_grows_tenfold(cluster, tmp_path):
    cluster.wait_for_workers()
    measured = []
    for size in (30_000, 300_000):
        write_marketplace(folder := tmp_path / str(size), size)
        changed(folder / "campaign.yml", **cluster.settings(sample_rows=25_000, rows_per_part=75_000))
        measured.append(measure(LIFTLINE, "run", "campaign.yml", "--json", cwd=folder))
    (small, large), record = measured, json.loads(measured[1].output)
    assert (small.status, large.status, record["counts"]["audience"]) == (0, 0, 300_000)
    # The further people's features alone would take 0.05 GiB.
    assert large.own_gib - small.own_gib < 0.025
    assert large.gib < 1.15 * small.gib

    taken, report = record["counts"]["rows_in_the_sample"], (folder / "out/marketplace/latest/report.html").read_text()
    assert taken == pytest.approx(25_000, rel=0.02)
    assert f"sample of {taken:,} of the 300,000 valid rows. The cap, spark.sample_rows, is about 25,000." in report
    effect, truth = record["effects"]["coupon"], pd.read_parquet(folder / "truth.parquet")["uplift"].mean()
    assert abs(effect["estimate"] - truth) < effect["high"] - effect["low"]
    assert record["accounts"][0]["contacted"] == record["waves"][0]["people"]["coupon"]


class TestInOneSession:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def session(cls):
        with holding_spark():
            yield

    @pytest.mark.long
    def test_the_voter_example_gives_the_results_of_duckdb(self, cluster, tmp_path):
        file = write_demo(tmp_path / "voter", "voter")
        twin = twin_on_spark(file, cluster.settings(rows_per_part=12_000))
        assert_same_results(run_campaign(file).dir, run_campaign(twin).dir)

    def test_a_second_week_from_a_lake_with_most_settings_in_use(self, cluster, tmp_path):
        world = World(
            tmp_path / "world", size=11_000, strength=2, policy={"frequency_cap": {"contacts": 2, "days": 14}}
        )
        ward = np.resize(["\u039f\u0394\u039f\u03a3", "\u03bf\u03b4\u03bf\u03c3", "\u0130z", "iz", "-"], 11_000)
        world.people.assign(email=world.people.index + "@example.org", ward=ward).to_csv(world.folder / "people.csv")
        (world.folder / "views.sql").write_text(
            """select snapshot_id, count(*) * max(age) as aged_views, max(city) = 'A' as in_a
            from {{ ref('past_events') }} join {{ ref('people') }} using (snapshot_id) group by snapshot_id"""
        )
        world.configure(
            timezone="Europe/London",
            outcome={"events": ["purchase", "view"], "weights": {"purchase": 1, "view": 0}, "window_days": 6},
            features={"models": ["views.sql"], "sensitive": ["score"]},
            publish={"formats": ["csv", "parquet", "mailchimp"], "contacts": {"email": "email"}},
        )
        world.run(1)
        world.log(sent := world.published(1), 1)
        world.live(1, sent["id"])
        forget(world.folder / "out" / "loop", ["000007"])

        file = world.folder / "campaign.yml"
        twin = twin_on_spark(file, cluster.settings(rows_per_part=5000))
        pd.read_csv(twin.parent / "people.csv", dtype={"id": str}).to_parquet(
            twin.parent / "people", partition_cols=["city"]
        )
        spark = spark_of((started := start_run(twin)).campaign, started.folder)
        spark.catalog.createTable("lake_events", str(world.folder / "events"), "parquet")
        sources = read_yaml(twin)["sources"]
        sources["people"]["path"], sources["events"]["table"] = "people", "lake_events"
        del sources["events"]["path"]
        changed(twin, sources=sources)

        runs = [run_campaign(each, "2026-01-19") for each in (file, twin)]
        assert runs[1].record.sent_lists and runs[1].record.counts["at_frequency_cap"]
        assert_same_results(*(run.dir for run in runs))
        assert runs[0].record.outcomes == runs[1].record.outcomes
        sent_to = pd.read_csv(runs[1].dir / "crm/mailchimp/send/coupon_1.csv")["Email"]
        assert list(sent_to) == list(targets(runs[1].dir)["person_id"] + "@example.org")
        assert set(pd.read_csv(runs[1].dir / "removals.csv", dtype=str)["person_id"]) == (
            set(sent["id"]) - set(targets(runs[1].dir)["person_id"]) - {"000007"}
        )
        assert [database.name for database in spark.catalog.listDatabases()] == ["default"]

        for each in (file, twin):
            sent[["id"]][::3].to_csv(each.parent / "opt_outs.csv", index=False)
        restored = [(rollback(each, valid_until="2026-02-01").dir / "targets.csv").read_text() for each in (file, twin)]
        assert restored[0] == restored[1]
        forget(runs[1].out, ["000008"])
        assert not runs[1].work.exists() and "000008" not in set(
            pd.read_parquet(runs[1].dir / "scores.parquet")["person_id"]
        )

    @pytest.mark.long
    def test_an_audience_and_its_explanations_are_those_of_duckdb(self, cluster, tmp_path):
        condition = "view_count_90d > 2 and (plan = 'BASIC' or age < 30) and city <> 'Leeds' and as_of > '2020-01-01'"
        file = changed(
            logs_campaign(tmp_path / "logs", make_logs(6000, waves=1)),
            features={"exclude": ["city"]},
            policy={"value": 30, "costs": {"coupon": 2}, "budget": 2000, "audience": condition},
        )
        twin = twin_on_spark(file, cluster.settings(rows_per_part=5000))
        runs = [run_campaign(each) for each in (file, twin)]
        assert runs[0].record.counts["outside_the_audience"] > 1000
        assert runs[0].record.counts["rows_like_the_audience"] == runs[1].record.counts["rows_like_the_audience"]
        assert_same_results(*(run.dir for run in runs))
        for name in ("excluded.parquet", "features.parquet"):
            assert_same_table(*(run.dir for run in runs), name, ["person_id"])
        assert explain(file, "1").drivers == explain(twin, "1").drivers != []
        assert what_if(twin, budget=3000).profit.estimate == pytest.approx(
            what_if(file, 3000).profit.estimate, rel=0.01
        )

    @pytest.mark.long
    def test_shaped_sources_and_people_added_by_hand_give_the_results_of_duckdb(self, cluster, tmp_path):
        world = World(folder := tmp_path / "world", size=7000, strength=3)
        sends = pd.read_csv(folder / "sends/0.csv", dtype=str).replace("coupon", "10% 'off'")
        pd.concat([sends.assign(event="Send"), sends[:50].assign(event="Open", at="")]).to_csv(folder / "sends/0.csv")
        ratio = np.r_[np.inf, np.ones(6999)]
        world.people.reset_index().assign(ratio=ratio).to_parquet(folder / "people", partition_cols=["city"])
        pd.DataFrame({"id": ["1", "000002", "seed"]}).to_csv(folder / "vips.csv", index=False)
        sources = read_yaml(file := folder / "campaign.yml")["sources"]
        sources["people"] |= {"path": "people", "where": {"city": list("abcdeg")}}
        sources["exposures"] |= {"where": {"event": "send"}, "arm_names": {"10% 'OFF'": "coupon"}}
        sources["events"]["query"] = "select distinct * from source where type in ('purchase', 'view');"
        sources["always"] = {"path": "vips.csv", "id": "id"}
        changed(file, sources=sources)
        world.run(1)
        world.log((sent := world.published(1))[["id", "arm"]].assign(event="Send"), 1)
        world.live(1, sent["id"])

        twin = twin_on_spark(file, cluster.settings(rows_per_part=5000))
        spark = spark_of((started := start_run(twin)).campaign, started.folder)
        spark.catalog.createTable("shaped_events", str(folder / "events"), "parquet")
        sources["events"] |= {"path": "", "table": "shaped_events"}
        changed(twin, sources=sources)
        runs = [run_campaign(each, "2026-01-19") for each in (file, twin)]
        assert_same_results(*(run.dir for run in runs))
        assert list(targets(runs[1].dir)["person_id"][:3]) == ["000001", "000002", "seed"]

        sources["events"]["query"] = "drop table shaped_events"
        with pytest.raises(InputError, match="must be one SELECT"):
            run_to("ingest", changed(twin, sources=sources))

    @pytest.mark.long
    def test_a_new_offer_is_tested_and_counted_as_on_duckdb(self, cluster, tmp_path):
        world = OfferWorld(tmp_path / "logs", size=6000, strength=2, policy={"max_per_arm": {OFFER: 200}})
        world.name_the_offer()
        world.run(1)
        world.log((listed := world.published(1))[["id", "arm"]], 1)
        world.live(1, listed["id"])
        twin = twin_on_spark(world.folder / "campaign.yml", cluster.settings(rows_per_part=5000))
        one = world.run(2).record
        test, other = one.new_messages[OFFER], run_campaign(twin, str(one.as_of.date())).record.new_messages[OFFER]
        assert (other.measured, other.contacts, other.settled_by) == (200, 100, test.settled_by)

    def test_a_large_category_has_the_codes_of_duckdb(self, cluster, tmp_path):
        table = make_table(600).assign(store=[f"Störe {number % 130}" for number in range(600)])
        file = table_campaign(tmp_path / "duckdb", table)
        one, other = (run_to("build", each) for each in (file, twin_on_spark(file, cluster.settings())))
        assert len(one.folder.details("features")[-1]["codes"]) == 80
        assert one.folder.details("features") == other.folder.details("features")
        assert_same_table(one.dir, other.dir, "features.parquet", ["person_id"])

    def test_many_parts_are_added_up_in_their_order(self, cluster, tmp_path):
        run = start_run(table_campaign(tmp_path, **cluster.settings()))
        with open_engine(run.campaign, run.folder) as engine:
            assert engine.distribute(list(range(70))).sum(lambda number: [number]) == list(range(70))

    def test_a_bad_value_on_an_executor_is_named_as_on_one_machine(self, cluster, tmp_path):
        table = make_table(500).astype({"bought": object})
        table.loc[400, "bought"] = "perhaps"
        with pytest.raises(InputError, match=r"table.csv: 'perhaps' in column 'bought' is not yes/no"):
            run_to("ingest", table_campaign(tmp_path, table, **cluster.settings()))
        with pytest.raises(InputError, match=r"Spark cannot read lake.absent: .*cannot be found"):
            run_to(
                "ingest", table_campaign(tmp_path, source={"path": "", "table": "lake.absent"}, **cluster.settings())
            )

    def test_a_log_of_sends_with_a_holdout_list_and_strata_is_read_alike(self, cluster, tmp_path):
        random, folder = np.random.default_rng(0), tmp_path / "logs"
        people = pd.DataFrame(
            {"id": [f"{n:04}" for n in range(900)], "region": random.choice(["N", "s", "S", ""], 900)}
        )
        # Across the night on which the clocks go forward.
        times = pd.Timestamp("2026-03-28 20:00") + pd.to_timedelta(random.integers(0, 40, 1200), "h")
        sends = pd.DataFrame({"id": random.choice(people["id"][300:], 1200), "at": times.tz_localize("UTC")})
        events = sends.assign(id=random.choice(people["id"], 1200), at=sends["at"].dt.date, kind="it's a \\ ${x}")
        sources = {
            "people": {"path": "people.csv", "id": "id"},
            "exposures": {"path": "sends.csv", "id": "id", "time": "at", "arm": "arm"},
            "holdout": {"path": "held.csv", "id": "id"},
            "events": {"path": "events.csv", "id": "id", "time": "at", "type": "kind", "complete_until": "2026-04-09"},
        }
        file = write_campaign(
            folder,
            timezone="Europe/Berlin",
            sources=sources,
            experiment={"control": "held", "strata": ["region"], "first_exposure_only": True},
            outcome={"events": ["it's a \\ ${x}"]},
        )
        sends = sends.assign(arm=random.choice(["Mail", "mail", "mail"], 1200))
        for name, table in {"people": people, "sends": sends, "held": people[:300], "events": events}.items():
            table.to_csv(folder / f"{name}.csv", index=False)
        runs = [run_to("build", each) for each in (file, twin_on_spark(file, cluster.settings()))]
        assert runs[0].record.counts == runs[1].record.counts
        for read in (staged_exposures, lambda run: raw(run, "events")):
            tables = [read(run).drop(columns=["record_id", "source_row"], errors="ignore") for run in runs]
            pd.testing.assert_frame_equal(*map(as_sorted_values, tables))
