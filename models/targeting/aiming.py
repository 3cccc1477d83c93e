"""Aims the contacts that are drawn at random at the people about whom they teach most.

As in Thompson sampling, a unit's chance follows the probability that it belongs on the list: high where the model
favours it or is unsure. Part of the contacts is spread over everybody, so that an effect which has moved can be found.
Units are grouped in a few bands, each a stratum with one chance, so that arms can be compared within it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr

from liftline.models.core.parts import Parts
from liftline.models.targeting.allocation import PRICING_UNITS, allocate, limit_prices, surplus_at
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.options import CAPS, NO_CONTACT, Options

# The share of the contacts that is spread evenly. In a list it is all that is ever seen of most people.
FLOOR_OF_LIST, FLOOR_OF_TEST = 0.5, 0.2
# At a half a comparison is most precise. A test loses a ninth of that at two thirds, and costs less.
HIGHEST_IN_LIST, HIGHEST_IN_TEST = 0.5, 2 / 3
# Of the error. Plain Thompson sampling would explore twice over, since the floor does so too.
TEMPERATURE = 0.4
# A band needs enough contacts with each message to show its own variance.
MOST_BANDS, FEWEST_PER_BAND = 4, 25


@dataclass(frozen=True)
class Aim:
    prices: np.ndarray
    """Of the limits, in the list that the model would make."""
    in_use: np.ndarray
    cuts: np.ndarray
    """The lowest margin of each band but the last, the highest band first."""
    tilt: np.ndarray
    """Each band's chance of contact, relative to the average."""

    @classmethod
    def even(cls, limits: np.ndarray) -> Aim:
        return cls(np.zeros(len(limits)), limits[CAPS] > 0, np.empty(0), np.ones(1))

    def margin(self, options: Options) -> np.ndarray:
        """What each unit's best message gains per row, beyond what it would take to get on the list."""
        return _margin(options, self.prices, self.in_use)

    def band(self, options: Options) -> np.ndarray:
        if not len(self.cuts):
            return np.zeros(len(options.rows), int)
        return np.searchsorted(-self.cuts, -self.margin(options))

    def thinned(
        self, options: Options, random: np.random.Generator, is_listed: np.ndarray | bool = False
    ) -> np.ndarray:
        """Marks as many units as can be, in the proportions in which they would be contacted."""
        tilt = np.where(is_listed, 1, self.tilt[self.band(options)])
        return np.asarray(random.random(len(tilt)) * tilt.max() < tilt)


@dataclass(frozen=True)
class Ranked:
    """A sample of the audience, with the prices at which the model would make a list of it."""

    options: Options
    ties: np.ndarray
    share: float
    """Of the audience. Above 1 for an experiment that has more rows than the audience has people."""
    limits: np.ndarray
    """Those of the sample."""
    prices: np.ndarray

    @classmethod
    def sample(cls, units: Parts[Units], limits: np.ndarray, share: float = 1) -> Ranked:
        """`units` are that `share` of the audience, and `limits` are theirs. Partitioning them changes nothing."""
        rate = min(PRICING_UNITS / units.sum(lambda part: len(part.ties)), 1)
        found = Units.joined(units.collect(lambda part: part.take(part.ties < rate)))
        found = found.take(np.argsort(found.ties))
        prices = limit_prices(found.options, rate * limits)
        return cls(found.options, found.ties / rate, share * rate, rate * limits, prices)

    def for_list(self, error: float, explore: float) -> Aim:
        """Among those whom the list leaves out. `error` is the standard error of a row's predicted gain."""
        is_left_out = allocate(self.options, self.limits, self.ties) == NO_CONTACT
        rate = explore * (1 - np.average(is_left_out, weights=self.options.rows))
        return self._aim(self.options.take(is_left_out), error, rate, FLOOR_OF_LIST, HIGHEST_IN_LIST)

    def for_test(self, error: float | None, rate: float, taken: float = 0) -> Aim:
        """For contacting the share `rate` of everybody, beside the share `taken` by other tests."""
        return self._aim(self.options, error, rate, FLOOR_OF_TEST, HIGHEST_IN_TEST - taken)

    def _aim(self, options: Options, error: float | None, rate: float, floor: float, highest: float) -> Aim:
        in_use = self.limits[CAPS] > 0
        contacts = rate * len(options.rows) / self.share / max(int(in_use.sum()), 1)
        bands = min(int(contacts / FEWEST_PER_BAND), MOST_BANDS)
        if bands < 2 or rate >= highest or not error:
            return Aim(self.prices, in_use, np.empty(0), np.ones(1))
        margins, unit_margin = np.unique(-_margin(options, self.prices, in_use), return_inverse=True)
        rows = np.bincount(unit_margin, options.rows)
        expected = rows * _chances(log_ndtr(-margins / (TEMPERATURE * error)), rows, rate, floor, highest)
        starts = _band_starts(expected.cumsum() / expected.sum(), bands)
        tilt = np.add.reduceat(expected, starts) / np.add.reduceat(rows, starts) / rate
        return Aim(self.prices, in_use, -margins[starts[1:] - 1], tilt)


def _margin(options: Options, prices: np.ndarray, in_use: np.ndarray) -> np.ndarray:
    return np.asarray(np.where(in_use, surplus_at(options, prices), -np.inf).max(axis=1) / options.rows)


def _chances(log_weight: np.ndarray, rows: np.ndarray, rate: float, floor: float, highest: float) -> np.ndarray:
    """They average `rate`. Above the floor they are in proportion to the weights, until they reach the `highest`."""
    lowest = floor * rate

    def scaled(log_factor: float) -> np.ndarray:
        return np.asarray(lowest + (highest - lowest) * np.exp(np.minimum(log_weight + log_factor, 0)))

    bounds = np.log((rate - lowest) / (highest - lowest)) - log_weight.max() - 1, 1 - log_weight.min()
    return scaled(brentq(lambda log_factor: np.average(scaled(log_factor), weights=rows) - rate, *bounds, maxiter=500))


def _band_starts(share_so_far: np.ndarray, bands: int) -> np.ndarray:
    """Each band gets about as many contacts. Equal scores stay together, and so may make for fewer bands."""
    starts, reached = [0], 0.0
    for _ in range(bands - 1):
        last = int(np.searchsorted(share_so_far, reached + 1 / bands))
        if last >= len(share_so_far) or 1 - (reached := share_so_far[last]) < 0.5 / bands:
            break
        starts.append(last + 1)
    return np.array(starts)
