"""Scores the audience in batches, once per arm."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from liftline.models.allocation import towards_average
from liftline.models.one_model import OneModel
from liftline.models.sampling import fold_of
from liftline.models.trial import CONTROL
from liftline.pipelines.dataset import as_matrix, read_catalog
from liftline.pipelines.files import replacing
from liftline.pipelines.run import Run

BATCH_ROWS = 100_000
SCHEMA = pa.schema({"person_id": pa.string(), "arm": pa.string(), "uplift": pa.float64(), "baseline": pa.float64()})


def score(run: Run) -> None:
    catalog, arms = read_catalog(run), run.record.arms[1:]
    # A table's own people are each scored by the model that did not see them.
    folders = sorted((run.work / "models").glob("without_fold_*")) or [run.dir / "model"]
    models = [OneModel.load(folder) for folder in folders]
    audience = pq.ParquetFile(run.work / "audience.parquet")

    with replacing(run.dir / "scores.parquet") as scratch, pq.ParquetWriter(scratch, SCHEMA) as scores:
        for batch in audience.iter_batches(BATCH_ROWS):
            features = as_matrix(batch, catalog)
            fold = fold_of(batch["unit"].to_pandas(), run.campaign.name, len(models))
            predicted = np.empty((len(batch), 1 + len(arms)))
            for number in np.unique(fold):
                predicted[fold == number] = models[number].predict(features[fold == number])
            uplift = predicted[:, 1:] - predicted[:, [CONTROL]]
            if run.record.rule == "everyone":
                uplift = towards_average(uplift, np.array([run.record.effects[arm].estimate for arm in arms]))
            person, arm = np.indices(uplift.shape).reshape(2, -1)
            columns = [
                batch["person_id"].take(person),
                pa.array(arms).take(arm),
                uplift.ravel(),
                predicted[person, CONTROL],
            ]
            scores.write_table(pa.table(columns, schema=SCHEMA))
    run.record.counts["audience"] = audience.metadata.num_rows
