"""The list's own checks, on the file as it was written."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from liftline.expectations.suite import Check, Suite

FAULTS = {
    "missing_rows": "rows lost or added in writing",
    "repeated_people": "people listed twice",
    "unknown_people": "people who are not in the audience",
    "suppressed_people": "suppressed people",
    "untested_arms": "rows with control or an untested arm",
    "unusable_scores": "rows whose uplift is not a number",
    "misplaced_ranks": "ranks that do not follow the uplift",
}


def _none_of(column: str, fault: str) -> Check:
    return Check(
        column,
        f"The list has no {fault}.",
        lambda row: f"The list was not published, because it has {fault}: {getattr(row, column):,}.",
        high=0,
    )


TARGET_LIST = Suite("target_list", [_none_of(column, fault) for column, fault in FAULTS.items()])


def is_among(ids: pd.Series, others: pd.Series) -> np.ndarray:
    # Series.isin takes seconds on a few hundred thousand Arrow strings.
    return pd.Index(others).unique().get_indexer(ids) >= 0


def count_faults(
    written: pd.DataFrame,
    expected_rows: int,
    audience: pd.Series,
    suppressed: pd.Series,
    arms: Collection[str],
) -> pd.DataFrame:
    people, uplift = written["person_id"], pd.to_numeric(written["uplift"], errors="coerce")
    misplaced = (written["rank"].astype(int) != np.arange(1, len(written) + 1)) | (uplift.diff() > 0)
    counts = {
        "subject": "targets.csv",
        "missing_rows": abs(len(written) - expected_rows),
        "repeated_people": people.duplicated().sum(),
        "unknown_people": (~is_among(people, audience)).sum(),
        "suppressed_people": is_among(people, suppressed).sum(),
        "untested_arms": (~written["arm"].isin(arms)).sum(),
        "unusable_scores": (~np.isfinite(uplift)).sum(),
        "misplaced_ranks": misplaced.sum(),
    }
    return pd.DataFrame([counts])
