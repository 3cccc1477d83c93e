"""Message against message. Everybody gets their best one, and limits on the whole list shorten it at random.

Chance decides because, with no untreated arm, nothing shows who gains from contact as such.
"""

import math
from dataclasses import replace

import numpy as np

from liftline.models.draws import Design, design_list
from liftline.models.policy import BUDGET, TARGETS, Options


def one_for_everybody(options: Options, only: int | None = None) -> Options:
    """Any message beats none, so a full cap passes people on to their next best. `only` is everybody's first choice."""
    step = (np.ptp(options.net) or 1) * options.rows[:, None]
    messages = np.arange(options.net.shape[1])
    return replace(options, net=options.net + step * (4 * len(messages) + 2 * (messages == only)))


def caps_only(limits: np.ndarray) -> np.ndarray:
    return np.r_[np.inf, np.inf, limits[2:]]


def reach(limits: np.ndarray, rows: float, cost: float) -> float:
    """The share of a list of that size and cost which the limits allow."""
    return float(min(1, limits[TARGETS] / rows, limits[2:].sum() / rows, limits[BUDGET] / cost if cost else 1))


def design_versus(
    options: Options, limits: np.ndarray, swapped: float, ties: np.ndarray, draw: np.ndarray
) -> tuple[np.ndarray, Design | None]:
    """The units within reach, and their design, in which a share `swapped` get another message than planned."""
    in_use, order = int(np.count_nonzero(limits[2:])), np.argsort(draw, kind="stable")
    budget = float(limits[BUDGET])
    rate = min(swapped * in_use / max(in_use - 1, 1), 1)
    size = int(np.count_nonzero(options.rows[order].cumsum() <= min(limits[TARGETS], limits[2:].sum())))
    while size:
        units = np.sort(order[:size])
        part = Options(options.net[units], options.cost[units], options.rows[units])
        design = design_list(part, caps_only(limits), 0, 0, ties[units], rate)
        spend = design.usage(part)[BUDGET]
        if spend <= budget * (1 + 1e-10):
            return units, design
        size = min(size - 1, math.floor(size * budget / spend + 1e-6))
    return order[:0], None
