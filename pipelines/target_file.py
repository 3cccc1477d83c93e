"""Writes targets.csv, and lets it stand only if the written file passes its checks."""

import numpy as np
import pandas as pd

from liftline.expectations.suite import Validator
from liftline.expectations.target_list import CHECKED, TARGET_LIST, count_faults
from liftline.pipelines.cells import as_text, read_cells, write_cells
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.files import replacing, sha256
from liftline.pipelines.run import Run


def write_targets(
    run: Run, targets: pd.DataFrame, assignments: pd.DataFrame, suppressed: pd.Series, limits: np.ndarray
) -> None:
    folder, arms, validator = run.dir, as_text(pd.Series(run.record.messages)), Validator()
    drawn = assignments[["reason", "rank"]].assign(person_id=as_text(assignments["person_id"]))
    with replacing(folder / "targets.csv") as scratch:
        write_cells(targets, scratch)
        faults = count_faults(
            read_cells(scratch, CHECKED), drawn, as_text(suppressed), arms, limits, assignments["cost"].sum()
        )
        failures = validator.validate(TARGET_LIST, faults)
        with replacing(folder / "data_docs" / "list") as docs:
            validator.save_data_docs(docs)
        if failures:
            raise ValidationFailed(" ".join(failure.sentence for failure in failures))
    run.record.targets, run.record.targets_sha256 = len(targets), sha256(folder / "targets.csv")
