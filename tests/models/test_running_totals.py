import numpy as np
import pandas as pd
import pytest

from benchmarks.running_totals import LEAKING, SHOPS, simulate
from liftline.models.diagnostics.running_totals import Column, EventCounts, changed_with, find_leaks
from tests.campaigns import PUBLIC_DATA, needs_public_data


@pytest.fixture(scope="module")
def customers():
    return simulate(10_000, seed=1000)


@pytest.mark.parametrize("file", [file for file in LEAKING if file != "tier"])
def test_totals_are_found_and_the_predictors_beside_them_are_kept(customers, file):
    assert customers.find({name: customers.exported[name] for name in LEAKING[file]}) == set(LEAKING[file])


@pytest.mark.parametrize("shop", SHOPS)
def test_totals_that_were_frozen_at_the_send_are_kept(shop):
    customers = simulate(10_000, seed=1001, **SHOPS[shop])
    assert not customers.find({name: customers.at_the_send[name] for name in LEAKING["all of them"]})


def test_a_leak_that_shows_only_in_the_ratio_or_the_difference_of_two_columns(customers):
    random, orders = np.random.default_rng(0), customers.exported["number"].values + 1
    basket, earlier = random.lognormal(4, 2, len(orders)), random.integers(0, 5000, len(orders)).astype(float)
    for pair in ([orders * basket, basket], [earlier + customers.log.after, earlier]):
        columns = dict(zip("ab", map(Column, pair), strict=True))
        assert not customers.find({"a": columns["a"]})
        assert customers.find(columns) == {"a", "b"}


def test_a_tier_that_moved_with_the_orders_since_its_record_leaks(customers):
    has_moved = customers.exported["level"].values != customers.at_the_send["level"].values
    assert changed_with(has_moved, customers.log)
    assert not changed_with(np.random.default_rng(0).permutation(has_moved), customers.log)


def test_a_count_is_found_where_the_log_begins_at_the_send():
    random = np.random.default_rng(0)
    rate = random.gamma(4, 3, 3000)
    after, none = random.poisson(rate).astype(float), np.zeros(3000)
    columns = {"visits": Column(after + random.poisson(2, 3000)), "keenness": Column(rate * random.gamma(9, 1, 3000))}
    assert find_leaks(columns, after, [EventCounts(none, none, none, after)]) == ["visits"]


def test_people_who_never_buy_are_no_leak(customers):
    is_dormant = np.arange(len(customers.log.after)) % 3 == 0
    log = EventCounts(*(getattr(customers.log, name) * ~is_dormant for name in EventCounts.__dataclass_fields__))
    for logs in ([log], []):
        assert not find_leaks({"is_dormant": Column(is_dormant.astype(float))}, log.after, logs)


def test_a_table_loses_only_a_total_that_nobody_with_the_outcome_has_at_zero(customers):
    columns = {"now": customers.exported["number"], "then": customers.at_the_send["number"]}
    assert customers.find(columns, has_events=False) == {"now"}


@needs_public_data
def test_hillstroms_predictors_are_kept():
    table = pd.read_csv(PUBLIC_DATA / "hillstrom.csv.gz")
    columns = {name: Column(table[name].to_numpy(float)) for name in ("recency", "history", "mens", "womens", "newbie")}
    for outcome in ("visit", "conversion", "spend"):
        assert not find_leaks(columns, table[outcome].to_numpy(), [])
