"""Modest campaigns: effects of a point or so on an outcome of about 9%, at a cost near break-even.

It imports nothing of Liftline, so that an earlier release can be measured on the same experiments.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

COLUMNS = 20
POWER, STEP, BURN_IN = 0.8, 0.04, 15


@dataclass(frozen=True)
class Modest:
    effect: float = 0.013
    """The average, in the outcome's rate."""
    spread: float = 0.011
    """The standard deviation of the effect between people."""
    cost: float = 0.0135
    """Of a contact, where an outcome is worth 1."""
    shape: str = "slope"


BARELY_PAYS = Modest(spread=0.0115)
MODEST = {
    "A slope, at a cost just above break-even": (Modest(effect=0.02, spread=0.018, cost=0.021), 70_000),
    "Three columns, at a cost just above break-even": (Modest(0.02, 0.028, 0.021, "three columns"), 40_000),
    "It works on 30%, at twice break-even": (Modest(0.015, 0.023, 0.025, "segment"), 70_000),
    "Free, helps 30% and harms the rest": (Modest(0, 0.02, 0, "segment"), 35_000),
    "It varies, and pays on average": (Modest(0.02, 0.018, 0.014), 35_000),
    "The same for all, and pays": (Modest(0.013, 0, 0.003), 35_000),
}
"""Each with the size at which the search starts."""


@dataclass(frozen=True)
class People:
    features: np.ndarray
    baseline: np.ndarray
    uplift: np.ndarray


def draw_people(campaign: Modest, size: int, random: np.random.Generator) -> People:
    x = random.normal(size=(size, COLUMNS))
    x[:, 10:15] = x[:, 10:15] > 0.5
    x[:, 15:] = np.floor(np.exp(x[:, 15:]))
    baseline = 0.02 + 0.98 * expit(-2.7 + 0.5 * x[:, 0] + 0.3 * x[:, 1] - 0.3 * x[:, 10])
    # Each has a mean of 0 and a standard deviation of 1.
    shapes = {
        "slope": x[:, 2],
        "segment": ((x[:, 2] > 0.524) - 0.3) / 0.458,
        "three columns": (x[:, 0] + x[:, 2] - x[:, 3]) / 3**0.5,
    }
    uplift = np.maximum(campaign.effect + campaign.spread * shapes[campaign.shape], -baseline)
    return People(x.astype(np.float32), baseline, uplift)


def run_experiment(campaign: Modest, size: int, seed: int) -> tuple[People, tuple]:
    """The people, and the arguments of their `Trial`."""
    random = np.random.default_rng([seed, size])
    people = draw_people(campaign, size, random)
    arm = random.integers(2, size=size)
    outcome = (random.random(size) < people.baseline + arm * people.uplift).astype(float)
    return people, (("control", "offer"), arm, 0 * arm, np.arange(size), np.bincount(arm)[arm] / size, outcome)


def people_needed(passes: Callable[[int, int], bool], size: float, seeds: range) -> float:
    """For 80% power, by a staircase: a pass shrinks the next experiment, and a failure grows it 4 times as much."""
    sizes = []
    for seed in seeds:
        sizes.append(size)
        size *= np.exp(-STEP if passes(round(size), seed) else STEP * POWER / (1 - POWER))
    return float(np.exp(np.log(sizes[BURN_IN:]).mean()))


def measure_power(verdict: Callable[[Modest, int, int], tuple[str, float]], part: str, seeds: range) -> None:
    """`verdict` gives the rule and the z of the model's list, for a campaign, a size and a seed."""
    if part == "proven":
        rules, z = zip(*(verdict(BARELY_PAYS, 80_000, seed) for seed in seeds), strict=True)
        print(
            f"{sum(rule != 'hold' for rule in rules)} of {len(seeds)} proven, mean z {np.mean(np.maximum(z, -3)):.2f}"
        )
        return
    for name, (campaign, size) in MODEST.items():
        needed = people_needed(lambda size, seed, of=campaign: verdict(of, size, seed)[0] != "hold", size, seeds)
        print(f"{name}: {needed:,.0f} people", flush=True)
