"""Sharing people between campaigns, against an LP solver, and the standing holdout's range, against known truth."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from liftline.models.metrics.holdout import added_outcomes, contrast
from liftline.models.targeting.competition import Bidder, budget_shares, campaign_prices, winning_messages
from liftline.models.targeting.options import NO_CONTACT, Options, pick
from liftline.pipelines.targeting.forecast_pool import comparable_share

PEOPLE = 1500


def bidder(random, messages, limits):
    people = np.flatnonzero(random.random(PEOPLE) < 0.7)
    cost = random.uniform(0.5, 2, (len(people), messages))
    return Bidder(Options(random.normal(size=cost.shape), cost, np.ones(len(people))), people, np.array(limits), 1)


def best_possible(bidders, budget):
    """A variable for each campaign, person and message."""
    own_usage, once = [], []
    for each in bidders:
        rows, messages = each.options.net.shape
        own_usage.append(
            np.vstack([each.options.cost.ravel(), np.ones(rows * messages), np.tile(np.eye(messages), rows)])
        )
        once.append(sparse.eye_array(PEOPLE).tocsc()[:, each.people.repeat(messages)])
    spend = np.concatenate([usage[:1] for usage in own_usage], axis=1)
    usage = sparse.vstack(
        [spend, sparse.block_diag(list(map(sparse.coo_array, own_usage))), sparse.hstack(once)]
    ).tocsr()
    limits = np.concatenate([[budget], *(each.limits for each in bidders), np.ones(PEOPLE)])
    gains = np.concatenate([each.options.net.ravel() for each in bidders])
    return -linprog(-gains, usage[np.isfinite(limits)], limits[np.isfinite(limits)]).fun


@pytest.mark.parametrize("budget", [300, 900, np.inf])
def test_the_prices_give_the_linear_programmes_gain_within_all_limits(budget):
    random, inf = np.random.default_rng(0), np.inf
    bidders = [
        bidder(random, 2, [inf, inf, 60, inf]),
        bidder(random, 1, [inf, 100, inf]),
        bidder(random, 1, [150, inf, inf]),
    ]
    won = list(zip(bidders, winning_messages(bidders, campaign_prices(bidders, budget)), strict=True))
    contacted = np.concatenate([each.people[chosen != NO_CONTACT] for each, chosen in won])
    assert len(contacted) == len(set(contacted))
    # Those at the margin may fall either way. Each campaign's own design then keeps to its limits exactly.
    usages = [each.options.total_usage(chosen) for each, chosen in won]
    assert all((usage <= each.limits + 4).all() for each, usage in zip(bidders, usages, strict=True))
    assert sum(usage[0] for usage in usages) <= budget + 4
    gain = sum(pick(each.options.net, chosen).sum() for each, chosen in won)
    assert gain == pytest.approx(best_possible(bidders, budget), rel=0.01)


def test_tests_take_at_most_a_third_of_the_budget_and_the_rest_follows_the_plans():
    shares, for_tests = budget_shares(900, np.array([100.0, 200, 0]), np.array([0.0, 0, 600]))
    # The third is outbid, and is taken to plan 2% of 300.
    assert shares == pytest.approx(600 * np.array([100, 200, 6]) / 306 + [0, 0, 300])
    assert for_tests.tolist() == [0, 0, 300]


def test_a_list_that_lost_its_best_people_is_forecast_as_a_longer_one():
    gains = np.linspace(1, 0, 1001)
    assert comparable_share(gains, gains[:200].mean()) == pytest.approx(0.2, abs=0.002)
    assert comparable_share(gains, gains[100:300].mean()) == pytest.approx(0.4, abs=0.002)


def test_the_holdouts_range_covers_although_the_same_people_buy_every_week():
    random, share, covered, widths = np.random.default_rng(0), 0.05, [], []
    for _ in range(600):
        rate, held_out = random.gamma(0.7, 2, 5000), random.random(5000) < share
        bucket = random.integers(256, size=5000)

        def by_bucket(outcomes, bucket=bucket, held_out=held_out):
            return contrast(*(np.bincount(bucket, outcomes * side, 256) for side in (~held_out, held_out)), share)

        before, during = by_bucket(random.poisson(rate)), by_bucket(random.poisson(rate + 0.3 * ~held_out))
        found, plain = added_outcomes(during, before), added_outcomes(during, 0 * before)
        covered.append(found.low <= 0.3 * (~held_out).sum() <= found.high)
        widths.append((found.high - found.low) / (plain.high - plain.low))
    assert 0.93 <= np.mean(covered) <= 0.97
    assert np.mean(widths) < 0.75
