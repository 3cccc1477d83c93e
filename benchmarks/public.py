"""Qini on the held-out half of each public experiment: the default learner's, and each peer's paired difference.

python -m benchmarks.public run FOLDER LEARNER...
python -m benchmarks.public table FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.messy import DATA
from benchmarks.ranking import learner_named
from benchmarks.suite import Draw

VOTER_LEAKS = ["VOTER_ID", "MOVED_A", "opposite", "CAND2S", "CAND2_UND", "MESSAGE_A_REV"]
EXPERIMENTS = {
    "Hillstrom, visit": ("hillstrom", "segment", "No E-Mail", "visit", ["conversion", "spend"]),
    "Hillstrom, spend": ("hillstrom", "segment", "No E-Mail", "spend", ["conversion", "visit"]),
    "Social pressure": ("social_pressure", "treatment", " Control", "voted", ["cluster"]),
    "Voter persuasion": ("voter_persuasion", "MESSAGE_A", 0, "MOVED_AD", VOTER_LEAKS),
}


def load(file, arm_column, control, outcome_column, excluded):
    table = pd.read_csv(DATA / f"{file}.csv.gz").drop(columns=excluded)
    arms, outcome = table.pop(arm_column), table.pop(outcome_column)
    arm = pd.Index([control, *sorted(set(arms) - {control})]).get_indexer(arms)
    outcome = outcome.to_numpy(float) if outcome.dtype.kind in "if" else outcome.str.startswith("Y").to_numpy(float)
    unit = pd.factorize(table.pop("hh_id"))[0] if "hh_id" in table else np.arange(len(table))
    unseen = (np.random.default_rng(0).random(len(table)) < 0.5)[unit]
    return pd.get_dummies(table).to_numpy(np.float32), arm, outcome, unit, unseen


def run(folder: str, *learners: str) -> None:
    Path(folder).mkdir(exist_ok=True)
    for name, experiment in EXPERIMENTS.items():
        features, arm, outcome, _, unseen = load(*experiment)
        data = Draw(features[~unseen], arm[~unseen], outcome[~unseen], features[unseen], np.empty(0))
        for learner in learners:
            uplift = learner_named(learner)(data)
            np.save(Path(folder) / f"{name} - {learner}.npy", uplift)


def table(folder: str) -> None:
    """Each Qini is the mean over messages."""
    from liftline.models.core.trial import Trial
    from liftline.models.learners.regressions import fit_regression
    from liftline.models.metrics.effects import effect_scores
    from liftline.models.metrics.intervals import interval
    from liftline.models.metrics.ranking import Ranking

    for name, experiment in EXPERIMENTS.items():
        features, arm, outcome, unit, unseen = load(*experiment)
        arms, ones = tuple(map(str, np.unique(arm))), np.ones(len(arm))
        test = Trial(arms, arm, 0 * arm, unit, ones, outcome).take(unseen)
        # A model that is none of those compared takes the baseline's noise out of the effect scores.
        expected = fit_regression("xgboost", features[~unseen], outcome[~unseen], ones[~unseen], 0)(features[unseen])
        effects, found = effect_scores(test, np.tile(expected[:, None], len(arms))).values, {}
        for path in sorted(Path(folder).glob(f"{name} - *.npy")):
            by_message = [Ranking(*columns, test.unit) for columns in zip(np.load(path).T, effects.T, strict=True)]
            parts = zip(*(ranking.qini_and_influence() for ranking in by_message), strict=True)
            found[path.stem.partition(" - ")[2]] = [np.mean(part, axis=0) for part in parts]
        ours = found.pop("one_model")
        print(name, "one_model", interval(*ours, test.unit))
        for peer, (qini, influence) in found.items():
            print("   minus", peer, interval(ours[0] - qini, ours[1] - influence, test.unit))


if __name__ == "__main__":
    {"run": run, "table": table}[sys.argv[1]](*sys.argv[2:])
