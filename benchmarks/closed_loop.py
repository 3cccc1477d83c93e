"""Twelve weeks of publishing, sending and retraining, with a CRM that knows only the published files.

python -m benchmarks.closed_loop steady|moves|ends|none SEED...
python -m benchmarks.closed_loop half_year SEED...     26 weeks from a small pilot, as loop_peers.py plays them
"""

import json
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.loop_people import BUDGET_SHARE, HALF_YEAR, VALUE, WEEKS, Shoppers, loss_line
from liftline.models.core.parts import Parts
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.list_design import design_list
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.run import Run

START, WEEK = pd.Timestamp("2026-01-05"), pd.Timedelta(days=7)


@dataclass
class World(Shoppers):
    """Week 0 is an ordinary half-and-half experiment. After that, only Liftline's lists are sent."""

    folder: Path
    policy: dict = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("sends", "events"):
            (self.folder / name).mkdir(parents=True)
        self.people.to_csv(self.folder / "people.csv")
        self.opted_out.to_frame().to_csv(self.folder / "opt_outs.csv", index=False)
        self.configure()
        for week in range(-4, 0):
            self.live(week, [])
        treated = self.random.random(self.size) < 0.5
        arms = np.where(treated, "coupon", "holdout")
        pilot = pd.DataFrame({"id": self.people.index, "arm": arms, "batch": "pilot"})[: self.pilot]
        self.log(pilot, 0)
        self.live(0, pilot["id"][pilot["arm"] == "coupon"])

    @property
    def terms(self) -> dict:
        return {"value": VALUE, "costs": {"coupon": self.cost}, "budget": self.budget} | self.policy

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
        policy = AgainstNoContact(VALUE, np.array([self.cost]), np.zeros(1), np.array([self.budget, np.inf, np.inf]))
        believed = np.column_stack([0 * baseline if by_response else baseline, baseline + uplift])
        options = policy.options(believed, np.arange(len(uplift)))
        units = Parts([Units(options, np.linspace(0, 1, len(uplift), endpoint=False))])
        design = design_list(units, policy.limits, 0.1, 0.05)
        return float(design.chances[design.plan.stratum.whole, 1] @ (VALUE * uplift - self.cost))


def play(world: World, weeks: int = 12) -> pd.DataFrame:
    """A row per week. The CRM logs only whom it contacted, and in odd weeks drops the wave's name."""
    results = []
    for week in range(1, weeks + 1):
        run, listed = world.run(week), world.published(week)
        if len(listed):
            world.log(listed[["id", "arm"]] if week % 2 else listed[["id", "arm"]].assign(batch=listed["wave"]), week)
            drawn = pd.read_parquet(run.out / "state" / "ledger" / run.record.ledger_entry / "assignments.parquet")
            barred = [*world.opted_out, *drawn["person_id"][drawn["reason"] == "holdout"]]
            assert not listed["id"].isin(barred).any() and world.cost * len(listed) <= world.budget
        world.live(week, listed["id"])
        added = world.uplift(week)[listed["id"]].sum()
        results.append(
            {
                "wave": run.record.wave,
                "rule": f"{run.record.rule}, kept" if run.record.kept_model else run.record.rule,
                "moved in": run.record.effect_moved_in,
                "added": added,
                "profit": VALUE * added - world.cost * len(listed),
                "oracle": world.ideal_profit(week, by_response=False),
                "response": world.ideal_profit(week, by_response=True),
            }
        )
    reported = {account.wave: account.incremental_outcomes for account in world.run(weeks + 1).record.accounts}
    for result in results:
        if found := reported.get(result["wave"]):
            result |= {"reported": found.estimate, "covered": found.low <= result["added"] <= found.high}
    return pd.DataFrame(results, pd.RangeIndex(1, weeks + 1, name="week"))


def half_year(seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        policy = {"test_if_held": int(BUDGET_SHARE * HALF_YEAR["size"])}
        weeks = play(world := World(Path(folder), policy, seed=seed, **HALF_YEAR), WEEKS)
    print(weeks.round().to_string(), loss_line("Liftline", world, list(weeks["profit"])), sep="\n", flush=True)


def main(scenario: str, *seeds: str) -> None:
    for seed in map(int, seeds):
        if scenario == "half_year":
            half_year(seed)
            continue
        # Without a test, a held campaign sends nothing and so learns nothing more.
        policy = {} if scenario == "steady" else {"test_if_held": int(BUDGET_SHARE * World.size)}
        with tempfile.TemporaryDirectory() as folder:
            weeks = play(World(Path(folder), scenario=scenario, seed=seed, policy=policy))
        print(scenario, seed, weeks.round().to_string(), sep="\n", flush=True)
        if scenario in ("steady", "moves"):
            ours, oracle, response = weeks[["profit", "oracle", "response"]].sum()
            print(f"{ours / oracle:.1%} of the oracle; {(ours - response) / (oracle - response):.1%} of the gap closed")


if __name__ == "__main__":
    main(*sys.argv[1:])
