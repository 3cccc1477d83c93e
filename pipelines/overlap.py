"""For logs where assignment was not random: estimates each row's probability, and checks the overlap."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from liftline.expectations.randomisation import OVERLAP
from liftline.expectations.suite import Validator
from liftline.models.balance import standardised_differences
from liftline.models.propensity import estimate_chances
from liftline.models.sampling import fold_of
from liftline.pipelines.dataset import as_trial, read_catalog, read_features
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.files import replacing
from liftline.pipelines.run import Run
from liftline.pipelines.wording import listing

FOLDS = 3


def with_estimated_probabilities(run: Run, validator: Validator, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that could have got any arm of their wave."""
    features, trial = read_features(run)[rows["training_row"]], as_trial(run, rows)
    probability, overlaps = estimate_chances(features, trial, fold_of(rows["unit"], run.campaign.name, FOLDS))
    run.record.counts["rows_without_overlap"] = int((~overlaps).sum())

    catalog, gaps = read_catalog(run), np.abs(standardised_differences(trial, features))
    suspects = listing(catalog[place].name for place in np.argsort(-gaps)[:3] if gaps[place] >= gaps.max() / 2)
    facts = {"subject": "all waves", "share_without_overlap": 1 - overlaps.mean(), "suspects": suspects}
    for failure in validator.validate(OVERLAP, pd.DataFrame([facts])):
        raise ValidationFailed(failure.sentence)

    training = pq.ParquetFile(run.dir / "training.parquet").read()
    column = training["probability"].to_numpy().copy()
    column[rows["training_row"]] = probability
    with replacing(run.dir / "training.parquet") as scratch:
        pq.write_table(
            training.set_column(training.column_names.index("probability"), "probability", pa.array(column)), scratch
        )
    return rows.assign(probability=probability)[overlaps]
