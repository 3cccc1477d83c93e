"""Experiments whose effect is no short formula of the columns. Each seed draws new formulas, as well as new people."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

from benchmarks.event_logs import TRAITS, Customers, event_log
from benchmarks.suite import Case, Draw, People, experiment

DATA = Path(__file__).parents[2] / "shared" / "data"
Random = np.random.Generator


def standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)


def mix_of_traits(random: Random) -> Callable[[Customers], np.ndarray]:
    weights = random.normal(size=TRAITS)
    return lambda c: standard(weights @ c.traits)


def buying(random: Random) -> Callable[[Customers], np.ndarray]:
    mix = mix_of_traits(random)
    return lambda c: 0.6 * c.traits[0] + 0.4 * mix(c) - 0.012 * c.lapsed_days + 0.4 * c.member + 0.25 * c.of_level[0]


def hidden_traits(random: Random) -> Case:
    mix = mix_of_traits(random)
    return Case(30_000, [lambda c: -0.2 + 1.0 * expit(2 * mix(c))], baseline=buying(random))


def lapsing(random: Random) -> Case:
    """Those who have just drifted off come back, and the keen ones who are still there are annoyed."""
    mix, peak = mix_of_traits(random), random.uniform(20, 60)

    def effect(c: Customers) -> np.ndarray:
        drifting = np.exp(-(((c.lapsed_days - peak) / 30) ** 2)) * (c.lapsed_days > 0)
        return 0.15 + 0.7 * drifting + 0.25 * mix(c) - 0.4 * (c.traits[0] > 0.7) * (c.lapsed_days == 0)

    return Case(30_000, [effect], rate=0.2, treated=0.7, baseline=buying(random))


def small_effect(random: Random) -> Case:
    mix, fading = mix_of_traits(random), random.uniform(0, 0.1)
    return Case(40_000, [lambda c: 0.15 + 0.1 * mix(c) - fading * c.traits[0]], rate=0.07, baseline=buying(random))


def revenue(random: Random) -> Case:
    mix = mix_of_traits(random)
    return Case(40_000, [lambda c: 0.15 + 0.4 * mix(c)], baseline=buying(random), revenue=True)


def stores(random: Random) -> Case:
    mix = mix_of_traits(random)
    return Case(40_000, [lambda c: 0.2 + 0.4 * c.of_level[1] + 0.2 * mix(c)], rate=0.25, baseline=buying(random))


def postcodes(random: Random) -> Case:
    first, second, third = (mix_of_traits(random) for _ in range(3))

    def shared(c: Customers) -> np.ndarray:
        return 0.2 + 0.3 * c.of_level[1] - 0.2 * c.of_level[0] + 0.25 * first(c)

    effects = [shared, lambda c: shared(c) + 0.2 * np.tanh(second(c)) * third(c) + 0.1 * third(c)]
    return Case(40_000, effects, rate=0.25, treated=2 / 3, baseline=buying(random))


def network(columns: np.ndarray, random: Random) -> np.ndarray:
    """A random neural network of all the columns."""
    inputs = standard(columns).clip(-3, 3)
    hidden = np.tanh(1.5 * standard(inputs @ random.normal(size=(inputs.shape[1], 12))) + random.normal(size=12))
    return standard(hidden @ random.normal(size=12))


def dense(columns: np.ndarray, random: Random) -> np.ndarray:
    return standard(standard(rankdata(columns, axis=0)) @ random.normal(size=columns.shape[1]))


def forest(columns: np.ndarray, random: Random) -> np.ndarray:
    def tree(depth: int) -> np.ndarray:
        if not depth:
            return random.normal()
        values = columns[:, random.integers(columns.shape[1])]
        return np.where(values > np.quantile(values, random.uniform(0.2, 0.8)), tree(depth - 1), tree(depth - 1))

    return standard(sum(tree(3) for _ in range(6)))


def crm(size: int) -> Callable[[Random], np.ndarray]:
    return lambda random: People(size, 35, random).features


def covariates(file: str, last_column: str) -> Callable[[Random], np.ndarray]:
    """A public experiment's, in a random order."""

    def read(random: Random) -> np.ndarray:
        table = pd.read_csv(DATA / f"{file}.csv.gz").loc[:, :last_column].drop(columns="VOTER_ID", errors="ignore")
        return random.permutation(pd.get_dummies(table).to_numpy(np.float32))

    return read


def table(people: Callable, formula: Callable, spread: float, rows: int, **settings) -> Callable[[str, int], Draw]:
    """Baseline and effect are two draws of `formula`, correlated at random. `spread` is the effect's, in logits."""

    def draw(name: str, seed: int) -> Draw:
        random = np.random.default_rng([zlib.crc32(name.encode()), seed])
        features = people(random)
        filled = np.where(np.isnan(features), np.nanmedian(features, axis=0), features)
        baseline, other, basket = (formula(filled, random) for _ in range(3))
        effect = spread * (0.7 + standard(other + random.uniform(-0.6, 0.6) * baseline))
        case = Case(rows, [lambda _: effect], baseline=lambda _: 0.8 * baseline, **settings)
        arm, outcome, uplift = experiment(case, None, 40 * np.exp(0.5 * basket), random)
        return Draw(features[:rows], arm[:rows], outcome[:rows], features[rows:], uplift[rows:])

    return draw


MESSY = {
    "log: hidden traits": event_log(hidden_traits, event_types=12, levels=6),
    "log: lapsing": event_log(lapsing, event_types=8, levels=12),
    "log: small effect": event_log(small_effect, event_types=10, levels=4),
    "log: revenue": event_log(revenue, event_types=10, levels=8),
    "log: 300 stores": event_log(stores, event_types=5, levels=300),
    "log: 800 postcodes, two messages": event_log(postcodes, event_types=6, levels=800),
    "smooth, on voters": table(covariates("voter_persuasion", "MEDIANEDUC"), network, 0.5, 7_000, rate=0.35),
    "smooth, on Hillstrom's customers": table(covariates("hillstrom", "channel"), network, 0.22, 40_000),
    "dense, 3,000 rows": table(crm(13_000), dense, 0.6, 3_000, rate=0.3),
    "smooth, skewed revenue": table(crm(40_000), network, 0.35, 30_000, revenue=True),
    "random trees": table(crm(40_000), forest, 0.35, 30_000, rate=0.2, treated=0.3),
}
