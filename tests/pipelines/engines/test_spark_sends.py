"""The rules on late sends, windows and earlier lists give the same on both engines."""

import pandas as pd
import pytest

from benchmarks.closed_loop import START, WEEK, World
from tests.campaigns import run_to
from tests.pipelines.engines.test_spark import assert_same_table, twin_on_spark

pytestmark = pytest.mark.long


def test_late_sends_a_contacted_holdout_and_an_unsent_list_are_read_alike(tmp_path):
    world = World(tmp_path / "world", size=5000, strength=3)
    pilot = pd.read_csv(world.folder / "sends/0.csv", dtype={"id": str}, parse_dates=["at"])
    pilot.loc[(pilot["arm"] == "coupon") & (pilot.index % 7 == 0), "at"] += pd.Timedelta(days=1)
    pilot.to_csv(world.folder / "sends/0.csv", index=False)
    world.run(1)
    sent = world.published(1)[["id", "arm"]]
    world.log(pd.concat([sent, pilot[["id", "arm", "batch"]][:200].assign(batch="side")]), 1)
    world.live(1, sent["id"])
    world.run(2)
    world.live(2, [])
    world.configure(
        timezone="Europe/Berlin",
        outcome={"events": ["purchase"], "measure": "count", "cap": 0.5, "delay_days": 0.25, "window_days": 5.5},
        policy={"frequency_cap": {"contacts": 1, "days": 10}},
    )
    file = world.folder / "campaign.yml"
    twin = twin_on_spark(file, {"engine": "spark", "spark": {"master": "local[1]"}})
    one, other = (run_to("build", each, str(START + 3 * WEEK)) for each in (file, twin))

    assert one.record.counts["late_sends"] > 300 and one.record.counts["waves_with_one_start"] == 1
    assert one.record.sent_lists[0].others_contacted and one.record.unsent_lists[0].had_no_effect
    for key in ("counts", "sent_lists", "unsent_lists", "doubts"):
        assert getattr(one.record, key) == getattr(other.record, key)
    assert_same_table(one.dir, other.dir, "training.parquet", ["person_id", "wave"])
