"""The experiments on which learners are compared. Needs only NumPy and SciPy, so the peers' environment can run it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

AUDIENCE = 20_000


class People:
    """Columns like a CRM's: correlated, skewed, sparse, one-hot and partly blank, then noise up to `width`."""

    def __init__(self, size: int, width: int, random: np.random.Generator) -> None:
        self.interest = random.normal(size=size)
        self.age = random.integers(18, 80, size)
        self.visits_7 = random.poisson(0.7 * np.exp(0.7 * self.interest))
        self.visits_30 = self.visits_7 + random.poisson(2.3 * np.exp(0.7 * self.interest))
        self.orders = random.poisson(0.8 * np.exp(0.4 * self.interest))
        self.spend = self.orders * random.lognormal(3, 0.8, size)
        self.recency = np.minimum(random.exponential(30 / (1 + self.visits_30 / 3)), 90).round()
        self.member, self.mobile = random.random((2, size)) < [[0.25], [0.55]]
        self.city = random.choice(6, size, p=[0.3, 0.25, 0.2, 0.12, 0.08, 0.05])
        self.z = random.normal(size=(8, size))
        self.z[1] = 0.5 * self.z[0] + 0.87 * self.z[1]
        income = np.where(random.random(size) < 0.15, np.nan, np.exp(10 + 0.5 * self.z[7]))
        seen = [self.age, self.visits_7, self.visits_30, self.orders, self.spend, self.recency, self.member]
        seen += [self.mobile, *(self.city == city for city in range(6)), *self.z[:7], income]
        makers = (random.normal, random.exponential, lambda size: random.random(size) < 0.2)
        seen += [makers[number % 3](size=size) for number in range(width - len(seen))]
        self.features = np.array(seen, np.float32).T


Formula = Callable[[People], np.ndarray]


def usual(p: People) -> np.ndarray:
    return 0.35 * np.log1p(p.orders) - 0.012 * p.recency + 0.6 * p.member + 0.4 * p.z[0] + 0.3 * np.tanh(p.z[2])


def rugged(p: People) -> np.ndarray:
    return usual(p) + 0.5 * np.sin(2 * p.z[3]) + 0.5 * p.z[4] * p.mobile - 0.7 * ((p.age > 60) & (p.city < 2))


def smooth(p: People) -> np.ndarray:
    return 0.2 + 0.2 * p.z[3] - 0.008 * (p.age - 48) + 0.3 * expit(2 * p.z[0]) - 0.15


def stepped(p: People) -> np.ndarray:
    return 0.45 * (p.age < 33) + 0.4 * ((p.visits_30 > 3) & ~p.member) - 0.25 * (p.city == 2)


def tangled(p: People) -> np.ndarray:
    peak = np.exp(-((p.z[3] - 0.5) ** 2) - p.z[5] ** 2 / 2)
    return 0.4 * peak + 0.15 * np.sin(p.age / 7) * p.mobile + 0.2 * ((p.recency < 10) & (p.z[6] > 0) & (p.orders > 0))


@dataclass(frozen=True)
class Case:
    rows: int
    effects: list[Formula]
    """One per message: on the logit scale, or on the outcome's own if `additive`."""
    rate: float = 0.15
    treated: float = 0.5
    baseline: Formula = field(default=usual)
    additive: bool = False
    revenue: bool = False
    width: int = 35


SUITE = {
    "smooth": Case(50_000, [smooth], rate=0.3),
    "stepped": Case(50_000, [stepped], baseline=rugged),
    "proportional": Case(80_000, [lambda p: 0.3 + 0 * p.age], rate=0.04, baseline=rugged),
    "pure interaction": Case(50_000, [lambda p: 0.1 + 0.3 * p.z[5] * p.z[6]], rate=0.2),
    "sleeping dogs": Case(40_000, [lambda p: 0.5 * expit(2 * p.interest) - 0.7 * ((p.recency > 25) & (p.age > 45))]),
    "additive": Case(40_000, [lambda p: 0.07 * expit(2 * p.z[4]) + 0.04 * p.mobile], baseline=rugged, additive=True),
    "many small drivers": Case(60_000, [lambda p: 0.15 + 0.07 * (p.z[:7].sum(axis=0) + p.mobile - p.member)], rate=0.3),
    "rare": Case(200_000, [lambda p: smooth(p) + 0.3 * (p.city == 1)], rate=0.008),
    "10% treated": Case(60_000, [lambda p: stepped(p) + 0.15 * p.z[4]], treated=0.1),
    "90% treated": Case(60_000, [lambda p: smooth(p) - 0.3 * p.member], treated=0.9, baseline=rugged),
    "5,000 rows": Case(5_000, [lambda p: 1.5 * smooth(p) + 0.5 * p.mobile], rate=0.3),
    "500,000 rows": Case(500_000, [tangled], rate=0.1, baseline=rugged),
    "200 features": Case(20_000, [lambda p: 0.3 * p.z[4] + 0.5 * (p.visits_7 > 0)], rate=0.2, width=200),
    "three messages": Case(80_000, [smooth, stepped, lambda p: 0.6 * smooth(p) + 0.3 * p.member], treated=0.75),
    "skewed revenue": Case(80_000, [lambda p: stepped(p) + 0.2 * p.z[0]], rate=0.1, revenue=True),
}
# Nothing to rank, so these measure only how far scores stray from the average effect.
FLAT = {
    "no effect": Case(50_000, [lambda p: 0 * p.age]),
    "even effect": Case(50_000, [lambda p: 0.04 + 0 * p.age], additive=True),
}


@dataclass(frozen=True)
class Draw:
    features: np.ndarray
    arm: np.ndarray
    outcome: np.ndarray
    audience: np.ndarray
    uplift: np.ndarray
    """The truth for `audience`, as a table of people by messages."""
    codes: tuple[int, ...] = ()
    """The columns that hold the codes of large categories."""


def draw(name: str, case: Case, seed: int) -> Draw:
    random, size = np.random.default_rng([zlib.crc32(name.encode()), seed]), case.rows + AUDIENCE
    people, rows = People(size, case.width, random), case.rows
    basket = 40 * np.exp(0.3 * people.z[7] + 0.3 * people.member)
    arm, outcome, uplift = experiment(case, people, basket, random)
    return Draw(people.features[:rows], arm[:rows], outcome[:rows], people.features[rows:], uplift[rows:])


def experiment(case: Case, people, basket: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Everybody's arm, outcome and true uplift. `basket` is their mean order, which only revenue depends on."""
    size, messages = len(basket), len(case.effects)
    level = case.baseline(people)
    level = logit(case.rate) + level - level.mean()
    chances = [expit(level)] + [
        (expit(level) + effect(people)).clip(0, 1) if case.additive else expit(level + effect(people))
        for effect in case.effects
    ]
    arm = random.choice(1 + messages, size, p=[1 - case.treated, *[case.treated / messages] * messages])
    basket = basket if case.revenue else np.ones(size)
    outcome = basket * (random.random(size) < np.choose(arm, chances))
    if case.revenue:
        outcome *= random.lognormal(-0.5, 1, size)  # Mean 1.
    return arm, outcome, (basket * (np.array(chances[1:]) - chances[0])).T
