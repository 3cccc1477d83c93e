"""Message against message. Everybody gets their best one, and limits on the whole list shorten it at random.

Chance decides because, with no untreated arm, nothing shows who gains from contact as such.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from liftline.models.core.estimate import SegmentEvidence
from liftline.models.core.ids import labels_at
from liftline.models.core.parts import Parts
from liftline.models.core.trial import CONTROL
from liftline.models.targeting.allocation import allocate
from liftline.models.targeting.apportioning import Units, extremes_of
from liftline.models.targeting.list_design import Design, Tests, design_list
from liftline.models.targeting.options import BUDGET, CAPS, NO_CONTACT, TARGETS, Options, pick
from liftline.models.targeting.policy import Policy, UniformsFor
from liftline.models.targeting.thresholds import Uniforms, thresholds


class MessageAgainstMessage(Policy):
    """Control is the first of the messages, with a cost and a cap of its own."""

    first_message = CONTROL
    cuts_by_rank = False

    def _over_control(self, cost: np.ndarray) -> np.ndarray:
        return cost - cost[:, [CONTROL]]

    def _best_message(self, net: np.ndarray) -> np.ndarray:
        return net.argmax(axis=1)

    def design(
        self,
        units: Parts[Units],
        for_everyone: int | None,
        holdout: float,
        explore: float,
        uniforms: UniformsFor,
        tests: Tests | None = None,
    ) -> tuple[Parts[np.ndarray], Design] | None:
        """Nobody goes without, so the share `holdout` get another message than planned, which also explores."""
        extremes = extremes_of(units)
        offered = units.map(lambda part: replace(part, options=one_for_everybody(part.options, for_everyone, extremes)))
        return design_versus(offered, self.plannable, holdout, uniforms("reach"), tests)

    def takes_part(self, planned: np.ndarray) -> np.ndarray:
        """Those for whom the caps left no message have no arm."""
        return planned != NO_CONTACT

    def is_explored(self, drawn_at_random: np.ndarray, message: np.ndarray, planned: np.ndarray) -> np.ndarray:
        return message != planned

    def gain(self, net: np.ndarray, message: np.ndarray) -> np.ndarray:
        best_other = np.where(np.arange(net.shape[1]) == message[:, None], -np.inf, net).max(axis=1)
        return pick(net, message) - best_other

    def segments(
        self,
        predicted: np.ndarray,
        arms: Sequence[str],
        mean_baseline: float,
        binary: bool,
        evidence: Mapping[str, SegmentEvidence],
    ) -> pd.Series:
        return labels_at([f"prefers {arm}" for arm in arms], (self.sign * predicted).argmax(axis=1))

    def choose(self, options: Options, limits: np.ndarray, ties: np.ndarray, for_everyone: int | None) -> np.ndarray:
        """Those within reach are a random sample, so all units stand in for them, under caps that are scaled up."""
        caps = _caps_only(limits) / (self.share_reached(options, limits, for_everyone) or 1)
        return allocate(one_for_everybody(options, for_everyone), caps, ties)

    def share_reached(self, options: Options, limits: np.ndarray, for_everyone: int | None) -> float:
        offered = one_for_everybody(options, for_everyone)
        usage = offered.total_usage(np.where(limits[CAPS] > 0, offered.net, -np.inf).argmax(axis=1))
        rows, cost = usage[TARGETS], usage[BUDGET]
        return float(min(1, limits[TARGETS] / rows, limits[CAPS].sum() / rows, limits[BUDGET] / cost if cost else 1))

    def list_stretch(self, holdout: float, explore: float) -> float:
        return 1

    def sole_message(self, for_everyone: int | None) -> int | None:
        """A full cap passes people on to another message."""
        return None

    def explore(self, planned: np.ndarray, random: np.random.Generator) -> np.ndarray:
        order = self._random_order(len(planned), random)
        order[np.arange(len(order)), planned] -= 1
        return order.argmax(axis=1)


def one_for_everybody(options: Options, first_choice: int | None = None, extremes: np.ndarray | None = None) -> Options:
    """Raises the gains so that any message beats none, and a full cap passes people on to their next best."""
    step = (np.ptp(options.net if extremes is None else extremes) or 1) * options.rows[:, None]
    messages = np.arange(options.net.shape[1])
    return replace(options, net=options.net + step * (4 * len(messages) + np.where(messages == first_choice, 2, 0)))


def design_versus(
    units: Parts[Units], limits: np.ndarray, swapped: float, order: Parts[np.ndarray], tests: Tests | None = None
) -> tuple[Parts[np.ndarray], Design] | None:
    """Which units are within reach, and their design, in which a share `swapped` get another message than planned.

    Units are reached in their `order`, a uniform number for each.
    """
    messages, budget = int(np.count_nonzero(limits[CAPS])), float(limits[BUDGET])
    rate = min(swapped * messages / max(messages - 1, 1), 1)
    tests = _with_controls(tests or Tests.none(limits), limits)
    most_rows = min(limits[TARGETS], np.where(tests.unplanned, tests.rows, limits[CAPS]).sum())
    reached = _first_in_order(units, order, most_rows, weigh=lambda rows: rows)
    while size := int(reached.sum(np.count_nonzero)):
        within_reach = units.zip(reached).map(lambda part: Units.take(*part))
        design = design_list(within_reach, _caps_only(limits), 0, 0, rate, tests)
        if (spend := design.usage[BUDGET]) <= budget * (1 + 1e-10):
            return reached, design
        affordable = min(size - 1, math.floor(size * budget / spend + 1e-6))
        reached = _first_in_order(units, order, affordable, weigh=np.ones_like)
    return None


def _with_controls(tests: Tests, limits: np.ndarray) -> Tests:
    """As many rows get control at random as get a new message, so that each stratum can compare the two."""
    rows = tests.rows.copy()
    rows[CONTROL] = min(rows.max(), limits[CAPS][CONTROL] / 2)
    return replace(tests, rows=rows)


def _first_in_order(
    units: Parts[Units], order: Parts[np.ndarray], most: float, weigh: Callable[[np.ndarray], np.ndarray]
) -> Parts[np.ndarray]:
    """Marks units until their weights add up to `most`. `weigh` takes each unit's number of rows."""
    uniforms = units.zip(order).map(
        lambda part: Uniforms(part[1], np.zeros(len(part[1]), int), weigh(part[0].options.rows))
    )
    ((cut,),) = thresholds(uniforms, np.array([[most]]))
    return order.map(lambda values: values < cut)


def _caps_only(limits: np.ndarray) -> np.ndarray:
    return np.r_[np.inf, np.inf, limits[CAPS]]
