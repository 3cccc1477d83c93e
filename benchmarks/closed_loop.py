"""Twelve weeks of publishing, sending and retraining, with a CRM that knows only the published files.

python -m benchmarks.closed_loop steady|moves|ends|none SEED...
"""

import json
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from liftline.models.core.parts import Parts
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.list_design import design_list
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.run import Run

START, WEEK = pd.Timestamp("2026-01-05"), pd.Timedelta(days=7)
VALUE, COST, BUDGET_SHARE, CHANGE_WEEK = 40, 1.5, 0.2, 6


@dataclass
class World:
    """Week 0 is an ordinary half-and-half experiment. After that, only Liftline's lists are sent."""

    folder: Path
    scenario: str = "steady"
    size: int = 40_000
    seed: int = 0
    policy: dict = field(default_factory=dict)
    strength: float = 1
    pilot: int | None = None
    """How many people the experiment has, if not all."""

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
        self.budget = BUDGET_SHARE * self.size * COST
        for name in ("sends", "events"):
            (self.folder / name).mkdir(parents=True)
        self.people.to_csv(self.folder / "people.csv")
        self.opted_out.to_frame().to_csv(self.folder / "opt_outs.csv", index=False)
        self.configure()
        for week in range(-4, 0):
            self.live(week, [])
        treated = random.random(self.size) < 0.5
        arms = np.where(treated, "coupon", "holdout")
        pilot = pd.DataFrame({"id": self.people.index, "arm": arms, "batch": "pilot"})[: self.pilot]
        self.log(pilot, 0)
        self.live(0, pilot["id"][pilot["arm"] == "coupon"])

    @property
    def terms(self) -> dict:
        return {"value": VALUE, "costs": {"coupon": COST}, "budget": self.budget} | self.policy

    def configure(self, **sections) -> None:
        campaign = {
            "name": "loop",
            "sources": {
                "people": {"path": "people.csv", "id": "id"},
                "exposures": {"path": "sends/*.csv", "id": "id", "time": "at", "arm": "arm", "wave": "batch"},
                "events": {"path": "events/*.parquet", "id": "id", "time": "at", "type": "type"},
                "suppress": {"path": "opt_outs.csv", "id": "id"},
            },
            "experiment": {"control": "holdout", "split": {"holdout": 0.5, "coupon": 0.5}},
            # Sends go at 09:00, so six days close before the next week's run.
            "outcome": {"events": ["purchase"], "window_days": 6},
            "policy": self.terms,
        }
        (self.folder / "campaign.yml").write_text(json.dumps(campaign | sections))

    def uplift(self, week: int) -> pd.Series:
        """The coupon moves young app users. When the effect moves, it is to older people without the app."""
        people, later = self.people, week >= CHANGE_WEEK
        if self.scenario == "none" or (self.scenario == "ends" and later):
            return 0 * self.baseline
        moved = self.scenario == "moves" and later
        age, app = (97 - people["age"], 1 - people["app_user"]) if moved else (people["age"], people["app_user"])
        pull = expit((42 - age) / 5) * (0.6 + 0.8 * app) * (1 - people["premium"]) - 0.2 * people["premium"]
        return expit(np.log(self.baseline / (1 - self.baseline)) + self.strength * pull) - self.baseline

    def log(self, sends: pd.DataFrame, week: int) -> None:
        sends.assign(at=START + week * WEEK + pd.Timedelta(hours=9)).to_csv(
            self.folder / f"sends/{week}.csv", index=False
        )

    def live(self, week: int, contacted) -> None:
        chance = self.baseline + self.uplift(week) * self.people.index.isin(contacted)
        parts = []
        for kind, happens, first, hours in (("purchase", chance, 9, 6 * 24), ("view", 0.4, 0, 7 * 24)):
            who = self.people.index[self.random.random(self.size) < happens]
            after = pd.to_timedelta(3600 * first + self.random.integers(0, 3600 * hours, len(who)), unit="s")
            parts.append(pd.DataFrame({"id": who, "at": START + week * WEEK + after, "type": kind}))
        pd.concat(parts).to_parquet(self.folder / f"events/{week}.parquet")

    def run(self, week: int) -> Run:
        return run_campaign(self.folder / "campaign.yml", str((START + week * WEEK).date()))

    def published(self, week: int) -> pd.DataFrame:
        """The CRM takes only a list that is still valid."""
        latest = self.folder / "out" / "loop" / "latest"
        if latest.exists():
            expires = pd.Timestamp(json.loads((latest / "manifest.json").read_text())["valid_until"])
            if expires.tz_localize(None) > START + week * WEEK + pd.Timedelta(hours=9):
                return pd.read_csv(latest / "targets.csv", dtype={"person_id": str}).rename(columns={"person_id": "id"})
        return pd.DataFrame(columns=["id", "arm", "wave"])

    def ideal_profit(self, week: int, by_response: bool) -> float:
        """Of a list made from the truth, with the same budget, holdout and exploration."""
        eligible = ~self.people.index.isin(self.opted_out)
        uplift, baseline = self.uplift(week)[eligible].to_numpy(), self.baseline[eligible].to_numpy()
        policy = AgainstNoContact(VALUE, np.array([COST]), np.zeros(1), np.array([self.budget, np.inf, np.inf]))
        believed = np.column_stack([0 * baseline if by_response else baseline, baseline + uplift])
        options = policy.options(believed, np.arange(len(uplift)))
        units = Parts([Units(options, np.linspace(0, 1, len(uplift), endpoint=False))])
        design = design_list(units, policy.limits, 0.1, 0.05)
        return float(design.chances[design.plan.stratum.whole, 1] @ (VALUE * uplift - COST))


def play(world: World, weeks: int = 12) -> pd.DataFrame:
    """A row per week. The CRM logs only whom it contacted, and in odd weeks drops the wave's name."""
    results = []
    for week in range(1, weeks + 1):
        run, listed = world.run(week), world.published(week)
        if len(listed):
            world.log(listed[["id", "arm"]] if week % 2 else listed[["id", "arm"]].assign(batch=listed["wave"]), week)
            drawn = pd.read_parquet(run.out / "state" / "ledger" / run.record.ledger_entry / "assignments.parquet")
            barred = [*world.opted_out, *drawn["person_id"][drawn["reason"] == "holdout"]]
            assert not listed["id"].isin(barred).any() and COST * len(listed) <= world.budget
        world.live(week, listed["id"])
        added = world.uplift(week)[listed["id"]].sum()
        results.append(
            {
                "wave": run.record.wave,
                "rule": f"{run.record.rule}, kept" if run.record.kept_model else run.record.rule,
                "moved in": run.record.effect_moved_in,
                "added": added,
                "profit": VALUE * added - COST * len(listed),
                "oracle": world.ideal_profit(week, by_response=False),
                "response": world.ideal_profit(week, by_response=True),
            }
        )
    reported = {account.wave: account.incremental_outcomes for account in world.run(weeks + 1).record.accounts}
    for result in results:
        if found := reported.get(result["wave"]):
            result |= {"reported": found.estimate, "covered": found.low <= result["added"] <= found.high}
    return pd.DataFrame(results, pd.RangeIndex(1, weeks + 1, name="week"))


def main(scenario: str, *seeds: str) -> None:
    for seed in map(int, seeds):
        # Without a test, a held campaign sends nothing and so learns nothing more.
        policy = {} if scenario == "steady" else {"test_if_held": int(BUDGET_SHARE * World.size)}
        with tempfile.TemporaryDirectory() as folder:
            weeks = play(World(Path(folder), scenario, seed=seed, policy=policy))
        print(scenario, seed, weeks.round().to_string(), sep="\n", flush=True)
        if scenario in ("steady", "moves"):
            ours, oracle, response = weeks[["profit", "oracle", "response"]].sum()
            print(f"{ours / oracle:.1%} of the oracle; {(ours - response) / (oracle - response):.1%} of the gap closed")


if __name__ == "__main__":
    main(*sys.argv[1:])
