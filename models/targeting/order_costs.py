"""Costs that are paid on orders, such as free shipping or a discount.

They do not follow from the outcome, so the orders are measured and predicted beside it. An array of `orders` is a
table of people by arms by measures, such as the number of orders and their amount.
"""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class OrderCosts:
    """Tables of messages by measures. By default there are no measures."""

    rates: np.ndarray = field(default_factory=lambda: np.zeros((1, 0)))
    """The cost of one unit of each measure."""
    deducted: np.ndarray = field(default_factory=lambda: np.zeros((1, 0)))
    """The part of `rates` that the outcome is already net of."""
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Each measure's mean square over its mean."""

    def charged(self, value: float) -> np.ndarray:
        """What is still to be taken from profit, once the outcome has been counted at `value`.

        With a margin, whose value is 1, that is none of a deducted cost. With revenue at a value of 0.4, a deducted
        discount has so far cost 40% of itself, and 60% remains.
        """
        return self.rates - value * self.deducted


def priced(orders: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """People by messages, from their orders under each message."""
    return np.asarray((orders * rates).sum(axis=2))
