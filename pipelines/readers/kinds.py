"""Tells from every value of a column of text whether it holds numbers, dates or categories."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.database import Connection, literal
from liftline.pipelines.core.personal import CONTACT_DETAIL, means_name_or_address, mentions_phone
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.columns import Column, Style
from liftline.pipelines.readers.dates import MONTH, try_time
from liftline.pipelines.readers.numerals import finite, plain_number, try_number
from liftline.pipelines.readers.styles import distinct_values, survey

Kind = Literal["number", "date", "category"]

MANY_VALUES = 30
# Words in no more of the rows than this are slips among numbers, and not levels of a category.
STRAY_SHARE = 0.02
LOOKS_LIKE_NUMBER = literal(r"[-+(]?[$€£]? ?\d[\d.,'\p{Zs}]*\)? ?[%$€£]?")
LOOKS_LIKE_CODE = literal(r"0\d{2,}|\+\d{8,}")
LOOKS_LIKE_PHONE = literal(r"[+(]{0,2}\d([ ()/.-]{0,2}\d){6,14}")
LOOKS_LIKE_BAND = literal(r"[<>≤≥]=? ?\d+|\d+ ?(\+|or more)|\d+ ?(-|_|to) ?\d+")
LOOKS_LIKE_DATE = literal(
    rf"(\d{{1,4}}[-/.]\d{{1,2}}[-/.]|\d{{1,2}}[- ]{MONTH}[- ]|{MONTH} \d{{1,2}},? )\d{{2,4}}([ T].*)?"
)
AS_A_CATEGORY = "If it is a code, list the column in features.categorical or features.exclude."
DATE_WORDS = {"date", "datum", "datetime", "timestamp", "dob", "birthdate", "birthday", "born", "joined", "signup"}
DATE_ENDINGS = {"at", "on", "ts", "dt", "since", "created", "registered"}


@dataclass(frozen=True)
class Profile:
    """Counts are of distinct values, unless they are of rows."""

    column: Column
    values: int = 0
    plain: int = 0
    numbers: int = 0
    dates: int = 0
    codes: int = 0
    bands: int = 0
    number_like: int = 0
    date_like: int = 0
    number_rows: int = 0
    odd_rows: int = 0
    odd_number: str | None = None
    odd_date: str | None = None
    contact_details: int = 0
    phone_like: int = 0
    flags: int = 0
    error_rows: int = 0
    """With an infinity or a spreadsheet's error, which no other count includes."""


def names_a_date(name: str) -> bool:
    """Nothing but its name tells 45123, a spreadsheet's date, from an income."""
    words = re.findall(r"[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    is_a_total = words[-2:] == ["to", "date"]
    return not is_a_total and bool(DATE_WORDS.intersection(words[-1:] + words[:1]) or DATE_ENDINGS & set(words[-1:]))


def profile(con: Connection, table: str, columns: Mapping[str, Column], source: Source) -> dict[str, Profile]:
    """Columns are judged together, so that the queries are few however wide the table is."""
    if not columns:
        return {}
    con.execute(f"""create or replace temp table profiled as
        from ({distinct_values(table, columns)}) where {casts.present("value")} is not null""")
    is_error = casts.is_no_number("value")
    errors = con.execute(f"select key, sum(times) from profiled where {is_error} group by key").fetchall()
    con.execute(f"delete from profiled where {is_error}")
    profiles = {key: Profile(column) for key, column in columns.items()} | _count(con, columns, source)
    unsettled = [
        key for key, found in profiles.items() if found.numbers < found.values or names_a_date(found.column.name)
    ]
    by_style: dict[Style, dict[str, Column]] = {}
    for key, style in survey(con, f"from profiled where key in {_listed(unsettled)}").items():
        if style != Style():
            by_style.setdefault(style, {})[key] = replace(columns[key], style=style)
    for alike in by_style.values():
        profiles |= _count(con, alike, source)
    con.execute("drop table profiled")
    return profiles | {key: replace(profiles[key], error_rows=rows) for key, rows in errors}


def _count(con: Connection, columns: Mapping[str, Column], source: Source) -> dict[str, Profile]:
    """The `columns` share one style."""
    like = next(iter(columns.values()))
    dated = _listed([key for key, column in columns.items() if names_a_date(column.name)])
    found = con.execute(rf"""
        select key, count(*), count(*) filter (number = {finite(plain_number("value"))}),
            count(*) filter (not is_odd), count(date),
            count(*) filter (regexp_full_match(value, {LOOKS_LIKE_CODE})),
            count(*) filter (is_odd and regexp_full_match(value, {LOOKS_LIKE_BAND})),
            count(*) filter (number is not null or regexp_full_match(value, {LOOKS_LIKE_NUMBER})),
            count(*) filter (number is null and (date is not null or regexp_full_match(value, {LOOKS_LIKE_DATE}))),
            coalesce(sum(times) filter (number is not null), 0), coalesce(sum(times) filter (is_odd), 0),
            min(value) filter (is_odd), min(value) filter (date is null),
            count(*) filter (regexp_matches(value, {literal(CONTACT_DETAIL)})),
            count(*) filter (regexp_full_match(value, {LOOKS_LIKE_PHONE}) and date is null
                and coalesce(number = round(number) or value like '%.%.%', true)),
            count(*) filter (number is null and not is_odd)
        from (
            select *, number is null and {casts.try_flag("value")} is null as is_odd,
                case when (number is null or key in {dated} or {source.time_format is not None})
                    and regexp_matches(value, '\d') then {try_time("value", like, source)} end as date
            from (select *, {try_number("value", like, source)} as number
                from profiled where key in {_listed(columns)}))
        group by key""").fetchall()
    return {key: Profile(columns[key], *counts) for key, *counts in found}


def _listed(keys: Iterable[str]) -> str:
    return f"(select unnest([{', '.join(map(literal, keys))}]::varchar[]))"


def holds_contact_details(found: Profile) -> bool:
    """By its values where they show it, and by its name where they could be anything."""
    name, most = found.column.name, found.values / 2
    is_text = found.values - max(found.numbers, found.dates) > most
    return (
        found.contact_details > most
        or (mentions_phone(name) and found.phone_like > most)
        or (means_name_or_address(name) and is_text)
    )


def kind_of(found: Profile, file: object, otherwise: str = AS_A_CATEGORY) -> Kind:
    if found.values and found.dates == found.values:
        return "date"
    if found.numbers == found.values and not found.codes:
        return "number"
    where = f"{file}: column '{found.column.name}'"
    if found.date_like > found.values / 2:
        raise InputError(
            f"{where} holds dates, but '{found.odd_date}' cannot be read for certain. {casts.TIME_HINT} {otherwise}"
        )
    nearly_all = found.number_like == found.values or (
        found.values >= MANY_VALUES and found.number_like > 0.9 * found.values
    )
    strays = not found.bands and found.odd_rows <= max(STRAY_SHARE * found.number_rows, found.number_rows > 1)
    if not found.codes and (nearly_all or strays):
        raise InputError(
            f"{where} holds numbers, but '{found.odd_number}' cannot be read as one. {casts.DECIMAL_HINT} {otherwise}"
        )
    return "category"
