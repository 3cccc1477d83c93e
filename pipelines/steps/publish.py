"""Turns scores into the list, and makes it the latest unless it is held or a backfill."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from liftline.expectations.target_list import is_among
from liftline.models.allocation import NO_CONTACT, best_arm
from liftline.pipelines.dataset import read_frame
from liftline.pipelines.files import remove
from liftline.pipelines.latest import locked_latest, make_latest
from liftline.pipelines.run import Run
from liftline.pipelines.target_file import suppressed_among, write_targets
from liftline.pipelines.wording import moment


def publish(run: Run) -> None:
    record, verdict = run.record, run.details("evaluation")["verdict"]
    remove(run.dir / "targets.csv")
    record.targets, record.valid_until = 0, None
    if record.rule == "hold":
        record.status, record.reason = "held", verdict
        return

    scores = pq.ParquetFile(run.dir / "scores.parquet").read().to_pandas()
    suppressed = suppressed_among(scores["person_id"], read_frame(run, "raw/suppressed")["person_id"].astype(str))
    targets = _choose(run, scores, suppressed)
    if targets.empty:
        record.status = "held"
        record.reason = f"{verdict} But everybody in the audience is suppressed or not expected to gain."
        return
    write_targets(targets, run.dir, scores["person_id"], suppressed, record.arms[1:])

    assert record.as_of
    record.targets = len(targets)
    record.valid_until = record.as_of + timedelta(days=run.campaign.publish.valid_days)
    with locked_latest(run.out) as live:
        if live and live.as_of and record.as_of < live.as_of:
            record.status = "backfill"
            record.reason = f"{verdict} The latest list is newer, as of {moment(live.as_of)}, and stays."
        else:
            record.status, record.reason = "published", verdict
            make_latest(run)


def _choose(run: Run, scores: pd.DataFrame, suppressed: pd.Series) -> pd.DataFrame:
    record, arms = run.record, run.record.arms[1:]
    uplift = scores["uplift"].to_numpy().reshape(-1, len(arms))
    everyone = np.full(len(uplift), arms.index(str(record.best_arm)))
    chosen = everyone if record.rule == "everyone" else best_arm(uplift)
    person = np.flatnonzero(chosen != NO_CONTACT)
    picked = scores.iloc[person * len(arms) + chosen[person]]
    targets = picked[~is_among(picked["person_id"], suppressed)].sort_values(
        ["uplift", "person_id"], ascending=[False, True]
    )
    record.counts["suppressed"] = len(picked) - len(targets)
    assert record.as_of
    return targets[["person_id", "arm", "uplift"]].assign(
        rank=np.arange(1, len(targets) + 1),
        wave=record.as_of.astimezone(run.campaign.timezone).date().isoformat(),
        reason="model",
    )
