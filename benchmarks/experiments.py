"""Simulated experiments with a known effect, as the frames that the pipeline's statistics take."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from liftline.models.core.trial import Trial

ARMS = ("control", "a", "b")
NAMES = ("age", "visits", "spend", "income", *(f"flag_{n}" for n in range(12)))


@dataclass(frozen=True)
class Scenario:
    people: int = 5000
    shares: tuple[float, ...] = (0.5, 0.5)
    effect: float = 0.4
    """On the logit scale, for the people who respond best."""
    base: float = -1.5
    household: int = 1
    waves: int = 1
    standing: bool = False
    logged: bool = False
    """Whether the chance of an arm depends on age, and is logged."""
    amount: bool = False
    drift: float = 0.1
    """Of the outcome from wave to wave, on the logit scale."""


@dataclass(frozen=True)
class Experiment:
    scenario: Scenario
    rows: pd.DataFrame
    features: np.ndarray
    uplift: np.ndarray
    """The true effect of the first message on each row."""

    @property
    def arms(self) -> tuple[str, ...]:
        return ARMS[: len(self.scenario.shares)]

    @property
    def trial(self) -> Trial:
        return Trial.from_frame(self.rows, self.arms)


def simulate(scenario: Scenario, seed: int) -> Experiment:
    random, size = np.random.default_rng(seed), scenario.people
    unit = np.arange(size) // scenario.household
    units = unit[-1] + 1
    age = random.uniform(18, 80, units)[unit]
    visits = random.poisson(2, size)
    features = np.column_stack(
        [
            age,
            visits,
            random.lognormal(0, 2, size) * (random.random(size) < 0.3),
            np.where(random.random(size) < 0.2, np.nan, random.normal(size=size)),
            random.random((size, 12)) < np.geomspace(0.001, 0.5, 12),
        ]
    ).astype(np.float32)
    # Unmeasured, and shared by a household and across waves: what makes rows dependent.
    level = scenario.base + 0.15 * visits + 1.2 * random.normal(size=units)[unit]
    pull = scenario.effect * (80 - age) / 62 * random.uniform(0, 2, units)[unit]

    chances = np.tile(scenario.shares, (size, 1))
    if scenario.logged:
        chances[:, 0] *= np.where(age > 50, 5, 0.2)
        chances /= chances.sum(axis=1, keepdims=True)
    waves, uplift = [], []
    for wave in range(scenario.waves):
        if wave == 0 or not scenario.standing:
            arm = (random.random(units)[unit, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        untreated, treated = expit(level + scenario.drift * wave), expit(level + scenario.drift * wave + pull)
        outcome = (random.random(size) < np.where(arm > 0, treated, untreated)).astype(float)
        if scenario.amount:
            outcome *= random.lognormal(-0.5, 1, size)  # Mean 1, so the true effect is unchanged.
        columns = {
            "unit": unit,
            "wave": wave,
            "wave_number": wave,
            "drawn_in_wave": 0 if scenario.standing else wave,
            "arm": np.array(ARMS)[arm],
            "list_number": 0,
            "stratum": 0,
            "in_two_arms": False,
            "probability": chances[np.arange(size), arm] if scenario.logged else np.bincount(arm)[arm] / size,
            "outcome": outcome,
        }
        waves.append(pd.DataFrame(columns))
        uplift.append(treated - untreated)
    rows = pd.concat(waves, ignore_index=True)
    return Experiment(scenario, rows, np.tile(features, (scenario.waves, 1)), np.concatenate(uplift))
