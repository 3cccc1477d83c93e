"""Reads who was in the experiment and who may be listed, from either form of the campaign file."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.sources import Audience, People
from liftline.pipelines.core.catalog import is_named
from liftline.pipelines.core.database import Connection, literal
from liftline.pipelines.ingest.always import load_always
from liftline.pipelines.ingest.attributes import Attribute, choose_attributes, joined_names, with_kinds
from liftline.pipelines.ingest.audience_columns import AudienceColumns, add_audience_columns, write_audience_columns
from liftline.pipelines.ingest.design_sample import SampledSource, add_sampled_columns, take_samples
from liftline.pipelines.ingest.exposures import check_times, count_blank_arms, load_log, open_log
from liftline.pipelines.ingest.kept_columns import KeptHistory, load_kept_history
from liftline.pipelines.ingest.labels import refuse_many_arms
from liftline.pipelines.ingest.lookups import add_keys, load_lookups, open_lookups
from liftline.pipelines.ingest.people_history import (
    add_spans,
    drop_later_rows,
    is_history,
    row_end_columns,
    split_history,
    time_field,
)
from liftline.pipelines.ingest.records import (
    add_earlier_rows,
    create_exposures,
    create_records,
    drop_repeats,
    is_known_by,
    number_people,
    split_off_categories,
)
from liftline.pipelines.ingest.row_numbers import count_identical_rows, load_with_ids
from liftline.pipelines.ingest.sensitive import add_sensitive, create_sensitive
from liftline.pipelines.ingest.strata import add_strata, create_people_strata
from liftline.pipelines.ingest.votes import election_columns
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource, id_field
from liftline.pipelines.store.counts import Counts, as_counts
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.memory import database_limits


@dataclass(frozen=True)
class Population:
    sources: list[OpenSource]
    columns: set[str]
    """The names of the undated columns, features or not."""
    counts: Counts
    untimed_controls: int
    later_exposures: int
    sampled: list[SampledSource]
    recorded_since: dict[Attribute, datetime] = field(default_factory=dict)
    """The features that are known as they were at a send, and from when."""
    kept: KeptHistory | None = None
    """For an undated `people`."""


@dataclass(frozen=True)
class _Sources:
    log: OpenSource
    listed: list[OpenSource]
    """`people` or `audience`, if there is one."""
    described: list[OpenSource]
    """Those whose columns describe people."""
    lookups: list[OpenSource]

    @property
    def columns(self) -> set[str]:
        return {name for names in joined_names(self.described, self.lookups).values() for name in names.values()}


@dataclass(frozen=True)
class OpenPopulation:
    """The log is loaded, since its first send says which events to read. The rest waits for as-of, which those give."""

    sources: _Sources
    attributes: list[Attribute]
    sensitive: dict[str, str]
    for_audience: AudienceColumns
    sampled: list[SampledSource]


def open_population(con: Connection, campaign: Campaign, folder: RunFolder) -> OpenPopulation:
    sources = _open_sources(con, campaign, folder)
    attributes = _choose_attributes(con, campaign, sources)
    sensitive = add_sensitive(sources.described, sources.lookups, campaign.features)
    for_audience = add_audience_columns(campaign, sources.described, sources.lookups, len(attributes))
    add_keys(campaign, sources.lookups, sources.described)
    add_strata(campaign, sources.log, sources.described)
    sampled = add_sampled_columns(campaign, sources.log, sources.described)
    load_log(con, campaign, sources.log)
    return OpenPopulation(sources, attributes, sensitive, for_audience, sampled)


def load_population(
    con: Connection, campaign: Campaign, folder: RunFolder, opened: OpenPopulation, as_of: datetime
) -> Population:
    """Creates `everybody`, `records` and `exposures`. The view `ledger` must exist."""
    sources = opened.sources
    population = _load_sources(con, campaign, folder, opened, as_of)

    number_people(con, sources.log, sources.listed, as_of)
    kept, recorded_since = _create_records(
        con, folder, sources, with_kinds(opened.attributes, campaign.features), as_of
    )
    create_exposures(con, campaign, sources.log, sources.described)
    create_people_strata(con, campaign, sources.log, sources.described)
    create_sensitive(con, opened.sensitive, sources.described, sources.lookups)
    write_audience_columns(con, campaign, folder, opened.for_audience)
    return replace(population, kept=kept, recorded_since=recorded_since)


def _create_records(
    con: Connection, folder: RunFolder, sources: _Sources, attributes: list[Attribute], as_of: datetime
) -> tuple[KeptHistory | None, dict[Attribute, datetime]]:
    """Today's, and the earlier ones that a dated history has or that past runs kept."""
    people = next((source for source in sources.listed if source.name == "people"), None)
    kept, since = None, {}
    if people and is_history(people):
        split_history(con, people, as_of)
    create_records(con, sources.described, sources.lookups, attributes)
    if people and is_history(people):
        add_earlier_rows(con, people, sources.lookups, attributes)
        if start := add_spans(con, people):
            # A lookup has no history.
            since = {each: start for each in attributes if each.source is people}
    elif people and attributes:
        kept = load_kept_history(con, folder.out, people, attributes, as_of)
        since = kept.since
    split_off_categories(con, attributes)
    return kept, since


def _open_sources(con: Connection, campaign: Campaign, folder: RunFolder) -> _Sources:
    log, lookups = open_log(con, campaign, folder), open_lookups(con, campaign, folder.home)
    audience = campaign.sources.people or campaign.sources.audience
    listed = [_open_audience(con, campaign, folder, audience)] if audience else []
    return _Sources(log, listed, [log, *listed] if campaign.sources.table else listed, lookups)


def _load_sources(
    con: Connection, campaign: Campaign, folder: RunFolder, opened: OpenPopulation, as_of: datetime
) -> Population:
    sources, log, sampled = opened.sources, opened.sources.log, opened.sampled
    for source in sources.listed:
        load_with_ids(con, source)
        if is_history(source):
            drop_later_rows(con, source, as_of)
    counts = {"rows_with_a_blank_arm": count_blank_arms(con, log)}
    untimed, later = check_times(con, log, campaign.experiment.control, as_of) if campaign.sources.exposures else (0, 0)
    holdout = _load_holdout(con, campaign, folder)
    take_samples(con, log, sampled)
    numbered = [source for source in sources.described if not source.fields["person_id"].column]
    folder.write_details("identical_rows", {source.name: count_identical_rows(con, source) for source in numbered})
    refuse_many_arms(con, f"{log.table} where {is_known_by(as_of)}", log.fields["arm"].column or "arm")
    counts |= {f"repeated_rows_in_{source.name}": drop_repeats(con, source) for source in sources.described}
    load_lookups(con, sources.lookups, sources.described)
    always = load_always(con, campaign, folder.home, *_audience_of(sources, as_of))
    loaded = [log, *holdout, *sources.listed, *sources.lookups, *always]
    return Population(loaded, sources.columns, as_counts(counts), untimed, later, sampled)


def _audience_of(sources: _Sources, as_of: datetime) -> tuple[OpenSource, str]:
    """The source that says who may be listed, and a table of those people."""
    if sources.described:
        return sources.described[-1], sources.described[-1].table
    logged = f"select person_id from {sources.log.table} where {is_known_by(as_of)}"
    return sources.log, f"({logged} union all select person_id from held_out) as logged"


def _open_audience(con: Connection, campaign: Campaign, folder: RunFolder, source: People | Audience) -> OpenSource:
    name = "people" if isinstance(source, People) else "audience"
    households_needed = name == "people" or campaign.policy.unit == "household"
    fields = {
        "person_id": id_field(name, source.id),
        "cluster_id": Field(
            campaign.experiment.cluster, "experiment.cluster", casts.text, may_be_absent=not households_needed
        ),
    }
    return OpenSource(con, folder.home, name, source, fields | time_field(source))


def _choose_attributes(con: Connection, campaign: Campaign, sources: _Sources) -> list[Attribute]:
    """Also gives the database the memory that so many columns need."""
    reserved = [*_contact_columns(campaign, sources.described), *election_columns(campaign, sources.described)]
    reserved += [name for name in sources.columns if is_named(name, campaign.features.exclude)]
    for history in filter(is_history, sources.listed):
        reserved += row_end_columns(history, campaign.features)
    attributes = choose_attributes(sources.described, sources.lookups, campaign.features, reserved)
    for name, value in database_limits(campaign, len(attributes)).items():
        con.execute(f"set {name} = {literal(value)}")
    return attributes


def _contact_columns(campaign: Campaign, described: list[OpenSource]) -> list[str]:
    """Checked now, so that a misspelt one does not wait for the last step."""
    contacts = campaign.publish.contacts.columns
    for key, column in contacts.items():
        for file in described[-1].files:
            file.column(column, f"publish.contacts.{key}")
    return list(contacts.values())


def _load_holdout(con: Connection, campaign: Campaign, folder: RunFolder) -> list[OpenSource]:
    if not (source := campaign.sources.holdout):
        con.execute("create table held_out (person_id text, wave text)")
        return []
    fields = {
        "person_id": id_field("holdout", source.id),
        "wave": Field(source.wave, "sources.holdout.wave", casts.required(casts.label)),
    }
    holdout = OpenSource(con, folder.home, "holdout", source, fields)
    holdout.load("held_out")
    return [holdout]
