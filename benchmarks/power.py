"""How many people the gate needs to prove a modest campaign, and how right its figures then are.

Run as `python -m benchmarks.power proven|people|losses|coverage|cli [repetitions] [first seed]`.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.modest import BARELY_PAYS, SMALL, Modest, People, Result, measure_power, run_experiment
from benchmarks.processes import LIFTLINE
from benchmarks.validity import in_sequence
from liftline.models.core.estimate import Interval
from liftline.models.core.trial import Trial
from liftline.models.evaluation.forecast import choices_of
from liftline.models.evaluation.gate import ModelTest, Verdict, judge
from liftline.models.learners import OneModel
from liftline.models.metrics.ranking import Ranking
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.options import NO_CONTACT
from liftline.pipelines.publishing.forecast import expected_total

BY_STRENGTH = {
    "no effect": Modest(0, 0, 0),
    "weak": Modest(0.045, 0.035, 0.047),
    "borderline": Modest(0.06, 0.05, 0.062),
    "clear": Modest(0.08, 0.08, 0.082),
}


def tested(campaign: Modest, size: int, seed: int) -> tuple[People, Trial, np.ndarray, ModelTest]:
    """With the rows that judged a model."""
    people, columns = run_experiment(campaign, size, seed)
    trial, policy = Trial(*columns), replace(AgainstNoContact.free(1), contact_cost=np.array([campaign.cost]))
    return people, trial, *in_sequence(people.features, trial, policy, f"campaign {seed}")


def run(campaign: Modest, size: int, seed: int) -> Result:
    people, trial, _, test = tested(campaign, size, seed)
    return _result(people, trial, judge(test))


def _result(people: People, trial: Trial, found: Verdict) -> Result:
    z = found.targeted.z if found.targeted.error else 0
    return Result(found.rule, z, lambda: OneModel().fit_trial(people.features, trial))


def intervals_and_truth(campaign: Modest, size: int, seed: int) -> dict[str, tuple[Interval, float]]:
    """The Qini and the gain are of the folds' models. The forecasts are of the list that is published, if one is."""
    people, trial, rows, test = tested(campaign, size, seed)
    found, evaluator, uplift = judge(test), test.held_out, people.uplift[rows]
    ranking = Ranking(test.ranking.score, uplift, test.ranking.unit, weight=evaluator.weight, fold=evaluator.fold)
    figures = {"qini": (found.qini, ranking.qini().estimate)} if found.qini.high > found.qini.low else {}
    if (is_picked := evaluator.by_model(test.predicted) != NO_CONTACT).any():
        figures["gain"] = found.targeted.gain, np.mean(evaluator.weight * is_picked * (uplift - campaign.cost))
    if found.rule == "hold":
        return figures
    is_listed, truth = _result(people, trial, found).list_in(campaign)
    counts = {"model": is_listed.sum(), "not targeted": (~is_listed).sum()}
    choices = choices_of(test, found.for_everyone, 0, 0)
    return figures | {
        name: (expected_total(asdict(choices.forecast(selection)), counts, "gain"), truth)
        for name, selection in {"plain forecast": None, "forecast": found.selection}.items()
    }


def coverage(campaign: Modest, size: int, seeds: range) -> pd.DataFrame:
    """By figure: how many there were, the share that held the truth, and their mean beside the truth's."""
    rows = [
        (name, found.low <= truth <= found.high, truth < found.low, found.estimate, truth)
        for seed in seeds
        for name, (found, truth) in intervals_and_truth(campaign, size, seed).items()
    ]
    by_figure = pd.DataFrame(rows, columns=["figure", "covered", "too high", "estimate", "truth"]).groupby("figure")
    return by_figure.mean().assign(count=by_figure.size())


def through_the_cli(seed: int) -> str:
    people, (arms, arm, _, unit, _, outcome) = run_experiment(BARELY_PAYS, 80_000, seed)
    table = pd.DataFrame(people.features).add_prefix("x").assign(id=unit, arm=np.array(arms)[arm], bought=outcome)
    campaign = {
        "name": f"campaign-{seed}",
        "sources": {"table": {"path": "table.parquet", "id": "id", "arm": "arm"}},
        "experiment": {"control": "control"},
        "outcome": {"column": "bought"},
        "policy": {"value": 100, "costs": {"offer": 100 * BARELY_PAYS.cost}},
    }
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(Path(folder, "table.parquet"))
        Path(folder, "campaign.yml").write_text(json.dumps(campaign))
        subprocess.run([LIFTLINE, "run", "campaign.yml"], cwd=folder, capture_output=True)
        record = json.loads(next(Path(folder).glob("out/*/runs/*/run.json")).read_bytes())
    return f"seed {seed}: {record['status']}, {record['rule']}, p = {record['chance_by_luck']:.4f}"


def main(part: str, repetitions: str = "100", first: str = "0") -> None:
    seeds = range(int(first), int(first) + int(repetitions))
    if part in ("proven", "people", "losses"):
        measure_power(run, part, seeds)
    elif part == "coverage":
        for name, campaign in BY_STRENGTH.items():
            print(name, coverage(campaign, SMALL, seeds).round(4).to_string(), sep="\n", flush=True)
    elif part == "cli":
        for seed in seeds:
            print(through_the_cli(seed), flush=True)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
