"""Queries on the dbt marts, which each engine writes out in its own way."""

from liftline.pipelines.core.database import Connection, first_row

LEADING_COLUMNS = ("person_id", "wave", "arm", "probability", "outcome")
UNIT_NAME = "coalesce('household ' || {0}.cluster_id, 'person ' || people.person_id)"


def features_query(columns: dict[str, str], has_own: bool) -> str:
    """A row per snapshot. `columns` has the SQL of each further column, by the SQL of its name."""
    labels = ", ".join(f"experiment.{column}" for column in LEADING_COLUMNS[1:])
    own = "left join raw.own on own.person_key = features.person_key and own.snapshot_id = features.snapshot_id"
    return f"""
        select people.person_id, {labels}, case when is_audience then {UNIT_NAME.format("features")} end as unit
            {"".join(f", {value} as {name}" for name, value in columns.items())}
        from features join raw.people on people.person_key = features.person_key
        left join experiment on experiment.person_key = features.person_key and exposure_id = snapshot_id
        {own if has_own else ""}"""


def experiment_query(con: Connection) -> str:
    """The experiment's rows without their features, each with the name and number of its randomisation unit."""
    households = "select distinct cluster_id from experiment where cluster_id is not null"
    con.create_numbered("numbered_households", "household", households, "cluster_id")
    recorded = "select snapshot_id as exposure_id, recorded_at from int_snapshots where recorded_at is not null"
    return f"""
        select * exclude (cluster_id, person_key, household), {UNIT_NAME.format("experiment")} as unit_name,
            coalesce(-household, person_key)::integer as unit
        from experiment join raw.people using (person_key) left join numbered_households using (cluster_id)
        left join ({recorded}) as recorded using (exposure_id)"""


def expected_rows(con: Connection) -> tuple[int, ...]:
    """For training, of the audience, and of keys."""
    return first_row(
        con,
        """select (select count(outcome) from experiment), (select count(*) from int_snapshots where is_audience),
            (select coalesce(max(person_key), 0) + 1 from raw.people)""",
    )


def refuse_if_off(missing: int) -> None:
    if missing:
        raise RuntimeError(f"A join dropped or doubled people: the features are {-missing:+,} rows off.")
