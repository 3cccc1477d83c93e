"""For the evaluate step: names the outcomes that decide a result, and holds a list that rests on them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from liftline.models.diagnostics.outliers import decisive_rows, without_outcomes
from liftline.models.evaluation.gate import Verdict
from liftline.models.metrics.effects import average_effects
from liftline.pipelines.report.outliers import Outlier, outlier_doubt, outlier_note
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.dataset import Dataset, read_names
from liftline.pipelines.store.folder import RunFolder


def review_outliers(
    folder: RunFolder,
    data: Dataset,
    adjustment: np.ndarray | None,
    verdict: Verdict,
    judge: Callable[[Dataset], Verdict],
) -> StepResult:
    """`judge` gave `verdict` on `data`, and is asked again without the outliers."""
    trial = data.trial
    if not len(rows := decisive_rows(trial, adjustment)):
        return StepResult()
    ids = read_names(folder, data.rows.iloc[rows], "person_id")
    outliers = [Outlier(id, trial.arms[trial.arm[row]], trial.outcome[row]) for id, row in zip(ids, rows, strict=True)]
    rest = without_outcomes(trial, rows)
    note = outlier_note(outliers, np.abs(rest.outcome).max(), average_effects(rest, adjustment))
    instead = "" if verdict.rule == "hold" else _instead(verdict, judge(replace(data, trial=rest)))
    return StepResult(notes=[note], doubts=[outlier_doubt(outliers, instead)] if instead else [])


def _instead(verdict: Verdict, without: Verdict) -> str:
    if without.rule == "hold":
        return "the evidence would not support sending anything"
    if verdict.rule == "everyone" and without.best_arm != verdict.best_arm:
        return f"the best message would be '{without.best_arm}'"
    return ""
