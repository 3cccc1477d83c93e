"""The undated columns of people, tables and audiences: which are features, and of what kind."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from liftline.pipelines.config.campaign import Features
from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import first_row, literal
from liftline.pipelines.core.personal import CONTACT_DETAIL, mentions_phone
from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.columns import Column, Style
from liftline.pipelines.readers.kinds import Kind, Profile, holds_contact_details, kind_of, names_a_date
from liftline.pipelines.readers.loading import Field, OpenSource
from liftline.pipelines.readers.numerals import finite
from liftline.pipelines.readers.styles import style_notes

FEATURE, COLUMN_PREFIX = "feature", "attribute_"
_PROFILES: WeakKeyDictionary[OpenSource, dict[str, Profile]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Attribute:
    id: int
    name: str
    sources: tuple[OpenSource, ...]
    kind: Kind = "number"
    use: str = FEATURE
    """Or the setting that reads it, which types it as it would a feature."""

    @property
    def source(self) -> OpenSource:
        """The one whose values decide its kind."""
        return self.sources[0]

    @property
    def column(self) -> str:
        """Tables use this name, so that the user's own never has to be SQL."""
        return f"{COLUMN_PREFIX}{self.id}"

    @property
    def type(self) -> str:
        return "text" if self.kind == "category" else "double"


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
    _refuse_unknown_columns(features, known)

    attributes: list[Attribute] = []
    for sources, names in [(described, shared), *(([lookup], joined[lookup]) for lookup in lookups)]:
        for key in _wanted_keys(sources, names, features, reserved):
            attributes.append(Attribute(len(attributes) + 1, names[key], tuple(sources)))
            add_field(attributes[-1], key, features)
    return attributes


def _refuse_unknown_columns(features: Features, known: dict[str, str]) -> None:
    for setting in ("include", "categorical", "sensitive"):
        for name in getattr(features, setting) or []:
            if column_key(name) not in known:
                raise InputError(
                    f"features.{setting} names '{name}', which is no column. {choices(name, known.values())}"
                )


def _wanted_keys(
    sources: list[OpenSource], names: dict[str, str], features: Features, reserved: list[str]
) -> list[str]:
    """Those of `names` that may be features, in order."""
    in_use = _keys(field.column for source in sources for field in source.fields.values())
    # What is sensitive about a person is no less so for standing in a lookup under the same name.
    unwanted = in_use | _keys(features.sensitive)
    allowed = set(map(column_key, names.values() if features.include is None else features.include))
    if features.include is None:
        # Such a column says which rows belong to the campaign, and may have been set by it.
        allowed -= _keys(column for source in sources for column in source.filtered_by)
    allowed -= _keys([*features.exclude, *features.sensitive, *reserved])
    return sorted(key for key, name in names.items() if key not in unwanted and column_key(name) in allowed)


def add_field(attribute: Attribute, key: str, features: Features) -> None:
    for source in attribute.sources:
        source.fields[attribute.column] = replace(_field(source, key, attribute.name, features), use=attribute.use)


def _field(source: OpenSource, key: str, name: str, features: Features) -> Field:
    column, setting = source.columns[key], f"another file of sources.{source.name}"
    stored = [file.column(column, setting) for file in source.files]
    may_be_other = names_a_date(name) or mentions_phone(name) or column_key(name) in _keys(features.categorical)
    if all(map(casts.is_numeric, stored)) and not may_be_other:
        return Field(column, setting, _as_double, "double")
    return Field(column, setting, casts.text)


def _as_double(column: Column, source: Source) -> str:
    """An infinity stays, to be counted. `typed_value` makes it missing."""
    return f"case when not isnan({column.sql}::double) then {column.sql}::double end"


def with_kinds(attributes: list[Attribute], features: Features) -> list[Attribute]:
    """Decide each one's kind from all of its values, and leave out the features that are contact details."""
    kept = []
    for attribute in attributes:
        found = _profiles(attribute.source).get(attribute.column)
        if not (found and holds_contact_details(found)):
            kept.append(_with_kind(attribute, features))
        elif attribute.use == FEATURE:
            _leave_out(attribute)
        else:
            kept.append(replace(attribute, kind="category"))
    for source in dict.fromkeys(source for attribute in kept for source in attribute.sources):
        _note_errors(source, [each for each in kept if source in each.sources and each.kind != "category"])
    return kept


def _note_errors(source: OpenSource, attributes: list[Attribute]) -> None:
    floats = {
        column.name for file in source.files for column in file.columns.values() if column.type in casts.INEXACT_FROM
    }
    fields, profiles = source.fields, _profiles(source)
    rows = {each: profiles[each.column].error_rows for each in attributes if each.column in profiles}
    if stored := [each for each in attributes if each not in rows and fields[each.column].column in floats]:
        counts = ", ".join(f"count(*) filter (not isfinite({each.column}))" for each in stored)
        rows |= zip(stored, first_row(source.con, f"select {counts} from {source.table}"), strict=True)
    source.notes += [
        f"sources.{source.name}: column '{each.name}' has an infinity or a spreadsheet's error in {count:,} rows, "
        "which were read as missing."
        for each, count in rows.items()
        if count
    ]


def _leave_out(attribute: Attribute) -> None:
    file = attribute.source.files[0].path
    attribute.source.notes.append(f"{file}: column '{attribute.name}' holds contact details, so it is not a feature.")
    for source in attribute.sources:
        source.fields[attribute.column] = replace(source.fields[attribute.column], use="left out as a contact detail")


def _with_kind(attribute: Attribute, features: Features) -> Attribute:
    source = attribute.source
    if source.fields[attribute.column].type == "double":
        return attribute
    if column_key(attribute.name) in _keys(features.categorical):
        return replace(attribute, kind="category")
    found, file = _profiles(source)[attribute.column], source.files[0].path
    kind, style = kind_of(found, file), found.column.style
    if kind == "category" and found.number_rows > found.odd_rows and not (found.codes or found.contact_details):
        source.notes.append(f"{file}: column '{attribute.name}' was read as categories, for '{found.odd_number}'.")
    if kind == "date":
        source.notes += style_notes(file, attribute.name, replace(style, decimal=None))
    if kind == "number" and not source.source.decimal:
        source.notes += style_notes(file, attribute.name, Style(style.decimal))
    return replace(attribute, kind=kind)


def typed_value(source: OpenSource, attribute: Attribute) -> str:
    """SQL for the attribute as a double, or for a category as text."""
    found = _profiles(source).get(attribute.column)
    column = found.column if found else Column(attribute.name, attribute.column, "DOUBLE")
    if attribute.kind == "date":
        return casts.as_feature(casts.days)(column, source.source)
    if attribute.kind == "number":
        if not found or found.plain == found.values:
            return finite(f"try_cast({column.sql} as double)")
        return casts.as_feature(casts.outcome)(column, source.source)
    label = casts.label(column, source.source)
    if found and found.contact_details and attribute.use == FEATURE:
        return f"case when regexp_matches({label}, {literal(CONTACT_DETAIL)}) then 'other' else {label} end"
    return label


def _profiles(source: OpenSource) -> dict[str, Profile]:
    """Of all its attributes that were loaded as text, made when the first is asked for."""
    if source not in _PROFILES:
        doubtful = any(column.point_is_doubtful for file in source.files for column in file.columns.values())
        columns = {
            name: Column(str(field.column), name, is_trimmed=True, point_is_doubtful=doubtful)
            for name, field in source.fields.items()
            if name.startswith(COLUMN_PREFIX) and field.type != "double"
        }
        _PROFILES[source] = source.loader.profile(source.table, columns, source.source)
    return _PROFILES[source]


def _keys(names: Iterable[str | None]) -> set[str]:
    return {column_key(name) for name in names if name}
