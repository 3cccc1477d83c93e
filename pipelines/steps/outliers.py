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
        return _of_newest_wave(folder, data, adjustment)
    outliers, rest = _named(folder, data, rows), without_outcomes(trial, rows)
    note = outlier_note(outliers, np.abs(rest.outcome).max(), average_effects(rest, adjustment))
    instead = "" if verdict.rule == "hold" else _instead(verdict, judge(replace(data, trial=rest)))
    return StepResult(notes=[note], doubts=[outlier_doubt(outliers, instead)] if instead else [])


def _of_newest_wave(folder: RunFolder, data: Dataset, adjustment: np.ndarray | None) -> StepResult:
    """An outcome that is lost among all the waves may still decide the result that is reported for the last."""
    is_newest = (data.rows["period"] == data.rows["period"].max()).to_numpy()
    if is_newest.all():
        return StepResult()
    adjustment = None if adjustment is None else adjustment[is_newest]
    if not len(rows := decisive_rows(newest := data.trial.take(is_newest), adjustment)):
        return StepResult()
    rest, places = without_outcomes(newest, rows), np.flatnonzero(is_newest)[rows]
    result = f"the result of {data.rows['wave'].iloc[places[0]]}"
    effects = average_effects(rest, adjustment)
    note = outlier_note(_named(folder, data, places), np.abs(rest.outcome).max(), effects, result)
    return StepResult(notes=[note])


def _named(folder: RunFolder, data: Dataset, rows: np.ndarray) -> list[Outlier]:
    trial, ids = data.trial, read_names(folder, data.rows.iloc[rows], "person_id")
    return [Outlier(id, trial.arms[trial.arm[row]], trial.outcome[row]) for id, row in zip(ids, rows, strict=True)]


def _instead(verdict: Verdict, without: Verdict) -> str:
    if without.rule == "hold":
        return "the evidence would not support sending anything"
    if verdict.rule == "everyone" and without.best_arm != verdict.best_arm:
        return f"the best message would be '{without.best_arm}'"
    return ""
