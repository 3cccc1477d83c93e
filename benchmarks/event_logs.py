"""Experiments whose people are known only through an event log, with features as the pipeline builds them.

Each log goes through the pipeline once. Its features are then kept in `CACHE`, where the peers' environment reads them.
"""

import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.suite import Case, Draw, experiment

CACHE = Path(tempfile.gettempdir()) / "liftline-event-logs"
AUDIENCE, TRAITS, DAYS = 10_000, 4, 90
SENT_AT = pd.Timestamp("2025-06-02")
ARMS = np.array(["holdout", "offer_a", "offer_b"])
CAMPAIGN = """name: log
sources:
  people:    {path: people.parquet, id: user_id}
  exposures: {path: sends.parquet, id: user_id, time: sent_at, arm: variant}
  events:    {path: events.parquet, id: user_id, time: ts, type: action, value: amount}
experiment: {control: holdout}
outcome: {events: [order], measure: %s}
publish: {valid_days: 3650}
"""


class Customers:
    """Nobody logs `traits`, `lapsed_days` or `of_level`. The first trait is how active somebody is."""

    def __init__(self, size: int, event_types: int, levels: int, random: np.random.Generator) -> None:
        self.traits = random.normal(size=(TRAITS, size))
        self.lapsed_days = np.where(random.random(size) < 0.25, random.uniform(0, 70, size), 0)
        self.age = (46 + 6 * self.traits[1] + 13 * random.normal(size=size)).clip(18, 90).round()
        self.member = self.traits[0] + 1.5 * random.normal(size=size) > 1.2
        shares = (np.arange(levels) + levels / 10) ** -random.uniform(0.3, 1.2)
        self.level = random.choice(levels, size, p=shares / shares.sum())
        self.of_level = random.standard_t(6, (2, levels))[:, self.level] / 1.22
        self.basket = 40 * np.exp(0.35 * self.traits[2] + 0.2 * self.member)
        # Orders come first. Each type of event has its own mix of traits.
        loadings = random.normal(0, 0.55, (event_types, TRAITS))
        loadings[:, 0] = random.uniform(0.3, 0.8, event_types)
        usual = random.lognormal(1.1, 0.6, (event_types, 1))
        self.rates = usual * np.exp(loadings @ self.traits - (loadings**2).sum(axis=1, keepdims=True) / 2)

    def history(self, random: np.random.Generator) -> pd.DataFrame:
        counts = random.poisson(self.rates * (1 - self.lapsed_days / DAYS))
        kind, person = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
        days_ago = random.uniform(self.lapsed_days[person], DAYS)
        amount = np.where(kind == 0, self.basket[person] * random.lognormal(-0.5, 1, len(kind)), np.nan)
        return pd.DataFrame({"user_id": person, "day": -days_ago, "kind": kind, "amount": amount})


def event_log(
    make_case: Callable[[np.random.Generator], Case], event_types: int, levels: int
) -> Callable[[str, int], Draw]:
    def draw(name: str, seed: int) -> Draw:
        path = CACHE / f"{name} {seed}.npz".replace(":", "")
        if not path.exists():
            random = np.random.default_rng([zlib.crc32(name.encode()), seed])
            case = make_case(random)
            customers = Customers(case.rows + AUDIENCE, event_types, levels, random)
            with tempfile.TemporaryDirectory() as folder:
                uplift = write_log(Path(folder), case, customers, random)
                CACHE.mkdir(exist_ok=True)
                np.savez_compressed(
                    path, **_built(Path(folder) / "campaign.yml", case.rows), uplift=uplift[case.rows :]
                )
        return Draw(**np.load(path))

    return draw


def write_log(folder: Path, case: Case, customers: Customers, random: np.random.Generator) -> np.ndarray:
    """The first `case.rows` people are in the experiment. Returns everybody's true uplift."""
    arm, outcome, uplift = experiment(case, customers, customers.basket, random)
    ids, buyers = np.arange(len(arm)), np.flatnonzero(outcome[: case.rows])
    amount = outcome[buyers] if case.revenue else customers.basket[buyers]
    # The audience is scored at the log's end, so its history runs up to then.
    history = customers.history(random)
    history["day"] += 7 * (history["user_id"] >= case.rows)
    orders = pd.DataFrame({"user_id": buyers, "day": random.uniform(0, 7, len(buyers)), "kind": 0, "amount": amount})
    events = pd.concat([history, orders, pd.DataFrame([{"user_id": 0, "day": 7, "kind": 1}])])
    actions = np.array(["order", *(f"action_{number}" for number in range(1, len(customers.rates)))])
    tables = {
        "events": {
            "user_id": events["user_id"],
            "ts": SENT_AT + pd.to_timedelta((events["day"] * 86400).astype(int), "s"),
            "action": actions[events["kind"]],
            "amount": events["amount"].round(2),
        },
        "people": {
            "user_id": ids,
            "age": customers.age,
            "member": customers.member,
            "place": np.char.add("place ", customers.level.astype(str)),
        },
        "sends": {"user_id": ids[: case.rows], "sent_at": SENT_AT, "variant": ARMS[arm[: case.rows]]},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_parquet(folder / f"{name}.parquet", index=False)
    (folder / "campaign.yml").write_text(CAMPAIGN % ("sum" if case.revenue else "any"))
    return uplift


def _built(campaign: Path, rows: int) -> dict[str, np.ndarray]:
    from liftline.pipelines.runner import run_steps, start_run
    from liftline.pipelines.store.dataset import read_catalog
    from liftline.pipelines.store.folder import FEATURES

    run = run_steps(start_run(campaign, intent="draft"), ("ingest", "build", "validate"))
    training, audience = (
        pd.read_parquet(run.dir / name).astype({"person_id": int}).set_index("person_id").sort_index()
        for name in ("training.parquet", FEATURES)
    )
    catalog = read_catalog(run.folder)
    names = [feature.name for feature in catalog]
    return {
        "features": training[names].to_numpy(np.float32),
        "arm": pd.Index(ARMS).get_indexer(training["arm"]),
        "outcome": training["outcome"].to_numpy(float),
        "audience": audience.loc[rows:, names].to_numpy(np.float32),
        "codes": np.flatnonzero([feature.family == "code" for feature in catalog]),
    }
