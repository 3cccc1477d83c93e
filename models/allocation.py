"""Who gets which message, for the most gain within the limits.

This is a linear programme with a variable per unit and message, too large for a solver, but with
few limits. Pricing those (Dantzig-Wolfe) lets each unit simply take what is best at the prices.
"""

import numpy as np
from scipy.optimize import linprog

from liftline.models.policy import BUDGET, NO_CONTACT, TARGETS, Options, pick

MOST_PRICINGS = 300
TOLERANCE = 1e-9


def best_arm(net: np.ndarray) -> np.ndarray:
    """For each row, the column with the highest gain, or NO_CONTACT if none is positive."""
    return np.where(net.max(axis=1) > 0, net.argmax(axis=1), NO_CONTACT)


def allocate(options: Options, limits: np.ndarray, draw: np.ndarray) -> np.ndarray:
    """Each unit's message. `draw`, in [0, 1), settles ties."""
    unlimited = best_arm(options.net)
    if (options.total_usage(unlimited) <= limits).all():
        return unlimited
    surplus, wanted = _price(options, limits, unlimited, draw)
    chosen, room = np.full(len(draw), NO_CONTACT), limits * (1 + 1e-12)
    # The programme splits a few units between arms. They are rounded, and what that frees is filled.
    while True:
        waiting = np.flatnonzero(wanted != NO_CONTACT)
        order = waiting[np.lexsort((draw[waiting], -pick(surplus, wanted)[waiting]))]
        used = options.usage(wanted)[order].cumsum(axis=0)
        fits = np.count_nonzero(used.size and (used <= room).all(axis=1))
        if fits:
            chosen[order[:fits]], room = wanted[order[:fits]], room - used[fits - 1]
        rows = options.rows[:, None]
        possible = (options.cost <= room[BUDGET]) & (rows <= room[TARGETS]) & (rows <= room[2:])
        possible &= (options.net > 0) & (chosen == NO_CONTACT)[:, None]
        if not possible.any():
            return chosen
        wanted = np.where(possible.any(axis=1), np.where(possible, surplus, -np.inf).argmax(axis=1), NO_CONTACT)


def _price(
    options: Options, limits: np.ndarray, unlimited: np.ndarray, draw: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each option's gain beyond the price of what it uses, and a rounding of the best fractional allocation."""
    finite, scale = np.isfinite(limits), pick(options.net, unlimited).sum()
    unit_of = np.where(limits > 0, limits, 1)[finite]
    allocations, prices = [np.full(len(draw), NO_CONTACT, np.int8)], np.zeros(len(limits))
    gains, usages, best_mix = [0.0], [np.zeros(finite.sum())], np.ones(1)
    found, surplus, chosen = 0.0, options.net, unlimited
    for _ in range(MOST_PRICINGS):
        bound = (pick(surplus, chosen).sum() + prices[finite] @ limits[finite]) / scale
        if bound - found <= TOLERANCE:
            break
        allocations.append(chosen.astype(np.int8))
        gains.append(pick(options.net, chosen).sum() / scale)
        usages.append(options.total_usage(chosen)[finite] / unit_of)
        mix = linprog(-np.array(gains), np.array(usages).T, limits[finite] / unit_of, np.ones((1, len(gains))), [1])
        found, best_mix, last_prices = -mix.fun, mix.x, prices.copy()
        prices[finite] = -mix.ineqlin.marginals * scale / unit_of
        if (prices == last_prices).all():
            break
        surplus = options.net - prices[BUDGET] * options.cost - options.rows[:, None] * (prices[TARGETS] + prices[2:])
        chosen = best_arm(surplus)
    mixed = np.flatnonzero(best_mix > 0)
    which = np.searchsorted(np.cumsum(best_mix[mixed])[:-1], draw, "right")
    return surplus, np.array([allocations[each] for each in mixed], int)[which, np.arange(len(draw))]
