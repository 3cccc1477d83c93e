"""Reads every source into typed Parquet files, the same for both forms of the campaign file."""

from liftline.pipelines.database import Connection, connect, literal
from liftline.pipelines.extras import require_sequence_extra
from liftline.pipelines.files import replacing
from liftline.pipelines.forgotten import drop_forgotten
from liftline.pipelines.run import Run
from liftline.pipelines.sources.cutoff import set_cutoff
from liftline.pipelines.sources.events import any_has_dates_only, load_events, settle_event_types
from liftline.pipelines.sources.loading import load_ids
from liftline.pipelines.sources.matching import check_ids
from liftline.pipelines.sources.population import load_population
from liftline.pipelines.sources.surveys import load_answers
from liftline.pipelines.sources.times import timestamp
from liftline.pipelines.sources.votes import load_votes, outcome_election

RAW_TABLES = (
    *("answers", "attributes", "categories", "event_attributes", "events", "exposures", "logged_parts"),
    *("outcome_events", "records", "sequence_types", "settings", "votes"),
)


def ingest(run: Run) -> None:
    record = run.record
    if run.campaign.features.sequence:
        require_sequence_extra()
    with connect(spill_under=run.dir, zone=run.campaign.timezone.key) as con, replacing(run.work / "raw") as raw:
        record.notes = []
        logs = load_events(con, run)
        set_cutoff(con, run, logs)
        opened = logs + load_population(con, run, any_has_dates_only(con, run, logs))
        opened += load_votes(con, run) + load_answers(con, run)
        if suppress := run.campaign.sources.suppress:
            opened.append(load_ids(con, run.home, "suppress", suppress))
        dated = {"votes": "votes", "surveys": "answers"} | {log.name: log.table for log in logs}
        if run.campaign.sources.exposures:
            check_ids(con, run, dated)
        _create_settings(con, run)
        record.notes += settle_event_types(con, run)
        drop_forgotten(con, run, [log.table for log in logs])
        raw.mkdir()
        for table in RAW_TABLES:
            con.execute(f"copy {table} to {literal(raw / f'{table}.parquet')}")
        with replacing(run.work / "sensitive.parquet") as scratch:
            con.execute(f"copy sensitive to {literal(scratch)}")
    record.notes += dict.fromkeys(note for source in opened for note in source.notes)
    record.inputs = [fingerprint for source in opened for fingerprint in source.fingerprints()]
    record.columns = {source.name: source.uses for source in opened}
    audience = record.columns.get("people") or record.columns.get("audience") or record.columns.get("table", {})
    audience |= {column: f"publish.contacts.{key}" for key, column in run.campaign.publish.contacts.columns.items()}


def _create_settings(con: Connection, run: Run) -> None:
    """Settings reach dbt as data, so no label of the user's is ever rendered as Jinja or SQL."""
    campaign, record, outcome = run.campaign, run.record, run.campaign.outcome
    kinds = {"column": outcome.is_logged, "election": outcome.election, "weighted": outcome.weights}
    measure = next((key for key in kinds if kinds[key]), outcome.survey.measure if outcome.survey else outcome.measure)
    con.execute(f"""
        create table settings as select
            {timestamp(record.cutoff)} as cutoff,
            {timestamp(record.as_of if outcome.is_reported_apart else record.cutoff)} as label_cutoff,
            {timestamp(outcome_election(run))} as outcome_election_at,
            {literal(record.control)} as control,
            {record.control_is_message} as control_is_message,
            {literal(campaign.experiment.wave_every)} as wave_every,
            {literal(measure)} as measure,
            {outcome.window_days} as window_days,
            {campaign.features.max_levels} as max_levels,
            {campaign.features.max_event_types} as max_event_types,
            {campaign.features.sequence_length} as sequence_length""")
