"""Reads every source into typed Parquet files, the same for both forms of the campaign file."""

import difflib

from liftline.pipelines.database import Connection, connect, literal
from liftline.pipelines.errors import InputError
from liftline.pipelines.files import replacing, sha256
from liftline.pipelines.record import InputFile
from liftline.pipelines.run import Run
from liftline.pipelines.sources.casts import label_key
from liftline.pipelines.sources.history import load_events, load_votes, set_cutoff, timestamp
from liftline.pipelines.sources.loading import OpenSource
from liftline.pipelines.sources.population import load_population, load_suppressed
from liftline.pipelines.wording import choices

RAW_TABLES = (
    "attributes",
    "categories",
    "events",
    "exposures",
    "outcome_events",
    "records",
    "settings",
    "votes",
)


def ingest(run: Run) -> None:
    with connect(spill_under=run.dir, zone=run.campaign.timezone.key) as con, replacing(run.work / "raw") as raw:
        run.record.notes = []
        opened = load_events(con, run)
        set_cutoff(con, run)
        opened += load_population(con, run) + load_votes(con, run) + load_suppressed(con, run)
        _create_settings(con, run)
        run.record.notes += _absent_outcome_events(con, run)
        raw.mkdir()
        for table in RAW_TABLES:
            con.execute(f"copy {table} to {literal(raw / f'{table}.parquet')}")
    run.record.inputs = [fingerprint for source in opened for fingerprint in _fingerprints(source)]


def _create_settings(con: Connection, run: Run) -> None:
    """Settings reach dbt as data, so no label of the user's is ever rendered as Jinja or SQL."""
    campaign = run.campaign
    con.execute(f"""
        create table settings as select
            {timestamp(run.record.cutoff)} as cutoff,
            {literal(run.record.control)} as control,
            {literal(campaign.experiment.wave_every)} as wave_every,
            {literal("column" if campaign.outcome.column else campaign.outcome.measure)} as measure,
            {campaign.outcome.window_days} as window_days,
            {campaign.features.max_levels} as max_levels,
            {campaign.features.max_event_types} as max_event_types""")
    con.execute(
        f"create table outcome_events as select distinct {label_key('name')} as event_type "
        "from unnest(?::varchar[]) as given(name)",
        [campaign.outcome.events],
    )


def _absent_outcome_events(con: Connection, run: Run) -> list[str]:
    """Notes on outcome events that the log lacks. Refuses if all are missing, or one looks misspelt."""
    wanted = {name for (name,) in con.execute("from outcome_events").fetchall()}
    in_log = f"select distinct event_type from events where event_at < {timestamp(run.record.cutoff)}"
    logged = {name for (name,) in con.execute(in_log).fetchall()}
    absent, others = sorted(wanted - logged), sorted(logged - wanted)
    for name in absent:
        if len(absent) == len(wanted) or difflib.get_close_matches(name, others, cutoff=0.85):
            raise InputError(
                f"The outcome '{name}' never occurs in sources.events. Correct outcome.events. {choices(name, others)}"
            )
    return [f"The outcome event '{name}' never occurs in the log." for name in absent]


def _fingerprints(source: OpenSource) -> list[InputFile]:
    return [
        InputFile(source=source.name, path=str(file.path), bytes=file.path.stat().st_size, sha256=sha256(file.path))
        for file in source.files
    ]
