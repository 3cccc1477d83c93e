"""Turns an allocation into next week's experiment: some targets are held out, and some people contacted at random.

Every count is fixed before anybody is drawn, so the limits hold whoever comes up and every chance is exact.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from liftline.models.allocation import allocate, best_arm
from liftline.models.policy import BUDGET, NO_CONTACT, TARGETS, Options, pick

HELD, MODEL, FIRST_EXPLORED = 0, 1, 2
FITTING_ROUNDS = 6
NEAR_ENOUGH = 0.99995


@dataclass(frozen=True)
class Design:
    """A stratum is the units that were planned the same message and take as many rows."""

    planned: np.ndarray
    """Per stratum."""
    stratum: np.ndarray
    """Per unit."""
    counts: np.ndarray
    """Strata by: not contacted, contacted as planned, and explored with each message."""

    @property
    def chances(self) -> np.ndarray:
        """Strata by arms, control first."""
        explored = self.counts[:, FIRST_EXPLORED:]
        as_planned = self.counts[:, [MODEL]] * (self.planned[:, None] == np.arange(explored.shape[1]))
        return np.column_stack([self.counts[:, HELD], explored + as_planned]) / self.counts.sum(axis=1, keepdims=True)

    def usage(self, options: Options) -> np.ndarray:
        """Exact for rows and for costs per contact, and expected for redemptions."""
        chances = self.chances[self.stratum, 1:]
        rows = (options.rows @ chances).round()
        return np.r_[np.sum(chances * options.cost), rows.sum(), rows]

    def draw(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's message, and whether it is explored."""
        slot = np.empty(len(order), int)
        slots = np.tile(np.arange(self.counts.shape[1]), len(self.counts))
        slot[np.lexsort((order, self.stratum))] = np.repeat(slots, self.counts.ravel())
        arm = np.select([slot == HELD, slot == MODEL], [NO_CONTACT, self.planned[self.stratum]], slot - FIRST_EXPLORED)
        return arm, slot >= FIRST_EXPLORED


def design_list(
    options: Options, limits: np.ndarray, holdout: float, explore: float, ties: np.ndarray, rate: float | None = None
) -> Design:
    """The best design found whose contacts, explored ones among them, stay within `limits`.

    `explore` is a share of the list. With a `rate`, that share of everybody is explored instead.
    """
    wanted, allowed, fitting = best_arm(options.net), limits / (1 - holdout), []
    one_row = np.r_[options.cost.min(), np.ones(len(limits) - 1)]
    for attempt in itertools.count():
        planned = allocate(options, allowed, ties)
        design = _with_counts(options, limits, planned, holdout, explore, rate)
        rate = rate and rate * (0.5 if attempt >= FITTING_ROUNDS else 1)
        usage = design.usage(options)
        if _within(usage, limits):
            used_up = (limits - usage < one_row) | (usage > NEAR_ENOUGH * limits)
            if (planned == wanted).all() or used_up[: TARGETS + 1].any():
                return design
            fitting.append((pick(options.net, planned).sum(), design))
        if fitting and attempt >= FITTING_ROUNDS:
            break
        # Rounding can make the usage swing either side of a limit, so the steps halve and the aim creeps down.
        aim = (limits - one_row / 4 * (2 ** max(attempt - 2, 0) - 1)).clip(0)
        allowed = allowed * np.divide(aim, usage, out=np.ones(len(limits)), where=usage > 0) ** (
            1 if attempt < 3 else 0.5
        )
    return max(fitting, key=lambda each: each[0])[1]


def design_test(options: Options, limits: np.ndarray, size: int) -> Design:
    """About `size` rows at random, or as many as the limits allow, leaving at least half of everybody for control."""
    nobody, rate = np.full(len(options.rows), NO_CONTACT), min(size / options.rows.sum(), 0.5)
    while not _within((design := _with_counts(options, limits, nobody, 0, 0, rate)).usage(options), limits):
        usage = design.usage(options)
        rate *= min(0.999, *(limits[usage > 0] / usage[usage > 0]))
    return design


def _within(usage: np.ndarray, limits: np.ndarray) -> bool:
    return bool(usage[BUDGET] <= limits[BUDGET] * (1 + 1e-12) and (usage[TARGETS:] <= limits[TARGETS:]).all())


def _with_counts(
    options: Options, limits: np.ndarray, planned: np.ndarray, holdout: float, explore: float, rate: float | None = None
) -> Design:
    width = int(options.rows.max()) + 1
    kinds, stratum, size = np.unique(
        planned * width + options.rows.astype(int), return_inverse=True, return_counts=True
    )
    plan, rows = np.divmod(kinds, width)
    targeted, everybody = plan != NO_CONTACT, size @ rows
    contacted = targeted * (size - np.round(holdout * size).astype(int))
    if rate is None:
        # Explorers come from everybody. Among the targets they take the place of a planned contact.
        others = 1 - (targeted * size) @ rows / everybody
        rate = explore * (contacted @ rows) / (1 - explore * others) / everybody
    # Exploring takes at most half of a message's cap.
    rates = np.minimum(rate / (int(np.count_nonzero(limits[2:])) or 1), limits[2:] / 2 / everybody)
    running = np.round(np.outer(size, rates).cumsum()).astype(int)
    explored = np.diff(running, prepend=0).reshape(len(size), -1)
    room = np.where(targeted, contacted, size)[:, None]
    explored = np.diff(np.minimum(explored.cumsum(axis=1), room), prepend=0)
    as_planned = contacted - targeted * explored.sum(axis=1)
    return Design(plan, stratum, np.column_stack([size - as_planned - explored.sum(axis=1), as_planned, explored]))
