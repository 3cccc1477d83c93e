"""Fits the model to publish, those that judge folds in sequence, and those that score rows of the experiment itself."""

import shutil
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from liftline.models.core.sampling import HELD_OUT_FROM, fold_of
from liftline.models.core.trial import Trial
from liftline.models.evaluation.comparison import clear_winner, cross_validate
from liftline.models.evaluation.evaluator import NothingToCompare
from liftline.models.evaluation.sequential import fold_starts
from liftline.models.learners import LEARNERS, Learner
from liftline.models.learners.parallel import parallel_map
from liftline.models.learners.storage import save_learner
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.log import log
from liftline.pipelines.errors import InputError
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.dataset import (
    Dataset,
    read_catalog,
    read_dataset,
    read_features,
    read_names,
    rows_to_compare_on,
)
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.run import Run
from liftline.pipelines.training.claims import find_precedents
from liftline.pipelines.training.fading import faded, find_fades, last_move, since
from liftline.pipelines.training.learning import PUBLISHED, UP_TO, WITHOUT_FOLD, usable_learners
from liftline.pipelines.training.orders import fit_order_models, save_order_models
from liftline.pipelines.training.proposing import error_to_aim_by
from liftline.pipelines.training.samples import Sample, read_kept, read_sample
from liftline.pipelines.validation.moved_effect import review_move

# More folds let each model see more rows, which matters only while rows are scarce.
FEW_ROWS = 100_000
CHOOSING_FOLDS = 5


@dataclass(frozen=True, kw_only=True)
class TrainResult(StepResult):
    learner: str
    fades: dict[str, float]
    effect_moved_in: str | None
    uplift_error: float | None


def train(run: Run, engine: Engine) -> TrainResult:
    data, kept = read_dataset(run.folder, run.record.arms), read_kept(run.folder)
    name, learner = _choose_learner(run, data, kept)
    rows_by_model, sample = _rows_by_model(run, data, kept), read_sample(run.folder, data, kept)

    fades, doubts = {}, list[str]()
    if run.campaign.model.fade:
        remembered = find_precedents(run.folder, run.campaign, run.record.arms).fades
        fades = find_fades(data, sample, kept & ~data.held_out, remembered, run.record.sign)
        if (moved_in := last_move(fades)) and moved_in not in remembered:
            doubts = review_move(moved_in, run.folder.details("event_days") or {}, run.campaign.outcome.events)

    trial = faded(data, fades)
    order_models = _fit_order_models(run.record.order_measures, sample, trial, rows_by_model)
    _save_models(run.folder, _fit_models(learner, sample, trial, rows_by_model), order_models)
    error = error_to_aim_by(run.record, data.trial.take(since(data, last_move(fades))))
    return TrainResult(learner=name, fades=fades, effect_moved_in=last_move(fades), uplift_error=error, doubts=doubts)


def _choose_learner(run: Run, data: Dataset, kept: np.ndarray) -> tuple[str, Learner]:
    settings = run.campaign.model
    names = list(LEARNERS) if settings.learner == "auto" else [settings.learner]
    learners = usable_learners(names, settings, read_catalog(run.folder), run.record.binary_outcome)
    if not learners:
        raise InputError(
            f"model.learner '{settings.learner}' needs a yes/no outcome, and this one is an amount. Choose one_model, "
            "or uplift_forest with the divergence euclidean."
        )
    name = _best_by_cross_validation(run, data, kept, learners) if settings.learner == "auto" else settings.learner
    return name, learners[name]


def _best_by_cross_validation(run: Run, data: Dataset, kept: np.ndarray, learners: dict[str, Learner]) -> str:
    """The held-out rows play no part, so the choice cannot bias what is measured on them."""
    rows = rows_to_compare_on(data, kept, bool(run.record.counts.get("rows_beyond_memory")))
    rows = rows & ~data.held_out
    try:
        results = cross_validate(
            learners,
            read_features(run.folder, data.rows["training_row"][rows]),
            data.trial.take(rows),
            fold_of(read_names(run.folder, data.rows[rows]), run.campaign.name, CHOOSING_FOLDS),
            kept[rows],
            run.record.sign,
            lambda name: log.info("      trying %s", name),
        )
    except NothingToCompare:
        return next(iter(learners))
    return clear_winner(results)


def _rows_by_model(run: Run, data: Dataset, kept: np.ndarray) -> dict[str, np.ndarray]:
    """The rows that each model learns from."""
    # The rows that chose a learner cannot also judge it.
    earliest = HELD_OUT_FROM if run.campaign.model.learner == "auto" else 0
    starts = fold_starts(data.trial.take(kept), data.position[kept], earliest)
    rows = {PUBLISHED: kept} | {f"{UP_TO}{start}": kept & (data.position < start) for start in reversed(starts)}
    if run.campaign.sources.scores_own_rows or not run.campaign.experiment.randomised:
        folds = 5 if kept.sum() < FEW_ROWS else 3
        fold = fold_of(read_names(run.folder, data.rows), run.campaign.name, folds)
        rows |= {f"{WITHOUT_FOLD}{left_out}": kept & (fold != left_out) for left_out in range(folds)}
    return rows


def _fit_models(
    learner: Learner, sample: Sample, trial: Trial, rows_by_model: dict[str, np.ndarray]
) -> dict[str, Learner]:
    def fit(rows: np.ndarray) -> Learner:
        return clone(learner).fit_trial(sample.features_of(rows), trial.take(rows))

    return dict(zip(rows_by_model, parallel_map(fit, rows_by_model.values()), strict=True))


def _fit_order_models(
    measures: list[str], sample: Sample, trial: Trial, rows_by_model: dict[str, np.ndarray]
) -> dict[str, dict[str, Learner]]:
    def fit(rows: np.ndarray) -> dict[str, Learner]:
        return fit_order_models(sample.features_of(rows), trial.take(rows), measures) if measures else {}

    return dict(zip(rows_by_model, parallel_map(fit, rows_by_model.values()), strict=True))


def _save_models(folder: RunFolder, models: dict[str, Learner], order_models: dict[str, dict[str, Learner]]) -> None:
    with replacing(folder.dir / "model") as scratch:
        save_learner(models[PUBLISHED], scratch)
        save_order_models(order_models[PUBLISHED], scratch)
        shutil.copy(folder.dir / "details" / "features.json", scratch)
    with replacing(folder.work / "models") as scratch:
        for name in models.keys() - {PUBLISHED}:
            save_learner(models[name], scratch / name)
            save_order_models(order_models[name], scratch / name)
    folder.write_details("weights", getattr(models[PUBLISHED], "weights_", np.empty(0)).tolist())
