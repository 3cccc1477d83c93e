"""Allocation for a partitioned audience, which is never collected in one process.

A part is a random share of the units, so it would use about that share of each limit. It allocates for somewhat less
and for somewhat more. Units that get the same either way are settled, and only the few others are allocated together.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from liftline.models.core.parts import Parts
from liftline.models.targeting.allocation import allocate
from liftline.models.targeting.options import NO_CONTACT, Options

# How far a part's true share may lie from the expected one, in standard deviations. Beyond that, only gain is lost.
LEEWAY = 5


@dataclass(frozen=True)
class Units:
    options: Options
    ties: np.ndarray
    """A uniform number for each, which decides among equals."""

    def take(self, units: np.ndarray) -> Units:
        return Units(self.options.take(units), self.ties[units])

    @classmethod
    def joined(cls, parts: Sequence[Units]) -> Units:
        options = Options(*map(np.concatenate, zip(*(astuple(units.options) for units in parts), strict=True)))
        return cls(options, np.concatenate([units.ties for units in parts]))


def all_units(parts: Parts[Units]) -> Parts[np.ndarray]:
    """A mask that selects every unit."""
    return parts.map(lambda units: np.ones(len(units.ties), bool))


def extremes_of(parts: Parts[Units]) -> np.ndarray:
    """The `Options.extremes` of all parts, so that each can shift its gains by the same amount."""
    return np.concatenate(parts.collect(lambda units: units.options.extremes()))


def allocate_in_parts(parts: Parts[Units], limits: np.ndarray) -> Parts[np.ndarray]:
    """Each unit's message. Together they keep to the limits."""
    if len(parts) == 1:
        return parts.map(lambda units: allocate(units.options, limits, units.ties), keep=True)
    per_unit = limits / parts.sum(lambda units: len(units.ties))
    settled = parts.map(partial(_settle, per_unit), keep=True)
    usages, undecided = zip(*parts.zip(settled).collect(_usage_and_undecided), strict=True)
    together = Units.joined(undecided)
    chosen = allocate(together.options, (limits - sum(usages)).clip(0), together.ties)
    shares = np.split(chosen.astype(np.int8), np.cumsum([len(units.ties) for units in undecided])[:-1])
    return settled.zip(shares).map(_completed)


def _settle(per_unit: np.ndarray, units: Units) -> tuple[np.ndarray, np.ndarray]:
    """The message of each unit that is settled, and which are not."""
    options = units.options
    if not len(units.ties):
        return np.zeros(0, int), np.zeros(0, bool)
    typical = [np.sum(usage**2) / (usage.sum() or 1) for usage in (options.cost, options.rows)]
    share, step = per_unit * len(units.ties), np.r_[typical[0], np.full(len(per_unit) - 1, typical[1])]
    bounded = np.where(np.isfinite(share), share, 0)
    leeway = LEEWAY * (np.sqrt(bounded * step) + step) * (bounded > 0)
    tight, loose = (allocate(options, limits, units.ties) for limits in ((share - leeway).clip(0), share + leeway))
    return np.where(tight == loose, tight, NO_CONTACT), tight != loose


def _usage_and_undecided(part: tuple[Units, tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, Units]:
    units, (chosen, is_undecided) = part
    return units.options.total_usage(chosen), units.take(is_undecided)


def _completed(part: tuple[tuple[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    (settled, is_undecided), rest = part
    chosen = settled.copy()
    chosen[is_undecided] = rest
    return chosen
