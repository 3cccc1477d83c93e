"""Scores the audience in batches, once per arm."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from liftline.models.learners.base import uplift_of
from liftline.models.learners.storage import load_learner
from liftline.models.trial import CONTROL
from liftline.pipelines.dataset import as_matrix, read_catalog
from liftline.pipelines.files import replacing
from liftline.pipelines.learning import fold_models, predict_by_fold
from liftline.pipelines.run import Run

BATCH_ROWS = 100_000
SCHEMA = pa.schema({"person_id": pa.string(), "arm": pa.string(), "uplift": pa.float64(), "baseline": pa.float64()})


def score(run: Run) -> None:
    catalog, arms = read_catalog(run), run.record.arms[1:]
    # A table's own people are each scored by the model that did not see them.
    models = fold_models(run) if run.campaign.sources.scores_own_rows else [load_learner(run.dir / "model")]
    audience = pq.ParquetFile(run.work / "audience.parquet")

    with replacing(run.dir / "scores.parquet") as scratch, pq.ParquetWriter(scratch, SCHEMA) as scores:
        for batch in audience.iter_batches(BATCH_ROWS):
            predicted = predict_by_fold(run, models, batch["unit"].to_pandas(), as_matrix(batch, catalog))
            uplift = uplift_of(predicted)
            person, arm = np.indices(uplift.shape).reshape(2, -1)
            columns = [
                batch["person_id"].take(person),
                pa.array(arms).take(arm),
                uplift.ravel(),
                predicted[person, CONTROL],
            ]
            scores.write_table(pa.table(columns, schema=SCHEMA))
    run.record.counts["audience"] = audience.metadata.num_rows
