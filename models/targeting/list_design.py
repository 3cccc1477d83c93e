"""Turns an allocation into next week's experiment: some targets are held out, and some people contacted at random.

Every count is fixed before anybody is drawn, so the limits hold whoever comes up and every chance is exact.
"""

import itertools
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from liftline.models.core.parts import Parts
from liftline.models.targeting.aiming import Aim, Ranked
from liftline.models.targeting.allocation import best_arm
from liftline.models.targeting.apportioning import Units, allocate_in_parts
from liftline.models.targeting.options import BUDGET, CAPS, NO_CONTACT, TARGETS, pick
from liftline.models.targeting.thresholds import Uniforms, thresholds

HELD, MODEL, FIRST_EXPLORED = 0, 1, 2
FITTING_ROUNDS = 6
NEAR_ENOUGH = 0.99995
# Of everybody. The others are controls, or get what was planned.
MOST_TESTED = 0.5


@dataclass(frozen=True)
class Plan:
    """An allocation, by stratum: units with the same planned message, band and number of rows."""

    planned: np.ndarray
    band: np.ndarray
    """Of the `Aim`. It is 0 for all who were planned a message."""
    tilt: np.ndarray
    """The rate of exploration, relative to the average."""
    rows: np.ndarray
    size: np.ndarray
    cost: np.ndarray
    """Strata by messages, were all its units to get that one."""
    gain: float
    is_limited: bool
    stratum: Parts[np.ndarray]
    """Per unit."""


@dataclass(frozen=True)
class Tests:
    """Tests of new messages, which are exploration in larger numbers. Both arrays have a value for each message."""

    rows: np.ndarray
    """How many rows get it at random. 0 if it is only explored as usual."""
    unplanned: np.ndarray
    """Whether people may get it only at random, because nothing shows yet whom it suits."""

    @classmethod
    def none(cls, limits: np.ndarray) -> Tests:
        return cls(np.zeros(len(limits[CAPS])), np.zeros(len(limits[CAPS]), bool))

    def for_planning(self, limits: np.ndarray) -> np.ndarray:
        return np.r_[limits[: TARGETS + 1], np.where(self.unplanned, 0, limits[CAPS])]

    def scaled(self, factor: float) -> Tests:
        return replace(self, rows=factor * self.rows)


@dataclass(frozen=True)
class Assignment:
    """What was drawn for each unit."""

    stratum: np.ndarray
    message: np.ndarray
    explored: np.ndarray


@dataclass(frozen=True)
class Design:
    plan: Plan
    counts: np.ndarray
    """Strata by: not contacted, contacted as planned, and explored with each message."""

    @property
    def chances(self) -> np.ndarray:
        """Strata by arms, control first."""
        explored = self.counts[:, FIRST_EXPLORED:]
        as_planned = self.counts[:, [MODEL]] * (self.plan.planned[:, None] == np.arange(explored.shape[1]))
        return np.column_stack([self.counts[:, HELD], explored + as_planned]) / self.counts.sum(axis=1, keepdims=True)

    @property
    def usage(self) -> np.ndarray:
        """Exact for rows and for costs per contact, and expected for redemptions."""
        chances = self.chances[:, 1:]
        rows = (self.plan.size * self.plan.rows @ chances).round()
        return np.r_[np.sum(chances * self.plan.cost), rows.sum(), rows]

    def draw(self, order: Parts[np.ndarray]) -> Parts[Assignment]:
        """Each stratum's places go to its units by their `order`, a uniform number for each."""
        uniforms = order.zip(self.plan.stratum).map(lambda part: Uniforms(*part, np.ones(len(part[0]))))
        cuts = thresholds(uniforms, self.counts.cumsum(axis=1)[:, :-1])
        return uniforms.map(partial(_assign, self.plan.planned, cuts))


def _assign(planned: np.ndarray, cuts: np.ndarray, uniforms: Uniforms) -> Assignment:
    slot = np.sum([uniforms.values >= cut[uniforms.group] for cut in cuts.T], axis=0)
    message = np.select([slot == HELD, slot == MODEL], [NO_CONTACT, planned[uniforms.group]], slot - FIRST_EXPLORED)
    return Assignment(uniforms.group, message, slot >= FIRST_EXPLORED)


def design_list(
    units: Parts[Units],
    limits: np.ndarray,
    holdout: float,
    explore: float,
    rate: float | None = None,
    tests: Tests | None = None,
    aim: Aim | None = None,
) -> Design:
    """The best design found whose contacts, explored and tested ones among them, stay within `limits`.

    `explore` is a share of the list. With a `rate`, that share of everybody is explored instead. Among those whom the
    list leaves out, it follows the `aim`.
    """
    aim = aim or Aim.even(limits)
    allowed, fitting, tests = limits / (1 - holdout), [], tests or Tests.none(limits)
    one_row = np.r_[min(units.collect(lambda part: part.options.cost.min(initial=np.inf))), np.ones(len(limits) - 1)]
    for attempt in itertools.count():
        plan = _plan(units, allocate_in_parts(units, tests.for_planning(allowed)), aim)
        design = _with_counts(plan, limits, holdout, explore, tests, rate)
        if rate and attempt >= FITTING_ROUNDS:
            rate *= 0.5
        usage = design.usage
        if _within(usage, limits):
            used_up = (limits - usage < one_row) | (usage > NEAR_ENOUGH * limits)
            if not design.plan.is_limited or used_up[: TARGETS + 1].any():
                return design
            fitting.append(design)
        if fitting and attempt >= FITTING_ROUNDS:
            break
        if attempt >= FITTING_ROUNDS:
            tests = tests.scaled(0.9)
        # Tests take the same whatever is planned, so only the rest of the list answers to a correction.
        tested = _usage_of_tests(design, tests)
        allowed = allowed * _correction(limits - tested, usage - tested, one_row, attempt)
    return max(fitting, key=lambda design: design.plan.gain)


def _usage_of_tests(design: Design, tests: Tests) -> np.ndarray:
    tested = design.counts[:, FIRST_EXPLORED:] * (tests.rows > 0)
    return Design(design.plan, np.column_stack([design.plan.size - tested.sum(axis=1), 0 * tested[:, 0], tested])).usage


def _correction(limits: np.ndarray, usage: np.ndarray, one_row: np.ndarray, attempt: int) -> np.ndarray:
    """The factor on each limit that the next attempt allocates for."""
    # Rounding can make the usage swing either side of a limit, so later steps are damped and aim a little lower.
    wanted = (limits - one_row / 4 * (2 ** max(attempt - 2, 0) - 1)).clip(0)
    return np.divide(wanted, usage, out=np.ones(len(limits)), where=usage > 0) ** (1 if attempt < 3 else 0.5)


def design_test(
    units: Parts[Units], limits: np.ndarray, size: int, tests: Tests | None = None, error: float | None = None
) -> Design:
    """`tests` and at most `size` rows at random, within the limits. At least half of everybody is left for control.

    With the standard `error` of a row's predicted gain, those rows are aimed.
    """
    tests, everybody = tests or Tests.none(limits), units.sum(lambda part: float(part.options.rows.sum()))
    taken = tests.rows.sum() / everybody
    rate = max(min(size / everybody, MOST_TESTED - taken), 0)
    aim = Ranked.sample(units, tests.for_planning(limits)).for_test(error, rate, taken)
    nobody = _plan(units, units.map(lambda part: np.full(len(part.ties), NO_CONTACT)), aim)
    limits = np.r_[limits[BUDGET], min(limits[TARGETS], size + tests.rows.sum()), limits[CAPS]]
    while not _within((design := _with_counts(nobody, limits, 0, 0, tests, rate)).usage, limits):
        usage = design.usage
        factor = min(0.999, *(limits[usage > 0] / usage[usage > 0]))
        rate, tests = factor * rate, tests.scaled(factor)
    return design


def _within(usage: np.ndarray, limits: np.ndarray) -> bool:
    return bool(usage[BUDGET] <= limits[BUDGET] * (1 + 1e-12) and (usage[TARGETS:] <= limits[TARGETS:]).all())


def _plan(units: Parts[Units], planned: Parts[np.ndarray], aim: Aim) -> Plan:
    allocated = units.zip(planned)
    sums, gain, limited = allocated.sum(partial(_stratum_sums, aim))
    keys = sorted(sums)
    table, (message, band, rows) = np.array([sums[key] for key in keys]), np.array(keys).T
    size, tilt, is_aimed_at = table[:, 0].astype(int), np.ones(len(keys)), message == NO_CONTACT
    if is_aimed_at.any():
        by_band = aim.tilt[band[is_aimed_at]]
        tilt[is_aimed_at] = by_band / np.average(by_band, weights=(size * rows)[is_aimed_at])
    stratum = allocated.map(lambda part: pd.MultiIndex.from_tuples(keys).get_indexer(_stratum_keys(aim, part)))
    return Plan(message, band, tilt, rows, size, table[:, 1:], gain, limited > 0, stratum)


def _stratum_keys(aim: Aim, part: tuple[Units, np.ndarray]) -> pd.MultiIndex:
    """Each unit's planned message, band and number of rows."""
    options, planned = part[0].options, part[1]
    return pd.MultiIndex.from_arrays([planned, aim.band(options) * (planned == NO_CONTACT), options.rows.astype(int)])


def _stratum_sums(aim: Aim, part: tuple[Units, np.ndarray]) -> tuple[dict[tuple[int, ...], np.ndarray], float, int]:
    """Each stratum's size and costs, the plan's gain, and how many units the limits kept from their best message."""
    options, planned = part[0].options, part[1]
    # pandas uses compensated sums, so a million equal costs still come to the budget exactly.
    costs = pd.DataFrame(options.cost, _stratum_keys(aim, part)).groupby(level=[0, 1, 2])
    sums = np.column_stack([sizes := costs.size(), costs.sum()])
    limited = np.count_nonzero(planned != best_arm(options.net))
    return dict(zip(sizes.index, sums, strict=True)), pick(options.net, planned).sum(), int(limited)


def _with_counts(
    plan: Plan, limits: np.ndarray, holdout: float, explore: float, tests: Tests, rate: float | None = None
) -> Design:
    size, rows = plan.size, plan.rows
    targeted, everybody = plan.planned != NO_CONTACT, size @ rows
    tested, held_out = _tested_counts(size, rows, tests.rows), np.round(holdout * size).astype(int)
    if rate is None:
        # Among the targets a test has only the holdout to compare with, which must therefore be as large.
        held_out = np.maximum(held_out, np.minimum(tested.max(axis=1), size - tested.sum(axis=1)))
        # Explored units are drawn from everybody. Among the targets they take the place of a planned contact.
        others = 1 - (targeted * size) @ rows / everybody
        rate = explore * (targeted * (size - held_out) @ rows) / (1 - explore * others) / everybody
    room = size - targeted * held_out
    explored = _explored_counts(size * plan.tilt, _message_rates(rate, limits, everybody))
    explored = np.diff(np.minimum(np.maximum(explored, tested).cumsum(axis=1), room[:, None]), prepend=0)
    as_planned = targeted * (room - explored.sum(axis=1))
    return Design(plan, np.column_stack([size - as_planned - explored.sum(axis=1), as_planned, explored]))


def _tested_counts(size: np.ndarray, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Strata by messages: the same share of each stratum, and never more rows than are `wanted`."""
    rates = wanted / max(size @ rows, wanted.sum() / MOST_TESTED)
    counts, owed = np.zeros((len(size), len(rates)), int), np.full(len(rates), 1e-6)
    for stratum, (units, unit_rows) in enumerate(zip(size, rows, strict=True)):
        owed += rates * units * unit_rows
        counts[stratum] = owed // unit_rows
        owed -= counts[stratum] * unit_rows
    return counts


def _message_rates(rate: float, limits: np.ndarray, rows: float) -> np.ndarray:
    """The exploration rate, split evenly among the messages in use. It takes at most half of a message's cap."""
    return np.minimum(rate / (int(np.count_nonzero(limits[CAPS])) or 1), limits[CAPS] / 2 / rows)


def _explored_counts(size: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Strata by messages. Rounding the running total keeps small strata from all being rounded to 0."""
    running = np.round(np.outer(size, rates).cumsum()).astype(int)
    return np.diff(running, prepend=0).reshape(len(size), -1)
