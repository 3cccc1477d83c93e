"""The undated columns of people, tables and audiences: which are features, and of what kind."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from liftline.pipelines.catalog import column_key
from liftline.pipelines.config.campaign import Features
from liftline.pipelines.config.reading import Source
from liftline.pipelines.database import Connection, first_row, literal
from liftline.pipelines.errors import InputError
from liftline.pipelines.sources import casts
from liftline.pipelines.sources.loading import Field, OpenSource
from liftline.pipelines.sources.opening import Column
from liftline.pipelines.wording import choices

Kind = Literal["number", "date", "category"]

# With fewer distinct values than this, a column of numbers and words ("1", "2", "3+") is a category.
MANY_VALUES = 30
LOOKS_LIKE_NUMBER = literal(r"[-+(]?[$€£]? ?\d[\d.,'\p{Zs}]*\)? ?[%$€£]?")
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
LOOKS_LIKE_DATE = literal(
    rf"(\d{{1,4}}[-/.]\d{{1,2}}[-/.]|\d{{1,2}}[- ]{MONTH}[- ]|{MONTH} \d{{1,2}},? )\d{{2,4}}([ T].*)?"
)


@dataclass(frozen=True)
class Attribute:
    id: int
    name: str
    source: OpenSource
    """The one whose values decide its kind."""
    kind: Kind = "number"

    @property
    def column(self) -> str:
        """Tables use this name, so that the user's own never has to be SQL."""
        return f"attribute_{self.id}"


def joined_names(described: list[OpenSource], lookups: list[OpenSource]) -> dict[OpenSource, dict[str, str]]:
    """What each source's columns are called once joined. A lookup's `age` beside the people's is `precinct_age`."""
    joined = {source: source.columns for source in described}
    for lookup in lookups:
        taken = _keys(name for names in joined.values() for name in names.values())
        prefix = lookup.fields["key"].column
        joined[lookup] = {key: f"{prefix}_{name}" if key in taken else name for key, name in lookup.columns.items()}
    return joined


def choose_attributes(
    described: list[OpenSource], lookups: list[OpenSource], features: Features, reserved: list[str]
) -> list[Attribute]:
    """Add to their fields the feature columns that all `described` sources share, and those of each lookup."""
    joined = joined_names(described, lookups)
    known = {column_key(name): name for names in reversed(joined.values()) for name in names.values()}
    shared = {key: known[key] for key in known if described and all(key in each.columns for each in described)}
    groups = [(described, shared), *(([lookup], joined[lookup]) for lookup in lookups)]
    for setting in ("include", "categorical", "sensitive"):
        for name in getattr(features, setting) or []:
            if column_key(name) not in known:
                raise InputError(
                    f"features.{setting} names '{name}', which is no column. {choices(name, known.values())}"
                )

    attributes: list[Attribute] = []
    barred = _keys([*features.exclude, *features.sensitive, *reserved])
    for sources, names in groups:
        in_use = _keys(field.column for source in sources for field in source.fields.values())
        for key, name in sorted(names.items()):
            # What is sensitive about a person is no less so for standing in a lookup under the same name.
            unwanted = key in in_use or column_key(name) in barred or key in _keys(features.sensitive)
            if not unwanted and (features.include is None or column_key(name) in _keys(features.include)):
                attributes.append(Attribute(len(attributes) + 1, name, sources[0]))
                for source in sources:
                    source.fields[attributes[-1].column] = _field(source, key, name, features)
    return attributes


def _field(source: OpenSource, key: str, name: str, features: Features) -> Field:
    column, setting = source.columns[key], f"another file of sources.{source.name}"
    stored = [file.column(column, setting) for file in source.files]
    if all(map(casts.is_numeric, stored)) and column_key(name) not in _keys(features.categorical):
        return Field(column, setting, casts.number, "double", use="feature")
    return Field(column, setting, casts.text, use="feature")


def with_kind(con: Connection, attribute: Attribute, features: Features) -> Attribute:
    """Decide the kind from every value of the column."""
    source = attribute.source
    if source.fields[attribute.column].type == "double":
        return attribute
    if column_key(attribute.name) in _keys(features.categorical):
        return replace(attribute, kind="category")
    number = f"coalesce({casts.try_number('value', source.source)}, {casts.try_flag('value')})"
    date = casts.try_time("value", source.source)
    values, numbers, dates, codes, number_like, date_like, odd_number, odd_date = first_row(
        con,
        rf"""
        select count(*), count({number}), count({date}),
            count(*) filter (regexp_full_match(value, '0\d{{2,}}|\+\d{{8,}}')),
            count(*) filter (regexp_full_match(value, {LOOKS_LIKE_NUMBER})),
            count(*) filter (regexp_full_match(value, {LOOKS_LIKE_DATE})),
            min(value) filter ({number} is null), min(value) filter ({date} is null)
        from (select distinct {attribute.column} as value from {source.table})
        where {casts.present("value")} is not null""",
    )
    if values and dates == values:
        return replace(attribute, kind="date")
    if numbers == values and not codes:
        return attribute
    where = f"{source.files[0].path}: column '{attribute.name}'"
    otherwise = "If it is a code, list the column in features.categorical or features.exclude."
    if date_like > values / 2:
        raise InputError(
            f"{where} holds dates, but '{odd_date}' cannot be read for certain. Write them year first, or "
            f"give their layout as the source's 'time_format'. {otherwise}"
        )
    if not codes and (number_like == values or (values >= MANY_VALUES and number_like > 0.9 * values)):
        raise InputError(f"{where} holds numbers, but '{odd_number}' is not one. {casts.DECIMAL_HINT} {otherwise}")
    return replace(attribute, kind="category")


def typed_value(source: OpenSource, attribute: Attribute) -> str:
    """SQL for the attribute as a double, or for a category as text."""
    column = Column(attribute.name, attribute.column, source.fields[attribute.column].type.upper())
    by_kind = {"number": casts.outcome, "date": _days_since_1970, "category": casts.label}
    return by_kind[attribute.kind](column, source.source)


def _days_since_1970(column: Column, source: Source) -> str:
    blanked = Column(column.name, casts.present(casts.text(column, source)))
    return f"epoch({casts.time(blanked, source)}) / 86400"


def _keys(names: Iterable[str | None]) -> set[str]:
    return {column_key(name) for name in names if name}
