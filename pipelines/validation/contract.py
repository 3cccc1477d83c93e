"""Holds the marts to their contract, row by row and as a whole."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import pandas as pd

from liftline.expectations.checks import Failure
from liftline.expectations.contract import data_contract
from liftline.expectations.marts import AUDIENCE, audience_batch, experiment_batch, experiment_suite
from liftline.expectations.suite import RowCounts, Validator, check_rows
from liftline.models.core.parts import Parts
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.frames import load_frame
from liftline.pipelines.store.counts import Counts, as_counts
from liftline.pipelines.store.folder import RunFolder

OUTCOMES_TOLD_APART = 1000


@dataclass(frozen=True)
class OutcomeSummary:
    counts: Counts
    rows: int
    nonzero: int
    distinct: int
    is_binary: bool
    size: float
    """Of a typical outcome that is not 0, with each weighted by its own size."""


def check_marts(
    engine: Engine, validator: Validator, folder: RunFolder, parts: Parts[pd.DataFrame], planned_arms: list[str]
) -> list[Failure]:
    suite = experiment_suite(planned_arms)
    failures = validator.judge_rows(suite, parts.sum(lambda rows: check_rows(suite, experiment_batch(rows))))
    audience = folder.partitions("audience")
    return failures + validator.judge_rows(AUDIENCE, engine.distribute(audience).sum(_check_ids) if audience else {})


def _check_ids(partition: RunFolder) -> RowCounts:
    ids = load_frame(partition.work / "audience.parquet", ["person_id"])["person_id"]
    return check_rows(AUDIENCE, audience_batch(ids))


def summarise_outcomes(parts: Parts[pd.DataFrame]) -> OutcomeSummary:
    counts, sums, values = parts.sum(_outcome_sums)
    return OutcomeSummary(
        counts=as_counts(counts),
        rows=sums["rows"],
        nonzero=sums["nonzero"],
        distinct=len(values),
        is_binary=not sums["amounts"],
        size=float(sums["squares"] / (sums["sizes"] or 1)),
    )


def _outcome_sums(rows: pd.DataFrame) -> tuple[dict[str, int], dict[str, Any], dict[float, int]]:
    known = rows["outcome"].dropna()
    counts = {
        "known_outcomes": len(known),
        "open_windows": int(rows["is_open"].sum()),
        "blank_outcomes": int((rows["outcome"].isna() & ~rows["is_open"]).sum()),
        "exposures_of_unknown_people": int(rows["is_unknown_person"].sum()),
        "people_in_two_arms": int(rows["in_two_arms"].sum()),
    }
    sums = {
        "rows": len(rows),
        "nonzero": int((known != 0).sum()),
        "amounts": int((~known.isin([0, 1])).sum()),
        "squares": known @ known,
        "sizes": known.abs().sum(),
    }
    return counts, sums, dict.fromkeys(known.unique()[:OUTCOMES_TOLD_APART].tolist(), 1)


def count_capped(rows: pd.DataFrame) -> int:
    return int((rows["uncapped_outcome"].abs() > rows["outcome"].abs()).sum())


def check_contract(
    validator: Validator,
    campaign: Campaign,
    outcomes: OutcomeSummary,
    log_end: datetime | None,
    needed_until: datetime,
    next_closing: str = "",
) -> list[Failure]:
    """Only the first failure, because later ones follow from it."""
    figures = {
        **outcomes.counts,
        "subject": "the sources",
        "has_event_log": log_end is not None,
        "staleness_days": max(0, (needed_until - log_end) / timedelta(days=1)) if log_end else None,
        "has_people": campaign.sources.people is not None,
        "known_people": outcomes.rows - outcomes.counts["exposures_of_unknown_people"],
        "next_closing": next_closing,
        "outcomes": outcomes.nonzero,
        "distinct_outcomes": outcomes.distinct,
    }
    return validator.validate(data_contract(campaign.max_staleness_days), pd.DataFrame([figures]))[:1]
