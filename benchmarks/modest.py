"""Modest campaigns: effects of a point or so on an outcome of about 9%, at a cost near break-even.

It imports nothing of Liftline, so that an earlier release can be measured on the same experiments.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
# Few people and large effects, so that many repetitions are quick. Only the z matters.
SMALL = 6000
NEAR_BREAK_EVEN = {
    "The same for all, at a cost 5% above break-even": Modest(0.06, 0, 0.063),
    "It varies a little, at a cost 10% above break-even": Modest(0.06, 0.025, 0.066),
}
AUDIENCE = 20_000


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


@dataclass(frozen=True)
class Result:
    rule: str
    z: float
    """Of the model's list."""
    fit_on_all_rows: Callable[[], Any]
    """Gives the model that would be published."""

    def list_in(self, campaign: Modest) -> tuple[np.ndarray, float]:
        """Who in a new audience would be listed, and the true profit from them."""
        audience = draw_people(campaign, AUDIENCE, np.random.default_rng(0))
        is_listed = np.ones(AUDIENCE, bool)
        if self.rule == "targeted":
            is_listed = self.fit_on_all_rows().predict(audience.features)[:, 0] > campaign.cost
        return is_listed, float(np.sum(is_listed * (audience.uplift - campaign.cost)))


Run = Callable[[Modest, int, int], Result]
"""Of a campaign, at a size and a seed."""


def people_needed(run: Run, campaign: Modest, size: float, seeds: range) -> str:
    """For 80% power, by a staircase: a pass shrinks the next experiment, and a failure grows it 4 times as much."""
    sizes, profits = [], []
    for seed in seeds:
        sizes.append(size)
        passed = (found := run(campaign, round(size), seed)).rule != "hold"
        # A list takes one more fit, so only some are drawn.
        if passed and seed % 4 == 0:
            profits.append(found.list_in(campaign)[1])
        size *= np.exp(-STEP if passed else STEP * POWER / (1 - POWER))
    return f"{np.exp(np.log(sizes[BURN_IN:]).mean()):,.0f} people; {_losses(profits)}"


def how_often_proven(run: Run, campaign: Modest, size: int, seeds: range) -> str:
    z, profits = [], []
    for seed in seeds:
        z.append((found := run(campaign, size, seed)).z)
        if found.rule != "hold":
            profits.append(found.list_in(campaign)[1])
    return f"{len(profits)} of {len(seeds)} proven, mean z {np.mean(z):.2f}; {_losses(profits)}"


def _losses(profits: list[float]) -> str:
    return f"{np.sum(np.less(profits, 0))} of {len(profits)} lists lose money, and they earn {sum(profits):,.0f} in all"


def measure_power(run: Run, part: str, seeds: range) -> None:
    if part == "proven":
        print(how_often_proven(run, BARELY_PAYS, 80_000, seeds), flush=True)
    elif part == "losses":
        for name, campaign in NEAR_BREAK_EVEN.items():
            print(f"{name}: {how_often_proven(run, campaign, SMALL, seeds)}", flush=True)
    else:
        for name, (campaign, size) in MODEST.items():
            print(f"{name}: {people_needed(run, campaign, size, seeds)}", flush=True)
