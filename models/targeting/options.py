"""What each message would gain and cost for each unit, and what a choice of messages takes from the limits."""

from dataclasses import dataclass, replace

import numpy as np

NO_CONTACT = -1
# Positions in an array of limits, or of their usage.
BUDGET, TARGETS = 0, 1
CAPS = slice(2, None)


@dataclass(frozen=True)
class Options:
    """Tables of units by messages. A unit is the people who must get the same arm."""

    net: np.ndarray
    cost: np.ndarray
    rows: np.ndarray
    """How many rows of the list each unit takes."""

    def usage(self, chosen: np.ndarray) -> np.ndarray:
        """What each unit takes from each limit: money, rows, and rows of each message."""
        rows = self.rows[:, None] * (chosen[:, None] == np.arange(self.net.shape[1]))
        return np.column_stack([pick(self.cost, chosen), rows.sum(axis=1), rows])

    def total_usage(self, chosen: np.ndarray) -> np.ndarray:
        rows = np.bincount(chosen + 1, self.rows, 1 + self.net.shape[1])[1:]
        return np.r_[pick(self.cost, chosen).sum(), rows.sum(), rows]

    def take(self, units: np.ndarray) -> Options:
        return Options(self.net[units], self.cost[units], self.rows[units])

    def extremes(self) -> np.ndarray:
        """Rows with each message's lowest and highest net gain, or none if there are no units."""
        return np.array([self.net.min(axis=0), self.net.max(axis=0)]) if len(self.net) else self.net

    def only(self, message: int | None, extremes: np.ndarray | None = None) -> Options:
        """For a message proven to pay on average: it may go to anybody, the most promising first.

        Where these units are one partition, `extremes` has those of every partition.
        """
        if message is None:
            return self
        span, net = (self.net if extremes is None else extremes)[:, message], np.full(self.net.shape, -1.0)
        shifted = self.net[:, message] - min(span.min(), 0) + 1e-3 * (np.abs(span).max() or 1)
        # The shift makes every gain positive. At full weight it would spend a budget on whoever is cheapest.
        net[:, message] = self.net[:, message].clip(0) + 1e-3 * shifted
        return replace(self, net=net)


def pick(by_message: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row's value for its chosen message, or 0 for no contact."""
    # By flat position, which is quicker than by row and column.
    places = np.arange(len(chosen)) * by_message.shape[1] + chosen
    return np.where(chosen == NO_CONTACT, 0, by_message.take(places))
