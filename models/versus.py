"""Message against message, where everybody gets one.

That is the usual allocation in other words: all get a base message, and the others are upgrades of it.
"""

from dataclasses import dataclass, replace

import numpy as np

from liftline.models.policy import BUDGET, TARGETS, Options


@dataclass(frozen=True)
class Upgrades:
    order: np.ndarray
    """The base, then the other messages."""
    options: Options
    limits: np.ndarray
    """What is left once everybody has the base."""

    @classmethod
    def of(cls, options: Options, limits: np.ndarray, only: int | None = None) -> "Upgrades":
        """With `only`, that message goes to as many as the limits allow."""
        base, _ = widest_reach(options, limits)
        others = np.delete(np.arange(options.net.shape[1]), base)
        # A saving on one person is not spent on another, so the budget holds whoever is drawn.
        extra = (options.cost[:, others] - options.cost[:, [base]]).clip(0)
        upgrades = Options(options.net[:, others] - options.net[:, [base]], extra, options.rows)
        if only == base:
            upgrades = replace(upgrades, net=np.full(extra.shape, -1.0))
        elif only is not None:
            upgrades = upgrades.only(others.tolist().index(only))
        left = max(limits[BUDGET] - options.cost[:, base].sum(), 0)
        return cls(np.r_[base, others], upgrades, np.r_[left, np.inf, limits[2:][others]])

    def messages(self, chosen: np.ndarray) -> np.ndarray:
        return self.order[chosen + 1]


def widest_reach(options: Options, limits: np.ndarray) -> tuple[int, float]:
    """The message that the limits let the most people have, the cheapest of equals, and their share."""
    cost, rows = options.cost.sum(axis=0), options.rows.sum()
    affordable = np.divide(limits[BUDGET], cost, out=np.ones(len(cost)), where=cost > 0)
    reach = np.minimum(affordable, np.minimum(limits[TARGETS], limits[2:]) / rows).clip(max=1)
    base = int(np.lexsort((cost, -reach))[0])
    return base, float(reach[base])


def within_reach(options: Options, limits: np.ndarray, draw: np.ndarray) -> np.ndarray:
    """The units that get a message. They are drawn at random: nothing shows who gains from contact as such."""
    order, reached = np.argsort(draw, kind="stable"), np.zeros(len(draw), bool)
    everybody_gets_base = np.full(len(draw), widest_reach(options, limits)[0])
    reached[order] = (options.usage(everybody_gets_base)[order].cumsum(axis=0) <= limits * (1 + 1e-10)).all(axis=1)
    return reached
