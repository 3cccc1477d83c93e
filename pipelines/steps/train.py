"""Fits the model to publish, one to evaluate, and those that score rows of the experiment itself."""

import shutil
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from liftline.models.change import Change, find_change
from liftline.models.comparison import clear_winner, cross_validate
from liftline.models.gate import NothingToCompare
from liftline.models.learners import LEARNERS, Learner
from liftline.models.learners.storage import save_learner
from liftline.models.parallel import side_by_side
from liftline.models.sampling import fold_of, held_out
from liftline.models.trial import Trial
from liftline.pipelines.dataset import Dataset, read_dataset, read_features, read_frame
from liftline.pipelines.errors import InputError
from liftline.pipelines.files import replacing
from liftline.pipelines.learning import usable_learners
from liftline.pipelines.run import Run
from liftline.pipelines.runner import log

# More folds let each model see more rows, which matters only while rows are scarce.
FEW_ROWS = 100_000
CHOOSING_FOLDS = 5


def train(run: Run) -> None:
    data, campaign = read_dataset(run), run.campaign
    features, kept = read_features(run), read_frame(run, "sample")["kept"].to_numpy()
    place, seen = data.rows["training_row"].to_numpy(), ~held_out(data.rows["unit"], campaign.name)
    name = campaign.model.learner
    tried = seen & data.rows["comparable"].to_numpy()
    run.record.learner = _choose(run, features[place[tried]], data, tried, kept) if name == "auto" else name
    learner = usable_learners(run, [run.record.learner]).get(run.record.learner)
    if learner is None:
        raise InputError(
            f"model.learner '{name}' needs a yes/no outcome, and this one is an amount. Choose one_model, or "
            "uplift_forest with the divergence euclidean."
        )

    samples = {"published": kept, "evaluated": kept & seen}
    if campaign.sources.scores_own_rows or not campaign.experiment.randomised:
        folds = 5 if kept.sum() < FEW_ROWS else 3
        fold = fold_of(data.rows["unit"], campaign.name, folds)
        samples |= {f"without_fold_{left_out}": kept & (fold != left_out) for left_out in range(folds)}

    def fit(rows: np.ndarray) -> Learner:
        return clone(learner).fit_trial(features[place[rows]], trial.take(rows))

    trial, period, since = data.trial, data.rows["period"].to_numpy(), data.rows["period"].min()
    run.record.effect_moved_in = None
    models = dict(zip(samples, side_by_side(fit, samples.values()), strict=True))
    if campaign.model.fade and period.max() > since:
        # The held-out rows play no part, so they can still judge what is learnt after a change.
        while change := _change(models["evaluated"], features, data, trial, samples["evaluated"] & (period >= since)):
            since, fade = change.period, np.where(period < change.period, change.fade, 1)
            trial = replace(trial, fade=fade if trial.fade is None else fade * trial.fade)
            run.record.effect_moved_in = data.rows["wave"][period == since].iloc[0]
            (models["evaluated"],) = side_by_side(fit, [samples["evaluated"]])
    if run.record.effect_moved_in:
        del samples["evaluated"]
        models |= zip(samples, side_by_side(fit, samples.values()), strict=True)
    published = models.pop("published")
    with replacing(run.dir / "model") as folder:
        save_learner(published, folder)
        shutil.copy(run.dir / "details" / "features.json", folder)
    with replacing(run.work / "models") as folder:
        for purpose, model in models.items():
            save_learner(model, folder / purpose)
    run.write_details("weights", getattr(published, "weights_", np.empty(0)).tolist())


def _change(model: Learner, features: np.ndarray, data: Dataset, trial: Trial, rows: np.ndarray) -> Change | None:
    seen = features[data.rows["training_row"][rows]]
    return find_change(seen, trial.take(rows), data.rows["period"].to_numpy()[rows], model.predict_outcomes(seen))


def _choose(run: Run, features: np.ndarray, data: Dataset, seen: np.ndarray, kept: np.ndarray) -> str:
    """The held-out rows play no part, so the choice cannot flatter what is measured on them."""
    fold = fold_of(data.rows["unit"][seen], run.campaign.name, CHOOSING_FOLDS)
    learners, trial = usable_learners(run, LEARNERS), data.trial.take(seen)
    try:
        return clear_winner(cross_validate(learners, features, trial, fold, kept[seen], run.record.sign, _announce))
    except NothingToCompare:
        return next(iter(learners))


def _announce(learner: str) -> None:
    log.info("      trying %s", learner)
