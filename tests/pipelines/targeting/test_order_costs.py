"""Costs on orders, against a shop whose true costs and profits are known."""

import numpy as np
import pandas as pd
import pytest

from liftline.models.core.parts import Parts
from liftline.models.core.trial import Trial
from liftline.models.evaluation.evaluator import PolicyEvaluator
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.order_costs import OrderCosts
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.config.policy import Cost, Policy
from liftline.pipelines.errors import InputError
from liftline.pipelines.published import load_model
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.validation.orders import refuse_unseen_discounts
from tests.campaigns import NO_DRAWS, run_to, table_campaign, targets, training, write_campaign

MARGIN, SHARE_OFF = 0.4, 0.1


def shoppers(size):
    """The offer raises everybody's spend by 10. Small baskets take five times the orders to get there."""
    random = np.random.default_rng(0)
    people = pd.DataFrame({"id": np.arange(size).astype(str), "basket": random.choice([20.0, 100.0], size)})
    people["arm"] = random.choice(["control", "offer"], size)
    people["orders"] = random.poisson((20 + 10 * (people["arm"] == "offer")) / people["basket"])
    return people


def logs_campaign(folder, people, events, policy, **sections):
    orders = people.loc[people.index.repeat(people["orders"])]
    off = SHARE_OFF * orders["basket"] * (orders["arm"] == "offer")
    orders = orders.assign(at="2026-03-03 12:00", off=-off, paid=orders["basket"] - off)
    folder.mkdir(exist_ok=True)
    orders.assign(margin=MARGIN * orders["basket"] - off).to_csv(folder / "orders.csv", index=False)
    people[["id", "basket"]].to_csv(folder / "people.csv", index=False)
    people[["id", "arm"]].assign(at="2026-03-02 09:00").to_csv(folder / "sends.csv", index=False)
    events = {"path": "orders.csv", "id": "id", "time": "at", "event": "order", "complete_until": "2026-03-10"} | events
    sources = {
        "people": {"path": "people.csv", "id": "id"},
        "exposures": {"path": "sends.csv", "id": "id", "time": "at", "arm": "arm"},
        "events": events,
    }
    defaults = {"outcome": {"events": ["order"], "measure": "sum"}, "publish": {"valid_days": 3650}}
    return write_campaign(
        folder, sources=sources, experiment={"control": "control"}, policy=policy, **defaults | sections
    )


def listed_baskets(run, people):
    return people.set_index("id")["basket"][targets(run.dir)["person_id"]]


@pytest.mark.slow
def test_free_shipping_goes_to_large_baskets_and_keeps_to_the_budget(tmp_path):
    people = shoppers(24_000)
    policy = {"value": MARGIN, "costs": {"offer": {"contact": 0.02, "per_order": 4}}, "budget": 14_000} | NO_DRAWS
    file = logs_campaign(tmp_path, people, {"value": "basket"}, policy)
    run = run_campaign(file)
    record, baskets = run.record, listed_baskets(run, people)
    true_spend = (0.02 + 4 * 30 / baskets).sum()
    assert record.rule == "targeted" and set(baskets) == {100}
    assert 11_000 < true_spend < 14_000 and record.spend == pytest.approx(true_spend, rel=0.1)
    assert record.expected_profit.low < MARGIN * 10 * len(baskets) - true_spend < record.expected_profit.high

    (account,), offered = record.accounts, people[people["arm"] == "offer"]
    assert account.spend == pytest.approx(0.02 * len(offered) + 4 * offered["orders"].sum())
    assert account.profit.estimate == pytest.approx(MARGIN * account.incremental_outcomes.estimate - account.spend)
    model = load_model(file)
    blank = dict.fromkeys(model.inputs, 0)
    assert [model.score(blank | {"basket": basket}).arm for basket in (20, 100)] == [None, "offer"]


@pytest.mark.slow
def test_a_margin_that_is_net_of_the_discount_pays_for_it_once(tmp_path):
    people = shoppers(12_000)
    amount = people["basket"] * people["orders"]
    off = 0.05 * amount * (people["arm"] == "offer")
    table = people.drop(columns="orders").assign(amount=amount, margin=MARGIN * amount - off)
    policy = {"value": 1, "costs": {"offer": {"discount": 0.05}}, "outcome_net_of": "discount", "budget": 6000}
    file = table_campaign(tmp_path, table, {"amount": "amount"}, outcome={"column": "margin"}, policy=policy)
    run = run_campaign(file)
    record, (account,) = run.record, run.record.accounts
    true_spend = 0.05 * 30 * record.targets
    assert "amount" not in training(run)
    assert 4500 < true_spend < 6000 and record.spend == pytest.approx(true_spend, rel=0.1)
    assert record.expected_profit.low < MARGIN * 10 * record.targets - true_spend < record.expected_profit.high
    assert (account.spend, account.profit.estimate) == pytest.approx((off.sum(), account.incremental_outcomes.estimate))
    assert account.roi == pytest.approx(account.profit.estimate / off.sum())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("events", "value", "discount", "net_of"),
    [
        ({"value": "margin", "discount": "off"}, 1, "logged", ["discount"]),
        ({"value": "paid", "paid": "paid"}, MARGIN, SHARE_OFF, ["discount"]),
        ({"value": "basket", "amount": "basket"}, MARGIN, SHARE_OFF, []),
    ],
)
def test_every_way_to_export_a_discount_gives_the_same_books(tmp_path, events, value, discount, net_of):
    people = shoppers(2000)
    policy = {"value": value, "costs": {"offer": {"discount": discount}}, "outcome_net_of": net_of}
    (account,) = run_to("validate", logs_campaign(tmp_path, people, events, policy)).record.accounts
    amounts = (people["basket"] * people["orders"]).groupby(people["arm"]).agg(["mean", "size"])
    offer, control, size = *amounts["mean"][["offer", "control"]], amounts["size"]["offer"]
    spend = SHARE_OFF * offer * size
    assert (account.spend, account.profit.estimate) == pytest.approx((spend, MARGIN * (offer - control) * size - spend))


def test_a_logged_discount_that_no_order_shows_is_refused():
    rows = Parts([pd.DataFrame({"arm": ["old", "new"], "order_discount": [5.0, 0.0]})])
    policy = Policy(value=1, costs=dict.fromkeys(("old", "new"), Cost(discount="logged")))
    with pytest.raises(InputError, match="discount of 'new' is 'logged'"):
        refuse_unseen_discounts(rows, policy, ["old", "new"])


@pytest.mark.slow
def test_a_redemption_is_also_paid_on_what_the_cap_cuts_off(tmp_path):
    people = shoppers(12_000)
    table = people.assign(revenue=people["basket"] * people["orders"]).drop(columns="orders")
    policy = {"value": 2, "costs": {"offer": {"redemption": 0.1}}} | NO_DRAWS
    record = run_campaign(
        table_campaign(tmp_path, table, outcome={"column": "revenue", "cap": 60}, policy=policy)
    ).record
    assert record.spend == pytest.approx(0.1 * 30 * record.targets, rel=0.06)
    assert record.accounts[0].spend == pytest.approx(0.1 * table["revenue"][table["arm"] == "offer"].sum())


def order_policy(value, rate, deducted=0.0, budget=np.inf):
    costs = OrderCosts(np.array([[rate]]), np.array([[deducted]]), np.array([2.0]))
    return AgainstNoContact(value, np.zeros(1), np.zeros(1), np.r_[budget, np.inf, np.inf], order_costs=costs)


def test_a_deducted_cost_takes_budget_and_a_reserve_but_no_more_profit():
    margin, orders = np.array([[10.0, 13.0]]), np.array([[[1.0], [1.5]]])
    gross, net = (order_policy(1, 6, deducted).options(margin, np.zeros(1, int), orders) for deducted in (0, 6))
    assert (gross.cost, gross.net, net.cost, net.net) == (9, -6, 9, 3)
    assert order_policy(1, 6, 6, budget=10_800).plannable[0] == 0.95 * 10_800 - 3 * 360
    assert Cost(discount=0.2).order_rates()["order_paid"] == 0.25


def test_the_gates_range_for_profit_after_order_costs_holds_the_truth():
    random, size, held = np.random.default_rng(0), 2000, []
    for _ in range(300):
        arm = random.integers(2, size=size)
        orders = random.poisson(0.3 + 0.2 * arm)
        revenue = random.gamma(2 * orders, 25)
        trial = Trial(("c", "m"), arm, 0 * arm, np.arange(size), np.full(size, 0.5), revenue, orders=orders[:, None])
        evaluator = PolicyEvaluator(trial, None, order_policy(0.3, 6), None)
        evidence = evaluator.evidence(evaluator.all_get(0))
        # 0.3 * 0.2 * 50 gained, and 6 * 0.5 paid.
        held.append((evidence.gain.low < 0 < evidence.gain.high, evidence.is_proven(1.96)))
    covered, passed = np.mean(held, axis=0)
    assert 0.92 < covered < 0.98 and passed < 0.05


@pytest.mark.parametrize(
    ("events", "policy", "complaint"),
    [
        ({}, {"costs": {"offer": {"discount": 10}}}, "A fixed sum off is 'per_order'"),
        ({}, {"costs": {"offer": {"discount": 0.1}}}, "'amount' if it is before the discount"),
        ({"amount": "basket"}, {"costs": {"offer": {"discount": "logged"}}}, "sources.events.discount"),
        ({"amount": "basket"}, {"costs": {"offer": {"discount": 0.1}}}, "say whether the outcome already"),
        ({"paid": "margin"}, {"costs": {"offer": {"discount": 0.1}}, "outcome_net_of": []}, "says otherwise"),
        ({"paid": "paid", "amount": "basket"}, {}, "either 'amount'"),
    ],
)
def test_a_discount_that_could_be_read_two_ways_is_refused(tmp_path, events, policy, complaint):
    with pytest.raises(InputError, match=complaint):
        load_campaign(logs_campaign(tmp_path, shoppers(10), {"value": "margin"} | events, {"value": 1} | policy))


@pytest.mark.long
def test_spark_prices_orders_as_duckdb_does(tmp_path):
    events = {"value": "margin", "amount": "basket", "discount": "off"}
    costs = {"offer": {"per_order": 0.2, "discount": "logged"}}
    policy = {"value": 4, "costs": costs, "outcome_net_of": ["discount"], "test_if_held": 500}
    spark = {"engine": "spark", "spark": {"master": "local[1]", "rows_per_part": 5000}}
    one, other = (
        run_campaign(logs_campaign(tmp_path / name, shoppers(8000), events, policy, **settings))
        for name, settings in (("duckdb", {}), ("spark", spark))
    )
    scores = [pd.read_parquet(run.dir / "scores.parquet").set_index("person_id").sort_index() for run in (one, other)]
    pd.testing.assert_frame_equal(*scores)
    pd.testing.assert_frame_equal(*(pd.json_normalize(run.record.accounts[0].model_dump()) for run in (one, other)))
    assert other.record.spend == pytest.approx(one.record.spend, rel=0.01)
