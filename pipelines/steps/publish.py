"""Turns scores into the list, and makes it the latest unless it is held or a backfill."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from liftline.expectations.target_list import is_among
from liftline.models.allocation import NO_CONTACT, chosen_arms
from liftline.pipelines.history import is_backfill
from liftline.pipelines.latest import list_before, locked_latest, make_latest
from liftline.pipelines.record import RunRecord, Status
from liftline.pipelines.run import Run
from liftline.pipelines.target_file import read_opt_outs, suppressed_among, write_targets
from liftline.pipelines.wording import moment


def publish(run: Run) -> None:
    record, verdict = run.record, run.details("evaluation")["verdict"]
    if record.rule == "hold":
        record.status, record.reason = "held", verdict
        return

    scores = pq.ParquetFile(run.dir / "scores.parquet").read().to_pandas()
    suppressed = suppressed_among(scores["person_id"], read_opt_outs(run))
    targets = _choose(run, scores, suppressed)
    if targets.empty:
        record.status = "held"
        record.reason = f"{verdict} But everybody in the audience is suppressed or not expected to gain."
        return
    write_targets(run, targets, scores["person_id"], suppressed)

    assert record.as_of
    record.valid_until = record.as_of + timedelta(days=run.campaign.publish.valid_days)
    with locked_latest(run.out) as live:
        record.status, why = _fate(run, live)
        record.reason = f"{verdict} {why}".strip()
        if record.status == "published":
            make_latest(run, list_before(run, live))


def _fate(run: Run, live: RunRecord | None) -> tuple[Status, str]:
    record = run.record
    if record.intent == "draft":
        return "draft", "The run was asked not to publish."
    if is_backfill(record, live):
        newer = f", as of {moment(live.as_of)}" if live and live.as_of else ""
        return "backfill", f"A backfill never replaces the latest list{newer}."
    if run.campaign.publish.approval and not record.approved_by:
        return "awaiting_approval", "The list goes out once somebody approves it."
    return "published", f"Approved by {record.approved_by}." if record.approved_by else ""


def _choose(run: Run, scores: pd.DataFrame, suppressed: pd.Series) -> pd.DataFrame:
    record, arms = run.record, run.record.arms[1:]
    uplift = scores["uplift"].to_numpy().reshape(-1, len(arms))
    chosen = chosen_arms(uplift, record.arm_for_everyone)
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
