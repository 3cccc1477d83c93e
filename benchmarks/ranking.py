"""Regret and calibration of uplift learners, against the truth.

python -m benchmarks.ranking run suite|generated SEEDS LEARNER... >> results.jsonl
python -m benchmarks.ranking table results.jsonl
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from benchmarks.generated import random_case
from benchmarks.suite import FLAT, SUITE, draw

# The default learner was developed on lower seeds and cases.
FIRST_SEED = 100


def learner_named(name: str):
    """A function from features, arm, outcome and audience to uplift. Peers and Liftline need different installs."""
    if " " in name:
        from benchmarks.peers import PEERS

        return PEERS[name]
    from liftline.models.learners import make_learner

    return lambda features, arm, outcome, audience: make_learner(name).fit(features, arm, outcome).predict(audience)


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


def run(cases: str, seeds: str, *learners: str) -> None:
    for seed in range(FIRST_SEED, FIRST_SEED + int(seeds)):
        for name, case in (SUITE | FLAT if cases == "suite" else {"generated": random_case(seed)}).items():
            data = draw(name, case, seed)
            for learner in learners:
                fit, started = learner_named(learner), time.process_time()
                predicted = fit(data.features, data.arm, data.outcome, data.audience)
                cost = {"case": name, "seed": seed, "learner": learner, "cpu": time.process_time() - started}
                print(json.dumps(cost | marks(predicted, data.uplift)), flush=True)


def table(path: str) -> None:
    results = pd.read_json(path, lines=True)
    for measure in ("regret", "slope", "spread", "cpu"):
        means = results.pivot_table(measure, "case", "learner", sort=False)
        means.loc["mean of the suite"] = means[means.index.isin(SUITE)].mean()
        print(measure, means.round(4 if measure == "spread" else 3).to_string(), sep="\n", end="\n\n")


if __name__ == "__main__":
    {"run": run, "table": table}[sys.argv[1]](*sys.argv[2:])
