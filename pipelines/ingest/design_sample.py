"""A sample of the columns that play no part in the design, to test whether they should. Excluded ones are among them.

Only which rows share a value is kept, so contact details stay out of the run's folder.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection, fetch_frame, first_row
from liftline.pipelines.core.experiment_names import may_name_experiments
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.frames import save_frame
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource
from liftline.pipelines.store.folder import RunFolder

PREFIX = "sampled_"
PEOPLE_SAMPLED, MOST_COLUMNS = 30_000, 40
# A value that fewer rows have may describe a person.
MIN_ROWS_TO_NAME = 60


@dataclass(frozen=True)
class SampledSource:
    source: OpenSource
    key: str
    """The column that joins a row to its exposures."""
    columns: dict[str, str]
    """The user's names, by field."""

    @property
    def table(self) -> str:
        return f"sample_of_{self.source.name}"


def add_sampled_columns(campaign: Campaign, log: OpenSource, described: list[OpenSource]) -> list[SampledSource]:
    """Call once the sources have all their other fields."""
    if not campaign.experiment.randomised:
        return []
    keys = {log: "source_row"} | {source: "person_key" for source in described if source.name == "people"}
    sampled = (SampledSource(source, key, _add_fields(campaign, source)) for source, key in keys.items())
    return [each for each in sampled if each.columns]


def _add_fields(campaign: Campaign, source: OpenSource) -> dict[str, str]:
    read = {column_key(field.column): name for name, field in source.fields.items() if field.column}
    declared = [*campaign.experiment.strata, *campaign.features.sensitive, *source.filtered_by]
    declared += [field.column for field in source.fields.values() if field.column and not field.use]
    declared_keys = set(map(column_key, declared)) - {
        column_key(each.matches or each.key) for each in campaign.sources.lookups
    }
    keys = [key for key in source.columns if key not in declared_keys]
    # Of a wide source, the numeric features are the least likely to name a group.
    keys.sort(
        key=lambda key: (not may_name_experiments(key), key in read and source.fields[read[key]].type == "double", key)
    )
    columns = {}
    for number, key in enumerate(keys[:MOST_COLUMNS]):
        name, field = source.columns[key], read.get(key, f"{PREFIX}{number}")
        if key not in read:
            cast, type = (casts.text, "varchar") if may_name_experiments(name) else (casts.hashed, "bigint")
            source.fields[field] = Field(name, "the checks", cast, type, may_be_absent=True)
        columns[field] = name
    return columns


def take_samples(con: Connection, log: OpenSource, sampled: list[SampledSource]) -> None:
    """Call once they and `held_out` are loaded. The added fields are then removed, so that nothing else sees them."""
    if not sampled:
        return
    (people,) = first_row(con, f"select count(distinct person_id) from {log.table}")
    # Enough for some hundreds of households of two to be in the sample whole.
    one_in = people // max(PEOPLE_SAMPLED, 20 * math.isqrt(people)) + 1
    con.execute(f"""
        create table sampled_people as select distinct person_id
        from (select person_id from {log.table} union all select person_id from held_out)
        where md5_number_lower(person_id) % {one_in} = 0""")
    for each in sampled:
        fields = ["person_id", *(["source_row"] if each.source is log else []), *each.columns]
        con.execute(f"""
            create table {each.table} as select {", ".join(fields)} from {each.source.table}
            semi join sampled_people using (person_id)""")
        each.source.fields = {name: field for name, field in each.source.fields.items() if not name.startswith(PREFIX)}


def write_samples(con: Connection, sampled: list[SampledSource], folder: RunFolder) -> None:
    """The view `people` must exist."""
    details = []
    for each in sampled:
        query = f"select {each.key}, {', '.join(each.columns)} from {each.table} join people using (person_id)"
        rows = fetch_frame(con, query)
        if not rows[each.key].is_unique:
            # A dated history has several rows for a person. Sorted, the same one is kept whatever their order.
            rows = rows.sort_values(list(rows)).drop_duplicates(each.key)
        for field, name in each.columns.items():
            rows[field] = _common_labels(rows[field]) if may_name_experiments(name) else _codes(rows[field])
        with replacing(sample_path(folder, each.source.name)) as scratch:
            save_frame(rows, scratch, "lz4")
        details.append({"source": each.source.name, "key": each.key, "columns": each.columns})
    folder.write_details("design_sample", details)


def sample_path(folder: RunFolder, source: str) -> Path:
    return folder.work / f"sample_of_{source}.parquet"


def _codes(values: pd.Series) -> pd.Series:
    return values.groupby(values).ngroup().astype(float)


def _common_labels(values: pd.Series) -> pd.Series:
    labels = values.astype("str").str.removesuffix(".0")
    return labels.where(labels.map(labels.value_counts()) >= MIN_ROWS_TO_NAME)
