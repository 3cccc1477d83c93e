"""How often each segment's label is right: python -m benchmarks.segments [EXPERIMENTS [FIRST_SEED]]

Models are tested on an experiment as in a run, and one of all of it labels a new audience. The truth is each
person's own baseline and effect, which in some campaigns depend on a trait that the features only hint at.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.validity import in_sequence
from liftline.models.core.estimate import Interval, SegmentEvidence
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.learners import make_learner
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.segments import LABELS, segment_evidence, segments

LEARNERS = ("one_model", "two_model", "uplift_forest", "svm_upl")
AUDIENCE, WIDTH = 10_000, 8
EVERY_LABEL = dict.fromkeys(LABELS, SegmentEvidence(0, Interval(0, 0, 0)))


@dataclass(frozen=True)
class Campaign:
    people: int
    base_rate: float
    effect: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Of the features, and of a hidden trait that has a correlation of 0.7 with one of them."""


CAMPAIGNS = {
    "Modest: half gain 2.7 points on 9%": Campaign(80_000, 0.09, lambda x, trait: 0.027 * (trait > 0.05)),
    "Strong: some gain, some lose": Campaign(20_000, 0.3, lambda x, _: 0.15 * (x[:, 1] > 0.5) - 0.12 * (x[:, 1] < -1)),
    "Strong, in a hidden fifth": Campaign(20_000, 0.2, lambda x, trait: 0.2 * (trait > 0.85)),
    "Smooth in all columns": Campaign(20_000, 0.3, lambda x, _: 0.02 + 0.02 * x.sum(axis=1)),
    "Small and weak": Campaign(4000, 0.2, lambda x, _: 0.01 + 0.02 * x[:, 1]),
    "No effect": Campaign(20_000, 0.2, lambda x, _: 0 * x[:, 1]),
}


def draw_people(campaign: Campaign, size: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Their features, and their chance of the outcome under each arm."""
    features = random.normal(size=(size, WIDTH)).astype(np.float32)
    trait = 0.7 * features[:, 1] + 0.714 * random.normal(size=size)
    baseline = campaign.base_rate * (0.4 + 1.2 * expit(1.5 * features[:, 0] + 0.5 * random.normal(size=size)))
    return features, np.column_stack([baseline, baseline + campaign.effect(features, trait)]).clip(0, 1)


def labels(campaign: Campaign, learner: str, seed: int) -> pd.DataFrame:
    """Each person's `true` label, the one that the model has `proposed`, and the one that is `given`."""
    random, size = np.random.default_rng(seed), campaign.people
    (features, chances), (audience, truth) = (draw_people(campaign, each, random) for each in (size, AUDIENCE))
    arm = random.integers(2, size=size)
    outcome = 1.0 * (random.random(size) < np.choose(arm, chances.T))
    trial = Trial(("none", "offer"), arm, 0 * arm, np.arange(size), np.full(size, 0.5), outcome)

    _, test = in_sequence(features, trial, AgainstNoContact.free(1), f"campaign {seed}", make_learner(learner))
    in_control = test.held_out.scores.outcomes[:, CONTROL]
    evidence = segment_evidence(test.ranking, test.predicted[:, CONTROL], in_control, 1, True)
    predicted = make_learner(learner).fit_trial(features, trial).predict_outcomes(audience)
    kinds = {"true": (truth, EVERY_LABEL), "proposed": (predicted, EVERY_LABEL), "given": (predicted, evidence)}
    return pd.DataFrame(
        {name: segments(each, each[:, CONTROL].mean(), 1, True, allowed) for name, (each, allowed) in kinds.items()}
    )


def cell(people: pd.DataFrame, label: str) -> str:
    def share_and_precision(column: str) -> str:
        has = people[column] == label
        return f"{has.mean():.0%} ({(people['true'][has] == label).mean():.0%})" if has.any() else "0%"

    return f"{share_and_precision('proposed')} to {share_and_precision('given')}"


def main(experiments: str = "2", first_seed: str = "2000") -> None:
    print(f"| Campaign | {' | '.join(LABELS[:-1])} |\n{'|---' * len(LABELS)}|")
    seeds, found = range(int(first_seed), int(first_seed) + int(experiments)), []

    def show(name: str, people: pd.DataFrame) -> None:
        print(f"| {name} | {' | '.join(cell(people, label) for label in LABELS[:-1])} |", flush=True)

    for number, (name, campaign) in enumerate(CAMPAIGNS.items()):
        runs = [labels(campaign, each, 100 * seed + number).assign(learner=each) for each in LEARNERS for seed in seeds]
        found.append(people := pd.concat(runs))
        show(name, people)
    for learner, people in pd.concat(found).groupby("learner"):
        show(f"All six, `{learner}`", people)


if __name__ == "__main__":
    main(*sys.argv[1:])
