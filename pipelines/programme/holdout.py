"""Measures each of the campaigns' outcomes against the standing holdout, from the programme's first run on.

It counts every id in the event log, whoever is in today's audience: a campaign may itself change who that is.
"""

import hashlib
import itertools
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from liftline.models.metrics.holdout import added_outcomes, contrast
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.programme import Programme
from liftline.pipelines.core.database import Connection, first_row
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import write_text
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.ingest.event_range import events_from
from liftline.pipelines.ingest.events import load_events, open_events
from liftline.pipelines.report.outcome import outcome_noun
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.store.forgotten import find_forgotten
from liftline.pipelines.store.programme import HoldoutResult, ProgrammeFolder, ProgrammeRecord
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.programme import HASH_DIGITS, in_holdout, person_hash

BUCKET_DIGITS = 2
BEFORE = timedelta(weeks=12)
# With fewer, the range would be too narrow.
LEAST_HELD_OUT_OUTCOMES = 30


@dataclass(frozen=True)
class Period:
    """From one run of the programme to the next."""

    start: datetime
    end: datetime
    settings: Programme


class Sums(BaseModel):
    contrast: list[float]
    """By bucket."""
    held_out_outcomes: int


class Stored(BaseModel):
    """state/holdout/<outcome>.json, which keeps a period after it has left the export."""

    format_version: int = 1
    periods: dict[datetime, Sums] = {}
    """By their start. The first is from before the programme."""


def measure_holdout(
    programme: ProgrammeFolder, record: ProgrammeRecord, runs: list[tuple[Run, Engine]]
) -> list[HoldoutResult]:
    """Campaigns that aim at the same events share one result."""
    if not (periods := _periods([*reversed(programme.history()), record])):
        return []
    by_outcome: dict[str, list[tuple[Run, Engine]]] = {}
    for run, engine in runs:
        if run.campaign.outcome.events:
            by_outcome.setdefault(_outcome_key(run.campaign), []).append((run, engine))
    results = []
    for key, alike in by_outcome.items():
        (run, engine), file = alike[0], programme.out / "state" / "holdout" / f"{key}.json"
        if not (closed := [period for period in periods if run.record.cutoff and period.start < run.record.cutoff]):
            continue
        before = Period(closed[0].start - BEFORE, closed[0].start, closed[0].settings)
        stored = _update(run, engine, _read(file), [before, *closed])
        if record.intent == "publish":
            write_text(file, stored.model_dump_json())
        earlier, *during = (stored.periods[period.start] for period in (before, *closed))
        total = np.sum([sums.contrast for sums in during], axis=0)
        is_enough = sum(sums.held_out_outcomes for sums in during) >= LEAST_HELD_OUT_OUTCOMES
        results.append(
            HoldoutResult(
                outcome=outcome_noun(run.record),
                campaigns=[run.campaign.name for run, _ in alike],
                since=closed[0].start,
                until=min(closed[-1].end, run.record.cutoff or closed[-1].end),
                added=added_outcomes(total, np.array(earlier.contrast)) if is_enough else None,
                plain_added=added_outcomes(total, np.zeros(len(total))) if is_enough else None,
            )
        )
    return results


def _periods(oldest_first: list[ProgrammeRecord]) -> list[Period]:
    """Up to the last record's as-of. Of a round's several runs, the first dates it and the last has its settings."""
    *earlier, current = oldest_first
    assert current.as_of
    starts: dict[str | None, tuple[datetime, Programme]] = {}
    for run in earlier:
        if run.intent == "publish" and run.as_of and str(run.round) >= max(map(str, starts), default=""):
            starts[run.round] = starts.get(run.round, (run.as_of,))[0], run.settings
    bounds = [*(each for each in starts.values() if each[0] < current.as_of), (current.as_of, current.settings)]
    pairs = itertools.pairwise(bounds)
    return [Period(start, end, settings) for (start, settings), (end, _) in pairs if settings.holdout]


def _outcome_key(campaign: Campaign) -> str:
    """Not the paths, which may change from week to week."""
    outcome = campaign.outcome
    parts = sorted((name.lower(), part.measure, part.weight) for name, part in outcome.parts.items())
    return hashlib.sha256(repr([parts, bool(outcome.weights)]).encode()).hexdigest()[:16]


def _read(file: Path) -> Stored:
    with reading_stored(file, "delete it. Weeks that have left the export are then no longer measured"):
        return Stored.model_validate_json(file.read_bytes()) if file.exists() else Stored()


def _update(run: Run, engine: Engine, stored: Stored, periods: list[Period]) -> Stored:
    """Counts again what the export still covers, so that late and corrected events count."""
    with engine.connect() as con:
        needed = events_from(periods[0].start, run.record.cutoff)
        load_events(con, run.campaign, open_events(con, run.campaign, run.home), needed)
        con.execute(f"""
            create table outcomes as from events join outcome_events using (event_type)
            where person_id is not null and event_at < {timestamp(run.record.cutoff)}""")
        find_forgotten(con, run.out, "outcomes")
        (first,) = first_row(con, "select min(event_at) from outcomes")
        covered = [
            period
            for period in periods
            if period.start not in stored.periods or (first and first.replace(tzinfo=UTC) <= period.start)
        ]
        return Stored(periods=stored.periods | {period.start: _sums(con, run.campaign, period) for period in covered})


def _sums(con: Connection, campaign: Campaign, period: Period) -> Sums:
    outcome, settings = campaign.outcome, period.settings
    total = "max(value)" if outcome.measure == "any" and not outcome.weights else "sum(weight * value)"
    rows = con.execute(f"""
        with by_part as (
            select person_id, weight, (
                case measure when 'sum' then coalesce(sum(event_value), 0) when 'count' then count(*) else 1 end
            )::decimal(19, 4) as value
            from outcomes anti join forgotten using (person_id)
            where event_at >= {timestamp(period.start)} and event_at < {timestamp(period.end)}
            group by person_id, part_id, measure, weight),
        by_person as (
            select {total} as outcome, {in_holdout(settings)} as is_held_out,
                substr({person_hash(settings)}, {HASH_DIGITS + 1}, {BUCKET_DIGITS}) as bucket
            from by_part group by person_id)
        select bucket, is_held_out, sum(outcome), count(*) from by_person group by bucket, is_held_out""").fetchall()
    totals = np.zeros((2, 16**BUCKET_DIGITS))
    for bucket, is_held_out, outcomes, _ in rows:
        totals[int(is_held_out), int(bucket, 16)] = outcomes
    return Sums(
        contrast=contrast(totals[0], totals[1], settings.holdout).tolist(),
        held_out_outcomes=sum(people for _, is_held_out, _, people in rows if is_held_out),
    )
