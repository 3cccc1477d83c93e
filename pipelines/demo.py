"""Writes a simulated campaign as a user's own files would look, and marks the list against the truth."""

from pathlib import Path

import pandas as pd

from liftline.models.simulation import Logs, simulate_logs
from liftline.pipelines.errors import InputError
from liftline.pipelines.run import Run

PEOPLE = 30_000
HEADING = "# A simulated campaign, written by `liftline demo`.\n"
UNLIMITED = f"""{HEADING}name: demo
sources:
  people:    {{path: people.csv, id: user_id}}
  exposures: {{path: sends.csv, id: user_id, time: sent_at, arm: variant, wave: batch}}
  events:    {{path: events.parquet, id: user_id, time: ts, type: action, value: amount}}
  truth:     {{path: truth.csv, id: user_id, uplift: uplift}}
experiment:
  control: holdout
  split: {{holdout: 0.7, coupon: 0.3}}
outcome:
  events: [purchase]
  window_days: 7
"""
CAMPAIGN = f"""{UNLIMITED}policy:
  value: 40
  costs: {{coupon: 1.5}}
  budget: 15000
"""
FILES = ("campaign.yml", "people.csv", "sends.csv", "events.parquet", "truth.csv")


def write_demo(folder: Path) -> Path:
    campaign = folder / "campaign.yml"
    untouched_demo = campaign.is_file() and campaign.read_bytes() == CAMPAIGN.encode()
    if not untouched_demo and (present := [name for name in FILES if (folder / name).exists()]):
        raise InputError(f"The demo would overwrite {folder / present[0]}. Give it a new folder.")
    return write_logs(
        simulate_logs(PEOPLE, end=pd.Timestamp.now("UTC").normalize().tz_localize(None)), folder, CAMPAIGN
    )


def write_logs(logs: Logs, folder: Path, campaign: str = UNLIMITED) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "campaign.yml").write_text(campaign)
    logs.people.to_csv(folder / "people.csv", index=False)
    logs.exposures.to_csv(folder / "sends.csv", index=False)
    logs.events.to_parquet(folder / "events.parquet", index=False)
    logs.truth.to_csv(folder / "truth.csv", index=False)
    return folder / "campaign.yml"


def compare_with_truth(run: Run) -> str:
    truth = pd.read_csv(run.home / "truth.csv", dtype={"user_id": str}, index_col="user_id")
    listed = pd.read_csv(run.dir / "targets.csv", dtype=str)["person_id"]
    uplift = truth["uplift"]
    at_random, best = len(listed) * uplift.mean(), uplift.nlargest(len(listed)).sum()
    return (
        f"By the simulation's truth, this list brings {uplift[listed].sum():,.0f} extra buyers a week. "
        f"As many people at random would bring {at_random:,.0f}, and the best possible {best:,.0f}."
    )
