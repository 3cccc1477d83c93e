"""Scores the audience, and finds what drives the scores and what has drifted."""

from functools import partial

import numpy as np

from liftline.models.diagnostics.drift import stability_index
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.steps.column_review import review_features
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.dataset import read_features, read_frame
from liftline.pipelines.store.run import Run
from liftline.pipelines.training.drivers import describe_drivers
from liftline.pipelines.training.scoring import Scorer

SAMPLE_ROWS = 20_000


def score(run: Run, engine: Engine) -> StepResult:
    folder, record, partitions = run.folder, run.record, run.folder.partitions("audience")
    own_rows = run.campaign.sources.scores_own_rows
    scorer = Scorer(folder, run.campaign.name, record.arms[1:], record.kept_model, own_rows, record.order_measures)
    score_partition = partial(scorer.score, sample_every=record.counts["audience"] // SAMPLE_ROWS + 1)
    audience_sample = np.concatenate(engine.distribute(partitions).collect(score_partition))
    engine.merge_files([partition.work / "scores.parquet" for partition in partitions], folder.dir / "scores.parquet")

    by_fold, catalog = scorer.load()
    folder.write_details("drivers", describe_drivers(by_fold.models[0], audience_sample, catalog))
    rows = read_frame(folder, "valid")["training_row"]
    experiment_sample = read_features(folder, rows[:: len(rows) // SAMPLE_ROWS + 1], catalog)
    folder.write_details("drift", _drift(experiment_sample, audience_sample, catalog))
    return review_features(run, by_fold.models[0], catalog, experiment_sample, audience_sample)


def _drift(experiment_sample: np.ndarray, audience_sample: np.ndarray, catalog: list[Feature]) -> dict[str, float]:
    """Each feature's population stability index, from the experiment to the audience."""
    indices = map(stability_index, experiment_sample.T, audience_sample.T, strict=False)
    return dict(zip((feature.name for feature in catalog), indices, strict=True))
