"""How often the 95% ranges of `liftline accounts` hold the true totals: python -m benchmarks.accounts [CAMPAIGNS]

Each campaign publishes weekly lists to the same people, through the real list design and the real accounts. Nothing
is independent that would not be in life: people keep their habits, a contact tires them for the next week, and each
list is chosen from the results of the earlier ones. Results are adjusted for people's earlier orders and contacts.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftline.models.core.parts import Parts
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.metrics.adjustment import adjustment_of
from liftline.models.metrics.covariate import FOLDS
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.list_design import design_list
from liftline.models.targeting.options import NO_CONTACT, Options
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.config.policy import Cost, Policy
from liftline.pipelines.report.accounts import add_up
from liftline.pipelines.store.accounts import Terms
from liftline.pipelines.store.adjustment import adjustment_column
from liftline.pipelines.validation.accounts import measure_waves

SEGMENTS, FATIGUE, MEAN_BASKET, WEEKS_BEFORE = 10, 0.6, 60, 13
# What is believed of a segment at first counts as much as this many people in each arm.
PRIOR_PEOPLE = 200


@dataclass(frozen=True)
class Scenario:
    people: int
    weeks: int
    base_rate: float
    is_amount: bool
    value: float
    cost: Cost

    @property
    def terms(self) -> Terms:
        return Terms(
            outcome=Outcome(events=["order"], measure="sum" if self.is_amount else "any"),
            binary_outcome=not self.is_amount,
            control="none",
            control_is_message=False,
            value=self.value,
            costs={"offer": self.cost},
            outcome_net_of=[],
            unit="person",
        )


SCENARIOS = {
    "purchases": Scenario(6000, 8, 0.15, False, 40, Cost(contact=0.5, redemption=5)),
    "revenue, with a cost per order": Scenario(6000, 8, 0.15, True, 0.4, Cost(contact=0.1, per_order=4)),
    "rare purchases": Scenario(6000, 8, 0.03, False, 40, Cost(contact=0.1)),
}


def draw_list(believed_gain: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    """With the default holdout and exploration."""
    people, defaults = len(believed_gain), Policy()
    options = Options(believed_gain[:, None], np.ones((people, 1)), np.ones(people))
    units = Parts([Units(options, random.random(people))])
    design = design_list(units, np.full(3, np.inf), defaults.holdout, defaults.explore)
    drawn = design.draw(Parts([random.random(people)])).whole
    sent = drawn.message != NO_CONTACT
    probability = design.chances[drawn.stratum, sent.astype(int)]
    return pd.DataFrame({"draw": drawn.stratum, "was_sent": sent, "probability": probability})


def adjusted(rows: pd.DataFrame, features: np.ndarray) -> pd.DataFrame:
    trial = Trial.from_frame(rows.assign(wave=rows.groupby(["wave", "draw"]).ngroup()), ("none", "offer"))
    adjustment = adjustment_of(trial, features.astype(np.float32), trial.unit % FOLDS)
    return rows.assign(**{adjustment_column("none"): adjustment[:, CONTROL]})


def run_campaign(scenario: Scenario, seed: int) -> list[bool]:
    """Whether the ranges of the total outcomes and the total profit hold the truth, and then the plain ones."""
    random, people, cost = np.random.default_rng(seed), scenario.people, scenario.cost
    segment = random.integers(SEGMENTS, size=people)
    baseline = (scenario.base_rate * random.gamma(2, 0.5, people)).clip(0, 0.6)
    response = np.linspace(-0.2, 0.6, SEGMENTS)[segment] * baseline
    basket = MEAN_BASKET * random.lognormal(-0.125, 0.5, people) if scenario.is_amount else np.ones(people)
    # Segments by arms: the orders and the people seen so far. The offer starts with the benefit of the doubt.
    seen = np.full((SEGMENTS, 2), float(PRIOR_PEOPLE))
    ordered = seen * scenario.base_rate * np.c_[np.ones(SEGMENTS), random.normal(1.3, 0.2, SEGMENTS)]
    sent, waves, truth = np.zeros(people, bool), [], np.zeros(2)
    earlier = random.binomial(WEEKS_BEFORE, baseline)
    features = [np.column_stack([earlier, earlier * basket, sent])]
    for week in range(scenario.weeks):
        believed = np.diff(ordered / seen)[:, 0]
        uplift = response * np.where(sent, FATIGUE, 1)
        rows = draw_list((believed - np.median(believed))[segment], random)
        sent = rows["was_sent"].to_numpy()
        orders = random.random(people) < baseline + sent * uplift
        outcome = orders * basket * (random.lognormal(-0.125, 0.5, people) if scenario.is_amount else 1)
        np.add.at(seen, (segment, sent.astype(int)), 1)
        np.add.at(ordered, (segment, sent.astype(int)), orders)

        features.append(features[-1] + np.column_stack([orders, outcome, sent]))

        added, spend = uplift * basket, cost.contact + (baseline + uplift) * (cost.per_order + cost.redemption * basket)
        truth += added[sent].sum(), (scenario.value * added - spend)[sent].sum()
        measured = {"outcome": outcome, "uncapped_outcome": outcome, "orders": 1.0 * orders, "is_open": False}
        waves.append(rows.assign(wave=str(week), unit=rows.index, arm=np.where(sent, "offer", "none"), **measured))
    terms = dict.fromkeys(map(str, range(scenario.weeks)), scenario.terms)
    accounts = measure_waves(Parts([adjusted(pd.concat(waves, ignore_index=True), np.vstack(features[:-1]))]), terms)
    totals = add_up(account.changed(is_list=True) for account in accounts.values())
    assert totals.measured == scenario.weeks
    found = totals.outcomes, totals.profit, totals.plain_outcomes, totals.plain_profit
    return [bool(each and each.low < value < each.high) for each, value in zip(found, np.tile(truth, 2), strict=True)]


def coverage(scenario: Scenario, campaigns: int) -> np.ndarray:
    return np.mean([run_campaign(scenario, seed) for seed in range(campaigns)], axis=0)


if __name__ == "__main__":
    campaigns = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(f"| Of {campaigns:,} campaigns | Outcomes | Profit | Plain outcomes | Plain profit |\n{'|---' * 5}|")
    for name, scenario in SCENARIOS.items():
        print("| {} | {:.1%} | {:.1%} | {:.1%} | {:.1%} |".format(name, *coverage(scenario, campaigns)), flush=True)
