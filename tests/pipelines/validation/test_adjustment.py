"""Which features and waves the effects are adjusted for."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.adjustment import Scenario, simulate
from liftline.models.core.parts import Parts
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.adjustment import read_adjustment
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.record import RunRecord, Wave
from liftline.pipelines.tools.accounts import campaign_accounts
from liftline.pipelines.validation.adjustment import with_adjustment
from liftline.pipelines.validation.blocks import Cells
from tests.campaigns import table_campaign, write_campaign

ARMS, RECORDED, WEEK = ["none", "offer"], pd.Timestamp("2026-03-02"), pd.Timedelta(days=7)
TRIAL, FEATURES, _ = simulate(Scenario(people=1500, waves=2, household=2), 0)
ROWS = pd.DataFrame(
    {
        "unit_name": TRIAL.unit.astype(str),
        "wave": TRIAL.wave.astype(str),
        "wave_number": TRIAL.wave + 1,
        "draw": TRIAL.wave,
        "arm": np.array(ARMS)[TRIAL.arm],
        "outcome": TRIAL.outcome,
        "recorded_at": pd.Series(RECORDED, range(len(TRIAL))).where(TRIAL.wave == 1),
        "orders": FEATURES[:, 0],
    }
)


def adjustment(home, family="behaviour", rows=ROWS, parts=1, standing=False, randomised=True, since=None, **sections):
    """By the index of `rows`, from files such as the build step leaves. The one feature is `orders`."""
    folder = RunFolder(home / "run", home)
    folder.write_details("features", [vars(Feature("orders", family, "orders", "number", None))])
    folder.write_details("people", {"recorded_since": {"orders": f"{since}+00:00"} if since else {}})
    folder.write_details("partitions", {"experiment": list(range(parts))})
    given = []
    for number, partition in enumerate(folder.partitions("experiment")):
        own = rows[rows["unit_name"].astype(int) % parts == number]
        partition.work.mkdir(parents=True, exist_ok=True)
        own.to_parquet(partition.work / "rows.parquet")
        own.to_parquet(partition.training)
        given.append((partition, own.assign(row=range(len(own)), training_row=range(len(own)))))
    waves = [Wave(wave=n, people={"": 1500}, waiting=0, overlapping=0, standing=standing, used=True) for n in "01"]
    record = RunRecord(campaign="c", run_id="r", dir="", started_at=RECORDED, waves=waves, randomised=randomised)
    found = with_adjustment(
        folder, load_campaign(table_campaign(home, **sections)), record, Parts(given), Cells(2, ARMS)
    )
    return read_adjustment(pd.concat(found.collect(lambda part: part)).sort_index(), ARMS)


def test_it_is_the_same_in_any_order_and_any_partitions(tmp_path):
    whole = adjustment(tmp_path)
    assert np.corrcoef(whole[:, 0], TRIAL.outcome)[0, 1] > 0.3
    np.testing.assert_allclose(
        adjustment(tmp_path, rows=ROWS.sample(frac=1, random_state=0), parts=3), whole, atol=1e-9
    )


@pytest.mark.parametrize(
    "case",
    [
        *({"family": family} for family in ("attribute", "category", "own")),
        {"features": {"allow": ["orders"]}},
        {"standing": True},
        {"randomised": False},
    ],
)
def test_nothing_that_the_arm_may_have_changed_is_adjusted_for(tmp_path, case):
    assert adjustment(tmp_path, **case) is None


def test_a_peoples_column_counts_only_in_the_rows_that_have_it_from_a_record(tmp_path):
    leaking = ROWS.assign(orders=ROWS["orders"] + 5 * ROWS["outcome"] * (ROWS["wave"] == "0"))
    found = adjustment(tmp_path, "attribute", leaking, since=RECORDED)
    assert found[TRIAL.wave == 1].std() > 0.1
    np.testing.assert_array_equal(found, adjustment(tmp_path, "attribute", since=RECORDED))
    assert adjustment(tmp_path, "attribute", since=RECORDED + WEEK).std() < 1e-6


@pytest.mark.slow
def test_a_run_adjusts_for_events_and_a_history_and_keeps_the_plain_difference(tmp_path):
    """A quarter of the variance goes with past orders, and half with the plan, which changed after the send."""
    random, ids, sent = np.random.default_rng(0), np.arange(3000), RECORDED + 4 * WEEK
    arm, past, plan = random.integers(2, size=3000), random.normal(size=3000), random.normal(size=3000)
    spent = 50 + 2 * arm + 5 * past + 7 * plan + 5 * random.normal(size=3000)
    orders = [
        {"id": ids, "at": sent - WEEK, "total": 50 + 5 * past},
        {"id": ids, "at": sent + WEEK / 7, "total": spent},
    ]
    people = [{"id": ids, "since": RECORDED, "plan": plan}, {"id": ids, "since": sent + WEEK, "plan": plan + spent}]
    sends = [{"id": ids, "at": sent, "arm": np.array(ARMS)[arm]}]
    for name, frames in {"orders": orders, "people": people, "sends": sends}.items():
        pd.concat(map(pd.DataFrame, frames)).to_parquet(tmp_path / f"{name}.parquet")
    events = {"time": "at", "event": "order", "value": "total", "complete_until": str(sent + 2 * WEEK)}
    sources = {
        "people": {"path": "people.parquet", "id": "id", "time": "since"},
        "exposures": {"path": "sends.parquet", "id": "id", "time": "at", "arm": "arm"},
        "events": {"path": "orders.parquet", "id": "id"} | events,
    }
    outcome = {"events": "order", "measure": "sum"}
    file = write_campaign(tmp_path, sources=sources, experiment={"control": "none"}, outcome=outcome)
    run = run_campaign(file, str(sent + 2 * WEEK))
    effect, plain = run.record.effects["offer"], run.record.plain_effects["offer"]
    assert plain.estimate == pytest.approx(spent[arm == 1].mean() - spent[arm == 0].mean(), abs=1e-4)
    assert effect.low < 2 < effect.high and effect.high - effect.low < 0.55 * (plain.high - plain.low)
    assert "The two differ because" in (run.dir / "report.html").read_text()
    (account,) = run.record.accounts
    assert account.plain_outcomes.estimate == pytest.approx(arm.sum() * plain.estimate)
    assert account.incremental_outcomes.estimate == pytest.approx(arm.sum() * effect.estimate, rel=0.02)
    assert campaign_accounts(file).experiments.plain_outcomes.estimate == account.plain_outcomes.estimate
