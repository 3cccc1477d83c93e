"""The list's own checks, on the file as it was written."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from liftline.expectations.suite import Check, Suite
from liftline.models.ids import is_among, places_in

CHECKED = ("person_id", "arm", "uplift", "rank")
FAULTS = {
    "missing_rows": "rows lost or added in writing",
    "repeated_people": "people listed twice",
    "unknown_people": "people who are not in the audience, or not eligible",
    "suppressed_people": "suppressed people",
    "held_out_people": "people who are held out",
    "limits_exceeded": "limits exceeded, of budget, size and caps",
    "untested_arms": "rows with control or an untested arm",
    "unusable_scores": "rows whose uplift is not a number",
    "misplaced_ranks": "ranks out of order",
}


def _none_of(column: str, fault: str) -> Check:
    return Check(
        column,
        f"The list has no {fault}.",
        lambda row: f"The list was not published, because it has {fault}: {getattr(row, column):,}.",
        high=0,
    )


TARGET_LIST = Suite("target_list", [_none_of(column, fault) for column, fault in FAULTS.items()])


def count_faults(
    written: pd.DataFrame,
    drawn: pd.DataFrame,
    suppressed: pd.Series,
    arms: Collection[str],
    limits: np.ndarray,
    spend: float,
) -> pd.DataFrame:
    """`drawn` has each eligible person's person_id, reason and rank. `limits` are a `Policy`'s."""
    people, uplift = written["person_id"], written["uplift"]
    misplaced = written["rank"].astype("int64[pyarrow]").to_numpy() != np.arange(1, len(written) + 1)
    usage = np.array([spend, len(written), *((written["arm"] == arm).sum() for arm in arms)])
    place = places_in(people, drawn["person_id"])
    times = np.bincount(place[place >= 0], minlength=len(drawn))
    counts = {
        "subject": "targets.csv",
        "missing_rows": abs(len(written) - drawn["rank"].count()),
        "repeated_people": (times - 1).clip(0).sum(),
        "unknown_people": (place < 0).sum(),
        "suppressed_people": is_among(people, suppressed).sum(),
        "held_out_people": times[drawn["reason"] == "holdout"].sum(),
        "limits_exceeded": (usage > limits * (1 + 1e-9)).sum(),
        "untested_arms": (~written["arm"].isin(arms)).sum(),
        "unusable_scores": (~uplift.str.fullmatch(r"-?\d+(\.\d+)?(e[+-]\d+)?")).sum(),
        "misplaced_ranks": misplaced.sum(),
    }
    return pd.DataFrame([counts])
