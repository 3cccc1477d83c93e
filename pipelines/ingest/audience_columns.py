"""The people's columns that policy.audience names. As they may be sensitive, they stay out of the warehouse."""

from dataclasses import dataclass

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.condition import parse_condition
from liftline.pipelines.core.database import Connection, write_parquet
from liftline.pipelines.core.files import replacing
from liftline.pipelines.ingest.attributes import Attribute, add_field, joined_names, typed_value, with_kinds
from liftline.pipelines.ingest.lookups import joins
from liftline.pipelines.ingest.records import RECORD_IDS
from liftline.pipelines.readers.loading import OpenSource, insert_cast
from liftline.pipelines.store.folder import AUDIENCE_COLUMNS, RunFolder

SETTING = "policy.audience"


@dataclass(frozen=True)
class AudienceColumns:
    columns: list[Attribute]
    described: list[OpenSource]
    lookups: list[OpenSource]


def add_audience_columns(
    campaign: Campaign, described: list[OpenSource], lookups: list[OpenSource], features: int
) -> AudienceColumns:
    """Adds them to their sources' fields, numbered on from that many `features`. Other names may be features."""
    names = parse_condition(campaign.policy.audience, SETTING).names if campaign.policy.audience else []
    wanted, joined = set(map(column_key, names)), joined_names(described, lookups)
    columns: list[Attribute] = []
    for source in [*described[-1:], *lookups]:
        for key, name in joined[source].items():
            if column_key(name) in wanted:
                sources = [source] if source in lookups else [each for each in described if key in each.columns]
                columns.append(Attribute(features + len(columns) + 1, name, tuple(sources), use=SETTING))
                add_field(columns[-1], key, campaign.features)
    return AudienceColumns(columns, described, lookups)


def write_audience_columns(con: Connection, campaign: Campaign, folder: RunFolder, named: AudienceColumns) -> None:
    """A row for each record, with numbers and dates as in the warehouse."""
    if not campaign.policy.audience:
        return
    columns, described = with_kinds(named.columns, campaign.features), named.described
    details = [
        {
            "name": each.name,
            "column": each.column,
            "kind": each.kind,
            "in_experiment": each.source in (described[0], *named.lookups),
        }
        for each in columns
    ]
    folder.write_details("audience_columns", details)
    if not columns:
        return
    types = "".join(f", {each.column} {'text' if each.kind == 'category' else 'double'}" for each in columns)
    con.execute(f"create table audience_columns (record_id bigint {types})")
    for source in described:
        _insert(con, source, columns, named.lookups)
    with replacing(folder.work / AUDIENCE_COLUMNS) as scratch:
        write_parquet(con, "from audience_columns", scratch)


def _insert(con: Connection, source: OpenSource, columns: list[Attribute], lookups: list[OpenSource]) -> None:
    held_by = {each: each.source if each.source in lookups else source for each in columns}
    present = [each for each in columns if held_by[each] in each.sources]
    values = "".join(f", {typed_value(held_by[each], each) if each in present else 'null'}" for each in columns)
    given = "".join(f", {each.column}" for each in present)
    rows = f"""select {RECORD_IDS[source.name]}::bigint as record_id, person_key {given}
        from {source.table} as given join everybody using (person_id) {joins(lookups)}"""
    insert_cast(con, "audience_columns", f"record_id {values}", rows, source.files[0].path)
