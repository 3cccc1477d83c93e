"""Regret and calibration of uplift learners, against the truth.

python -m benchmarks.ranking run suite|generated|messy SEEDS LEARNER... >> results.jsonl
python -m benchmarks.ranking table results.jsonl

SEEDS is a number of them, or a range such as 1:3.
"""

import json
import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from benchmarks.generated import random_case
from benchmarks.messy import MESSY
from benchmarks.suite import FLAT, SUITE, Draw, draw

# The default learner was developed on lower seeds and cases.
FIRST_SEED = 100


def learner_named(name: str):
    """A function from a `Draw` to its audience's uplift. Peers and Liftline need different installs."""
    if " " in name:
        from benchmarks.peers import PEERS, with_target_encoding

        def peer(data: Draw) -> np.ndarray:
            features, audience = with_target_encoding(data)
            return PEERS[name](features, data.arm, data.outcome, audience)

        return peer
    from liftline.models.learners import make_learner

    return lambda data: make_learner(name).fit(data.features, data.arm, data.outcome).predict(data.audience)


def marks(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Each is the mean over messages."""

    def area(score: np.ndarray) -> np.ndarray:
        return np.mean(rankdata(score, axis=0) * (truth - truth.mean(axis=0)), axis=0)

    found = {"spread": predicted.std(axis=0).mean()}
    if truth.std() > 1e-3:
        centred = predicted - predicted.mean(axis=0)
        found["regret"] = np.mean(1 - area(predicted) / area(truth))
        found["slope"] = np.sum(centred * truth) / np.sum(centred**2)
    return {name: float(value) for name, value in found.items()}


def draws(cases: str, seed: int) -> Iterator[tuple[str, Draw]]:
    if cases == "messy":
        return ((name, make(name, seed)) for name, make in MESSY.items())
    named = SUITE | FLAT if cases == "suite" else {"generated": random_case(seed)}
    return ((name, draw(name, case, seed)) for name, case in named.items())


def run(cases: str, seeds: str, *learners: str) -> None:
    for seed in range(*(FIRST_SEED + int(end) for end in ["0", *seeds.split(":")][-2:])):
        for name, data in draws(cases, seed):
            for learner in learners:
                fit, started = learner_named(learner), time.process_time()
                predicted = fit(data)
                cost = {"case": name, "seed": seed, "learner": learner, "cpu": time.process_time() - started}
                print(json.dumps(cost | marks(predicted, data.uplift)), flush=True)


def table(path: str) -> None:
    results = pd.read_json(path, lines=True)
    for measure in ("regret", "slope", "spread", "cpu"):
        means = results.pivot_table(measure, "case", "learner", sort=False)
        for group, names in {"suite": SUITE, "messy cases": MESSY}.items():
            means.loc[f"mean of the {group}"] = means[means.index.isin(names)].mean()
        print(measure, means.dropna(how="all").round(4 if measure == "spread" else 3).to_string(), sep="\n", end="\n\n")


if __name__ == "__main__":
    {"run": run, "table": table}[sys.argv[1]](*sys.argv[2:])
