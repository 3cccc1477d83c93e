"""How often the columns that carry what happened after the send are found, and how often sound ones are left out.

python -m benchmarks.running_totals [seeds] [people]
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftline.models.diagnostics.running_totals import Column, EventCounts, changed_with, find_leaks

WEEKS_LOGGED = 12
# Each is a customers file, beside the sound columns. No name gives a column away, except in the last.
LEAKING = {
    "total orders": ["number"],
    "total spent": ["amount"],
    "last order date": ["last"],
    "tier": ["level"],
    "spent and average": ["amount", "average"],
    "all of them": ["number", "amount", "average", "last", "level"],
    "total spent, so named": ["Total Spent"],
    "tier, so named": ["Tier"],
}
SHOPS = {
    "young": {"weeks_unlogged": (0, 0)},
    "mixed": {"weeks_unlogged": (0, 100)},
    "old": {"weeks_unlogged": (100, 100)},
    "drifting and untidy": {"weeks_unlogged": (0, 100), "drift": 0.25, "untidy": 0.03},
}


@dataclass(frozen=True)
class Customers:
    sound: dict[str, Column]
    """Predictors that no event has touched."""
    at_the_send: dict[str, Column]
    exported: dict[str, Column]
    """The same totals, a week after the send."""
    log: EventCounts

    def find(self, columns: dict[str, Column], has_events: bool = True) -> set[str]:
        outcome = (self.log.after > 0).astype(float)
        return set(find_leaks(self.sound | columns, outcome, [self.log] if has_events else []))


def simulate(
    size: int, seed: int, weeks_unlogged: tuple[int, int] = (0, 100), drift: float = 0, untidy: float = 0
) -> Customers:
    """Rates wander by `drift` a week, and the totals lack the share `untidy` of the logged orders."""
    random = np.random.default_rng(seed)
    age, region, has_app = random.integers(18, 80, size), random.integers(0, 6, size), random.random(size) < 0.3
    rate = random.gamma(1.3, 0.04, size) * np.exp((45 - age) / 40) * (0.5 + 0.2 * region) * np.where(has_app, 2, 0.7)
    wander = np.exp(random.normal(0, drift, (WEEKS_LOGGED + 1, size)).cumsum(axis=0))
    weekly = rate * wander / wander.mean(axis=1, keepdims=True)
    weekly[-1] += 0.04 * (rate < 0.04) * (random.random(size) < 0.5)
    logged = random.poisson(weekly)
    orders = np.vstack([random.poisson(rate * random.uniform(*weeks_unlogged, size)), logged])
    values = (random.gamma(3 * orders, 20) * random.lognormal(0, 0.3, size)).round(2)
    counted = random.random(orders.shape) >= untidy
    days = np.r_[-400, 7 * np.arange(-WEEKS_LOGGED, 1)][:, None] + random.integers(0, 7, orders.shape)
    sound = {
        "age": Column(age.astype(float)),
        "region": Column(region.astype(float), is_category=True),
        "has_app": Column(has_app.astype(float)),
        "score": Column(rate * random.lognormal(0, 0.5, size)),
        "income": Column(np.where(random.random(size) < 0.2, np.nan, random.lognormal(10, 1, size))),
    }
    history = np.array([orders * counted, values * counted, days])
    log = EventCounts(logged[:-1].sum(axis=0), values[1:-1].sum(axis=0), logged[-2], logged[-1])
    return Customers(sound, _totals(*history[:, :-1]), _totals(*history), log)


def _totals(orders: np.ndarray, values: np.ndarray, days: np.ndarray) -> dict[str, Column]:
    number, amount = orders.sum(axis=0), values.sum(axis=0).round(2)
    blank_if_none = np.where(number > 0, 1, np.nan)
    tier = Column(np.digitize(amount, [100, 400]).astype(float), is_category=True)
    return {
        "number": Column(number),
        "amount": Column(amount),
        "average": Column((amount / number.clip(1)).round(2) * blank_if_none),
        "last": Column(np.where(orders > 0, days, -1000).max(axis=0) * blank_if_none),
        "level": tier,
        "Total Spent": Column(amount),
        "Tier": tier,
    }


def trial(customers: Customers, has_events: bool) -> dict[str, bool]:
    found, sound_left_out = {}, False
    for file, names in LEAKING.items():
        leaks = customers.find({name: customers.exported[name] for name in names}, has_events)
        found[f"found: {file}"] = leaks >= set(names)
        sound_left_out |= bool(leaks & set(customers.sound))
    has_moved = customers.exported["level"].values != customers.at_the_send["level"].values
    found["found: tier, once it has a record"] = has_events and changed_with(has_moved, customers.log)
    frozen = {name: customers.at_the_send[name] for name in LEAKING["all of them"]}
    named = {name: customers.at_the_send[name] for name in ("Total Spent", "Tier")}
    return found | {
        "false alarm: any sound column": sound_left_out,
        "false alarm: totals frozen at the send": bool(customers.find(frozen, has_events)),
        "false alarm: frozen, named as totals": bool(customers.find(named, has_events)),
    }


def main(seeds: int = 100, size: int = 20_000) -> None:
    rates = {}
    for shop, has_events in [*((shop, True) for shop in SHOPS), ("mixed", False)]:
        trials = [trial(simulate(size, seed, **SHOPS[shop]), has_events) for seed in range(seeds)]
        rates[shop if has_events else f"{shop}, as a table"] = pd.DataFrame(trials).mean()
    print(pd.DataFrame(rates).to_string(float_format="{:.0%}".format))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
