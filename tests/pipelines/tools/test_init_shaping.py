"""What init proposes for exports that need shaping."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from benchmarks.shop import Shop
from liftline.pipelines.cli.main import main
from liftline.pipelines.config.campaign import load_campaign, read_yaml
from liftline.pipelines.errors import InputError
from liftline.pipelines.tools.init import names, samples
from tests.campaigns import make_table, run_to
from tests.pipelines.tools.test_init import SIZE, accept_leaks, edit, init, shop  # noqa: F401 (a fixture)

# ruff: noqa: F811
pytestmark = pytest.mark.slow


def exposures(path):
    return read_yaml(path)["sources"]["exposures"]


def queried(path, source):
    return duckdb.query_df(source, "source", read_yaml(path)["sources"]["events"]["query"]).df()


def test_a_shop_s_folder_is_read_as_its_truth_says(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "MAX_ROWS", 3000)
    simulated, path = Shop(2000), tmp_path / "campaign.yml"
    simulated.export(tmp_path)
    (tmp_path / "out/old/runs/1").mkdir(parents=True)
    for name in ("run.json", "targets.csv"):
        (tmp_path / "out/old/runs/1" / name).write_text("not an export")
    assert main(["init", str(tmp_path), "--out", str(path)]) == 0
    campaign = load_campaign(path)
    assert campaign.sources.exposures.where == {"event": ["Send", "Control"], "campaign": ["Winback coupon"]}
    assert campaign.sources.exposures.arm_names == {"Aug 10% off": "10% off", "Sep 10% off": "10% off"}
    assert (campaign.experiment.control, campaign.outcome.window_days) == ("Control Group", 6.5)
    kept = simulated.orders().query("refund < total")
    found = queried(path, simulated.orders_export().reset_index(drop=True))
    assert sorted(found["Total"]) == pytest.approx(sorted(kept["total"] - kept["refund"]))


def test_a_last_status_is_no_kind_of_event(init):
    _, sends, orders = shop()
    status = np.where(sends["Leg"] == "CTRL", "control", np.where(sends.index % 3, "delivered", "opened"))
    assert "where" not in exposures(init({"sends.csv": sends.assign(status=status), "orders.csv": orders}))


def test_a_log_alone_has_its_outcome_among_its_own_events(init):
    _, sends, _ = shop()
    kinds = {"sent": 1, "delivered": 1, "click": 7}
    log = pd.concat(sends[::step].assign(kind=kind) for kind, step in kinds.items())
    campaign = load_campaign(init({"esp.csv": log}, "--outcome", "Click"))
    assert (campaign.sources.exposures.where, campaign.outcome.events) == ({"kind": ["sent"]}, ["click"])
    assert campaign.sources.events[0].where == {"kind": ["delivered", "click"]}


@pytest.mark.parametrize("column", ["experiment_id", "Campaign Name"])
def test_of_two_experiments_the_user_must_choose(init, column):
    _, sends, orders = shop()
    path = init({"sends.csv": sends.assign(**{column: np.where(sends.index % 2, "a: #1", "b")}), "orders.csv": orders})
    with pytest.raises(InputError, match=column):
        load_campaign(path)
    edit(path, r"\[]  # FILL IN.*\"a: #1\", b", "b")
    assert load_campaign(path).sources.exposures.where == {column: ["b"]}


def test_campaigns_that_follow_one_another_are_waves_with_a_split_for_each_set_of_arms(init):
    _, sends, orders = shop()
    later = sends.assign(Delivered="2026-03-09 09:00", Leg=np.where(sends.index % 5, "y", "CTRL"), campaign="two")
    path = init({"sends.csv": pd.concat([sends.assign(campaign="one"), later]), "orders.csv": orders})
    assert exposures(path).keys().isdisjoint({"where", "arm_names"})
    edit(path, "# split", "split")
    assert load_campaign(path).experiment.split == [{"CTRL": 0.5, "x": 0.5}, {"CTRL": 0.2, "y": 0.8}]


def test_labels_that_share_a_wave_are_not_one_arm(init):
    _, sends, orders = shop()
    sends["Leg"] = np.resize(["control", "May offer", "June offer"], SIZE)
    assert "arm_names" not in exposures(init({"sends.csv": sends, "orders.csv": orders}))


def test_only_dates_are_taken_out_of_a_label():
    labels = ["Sept 10% off", "2026-09-07_promo", "Promo (week 41)", "Mayday 20", "Marketing B"]
    assert list(map(names.without_dates, labels)) == ["10% off", "promo", "Promo", "Mayday 20", "Marketing B"]


def test_line_prices_add_up_and_cancelled_orders_are_left_out(init):
    _, sends, orders = shop()
    orders = orders.drop(columns="Total").assign(status=np.where(orders.index % 10, "Shipped", "Cancelled"))
    lines = pd.concat([orders.assign(unit_price=2.5, qty=2), orders[::2].assign(unit_price=2.5, qty=1)])
    found = queried(init({"sends.csv": sends, "orders.csv": lines}), lines)
    assert found["unit_price"].value_counts().to_dict() == {5: SIZE, 7.5: 0.8 * SIZE}


def test_an_order_dates_from_its_creation_and_one_with_a_time_of_cancelling_is_left_out(init):
    _, sends, orders = shop()
    placed = orders.pop("Placed")
    times = {"Paid at": placed[::2], "Created at": placed, "Cancelled at": placed[::10]}
    orders = orders.assign(**times)
    found = queried(init({"sends.csv": sends, "orders.csv": orders}), orders)
    assert found["Created at"].count() == len(found) == 1.8 * SIZE


def test_a_refund_on_a_row_of_its_own_is_no_order(init):
    _, sends, orders = shop()
    rows = pd.concat([orders, orders[::4].assign(Total=-9.5, Placed=orders["Placed"][::4] + pd.Timedelta(days=2))])
    found = queried(init({"sends.csv": sends, "orders.csv": rows}), rows)
    assert (len(found), set(found["Total"])) == (1.5 * SIZE, {9.5})


def test_a_history_of_people_is_dated(init):
    people, sends, orders = shop()
    first = people[["Customer No", "Region"]].assign(valid_from="2025-01-01", valid_to="2026-03-05")
    history = pd.concat([first, first[::3].assign(Region="W", valid_from="2026-03-05", valid_to=None)])
    campaign = load_campaign(init({"sends.csv": sends, "orders.csv": orders, "h.csv": history}))
    assert (campaign.sources.people.path, campaign.sources.people.time) == ("h.csv", "valid_from")
    assert campaign.features.exclude == ["valid_to"]


@pytest.mark.parametrize(("largest", "cap"), [(90, None), (60_000, 60)])
def test_one_huge_order_is_capped(init, largest, cap):
    table = make_table(SIZE)
    table["revenue"] = table.pop("bought") * (20.5 + table.index % 40)
    table.loc[5, "revenue"] = largest
    assert load_campaign(init({"t.csv": table}, "--outcome", "revenue")).outcome.cap == cap


@pytest.mark.parametrize(
    ("column", "shift", "wave"),
    [("sum_game_rounds", 0, None), ("round", 2, None), ("round", 0, "round"), ("batch", 2, "batch")],
)
def test_no_wave_is_guessed_from_what_the_arm_changed(init, column, shift, wave):
    table = make_table(SIZE)
    table[column] = table.index % 8 + shift * (table["arm"] == "mail")
    assert load_campaign(init({"t.csv": table})).sources.table.wave == wave


def test_every_possible_outcome_is_offered(init):
    table = make_table(SIZE, effect=lambda table: 0).rename(columns={"bought": "z"})
    table = table.assign(
        hour=table.index % 9 + 3 * (table["arm"] == "mail"), **{f"x{n}": table["z"] for n in range(14)}
    )
    offered = init({"t.csv": table}).read_text().partition("should change, among ")[2].splitlines()[0]
    assert set(offered.split(", ")) == set(table.columns) - {"id", "city", "arm"}


def test_the_arm_and_the_outcome_may_be_named(init, capsys):
    table = make_table(SIZE).drop(columns=["id", "arm"]).rename(columns={"bought": "z"})
    table = table.assign(address=[f"hamlet{row // 40}" for row in table.index], k=table.index // 40 % 2, w=table["z"])
    path = init({"t.csv": table})
    assert "# cluster: address  # needed if the arm is k" in path.read_text()
    path.unlink()
    for option in ("--arm", "--outcome"):
        assert main(["init", "t.csv", option, "agee"]) == 2
        assert "Did you mean 'age'?" in capsys.readouterr().err
    accept_leaks(init({"t.csv": table}, "--arm", "K", "--outcome", "z"))
    campaign = load_campaign(path)
    assert (campaign.sources.table.arm, campaign.experiment.control, campaign.outcome.column) == ("k", "0", "z")
    assert (campaign.experiment.cluster, campaign.features.exclude) == ("address", ["w"])


def test_a_partitioned_folder_is_one_source(tmp_path):
    make_table(SIZE).to_parquet(tmp_path / "results", partition_cols=["arm", "city"])
    (tmp_path / "results" / "_SUCCESS").touch()
    path = tmp_path / "c.yml"
    assert main(["init", str(tmp_path / "results"), "--out", str(path)]) == 0
    campaign = load_campaign(path)
    assert (campaign.name, campaign.sources.table.path) == ("results", "results")
    assert run_to("build", path).record.control == "control"
