"""Finds the value of each name in policy.audience, for the audience today and for the experiment at each send."""

from dataclasses import dataclass
from typing import Literal

from liftline.pipelines.core.catalog import Feature, column_key
from liftline.pipelines.core.condition import AS_OF
from liftline.pipelines.core.database import Connection, read_parquet
from liftline.pipelines.core.wording import choices, listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.features.marts import features_query
from liftline.pipelines.store.folder import AUDIENCE_COLUMNS, RunFolder

MOST_NAMED = 60
TIME_OF_SNAPSHOT = """epoch_us(coalesce(case when not snapshots.is_audience then features_at end, settings.as_of))
    / 86400e6"""

# Whether an experiment's row has the value as it was at the send: certainly, if the column stays a feature and so has
# passed the tests for leaks, only as it is today, or not at all.
AtTheSend = Literal["dated", "feature", "today", "absent"]


@dataclass(frozen=True)
class Value:
    name: str
    kind: str
    """number, category, or date, which is in days since 1970."""
    at_the_send: AtTheSend
    origin: str = ""
    """The people's column behind it."""
    sql: str = ""
    join: str = ""
    is_built: bool = False
    """Whether `sql` reads the mart `features`."""


def find_values(con: Connection, folder: RunFolder, names: list[str], features: dict[Feature, str]) -> list[Value]:
    """`features` has the SQL of each, also of those that are excluded. A people's column comes before a feature."""
    known = {AS_OF: Value(AS_OF, "date", "dated", sql=TIME_OF_SNAPSHOT)}
    known |= {column_key(feature.name): _of_feature(feature, sql) for feature, sql in features.items()}
    known |= {column_key(column["name"]): _of_other_column(**column) for column in folder.details("audience_columns")}
    attributes = con.execute("select attribute_id, name, kind from raw.attributes").fetchall()
    known |= {column_key(name): _of_attribute(number, name, kind) for number, name, kind in attributes}
    for name in names:
        if column_key(name) not in known:
            raise InputError(_unknown(name, folder.details("ingest")["people_columns"], list(features)))
    return [known[column_key(name)] for name in names]


def values_query(folder: RunFolder, values: list[Value], has_own: bool, has_table: bool) -> str:
    """A row per snapshot, with a column value_N for each. Only the audience has a `unit`."""
    built = {f"built_{number}": value.sql for number, value in enumerate(values) if value.is_built}
    keys = {"person_key": "features.person_key", "exposure_id": "features.snapshot_id"}
    joins = [value.join for value in values]
    if any(value.at_the_send in ("today", "absent") for value in values):
        # Only a table has several records for one person.
        record = "snapshots.record_id" if has_table else "snapshots.person_key"
        joins.append(
            f"left join {read_parquet(folder.work / AUDIENCE_COLUMNS)} as others on others.record_id = {record}"
        )
    selected = (
        f", {f'built_{number}' if value.is_built else value.sql} as value_{number}"
        for number, value in enumerate(values)
    )
    return f"""
        select person_id, unit, exposure_id, outcome {"".join(selected)}
        from ({features_query(built | keys, has_own)}) as built
        join int_snapshots as snapshots on snapshots.person_key = built.person_key and snapshot_id = exposure_id
        cross join raw.settings as settings {" ".join(joins)}"""


def _of_feature(feature: Feature, sql: str) -> Value:
    if feature.is_undated:
        return Value(feature.name, "number", "feature", feature.origin, sql, is_built=True)
    return Value(feature.name, "number", "dated", sql=sql, is_built=True)


def _of_other_column(name: str, column: str, kind: str, in_experiment: bool) -> Value:
    return Value(name, kind, "today" if in_experiment else "absent", name, f"others.{column}")


def _of_attribute(number: int, name: str, kind: str) -> Value:
    """A category has its own level here, also one that is too rare to be a feature."""
    table = f"of_{number}"
    on = f"on {table}.person_key = snapshots.person_key and {table}.record_id = snapshots.record_id"
    if kind == "category":
        join = f"left join raw.categories as {table} {on} and {table}.attribute_id = {number}"
        return Value(name, kind, "feature", name, f"{table}.level", join)
    return Value(name, kind, "feature", name, f"{table}.attribute_{number}", f"left join raw.records as {table} {on}")


def _unknown(name: str, columns: list[str], features: list[Feature]) -> str:
    dated = [feature.name for feature in features if not feature.is_undated]
    nearest = choices(name, [*columns, *dated])
    groups = {"The people's columns are": columns, "The features from logs are": dated}
    return " ".join(
        [
            f"policy.audience names '{name}', which is no column or feature.",
            nearest if nearest.endswith("?") else "Text goes in single quotes, and a name with spaces in double ones.",
            *(f"{words} {listing(names, MOST_NAMED)}." for words, names in groups.items() if names),
        ]
    )
