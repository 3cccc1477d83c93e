"""Allocation against an LP solver, and the draws against their limits and stated chances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from liftline.models.core.parts import Parts
from liftline.models.targeting.allocation import allocate
from liftline.models.targeting.apportioning import Units, allocate_in_parts
from liftline.models.targeting.list_design import design_list, design_test
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.options import NO_CONTACT, Options, pick
from liftline.models.targeting.thresholds import Uniforms, thresholds

INF = np.inf


def case(seed, people=600):
    """Any mix of messages, costs, limits, households and tied scores."""
    random = np.random.default_rng(seed)
    messages = random.integers(1, 4)
    limits = np.r_[random.uniform(20, 400), random.integers(10, 400), random.integers(0, 200, messages)]
    limits[random.random(len(limits)) < 0.4] = INF
    costs = random.uniform(0, 2, messages), random.uniform(0, 4, messages) * (seed % 3 == 0)
    policy = AgainstNoContact(20, *costs, limits, one_per_household=seed % 4 == 0)
    baseline = random.uniform(0.1, 0.3, (people, 1))
    uplift = random.normal(0.05, 0.1, (people, messages)).round(1 if seed % 5 == 0 else 9)
    unit = np.unique(random.integers(0, people * (1 if seed % 2 else 100), people), return_inverse=True)[1]
    return policy.options(np.hstack([baseline, baseline + uplift]), unit), limits, random


def best_possible(options, limits):
    units, messages = options.net.shape
    rows = np.repeat(options.rows, messages)
    usage = np.vstack([options.cost.ravel(), rows, *(rows * np.tile(flag, units) for flag in np.eye(messages))])
    one_each, finite = sparse.kron(sparse.eye(units), np.ones((1, messages))), np.isfinite(limits)
    return -linprog(
        -options.net.ravel(), sparse.vstack([usage[finite], one_each]), np.r_[limits[finite], [1] * units]
    ).fun


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_the_allocation_matches_an_lp_solver_up_to_rounding(seed):
    options, limits, random = case(seed)
    chosen = allocate(options, limits, random.random(len(options.rows)))
    assert (options.total_usage(chosen) <= limits + 1e-6).all()
    # The programme splits at most one unit for each limit.
    rounding = np.isfinite(limits).sum() * options.net.max()
    assert -1e-6 <= best_possible(options, limits) - pick(options.net, chosen).sum() <= rounding + 1e-6


def test_prices_from_a_sample_lose_next_to_nothing(monkeypatch):
    options, _, random = case(10_001, people=300_000)
    limits, ties = np.r_[20_000, 25_000, [12_000] * options.net.shape[1]], random.random(len(options.rows))
    sampled = allocate(options, limits, ties)
    monkeypatch.setattr("liftline.models.targeting.allocation.PRICING_UNITS", INF)
    assert (options.total_usage(sampled) <= limits + 1e-6).all()
    assert pick(options.net, sampled).sum() > 0.999 * pick(options.net, allocate(options, limits, ties)).sum()


def test_a_cheaper_message_wins_when_money_is_short():
    predicted = np.tile([0, 0.4, 0.2], (1000, 1))
    policy = AgainstNoContact(10, np.array([2, 0.5]), np.zeros(2), np.array([800, INF, INF, INF]))
    chosen = allocate(policy.options(predicted, np.arange(1000)), policy.limits, np.arange(1000) / 1000)
    assert list(np.bincount(chosen + 1)) == pytest.approx([0, 200, 800], abs=4)


def test_a_coupon_cashed_by_a_sure_thing_is_waste():
    policy = AgainstNoContact(20, np.zeros(1), np.array([5.0]), np.full(3, INF))
    options = policy.options(np.array([[0.8, 0.9], [0.05, 0.15]]), np.arange(2))
    assert options.net[:, 0] == pytest.approx([2 - 4.5, 2 - 0.75])


def in_parts(values, parts):
    return Parts([values.take(np.arange(first, len(getattr(values, "ties", values)), parts)) for first in range(parts)])


def joined(parts):
    """Undoes `in_parts`."""
    combined = np.empty(sum(map(len, parts)), parts[0].dtype)
    for first, part in enumerate(parts):
        combined[first :: len(parts)] = part
    return combined


def messages(design, order):
    return joined(design.draw(in_parts(order, len(design.plan.stratum))).collect(lambda drawn: drawn.message))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([0, 0.1, 0.5]), st.sampled_from([0, 0.05, 0.5]), st.sampled_from([1, 4]))
def test_whoever_is_drawn_the_limits_hold(seed, holdout, explore, parts):
    options, limits, random = case(3 * seed + 1)
    units = in_parts(Units(options, random.random(len(options.rows))), parts)
    for design in (design_list(units, limits, holdout, explore), design_test(units, limits, 150)):
        for _ in range(3):
            usage = options.total_usage(messages(design, random.random(len(options.rows))))
            assert (usage <= limits + 1e-6).all() and usage == pytest.approx(design.usage)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([0.02, 1, 10]), st.sampled_from([2, 7]))
def test_allocating_in_parts_gains_as_much_as_allocating_all_together(seed, room, parts):
    options, limits, random = case(seed, people=6000)
    limits, ties = (room * limits).round(), random.random(len(options.rows))
    chosen = joined(allocate_in_parts(in_parts(Units(options, ties), parts), limits).collect(np.asarray))
    assert (options.total_usage(chosen) <= limits + 1e-6).all()
    rounding = np.isfinite(limits).sum() * options.net.max()
    assert pick(options.net, chosen).sum() >= pick(options.net, allocate(options, limits, ties)).sum() - rounding


@pytest.mark.parametrize("budget", [12, 3000, 40_000])
@pytest.mark.parametrize("decimals", [0, 9])
def test_with_one_message_the_list_is_the_same_in_any_number_of_parts(budget, decimals):
    random = np.random.default_rng(budget)
    options = Options(random.normal(1, 1, (50_000, 1)).round(decimals), np.ones((50_000, 1)), np.ones(50_000))
    units, order = Units(options, random.random(50_000)), random.random(50_000)
    one, many = (
        messages(design_list(in_parts(units, parts), np.array([budget, INF, INF]), 0.1, 0.05), order)
        for parts in (1, 30)
    )
    assert (one == many).all() and (one == 0).sum() > min(budget, 25_000) - 2


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_thresholds_cut_where_a_sort_would(seed):
    random = np.random.default_rng(seed)
    values, group, weight = random.random(3000), random.integers(0, 3, 3000), random.integers(1, 4, 3000) * 1.0
    targets = np.c_[np.zeros(4), random.integers(0, 2500, (4, 3)), np.full(4, INF)]
    cuts = thresholds(Parts([Uniforms(values[n::3], group[n::3], weight[n::3]) for n in range(3)]), targets)
    for (own, column), target in np.ndenumerate(targets):
        order = np.flatnonzero(group == own)[np.argsort(values[group == own])]
        assert list(values[order] < cuts[own, column]) == list(weight[order].cumsum() <= target)


def test_the_stated_chances_are_the_real_ones_and_the_shares_are_as_set():
    random = np.random.default_rng(0)
    policy = AgainstNoContact(10, np.ones(2), np.zeros(2), np.array([INF, 200, INF, INF]))
    options = policy.options(np.c_[np.zeros(1000), random.random((1000, 2))], np.arange(1000))
    design = design_list(Parts([Units(options, random.random(1000))]), policy.limits, 0.1, 0.05)
    draws = [design.draw(Parts([random.random(1000)])).whole for _ in range(2000)]
    arms, explored = np.array([(drawn.message, drawn.explored) for drawn in draws]).transpose(1, 0, 2)
    seen = np.column_stack([(arms == arm).mean(axis=0) for arm in (NO_CONTACT, 0, 1)])
    assert seen == pytest.approx(design.chances[design.plan.stratum.whole], abs=0.03)
    assert (set((arms != NO_CONTACT).sum(axis=1)), set(explored.sum(axis=1))) == ({200}, {10})
    assert design.chances[design.plan.planned != NO_CONTACT, 0] == pytest.approx(0.1, abs=0.005)


def test_a_message_for_everyone_spends_a_budget_on_those_who_gain_most_for_their_cost():
    net, cost = np.array([[3.0], [0.1], [0.1], [-9.0]]), np.array([[2.0], [1.0], [1.0], [1.0]])
    options = Options(net, cost, np.ones(4)).only(0)
    for budget, contacted in ((2, [0]), (4, [0, 1, 2]), (5, [0, 1, 2, 3])):
        chosen = allocate(options, np.array([budget, np.inf, np.inf]), np.linspace(0, 0.9, 4))
        assert np.flatnonzero(chosen == 0).tolist() == contacted
