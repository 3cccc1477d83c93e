"""Reads every source into the raw tables, which are the same for both forms of the campaign file."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import Connection, first_row, write_parquet
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.extras import require_sequence_extra
from liftline.pipelines.core.files import replacing
from liftline.pipelines.ingest.always import create_always_periods, doubt_unknown_ids, write_always
from liftline.pipelines.ingest.cutoff import Cutoff, find_cutoff
from liftline.pipelines.ingest.design_sample import write_samples
from liftline.pipelines.ingest.earlier_events import write_earlier_events
from liftline.pipelines.ingest.event_profile import count_converts_left_out, write_event_profile
from liftline.pipelines.ingest.event_range import events_for_run
from liftline.pipelines.ingest.events import (
    any_has_dates_only,
    create_event_types,
    load_events,
    open_events,
    write_events,
)
from liftline.pipelines.ingest.kept_columns import write_pending_record
from liftline.pipelines.ingest.ledger import load_ledger
from liftline.pipelines.ingest.matching import count_unknown_ids
from liftline.pipelines.ingest.orders import NO_ORDERS, first_outcome_event, measures_to_read, orders_query
from liftline.pipelines.ingest.population import Population, load_population, open_population
from liftline.pipelines.ingest.raw import create_settings, leave_out_forgotten, write_raw_tables
from liftline.pipelines.ingest.surveys import load_answers
from liftline.pipelines.ingest.votes import load_votes
from liftline.pipelines.readers.loading import OpenSource, load_ids, locating_bad_files
from liftline.pipelines.readers.where import doubts_about
from liftline.pipelines.steps.result import StepResult, reporting
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.ledger import Entry, read_ledger
from liftline.pipelines.store.record import InputFile
from liftline.pipelines.store.run import Run


@dataclass(frozen=True, kw_only=True)
class Dated(StepResult):
    as_of: datetime
    cutoff: datetime
    log_end: datetime | None
    wave: str


@dataclass(frozen=True, kw_only=True)
class Ingested(StepResult):
    inputs: list[InputFile]
    columns: dict[str, dict[str, str]]
    always_arm: str | None


@dataclass(frozen=True, kw_only=True)
class OrdersRead(StepResult):
    outcomes_since: datetime | None


def ingest(run: Run, engine: Engine) -> list[StepResult]:
    campaign = run.campaign
    if campaign.features.sequence:
        require_sequence_extra()
    with reporting() as found, engine.connect() as con, replacing(run.work / "raw") as raw:
        raw.mkdir()
        logs = open_events(con, campaign, run.home)
        opened, lists = open_population(con, campaign, run.folder), read_ledger(run.out)
        horizon = run.record.requested_as_of or run.record.started_at
        needed = events_for_run(con, campaign, opened.sources.log, lists, horizon)
        with locating_bad_files(logs):
            found.append(StepResult(counts=load_events(con, campaign, logs, needed)))
            times = find_cutoff(con, campaign, logs, run.record.requested_as_of, run.record.started_at)
            found.append(Dated(**vars(times), wave=f"list-{times.as_of.astimezone(campaign.timezone).date()}"))

            earlier = [entry for entry in lists if entry.as_of < times.as_of]
            # An outcome that stands in the log is unknown for a list's controls, whom the log leaves out.
            load_ledger(con, run.out, [] if campaign.outcome.is_logged else earlier)
            population = load_population(con, campaign, run.folder, opened, times.as_of)
            found.append(StepResult(counts=population.counts))
            _check_size(con, engine)
            sources = [*logs, *population.sources, *_load_other_sources(con, campaign, run.home, times)]

            create_settings(con, campaign, times, any_has_dates_only(con, logs, times.cutoff))
            found.append(StepResult(counts=Counts(forgotten=leave_out_forgotten(con, run.out))))
            found.append(_write_events(con, campaign, logs, times, raw))
            found.append(_write_orders(con, run, logs, population, times, raw))
        has_always = create_always_periods(con, campaign, run.out, earlier)
        write_always(con, campaign, run.folder)
        if population.kept:
            write_pending_record(con, run.folder, population.kept, times, run.record.started_at)
        write_raw_tables(con, raw)
        write_samples(con, population.sampled, run.folder)
        if logs:
            write_event_profile(con, raw / "events.parquet", run.work)
            converts = count_converts_left_out(con, raw / "events.parquet", times.cutoff)
            run.folder.write_details("converts", {"left_out": converts})
        with replacing(run.work / "sensitive.parquet") as scratch:
            write_parquet(con, "from sensitive semi join people using (person_id)", scratch)
        _write_details(run, population, earlier, has_always)
        return [*found, _review_sources(run, sources), _describe(campaign, run.home, sources)]


def _check_size(con: Connection, engine: Engine) -> None:
    sizes = "select count(*), (select count(*) from everybody) from exposed"
    exposures, people = first_row(con, sizes)
    engine.check_fits(exposures, "exposures")
    engine.check_fits(people, "people")


def _load_other_sources(con: Connection, campaign: Campaign, home: Path, times: Cutoff) -> list[OpenSource]:
    sources = load_votes(con, campaign, home, times.as_of) + load_answers(con, campaign, home, times.as_of)
    if campaign.sources.suppress:
        # Read now, so that a broken file does not wait for the last step.
        sources.append(load_ids(con, home, "suppress", campaign.sources.suppress))
    return sources


def _write_events(con: Connection, campaign: Campaign, logs: list[OpenSource], times: Cutoff, raw: Path) -> StepResult:
    events, notes = create_event_types(con, campaign, times.cutoff)
    matched = write_events(con, campaign, times.cutoff, raw / "events.parquet")
    write_earlier_events(con, campaign, logs, raw / "earlier_events.parquet")
    counts = Counts(events=events)
    if campaign.sources.exposures:
        counts |= count_unknown_ids(con, campaign, logs, times.cutoff, all_events_match=matched == events)
    return StepResult(counts=counts, notes=notes)


def _write_orders(
    con: Connection, run: Run, logs: list[OpenSource], population: Population, times: Cutoff, raw: Path
) -> OrdersRead:
    measures, (assignments, *_) = measures_to_read(run.campaign, live_record(run.out)), population.sources
    query = orders_query(run.campaign, logs, assignments, times.cutoff) if measures else NO_ORDERS
    write_parquet(con, query, raw / "orders.parquet")
    run.folder.write_details("orders", measures)
    return OrdersRead(outcomes_since=first_outcome_event(con) if run.campaign.outcome.events else None)


def _write_details(run: Run, population: Population, earlier: list[Entry], has_always: bool) -> None:
    sources = run.campaign.sources
    columns = population.columns | {name for events in sources.events for name in events.attributes}
    columns |= set(sources.votes.elections if sources.votes else ())
    details = {
        "untimed_controls": population.untimed_controls,
        "later_exposures": population.later_exposures,
        "has_always": has_always,
        "columns": sorted(columns),
        "people_columns": sorted(population.columns),
    }
    run.folder.write_details("ingest", details)
    recorded_since = {each.name: since.isoformat() for each, since in population.recorded_since.items()}
    recoded = [each.name for each in population.kept.recoded] if population.kept else []
    run.folder.write_details("people", {"recorded_since": recorded_since, "recoded": recoded})
    run.folder.write_details("ledger", {"earlier": [entry.model_dump(mode="json") for entry in earlier]})


def _review_sources(run: Run, sources: list[OpenSource]) -> StepResult:
    """What the live list noted, a person has already approved."""
    accepted = live.notes if (live := live_record(run.out)) else []
    doubts = [doubts_about(each.unmatched, getattr(each.source, "id", None), accepted) for each in sources]
    doubts += [doubt_unknown_ids(each.notes, accepted) for each in sources]
    return StepResult(doubts=list(dict.fromkeys(doubt for each in doubts for doubt in each)))


def _describe(campaign: Campaign, home: Path, sources: list[OpenSource]) -> Ingested:
    columns = {source.name: source.uses for source in sources}
    for key, column in campaign.publish.contacts.columns.items():
        columns[campaign.sources.audience_name][column] = f"publish.contacts.{key}"
    return Ingested(
        notes=[note.replace(f"{home}/", "") for source in sources for note in source.notes],
        inputs=[fingerprint for source in sources for fingerprint in source.fingerprints()],
        columns=columns,
        always_arm=campaign.sources.always.arm if campaign.sources.always else None,
    )
