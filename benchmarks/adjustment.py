"""The variance that dated features save, and the coverage: python -m benchmarks.adjustment [EXPERIMENTS [FIRST_SEED]]

People have hidden rates of buying and of browsing, and their features are counts, sums and recencies from before each
wave. Those of a later wave include the outcomes and the contacts of the earlier ones.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.metrics.accounts import incremental_outcomes, stratum_sums
from liftline.models.metrics.adjustment import adjustment_of
from liftline.models.metrics.covariate import FOLDS
from liftline.models.metrics.effects import average_effects

WEEKS_BEFORE, MEAN_BASKET = 13, 50


@dataclass(frozen=True)
class Scenario:
    people: int = 4000
    rate: float = 0.15
    """Orders per person and week."""
    lift: float = 0.2
    chances: tuple[float, float] = (0.5, 0.5)
    """Of the message, for the people who had ordered least and most."""
    stratified: bool = False
    """Whether those two kinds are compared apart."""
    household: int = 1
    waves: int = 1
    amount: bool = False
    noise: int = 5
    """Further features, which tell nothing."""
    habits: bool = True
    """Without them no feature tells anything."""


SCENARIOS = {
    "50/50": Scenario(),
    "Unequal probabilities": Scenario(chances=(0.2, 0.8)),
    "Households of 3": Scenario(household=3),
    "4 waves of the same 1,000 people": Scenario(people=1000, waves=4),
    "Outcome in 1%, of 20,000": Scenario(people=20_000, rate=0.01),
    "Skewed revenue": Scenario(amount=True),
    "400 people, 300 features": Scenario(people=400, noise=293),
    "400 people, 300 useless features": Scenario(people=400, noise=293, habits=False),
    "A list: 10% held out, 2% explored": Scenario(chances=(0.02, 0.9), stratified=True),
    "A list: 3% held out, revenue": Scenario(chances=(0.02, 0.97), stratified=True, amount=True),
    "The message triples orders, 10% held out": Scenario(chances=(0.9, 0.9), lift=2),
}


def simulate(scenario: Scenario, seed: int) -> tuple[Trial, np.ndarray, np.ndarray]:
    """The trial, its features, and each row's true effect."""
    random, people = np.random.default_rng(seed), scenario.people
    unit = np.arange(people) // scenario.household
    habit = (random.gamma(0.8, 1 / 0.8, people)[unit] * random.gamma(4, 1 / 4, people)) ** scenario.habits
    rate = scenario.rate * habit
    basket = MEAN_BASKET * random.lognormal(-0.18, 0.6 * scenario.habits, people)
    orders, contacts = random.poisson(WEEKS_BEFORE * rate), np.zeros(people)
    spent = orders * basket * random.lognormal(0, 0.6 / np.sqrt(orders.clip(1)))
    recency = np.where(orders, 7 * WEEKS_BEFORE * random.beta(1, orders.clip(1)), np.nan)
    others = np.column_stack(
        [
            *(random.poisson(3 * habit * random.gamma(2, 0.5, people)) for _ in range(3)),
            random.poisson(random.lognormal(-1, 1.5, scenario.noise), (people, scenario.noise)),
        ]
    )
    waves, features = [], []
    for wave in range(scenario.waves):
        features.append(np.column_stack([orders, spent, recency, contacts, others]).astype(np.float32))
        kind = (np.bincount(unit, orders) >= 2 * scenario.household).astype(int)[unit]
        chance = np.array(scenario.chances)[kind]
        sent = random.random(people)[unit] < chance
        bought = random.poisson(rate * (1 + scenario.lift * sent))
        revenue = bought * basket * random.lognormal(-0.18, 0.6, people)
        any_order = np.exp(-rate) - np.exp(-rate * (1 + scenario.lift))
        columns = {
            "wave": 2 * wave + kind * scenario.stratified,
            "unit": unit,
            "arm": np.where(sent, "offer", "none"),
            "probability": np.where(sent, chance, 1 - chance),
            "outcome": revenue if scenario.amount else bought > 0,
            "effect": scenario.lift * rate * basket if scenario.amount else any_order,
        }
        waves.append(pd.DataFrame(columns))
        orders, spent, contacts = orders + bought, spent + revenue, contacts + sent
        recency = np.where(bought, 7 * random.random(people), recency + 7)
    rows = pd.concat(waves)
    return Trial.from_frame(rows, ("none", "offer")), np.concatenate(features), rows["effect"].to_numpy()


def errors(scenario: Scenario, seed: int, average_effect: float) -> np.ndarray:
    """`effects` and the account, by plain and adjusted, by the error and whether the range holds the truth."""
    trial, features, effect = simulate(scenario, seed)
    adjustment = adjustment_of(trial, features, trial.unit % FOLDS)
    added = effect[trial.arm != CONTROL].sum()

    def against(truth: float, found: Interval | None) -> tuple[float, float]:
        return (found.estimate - truth, found.low <= truth <= found.high) if found else (np.nan, np.nan)

    def account(outcome: np.ndarray) -> Interval | None:
        return incremental_outcomes(stratum_sums(replace(trial, outcome=outcome)))

    return np.array(
        [
            [against(average_effect, average_effects(trial, each)["offer"]) for each in (None, adjustment)],
            [against(added, account(trial.outcome - each)) for each in (0, adjustment[:, CONTROL])],
        ]
    )


def measure(scenario: Scenario, seeds: range) -> pd.DataFrame:
    """The bias is in standard deviations of the adjusted estimate."""
    population = replace(scenario, people=600_000, waves=1, noise=0)
    average_effect = simulate(population, 2**31)[2].mean()
    error, covered = np.array([errors(scenario, seed, average_effect) for seed in seeds]).T
    (plain, adjusted), (plain_covered, adjusted_covered) = error, np.nanmean(covered, axis=2)
    figures = {
        "saved": 1 - np.nanmean(adjusted**2, axis=1) / np.nanmean(plain**2, axis=1),
        "covered": adjusted_covered,
        "plain_covered": plain_covered,
        "bias": np.nanmean(adjusted, axis=1) / np.nanstd(adjusted, axis=1),
    }
    return pd.DataFrame(figures, index=["effects", "account"])


def main(experiments: str = "1000", first_seed: str = "100000") -> None:
    print("| Experiment |" + " Variance saved | Coverage (plain) | Bias |" * 2 + "\n" + "|---" * 7 + "|")
    for name, scenario in SCENARIOS.items():
        figures = measure(scenario, range(int(first_seed), int(first_seed) + int(experiments)))
        cells = (" {:z.0%} | {:.1%} ({:.1%}) | {:+z.2f} |".format(*row) for row in figures.to_numpy())
        print(f"| {name} |{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
