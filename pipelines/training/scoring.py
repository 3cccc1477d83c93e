"""Scores a partition of the audience in batches, once per arm."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from liftline.models.core.trial import CONTROL
from liftline.models.learners.storage import load_learner
from liftline.models.metrics.effects import uplift_of
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.core.files import replacing
from liftline.pipelines.store.dataset import as_matrix, batch_rows, read_catalog
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.scores import as_order_columns, order_columns
from liftline.pipelines.training.learning import FoldModels, fold_folders, fold_models, stored_model
from liftline.pipelines.training.orders import load_order_models

SCHEMA = pa.schema({"person_id": pa.string(), "arm": pa.string(), "uplift": pa.float64(), "baseline": pa.float64()})


@dataclass(frozen=True)
class Scorer:
    """Says which models score the audience. It is sent to the workers, and each loads them for itself."""

    folder: RunFolder
    salt: str
    messages: list[str]
    """The arms other than control."""
    kept_model: str | None
    scores_own_rows: bool
    """If so, each person is scored by the model that did not see them."""
    order_measures: list[str]

    def load(self) -> tuple[FoldModels, list[Feature]]:
        if self.kept_model:
            model, catalog = stored_model(self.folder.out, self.kept_model)
            return FoldModels([model], self.salt), catalog
        if self.scores_own_rows:
            return fold_models(self.folder, self.salt), read_catalog(self.folder)
        return FoldModels([load_learner(self.folder.dir / "model")], self.salt), read_catalog(self.folder)

    def _model_folders(self) -> list[Path]:
        if self.kept_model:
            return [self.folder.out / "state" / "models" / self.kept_model]
        return fold_folders(self.folder) if self.scores_own_rows else [self.folder.dir / "model"]

    def score(self, partition: RunFolder, sample_every: int) -> np.ndarray:
        """Writes the partition's scores.parquet, and returns the features of one person in `sample_every`."""
        models, catalog = self.load()
        order_models = load_order_models(self._model_folders(), self.order_measures, 1 + len(self.messages), self.salt)
        schema = pa.schema([*SCHEMA, *((column, pa.float64()) for column in order_columns(self.order_measures))])
        audience, sample = pq.ParquetFile(partition.work / "audience.parquet", pre_buffer=False), []
        with (
            replacing(partition.work / "scores.parquet") as scratch,
            pq.ParquetWriter(scratch, schema, use_dictionary=["arm"]) as scores,
        ):
            for batch in audience.iter_batches(batch_rows(catalog)):
                features = as_matrix(batch, catalog)
                sample.append(features[::sample_every].copy())
                predicted = models.predict_outcomes(units := batch["unit"].to_pandas(), features)
                table = self._as_table(batch["person_id"], predicted)
                for name, values in as_order_columns(
                    order_models.predict(units, features), self.order_measures
                ).items():
                    table = table.append_column(name, pa.array(values))
                scores.write_table(table)
        return np.concatenate(sample)

    def _as_table(self, person_ids: pa.Array, predicted: np.ndarray) -> pa.Table:
        uplift = uplift_of(predicted)
        person, message = np.indices(uplift.shape).reshape(2, -1)
        arms = pa.array(self.messages).take(message)
        return pa.table([person_ids.take(person), arms, uplift.ravel(), predicted[person, CONTROL]], schema=SCHEMA)
