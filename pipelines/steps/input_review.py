"""Looks for a damaged export of events or people, for the validate step."""

from collections.abc import Iterator

import pandas as pd
import pyarrow.parquet as pq

from liftline.models.core.parts import Parts
from liftline.pipelines.core.catalog import is_named
from liftline.pipelines.steps.doubts import last_details, last_published
from liftline.pipelines.store.anomalies import Anomaly
from liftline.pipelines.store.dataset import read_catalog
from liftline.pipelines.store.record import Wave
from liftline.pipelines.store.run import Run
from liftline.pipelines.validation.event_anomalies import EventLog, EventTerms, review_events
from liftline.pipelines.validation.people_anomalies import review_identical_rows, review_size, review_unknown_people


def review_inputs(run: Run, rows: Parts[pd.DataFrame], waves: list[Wave]) -> list[Anomaly]:
    """Also keeps the profile of the events, for the next run to compare with."""
    by_wave = pd.concat(rows.collect(_sum_by_wave)).groupby("wave")
    sums = by_wave.agg({"first": "min", "last": "max", "last_closed": "max", "people": "sum", "unknown": "sum"})
    used = sums.loc[[wave.wave for wave in waves if wave.used]]
    return [*(_review_events(run, used) if run.campaign.sources.events else ()), *_review_people(run, sums)]


def _sum_by_wave(rows: pd.DataFrame) -> pd.DataFrame:
    by_wave = rows[["wave", "exposed_at", "is_unknown_person"]].assign(closed=rows["exposed_at"].mask(rows["is_open"]))
    return by_wave.groupby("wave", as_index=False).agg(
        first=("exposed_at", "min"),
        last=("exposed_at", "max"),
        last_closed=("closed", "max"),
        people=("is_unknown_person", "size"),
        unknown=("is_unknown_person", "sum"),
    )


def _review_events(run: Run, waves: pd.DataFrame) -> list[Anomaly]:
    log, stored = EventLog(run.work, _event_terms(run, waves)), last_details(run, "event_days")
    run.folder.write_details("event_days", log.to_store())
    excluded = [name for name in stored if is_named(name, run.campaign.features.exclude) and name not in log.types]
    return review_events(log, stored, excluded)


def _event_terms(run: Run, waves: pd.DataFrame) -> EventTerms:
    campaign, outcome, raw = run.campaign, run.campaign.outcome, run.work / "raw"
    assert run.record.cutoff
    measures = pd.read_parquet(raw / "outcome_events.parquet").set_index("event_type")["measure"].sort_index()
    logged = set(pd.read_parquet(raw / "event_types.parquet")["event_type"])
    features = [each for each in read_catalog(run.folder) if each.family == "behaviour" and each.origin in logged]
    opens, closed = pd.Timedelta(days=outcome.delay_days), waves.dropna(subset="last_closed")
    windows = zip(closed["first"] + opens, closed["last_closed"] + outcome.closes_after, strict=True)
    return EventTerms(
        zone=campaign.timezone,
        cutoff=run.record.cutoff,
        first_send=waves["first"].min(),
        windows=dict(zip(closed.index, windows, strict=True)) if outcome.events else {},
        outcomes=list(measures.index),
        features=[each.origin for each in features],
        amounts=[*measures.index[measures == "sum"], *(each.origin for each in features if "value" in each.measure)],
        vouched_for=[each.event.lower() for each in campaign.sources.events if each.event and each.complete_until],
    )


def _review_people(run: Run, waves: pd.DataFrame) -> Iterator[Anomaly]:
    sources, last = run.campaign.sources, last_published(run)
    files = (partition.work / "audience.parquet" for partition in run.folder.partitions("audience"))
    people = sum(pq.read_metadata(file).num_rows for file in files)
    converts, converts_before = (
        (details or {}).get("left_out", 0)
        for details in (run.folder.details("converts"), last_details(run, "converts"))
    )
    before = last.counts.get("audience") if last else None
    yield from review_size(sources.audience_name, people, before, converts - converts_before)
    if sources.people and not converts:
        # A few stray sends after the newest wave must not stand in for it.
        newest = waves[waves["people"] >= waves["people"].max() / 20].sort_values("last").iloc[-1]
        yield from review_unknown_people(str(newest.name), int(newest["people"]), int(newest["unknown"]))
    for source, times in (run.folder.details("identical_rows") or {}).items():
        yield from review_identical_rows(source, *times)
