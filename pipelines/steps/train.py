"""Fits the model to publish, one to evaluate, and those that score a table's own people."""

import shutil

import numpy as np

from liftline.models.one_model import OneModel
from liftline.models.sampling import fold_of, held_out
from liftline.pipelines.dataset import read_dataset, read_features, read_frame
from liftline.pipelines.files import replacing
from liftline.pipelines.run import Run

# More folds let each model see more rows, which matters only while rows are scarce.
FEW_ROWS = 100_000


def train(run: Run) -> None:
    data, name = read_dataset(run), run.campaign.name
    features, kept = read_features(run), read_frame(run, "sample")["kept"].to_numpy()

    def fit(rows: np.ndarray) -> OneModel:
        return OneModel().fit(features[data.rows["training_row"][rows]], data.trial.take(rows))

    with replacing(run.dir / "model") as folder:
        fit(kept).save(folder)
        shutil.copy(run.dir / "details" / "features.json", folder)
    with replacing(run.work / "models") as folder:
        fit(kept & ~held_out(data.rows["unit"], name)).save(folder / "evaluated")
        if run.campaign.sources.table and not run.campaign.sources.audience:
            folds = 5 if kept.sum() < FEW_ROWS else 3
            fold = fold_of(data.rows["unit"], name, folds)
            for left_out in range(folds):
                fit(kept & (fold != left_out)).save(folder / f"without_fold_{left_out}")
