"""The closed loop, with a second offer named in policy.new_messages from week 4.

python -m benchmarks.new_offer others|same|useless|harmful SEED...
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.closed_loop import World
from benchmarks.loop_people import COST, VALUE
from liftline.models.core.parts import Parts
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.list_design import design_list
from liftline.models.targeting.no_contact import AgainstNoContact

OFFER, FIRST_WEEK, LISTS = "freeship", 4, 4


@dataclass(kw_only=True)
class OfferWorld(World):
    """The `scenario` is the new offer. It suits `others` than the coupon does, or the `same` people better."""

    scenario: str = "others"

    def effects(self) -> pd.DataFrame:
        coupon, people = super().uplift(0), self.people
        pull = {
            "others": 1.3 * self.strength * expit((people["age"] - 62) / 3) * (1 - people["premium"]),
            "same": 1.4 * (logit(self.baseline + coupon) - logit(self.baseline)),
            "useless": 0,
            "harmful": -0.3 * self.strength,
        }[self.scenario]
        return pd.DataFrame({"coupon": coupon, OFFER: expit(logit(self.baseline) + pull) - self.baseline})

    def log(self, sends: pd.DataFrame, week: int) -> None:
        self.offered = sends["id"][sends["arm"].str.lower() == OFFER]
        super().log(sends, week)

    def uplift(self, week: int) -> pd.Series:
        """Of the offer that each person was last sent."""
        effects = self.effects()
        return effects["coupon"].mask(self.people.index.isin(self.offered if week > 0 else []), effects[OFFER])

    def name_the_offer(self) -> None:
        self.policy = {"costs": {"coupon": COST, OFFER: COST}, "new_messages": [OFFER]} | self.policy
        self.configure()

    def oracle(self) -> tuple[float, float]:
        """The new offer's rows and the profit of a list made from the truth, with the same holdout and exploration."""
        effects = self.effects().drop(self.opted_out).to_numpy()
        policy = AgainstNoContact(VALUE, np.full(2, COST), np.zeros(2), np.r_[self.budget, np.full(3, np.inf)])
        options = policy.options(np.pad(effects, ((0, 0), (1, 0))), np.arange(len(effects)))
        units = Parts([Units(options, np.linspace(0, 1, len(effects), endpoint=False))])
        design = design_list(units, policy.limits, 0.1, 0.05)
        chances = design.chances[design.plan.stratum.whole, 1:]
        return float(chances[:, 1].sum()), float(np.sum(chances * options.net))


def play(world: OfferWorld, first_week: int = FIRST_WEEK, lists: int = LISTS) -> pd.DataFrame:
    """A row for each list since the offer was named."""
    (ideal_rows, ideal_profit), results = world.oracle(), {}
    for week in range(1, first_week + lists):
        if week == first_week:
            world.name_the_offer()
        record, listed = world.run(week).record, world.published(week)
        world.log(listed[["id", "arm"]], week)
        world.live(week, listed["id"])
        if week >= first_week:
            reasons = listed["reason"][listed["arm"] == OFFER].value_counts()
            results[week] = {
                "rule": record.rule,
                "status": record.new_messages[OFFER].status,
                **{reason: reasons.get(reason, 0) for reason in ("test", "explore", "model")},
                "of the oracle's use": reasons.sum() / ideal_rows,
                "of its profit": (VALUE * world.uplift(week)[listed["id"]] - COST).sum() / ideal_profit,
            }
    return pd.DataFrame.from_dict(results, "index")


def main(scenario: str, *seeds: str) -> None:
    for seed in map(int, seeds):
        with tempfile.TemporaryDirectory() as folder:
            weeks = play(OfferWorld(Path(folder), scenario=scenario, seed=seed))
        print(scenario, seed, weeks.round(2).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
