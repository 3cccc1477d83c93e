"""Three campaigns on the same customers for twelve weeks, as a programme or run apart, against an oracle.

python -m benchmarks.programme together|apart SEED [CUSTOMERS]
"""

import json
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from liftline.models.core.parts import Parts
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.list_design import design_list
from liftline.models.targeting.options import NO_CONTACT, Options
from liftline.pipelines.programme.runner import run_programme
from liftline.pipelines.runner import run_campaign

START, WEEK = pd.Timestamp("2026-01-05"), pd.Timedelta(days=7)
SENT_AFTER = pd.Timedelta(hours=9)
VALUE, BUDGET_PER_CUSTOMER, HOLDOUT, NEW_OFFERS_WEEK = 40, 0.3, 0.05, 4
CAP = {"contacts": 2, "days": 14}
# The first message of each is in its pilot. 'freeship' is better than 'coupon' for many, and 'countdown' does harm.
COSTS = {
    "promo": {"coupon": 1.5, "freeship": 1.5},
    "winback": {"letter": 1.0, "countdown": 1.0},
    "news": {"text": 0.4},
}
MESSAGES = {message: cost for costs in COSTS.values() for message, cost in costs.items()}
# What is left of a message's effect for each other one in the same week, and for each in the two weeks before.
SAME_WEEK, EARLIER = 0.5, 0.85


@dataclass
class Customers:
    size: int
    seed: int

    def __post_init__(self) -> None:
        random = np.random.default_rng([self.seed, 17])
        age, score = random.integers(18, 80, self.size), random.normal(size=self.size).round(3)
        app, premium, rural = (random.random(self.size) < share for share in (0.5, 0.2, 0.3))
        self.table = pd.DataFrame(
            {"age": age, "score": score, "app_user": app, "premium": premium, "rural": rural},
            pd.Index([f"{number:06}" for number in range(self.size)], name="id"),
        )
        logit = -2.4 + 1.5 * premium + 0.4 * score
        pulls = {
            "coupon": expit((42 - age) / 5) * (0.6 + 0.8 * app) * ~premium - 0.2 * premium,
            "freeship": (0.2 + 1.2 * rural) * ~premium,
            "letter": 1.1 * expit((age - 55) / 5) * (score < 0.5) + 0.3 * ~premium - 0.1,
            "countdown": np.full(self.size, -0.3),
            "text": 0.5 * app * expit(2 * score) - 0.1 * ~app,
        }
        self.baseline = expit(logit)
        self.uplift = np.column_stack([expit(logit + pulls[message]) - self.baseline for message in MESSAGES])


@dataclass
class History:
    """Who was sent what: for each week, customers by messages."""

    customers: Customers
    weeks: dict[int, np.ndarray] = field(default_factory=dict)

    def recent(self, week: int) -> np.ndarray:
        earlier = (self.weeks[each].sum(axis=1) for each in (week - 2, week - 1) if each in self.weeks)
        return sum(earlier, np.zeros(self.customers.size, int))

    def fresh_uplift(self, week: int) -> np.ndarray:
        return self.customers.uplift * EARLIER ** self.recent(week)[:, None]

    def added(self, week: int) -> np.ndarray:
        """To each customer's chance of buying."""
        sent = self.weeks[week]
        return (self.fresh_uplift(week) * sent).sum(axis=1) * SAME_WEEK ** (sent.sum(axis=1) - 1).clip(0)

    def result(self, week: int) -> dict[str, float]:
        sent, contacts = self.weeks[week], self.weeks[week].sum(axis=1)
        spend = sent.sum(axis=0) @ list(MESSAGES.values())
        return {
            "profit": VALUE * self.added(week).sum() - spend,
            "added": self.added(week).sum(),
            "spend": spend,
            "over the cap": np.count_nonzero((contacts > 0) & (contacts + self.recent(week) > CAP["contacts"])),
            "on two lists": np.count_nonzero(contacts > 1),
        } | dict(zip(MESSAGES, sent.sum(axis=0), strict=True))


class World:
    """Each campaign has a half-and-half pilot in one of the three weeks to week 0. They share one log of sends."""

    def __init__(self, folder: Path, size: int, seed: int, together: bool = True) -> None:
        self.folder, self.together, self.random = folder, together, np.random.default_rng([seed, 18])
        self.customers = Customers(size, seed)
        self.history, self.budget = History(self.customers), BUDGET_PER_CUSTOMER * size
        for name in ("sends", "events"):
            (folder / name).mkdir(parents=True)
        self.customers.table.to_csv(folder / "people.csv")
        for week in range(-6, -2):
            self.live(week, pd.DataFrame(columns=["id", "arm"]))
        for week, (name, costs) in enumerate(COSTS.items(), -2):
            arm = self.random.choice([next(iter(costs)), "holdout"], size)
            self.live(week, pd.DataFrame({"id": self.customers.table.index, "arm": arm, "campaign": name}))
        self.configure(1)

    def configure(self, week: int) -> None:
        for name, costs in COSTS.items():
            first, *later = costs
            new = later if week >= NEW_OFFERS_WEEK else []
            policy = {"value": VALUE, "costs": {arm: costs[arm] for arm in (first, *new)}, "new_messages": new}
            log = {"path": "sends/*.csv", "id": "id", "time": "at", "arm": "arm", "where": {"campaign": name}}
            campaign = {
                "name": name,
                "sources": {
                    "people": {"path": "people.csv", "id": "id"},
                    "exposures": log,
                    "events": {"path": "events/*.parquet", "id": "id", "time": "at", "type": "type"},
                },
                "experiment": {"control": "holdout", "split": {"holdout": 0.5, first: 0.5}},
                "outcome": {"events": ["purchase"], "window_days": 6},
                "policy": policy | ({} if self.together else {"budget": self.budget / 3, "frequency_cap": CAP}),
            }
            (self.folder / f"{name}.yml").write_text(json.dumps(campaign))
        if self.together:
            limits = {"frequency_cap": CAP, "holdout": HOLDOUT, "budget": self.budget}
            programme = {"name": "crm", "campaigns": [f"{name}.yml" for name in COSTS]} | limits
            (self.folder / "crm.yml").write_text(json.dumps(programme))

    def live(self, week: int, sends: pd.DataFrame) -> None:
        monday, ids = START + week * WEEK, self.customers.table.index
        if len(sends):
            sends.assign(at=monday + SENT_AFTER).to_csv(self.folder / f"sends/{week}.csv", index=False)
        self.history.weeks[week] = np.column_stack([ids.isin(sends["id"][sends["arm"] == arm]) for arm in MESSAGES])
        chance, parts = self.customers.baseline + self.history.added(week), []
        for kind, happens, first, days in (("purchase", chance, SENT_AFTER, 6), ("view", 0.4, 0 * WEEK, 7)):
            who = ids[self.random.random(len(ids)) < happens]
            after = first + pd.to_timedelta(self.random.integers(0, 86400 * days, len(who)), unit="s")
            parts.append(pd.DataFrame({"id": who, "at": monday + after, "type": kind}))
        pd.concat(parts).to_parquet(self.folder / f"events/{week}.parquet")

    def run(self, week: int) -> dict[str, str]:
        """How each campaign's run ended."""
        as_of = str((START + week * WEEK).date())
        if self.together:
            self.last_run = run_programme(self.folder / "crm.yml", as_of)
            return {name: record.status for name, record in self.last_run.campaigns.items()}
        return {name: run_campaign(self.folder / f"{name}.yml", as_of).record.status for name in COSTS}

    def published(self, week: int) -> pd.DataFrame:
        """The CRM takes only lists that are still valid."""
        lists = [pd.DataFrame(columns=["id", "arm", "campaign"])]
        for manifest in sorted(self.folder.glob("out/*/latest/manifest.json")):
            if pd.Timestamp(json.loads(manifest.read_text())["valid_until"]).tz_localize(None) > START + week * WEEK:
                targets = pd.read_csv(manifest.with_name("targets.csv"), dtype={"person_id": str})
                rows = {"id": targets["person_id"], "arm": targets["arm"], "campaign": manifest.parents[1].name}
                lists.append(pd.DataFrame(rows))
        return pd.concat(lists)


def oracle(world: World, weeks: int) -> pd.DataFrame:
    """Each week's best list by the true effects, with the same cap, budget, holdouts and exploration."""
    size, random = world.customers.size, np.random.default_rng(world.customers.seed)
    pilots = {week: sent for week, sent in world.history.weeks.items() if week <= 0}
    sent, picked = History(world.customers, dict(pilots)), History(world.customers, dict(pilots))
    reachable, cost = random.random(size) >= HOLDOUT, np.array(list(MESSAGES.values()))
    for week in range(1, weeks + 1):
        eligible = np.flatnonzero(reachable & (picked.recent(week) < CAP["contacts"]))
        # It never has to try the harmful offer.
        offered = np.array([arm != "countdown" and (arm != "freeship" or week >= NEW_OFFERS_WEEK) for arm in MESSAGES])
        net = np.where(offered, VALUE * sent.fresh_uplift(week)[eligible] - cost, -1)
        options = Options(net, np.tile(cost, (len(net), 1)), np.ones(len(net)))
        limits = np.r_[world.budget, np.inf, np.where(offered, np.inf, 0)]
        design = design_list(Parts([Units(options, random.random(len(net)))]), limits, 0.1, 0.05)
        drawn = design.draw(Parts([random.random(len(net))])).whole
        intended = np.where(drawn.message == NO_CONTACT, design.plan.planned[drawn.stratum], drawn.message)
        for history, message in ((sent, drawn.message), (picked, intended)):
            history.weeks[week] = np.zeros((size, len(MESSAGES)), bool)
            history.weeks[week][eligible] = message[:, None] == np.arange(len(MESSAGES))
    return pd.DataFrame(map(sent.result, range(1, weeks + 1)), pd.RangeIndex(1, weeks + 1, name="week"))


def play(world: World, weeks: int = 12) -> pd.DataFrame:
    results = []
    for week in range(1, weeks + 1):
        world.configure(week)
        started, endings = time.perf_counter(), world.run(week)
        seconds = time.perf_counter() - started
        world.live(week, world.published(week))
        not_out = " ".join(f"{name}: {status}" for name, status in endings.items() if status != "published")
        results.append(world.history.result(week) | {"seconds": seconds, "not published": not_out})
        print(week, {key: round(value) for key, value in list(results[-1].items())[:-1]}, not_out, file=sys.stderr)
    return pd.DataFrame(results, pd.RangeIndex(1, weeks + 1, name="week"))


def main(how: str, seed: str, customers: str = "100000") -> None:
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), int(customers), int(seed), together=how == "together")
        ours = play(world)
    best = oracle(world, len(ours))
    print(ours.join(best[["profit", "freeship"]].add_prefix("oracle's ")).round().to_string())
    print(f"Profit {ours['profit'].sum():,.0f}: {ours['profit'].sum() / best['profit'].sum():.1%} of the oracle's")
    if world.together:
        print(f"Added by week {len(ours)}: {ours['added'][:-1].sum():,.0f}. {world.last_run.record.holdout_results}")


if __name__ == "__main__":
    main(*sys.argv[1:])
