"""Experiments whose formulas are themselves drawn at random: a check on cases that nobody chose."""

import numpy as np
from scipy.special import expit

from benchmarks.suite import Case, Formula, People


def random_case(number: int) -> Case:
    random = np.random.default_rng([2027, number])
    rows = int(np.exp(random.uniform(np.log(8_000), np.log(120_000))))
    rate, treated = random.choice([0.03, 0.1, 0.25, 0.5]), random.choice([0.15, 0.3, 0.5, 0.5, 0.7, 0.85])
    additive = rate > 0.05 and random.random() < 0.35
    # Sized so that the effect's variation is 4 to 12 standard errors, whatever the rows and the rate.
    spread = min(random.uniform(4, 12) / np.sqrt(rows * rate * (1 - rate) * treated * (1 - treated)), 0.7)
    spread *= rate * (1 - rate) if additive else 1
    baseline = _formula(random, random.integers(3, 10), random.uniform(0.4, 1.2), 0)
    effect = _formula(random, random.integers(1, 6), spread, spread * random.uniform(0, 1.5))
    return Case(rows, [effect], rate, treated, baseline, additive)


def _formula(random: np.random.Generator, parts: int, spread: float, mean: float) -> Formula:
    seed = random.integers(2**32)

    def formula(people: People) -> np.ndarray:
        random = np.random.default_rng(seed)
        total = sum(random.normal() * _standard(_part(people, random)) for _ in range(parts))
        return mean + spread * _standard(total)

    return formula


def _part(people: People, random: np.random.Generator) -> np.ndarray:
    columns = np.nan_to_num(people.features[:, random.choice(30, 4, replace=False)])
    a, b, c, d = (_standard(column).clip(-3, 3) for column in columns.T)
    cut = random.uniform(-0.2, 0.6, 3)
    shapes = [
        a,
        a > cut[0],
        np.maximum(a, cut[0]),
        np.sin(1.5 * a + 3 * cut[0]),
        np.abs(a - cut[0]),
        a * b,
        (a > cut[0]) & (b < cut[1]),
        np.where(a > cut[0], b > cut[1], -1.0 * (c > cut[2])),
        expit(a + b - c + 0.5 * d),
        np.exp(-(a**2 + b**2) / 2),
        np.maximum(a, b),
    ]
    return shapes[random.integers(len(shapes))]


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)
