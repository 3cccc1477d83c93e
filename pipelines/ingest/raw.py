"""Writes the raw tables, which dbt_project/models/staging/sources.yml describes. No forgotten person is in them."""

from pathlib import Path

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import Connection, literal, write_parquet
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.ingest.cutoff import Cutoff
from liftline.pipelines.ingest.ledger import MIN_SHARE_SENT
from liftline.pipelines.ingest.votes import outcome_election
from liftline.pipelines.readers.casts import label_of
from liftline.pipelines.store.forgotten import find_forgotten

KEYED = "select person_key, given.* exclude (person_id) from {} as given join people using (person_id)"
REMEMBERED = "from {} anti join forgotten_keys using (person_key)"
RAW_TABLES = {
    **dict.fromkeys(("attributes", "event_types", "lists", "outcome_events", "people", "settings"), "from {}"),
    **dict.fromkeys(("always_periods", "answers", "people_strata"), KEYED),
    **dict.fromkeys(("categories", "exposures", "record_spans"), REMEMBERED),
    "records": REMEMBERED.format("all_records"),
    **dict.fromkeys(
        ("held_out", "ledger"),
        """select people.person_key, record_id, given.*
        from {} as given join people using (person_id) left join records on people.person_key = records.person_key""",
    ),
    "event_attributes": """select person_key, event_at, attribute, level
        from {} join people using (person_id) join event_types using (event_type) where not is_excluded""",
    "logged_parts": f"from {{}} semi join ({REMEMBERED.format('exposures')}) using (source_row)",
    # Strangers, under negative keys, still show which elections were held and whether the file lists non-voters.
    "votes": """select person_key, given.* exclude (person_id) from {0} as given join (
        from people union all
        select (-row_number() over (order by person_id))::int as person_key, person_id
        from {0} anti join everybody using (person_id) group by person_id
    ) using (person_id)""",
}


def leave_out_forgotten(con: Connection, out: Path) -> int:
    """The table `forgotten_keys`, and the view `people` of everybody else."""
    count = find_forgotten(con, out, "everybody")
    con.execute("""
        create table forgotten_keys as select person_key from everybody semi join forgotten using (person_id);
        create view people as from everybody anti join forgotten_keys using (person_key)""")
    return count


def write_raw_tables(con: Connection, folder: Path) -> None:
    for table, query in RAW_TABLES.items():
        write_parquet(con, query.format(table), folder / f"{table}.parquet")


def create_settings(con: Connection, campaign: Campaign, times: Cutoff, has_dates_only: bool) -> None:
    """Settings reach dbt as data, so no label of the user's is ever rendered as Jinja or SQL."""
    outcome, experiment, features = campaign.outcome, campaign.experiment, campaign.features
    kinds = {"column": outcome.is_logged, "election": outcome.election, "weighted": outcome.weights}
    measure = next((key for key in kinds if kinds[key]), outcome.survey.measure if outcome.survey else outcome.measure)
    control_is_message = experiment.control_is == "message"
    con.execute(f"""
        create table settings as select
            {timestamp(times.as_of)} as as_of,
            {timestamp(times.cutoff)} as cutoff,
            {timestamp(times.as_of if outcome.is_reported_apart else times.cutoff)} as label_cutoff,
            {timestamp(outcome_election(campaign))} as outcome_election_at,
            {has_dates_only} as has_dates_only,
            {outcome.is_reported_apart} as is_reported_apart,
            {label_of(f"trim({literal(experiment.control)})")} as control,
            {control_is_message} as control_is_message,
            {not (control_is_message or campaign.sources.holdout)} as logs_controls,
            {MIN_SHARE_SENT}::double as min_share_sent,
            {literal(experiment.wave_every)} as wave_every,
            {experiment.late_days} as late_days,
            {literal(measure)} as measure,
            {outcome.delay_days}::double as delay_days,
            {outcome.window_days}::double as window_days,
            {outcome.cap or "null"}::double as outcome_cap,
            {features.max_levels} as max_levels,
            {features.max_event_types} as max_event_types,
            {features.sequence_length} as sequence_length""")
