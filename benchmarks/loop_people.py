"""The people of the weekly loops, and what a coupon does to them. The peers read this too, so it needs no Liftline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

VALUE, COST, BUDGET_SHARE = 40, 1.5, 0.2


@dataclass(kw_only=True)
class Shoppers:
    scenario: str = "steady"
    size: int = 40_000
    seed: int = 0
    strength: float = 1
    cost: float = COST
    change_week: int = 6
    pilot: int | None = None
    """How many people the first experiment has, if not all."""

    def __post_init__(self) -> None:
        random = self.random = np.random.default_rng([self.seed, 5])
        self.people = pd.DataFrame(
            {
                "age": random.integers(18, 80, self.size),
                "premium": (random.random(self.size) < 0.2).astype(int),
                "app_user": (random.random(self.size) < 0.5).astype(int),
                "score": random.normal(size=self.size).round(3),
                "city": random.choice(list("ABCDEF"), self.size),
            },
            pd.Index([f"{number:06}" for number in range(self.size)], name="id"),
        )
        self.baseline = expit(-2.4 + 1.5 * self.people["premium"] + 0.4 * self.people["score"])
        self.opted_out = self.people.index[random.random(self.size) < 0.02]
        self.contacts = int(BUDGET_SHARE * self.size)
        self.budget = self.contacts * self.cost

    def uplift(self, week: int) -> pd.Series:
        """The coupon moves young app users. When the effect moves, it is to older people without the app."""
        people, later = self.people, week >= self.change_week
        if self.scenario == "none" or (self.scenario == "ends" and later):
            return 0 * self.baseline
        moved = self.scenario == "moves" and later
        age, app = (97 - people["age"], 1 - people["app_user"]) if moved else (people["age"], people["app_user"])
        pull = expit((42 - age) / 5) * (0.6 + 0.8 * app) * (1 - people["premium"]) - 0.2 * people["premium"]
        return expit(np.log(self.baseline / (1 - self.baseline)) + self.strength * pull) - self.baseline

    def profit(self, week: int, contacted: pd.Index | pd.Series) -> float:
        """As expected, so that a week's luck does not blur a comparison."""
        return float((VALUE * self.uplift(week)[contacted] - self.cost).sum())

    def best_profit(self, week: int) -> float:
        """Of the list that knows the truth, and so holds nobody out and explores nobody."""
        gains = VALUE * self.uplift(week).drop(self.opted_out) - self.cost
        return float(gains.nlargest(self.contacts).clip(0).sum())


# The half-year benchmark: a small pilot, an average effect of 1.1 points against a cost of 1.25, and one move.
WEEKS = 26
HALF_YEAR = {"scenario": "moves", "size": 20_000, "pilot": 4000, "strength": 0.5, "cost": 0.5, "change_week": 14}


def loss_line(name: str, shoppers: Shoppers, profits: list[float]) -> str:
    """The share of the oracle's profit that was lost in all, and then in each week."""
    best = np.array([shoppers.best_profit(week) for week in range(1, 1 + len(profits))])
    weekly = " ".join(f"{100 * lost:.0f}" for lost in 1 - profits / best)
    return f"{name}, seed {shoppers.seed}: lost {1 - sum(profits) / best.sum():.1%} ({weekly})"
