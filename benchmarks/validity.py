"""Error rates of validation, the gate and the intervals, on simulated experiments.

Run as `python -m benchmarks.validity validation|pipeline|flaws|gate|coverage|adjusted|compare [repetitions]`.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.coupons import write_logs
from benchmarks.experiments import NAMES, Experiment, Scenario, simulate
from liftline.expectations.randomisation import randomisation
from liftline.expectations.suite import Validator
from liftline.expectations.wave_statistics import Design, wave_statistics, wave_sums
from liftline.models.core.sampling import position_of
from liftline.models.core.trial import Trial
from liftline.models.evaluation.comparison import cross_validate, fold_interval
from liftline.models.evaluation.gate import Gate, ModelTest, judge
from liftline.models.evaluation.looks import Looks, Question, sketch_of
from liftline.models.evaluation.sequential import sequential_predictions
from liftline.models.learners import Learner, OneModel, make_learner
from liftline.models.learners.propensity import estimate_propensities
from liftline.models.metrics.adjustment import adjustment_of
from liftline.models.metrics.covariate import FOLDS
from liftline.models.metrics.effects import average_effects, effect_scores
from liftline.models.metrics.ranking import Ranking
from liftline.models.simulation.shoppers import simulate_logs
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.policy import Policy
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.runner import CHECK_STEPS, run_steps, start_run

SOUND = {
    "50/50": Scenario(),
    "500 against 4,500": Scenario(shares=(0.1, 0.9)),
    "94/6 of 2,000": Scenario(people=2000, shares=(0.94, 0.06)),
    "three arms": Scenario(shares=(0.2, 0.4, 0.4)),
    "households of 3": Scenario(household=3),
    "4 waves, drawn afresh": Scenario(people=2000, waves=4),
    "4 waves, standing holdout": Scenario(people=2000, waves=4, standing=True, shares=(0.2, 0.8)),
    "logged probabilities": Scenario(logged=True),
    "logged, three arms": Scenario(logged=True, shares=(0.4, 0.3, 0.3)),
}
COVERED = SOUND | {
    "no effect": Scenario(effect=0),
    "outcome in 2%": Scenario(people=20_000, base=-4.9),
    "skewed amount": Scenario(amount=True),
}
# Each with the weeks that its first run sees, and that its log keeps. Contact is free, so that no cost helps the gate.
NO_EFFECT = {
    "50/50": (Scenario(people=130, effect=0), 20, 99),
    "10% control, outcome in 5%": (Scenario(people=150, effect=0, shares=(0.1, 0.9), base=-3.8), 26, 99),
    "three arms, standing, households": (
        Scenario(people=300, effect=0, shares=(0.3, 0.35, 0.35), standing=True, household=2),
        12,
        99,
    ),
    "50/50, the last 26 weeks": (Scenario(people=40, effect=0), 26, 26),
}


def stop_reasons(experiments) -> list[str]:
    """Why the suite stops each experiment, on its newest wave or on all together; "" if it does not."""
    figures, count = [], 0
    for count, experiment in enumerate(experiments, 1):
        rows, scenario = experiment.rows, experiment.scenario
        split = dict(zip(experiment.arms, scenario.shares, strict=True))
        design = Design(experiment.arms, [split], scenario.logged, scenario.household > 1)
        newest = (rows["wave"] == rows["wave"].max()).to_numpy()
        for name, part in {"newest": newest, "all": np.ones(len(rows), bool)}.items():
            if name == "newest" or scenario.waves > 1:
                sums = wave_sums(rows[part], experiment.features[part], design)
                figures.append(wave_statistics(f"{count} {name}", sums, NAMES, design))
    reasons = [""] * count
    for failure in Validator().validate(randomisation("simulated"), pd.DataFrame(figures)):
        reasons[int(failure.subject.split()[0]) - 1] += failure.sentence
    return reasons


def pipeline_stops(standing: bool, seed: int) -> bool:
    """The whole of `liftline check`, dbt included, on sound logs of a campaign that works."""
    logs = simulate_logs(3000, pd.Timestamp("2026-03-24"), strength=2, standing=standing, seed=seed)
    with tempfile.TemporaryDirectory() as folder:
        try:
            run_steps(start_run(write_logs(logs, Path(folder))), CHECK_STEPS)
        except ValidationFailed:
            return True
    return False


def uneven_split(seed: int) -> Experiment:
    experiment = simulate(Scenario(people=50_000, shares=(0.52, 0.48)), seed)
    return replace(experiment, scenario=replace(experiment.scenario, shares=(0.5, 0.5)))


def assigned_by_age(seed: int) -> Experiment:
    """The chance of the message runs from 45% for the youngest to 55% for the oldest."""
    experiment = simulate(Scenario(people=20_000), seed)
    chance = 0.45 + 0.1 * (experiment.features[:, 0] - 18) / 62
    experiment.rows["arm"] = np.where(np.random.default_rng([seed, 1]).random(20_000) < chance, "a", "control")
    return experiment


def changed_by_message(seed: int) -> Experiment:
    """The message adds a visit for one person in five."""
    experiment = simulate(Scenario(people=20_000), seed)
    moved = np.random.default_rng([seed, 1]).random(20_000) < 0.2
    experiment.features[:, 1] += moved & (experiment.rows["arm"] == "a").to_numpy()
    return experiment


FLAWS = {uneven_split: "Sample ratio mismatch", assigned_by_age: "'age'", changed_by_message: "'visits'"}


def in_sequence(
    features: np.ndarray, trial: Trial, policy: Policy, campaign: str, learner: Learner | None = None
) -> tuple[np.ndarray, ModelTest]:
    """The rows that judge a model, and their test, as in a run."""
    position = position_of(pd.Series(trial.unit), campaign)
    rows, predicted, learnt_from = sequential_predictions(learner or OneModel(), features, trial, position)
    return rows, Gate(trial, policy).test(rows, predicted, learnt_from=learnt_from)


def first_publication(
    scenario: Scenario, seed: int, runs: int = 52, first: int = 1, kept: int = 99, learner: Learner | None = None
) -> tuple[int | None, float]:
    """The first weekly run to pass the gate, and the error rate that was not tried.

    That is of the interim looks. They are most of the runs and spend next to nothing, so no model is fitted for them.
    """
    experiment = simulate(replace(scenario, waves=first + runs - 1, drift=0.005), seed)
    looks, untried = Looks(), 0.0
    everything, policy = experiment.trial, AgainstNoContact.free(len(experiment.arms) - 1)
    for week in range(runs):
        rows = np.flatnonzero((everything.wave < first + week) & (everything.wave >= first + week - kept))
        trial = everything.take(rows)
        standard, looks = looks.standard_for(Question("claim", f"week {week}", "settings"), sketch_of(trial, rows))
        if standard.is_interim:
            untried += standard.error_rate
            continue
        _, test = in_sequence(experiment.features[rows, :4], trial, policy, f"campaign {seed}", learner)
        if judge(test, standard).rule != "hold":
            return week + 1, untried
    return None, untried


def coverage(scenario: Scenario, repetitions: int) -> dict[str, float]:
    """How often each interval holds the population's value, for a fixed score with ties."""

    def figures(experiment: Experiment, effects: np.ndarray) -> dict:
        ranking = Ranking(-np.round(experiment.features[:, 0]), effects, experiment.trial.unit)
        half = ranking.at(0.5)
        return {
            "qini": ranking.qini(),
            "auuc": ranking.auuc(),
            "gain at half": half.gain,
            "qini at half": half.qini,
            "top decile": ranking.deciles()[0].uplift,
        }

    population = simulate(replace(scenario, people=600_000 // scenario.waves), seed=2**31)
    truth = {name: value.estimate for name, value in figures(population, population.uplift).items()}
    truth["effect"] = truth["adjusted effect"] = population.uplift.mean()
    hits = []
    for seed in range(repetitions):
        experiment = simulate(scenario, seed)
        found = figures(experiment, effect_scores(experiment.trial).values[:, 0])
        trial = experiment.trial
        found["effect"] = average_effects(trial)["a"]
        found["adjusted effect"] = average_effects(
            trial, adjustment_of(trial, experiment.features, trial.unit % FOLDS)
        )["a"]
        hits.append({name: value.low <= truth[name] <= value.high for name, value in found.items()})
    return pd.DataFrame(hits).mean().to_dict()


def adjusted_covers(effect: float, seed: int) -> bool:
    """Assignment follows age and visits, which also drive the outcome, and its chances are not logged."""
    random = np.random.default_rng([seed, 2])
    features = simulate(Scenario(people=10_000), seed).features
    pull = 0.5 * np.log1p(features[:, 1]) + 0.6 * (features[:, 0] > 50) - 0.8
    arm = (random.random(10_000) < expit(1.5 * pull)).astype(int)
    outcome = (random.random(10_000) < expit(pull - 1) + effect * arm).astype(float)
    trial = Trial(("control", "a"), arm, 0 * arm, np.arange(10_000), np.ones(10_000), outcome)
    trial = replace(
        trial,
        probability=estimate_propensities(features, trial, trial.unit % 3, features[:0], trial.unit[:0]).of_own_arm,
    )
    predicted = np.empty((10_000, 2))
    for unseen in (trial.unit % 5 == fold for fold in range(5)):
        model = make_learner("one_model").fit_trial(features[~unseen], trial.take(~unseen))
        predicted[unseen] = model.predict_outcomes(features[unseen])
    found = average_effects(trial, predicted)["a"]
    return found.low <= effect <= found.high


def compare_covers(seed: int) -> list[bool]:
    """With no effect every true Qini is 0. Whether a learner's interval, and a paired one, hold that."""
    experiment = simulate(Scenario(people=3000, effect=0), seed)
    learners = {name: make_learner(name, base="logistic") for name in ("two_model", "response")}
    trial = experiment.trial
    results = cross_validate(learners, experiment.features, trial, trial.unit % 10, np.ones(len(trial), bool))
    one, other = (result.by_fold["qini"] for result in results.values())
    return [found.low <= 0 <= found.high for found in map(fold_interval, (one, one - other))]


def main(part: str, repetitions: str = "2000") -> None:
    seeds = range(int(repetitions))
    if part == "validation":
        for name, scenario in SOUND.items():
            stopped = np.mean([bool(reason) for reason in stop_reasons(simulate(scenario, seed) for seed in seeds)])
            print(f"{name}: {stopped:.2%} stopped", flush=True)
    elif part == "pipeline":
        stopped = sum(pipeline_stops(seed % 2 == 0, seed) for seed in seeds)
        print(f"{stopped} of {len(seeds)} stopped, half of them standing holdouts")
    elif part == "flaws":
        for flaw, name in FLAWS.items():
            named = np.mean([name in reason for reason in stop_reasons(map(flaw, seeds))])
            print(f"{flaw.__name__}: {named:.1%} stopped and named", flush=True)
    elif part == "gate":
        for number, (name, (scenario, first, kept)) in enumerate(NO_EFFECT.items()):
            found = (first_publication(scenario, number * 10**6 + seed, first=first, kept=kept) for seed in seeds)
            weeks, untried = zip(*found, strict=True)
            passed = sorted(filter(None, weeks))
            print(f"{name}: {len(passed)} of {len(seeds)}, in weeks {passed}; untried {max(untried):.4%}", flush=True)
    elif part == "coverage":
        for name, scenario in COVERED.items():
            rates = coverage(scenario, len(seeds))
            print(f"{name}:", ", ".join(f"{figure} {rate:.1%}" for figure, rate in rates.items()), flush=True)
    elif part == "adjusted":
        print(f"{np.mean([adjusted_covers(0.05 * (seed % 2), seed) for seed in seeds]):.1%} covered")
    elif part == "compare":
        print("one learner {:.1%}, paired {:.1%} covered".format(*np.mean([compare_covers(seed) for seed in seeds], 0)))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
