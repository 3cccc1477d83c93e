"""Who gets which message, for the most gain within the limits.

This is a linear programme with a variable per unit and message, too large for a solver, but with
few limits. Pricing those (Dantzig-Wolfe) lets each unit simply take what is best at the prices.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import linprog

from liftline.models.targeting.options import BUDGET, CAPS, NO_CONTACT, TARGETS, Options, pick

MOST_PRICINGS = 300
TOLERANCE = 1e-9
# Prices from a sample this large are so near the true ones that the gain hardly differs.
PRICING_UNITS = 30_000


def best_arm(net: np.ndarray) -> np.ndarray:
    """For each row, the column with the highest gain, or NO_CONTACT if none is positive."""
    return np.where(net.max(axis=1) > 0, net.argmax(axis=1), NO_CONTACT)


def allocate(options: Options, limits: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Each unit's message. `ties` has a uniform number for each, which decides among equals."""
    unlimited = best_arm(options.net)
    if (options.total_usage(unlimited) <= limits).all():
        return unlimited
    sample = np.random.default_rng(0).random(len(ties)) < PRICING_UNITS / len(ties)
    prices, mix = price_limits(partial(_gain_and_usage, options.take(sample)), limits * sample.mean())
    return _round_to_limits(options, limits, _draw_from_mix(options, mix, ties), surplus_at(options, prices), ties)


def limit_prices(options: Options, limits: np.ndarray) -> np.ndarray:
    """What one more unit of each limit would gain."""
    return price_limits(partial(_gain_and_usage, options), limits)[0]


def _draw_from_mix(options: Options, mix: list[tuple[float, np.ndarray | None]], ties: np.ndarray) -> np.ndarray:
    """Each unit takes its best message at one of the mix's sets of prices."""
    wanted, share_so_far = np.full(len(ties), NO_CONTACT), 0.0
    for share, prices in mix:
        best = NO_CONTACT if prices is None else best_arm(surplus_at(options, prices))
        wanted = np.where(ties >= share_so_far, best, wanted)
        share_so_far += share
    return wanted


def _round_to_limits(
    options: Options, limits: np.ndarray, wanted: np.ndarray, surplus: np.ndarray, ties: np.ndarray
) -> np.ndarray:
    """Grants the `wanted` messages in order of surplus while they fit, then fills the room that is left."""
    chosen, room, rows = np.full(len(ties), NO_CONTACT), limits * (1 + 1e-12), options.rows[:, None]
    while True:
        waiting = np.flatnonzero(wanted != NO_CONTACT)
        order = waiting[np.lexsort((ties[waiting], -pick(surplus, wanted)[waiting]))]
        used = options.usage(wanted)[order].cumsum(axis=0)
        if fits := np.count_nonzero(used.size and (used <= room).all(axis=1)):
            chosen[order[:fits]], room = wanted[order[:fits]], room - used[fits - 1]
        possible = (options.cost <= room[BUDGET]) & (rows <= room[TARGETS]) & (rows <= room[CAPS])
        possible &= (options.net > 0) & (chosen == NO_CONTACT)[:, None]
        if not possible.any():
            return chosen
        wanted = np.where(possible.any(axis=1), np.where(possible, surplus, -np.inf).argmax(axis=1), NO_CONTACT)


def surplus_at(options: Options, prices: np.ndarray) -> np.ndarray:
    """Each option's gain beyond the price of what it uses."""
    return options.net - prices[BUDGET] * options.cost - options.rows[:, None] * (prices[TARGETS] + prices[CAPS])


def _gain_and_usage(options: Options, prices: np.ndarray) -> tuple[float, np.ndarray]:
    chosen = best_arm(surplus_at(options, prices))
    return pick(options.net, chosen).sum(), options.total_usage(chosen)


def price_limits(
    gain_and_usage: Callable[[np.ndarray], tuple[float, np.ndarray]], limits: np.ndarray
) -> tuple[np.ndarray, list[tuple[float, np.ndarray | None]]]:
    """The limits' prices, and the best allocation: a mix of those that some prices give. None contacts nobody.

    `gain_and_usage` is of the allocation in which each unit takes what is best at the given prices.
    """
    finite, prices = np.isfinite(limits), np.zeros(len(limits))
    gain, usage = gain_and_usage(prices)
    gain_scale, limit_scale = gain or 1, np.where(limits > 0, limits, 1)[finite]
    tried: list[np.ndarray | None] = [None]
    gains, usages, shares, best_gain = [0.0], [np.zeros(finite.sum())], np.ones(1), 0.0
    for _ in range(MOST_PRICINGS):
        if (gain + prices[finite] @ (limits - usage)[finite]) / gain_scale - best_gain <= TOLERANCE:
            break
        tried.append(prices.copy())
        gains.append(gain / gain_scale)
        usages.append(usage[finite] / limit_scale)
        mix = linprog(-np.array(gains), np.array(usages).T, limits[finite] / limit_scale, np.ones((1, len(gains))), [1])
        if not mix.success:
            # At the edge of precision. The last mix stands, and rounding keeps to the limits whatever it is.
            tried.pop()
            break
        best_gain, shares, prices[finite] = -mix.fun, mix.x, -mix.ineqlin.marginals * gain_scale / limit_scale
        if (prices == tried[-1]).all():
            break
        gain, usage = gain_and_usage(prices)
    return prices, [(share, priced_at) for share, priced_at in zip(shares, tried, strict=True) if share > 0]
