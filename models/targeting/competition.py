"""Which of several campaigns gets each person.

It is the linear programme of `allocation`, with every campaign's messages and limits, and a budget over them all. Its
prices are enough to decide for each person alone. Each campaign then keeps exactly to its limits among those it won.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftline.models.targeting.allocation import best_arm, price_limits, surplus_at
from liftline.models.targeting.options import BUDGET, NO_CONTACT, Options, pick

MOST_FOR_TESTS = 1 / 3
# Of what all plan to spend. A campaign that sent nothing would learn nothing, and so stay outbid for good.
LEAST_PLANNED = 0.02


@dataclass(frozen=True)
class Bidder:
    """A campaign's options for those of a sample of people who are eligible for it."""

    options: Options
    people: np.ndarray
    """Each row's position in the sample."""
    limits: np.ndarray
    """What it may plan for within the sample."""
    stretch: float
    """How many times its share of the budget it may plan for, since some of its choices are held out."""


def campaign_prices(bidders: Sequence[Bidder], budget: float) -> list[np.ndarray]:
    """For each campaign, the price of each of its limits. That of its budget includes the shared one's."""
    ends = np.cumsum([len(bidder.limits) for bidder in bidders])[:-1]

    def by_campaign(prices: np.ndarray) -> list[np.ndarray]:
        own = np.split(prices[1:].copy(), ends)
        for bidder, of_bidder in zip(bidders, own, strict=True):
            of_bidder[BUDGET] += prices[0] / bidder.stretch
        return own

    def gain_and_usage(prices: np.ndarray) -> tuple[float, np.ndarray]:
        won = list(zip(bidders, winning_messages(bidders, by_campaign(prices)), strict=True))
        usages = [bidder.options.total_usage(chosen) for bidder, chosen in won]
        spend = sum(usage[BUDGET] / bidder.stretch for bidder, usage in zip(bidders, usages, strict=True))
        return sum(pick(bidder.options.net, chosen).sum() for bidder, chosen in won), np.concatenate([[spend], *usages])

    limits = np.concatenate([[budget], *(bidder.limits for bidder in bidders)])
    return by_campaign(price_limits(gain_and_usage, limits)[0] if np.isfinite(limits).any() else np.zeros(len(limits)))


def winning_messages(bidders: Sequence[Bidder], prices: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each campaign's message for each of its rows. A person gets at most one: that with the highest surplus."""
    surpluses = [surplus_at(bidder.options, own) for bidder, own in zip(bidders, prices, strict=True)]
    bids = np.zeros((1 + max(bidder.people.max(initial=0) for bidder in bidders), len(bidders)))
    for number, (bidder, surplus) in enumerate(zip(bidders, surpluses, strict=True)):
        bids[bidder.people, number] = surplus.max(axis=1)
    winner = best_arm(bids)
    return [
        np.where(winner[bidder.people] == number, surplus.argmax(axis=1), NO_CONTACT)
        for number, (bidder, surplus) in enumerate(zip(bidders, surpluses, strict=True))
    ]


def budget_shares(budget: float, planned: np.ndarray, for_tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each campaign's share, and the part of it for tests. The rest goes in proportion to what each plans to spend."""
    for_tests = for_tests * min(1, MOST_FOR_TESTS * budget / (for_tests.sum() or 1))
    weights = planned.clip(LEAST_PLANNED * planned.sum()) if planned.any() else np.ones(len(planned))
    return for_tests + (budget - for_tests.sum()) * weights / weights.sum(), for_tests
