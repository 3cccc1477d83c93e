"""Reads single values with the casts that read a source's columns."""

import math
import os
from dataclasses import replace
from datetime import date
from functools import cache
from numbers import Real
from typing import Any

import duckdb
import pandas as pd

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.database import OFFLINE, Connection, literal
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.columns import Column, Style
from liftline.pipelines.readers.refusals import READ_ERRORS, complaint_in
from liftline.pipelines.readers.styles import distinct_values, survey

# A smaller number in a column of dates already counts the days since 1970.
MOST_DAYS = 100_000
CACHED_VALUES = 10_000
_NUMBER, _DAYS = casts.as_feature(casts.outcome), casts.as_feature(casts.days)


class ValueReader:
    """For one column of a source. With no other rows to go by, each value must settle its own style."""

    def __init__(self, column: str, source: Source, zone: str) -> None:
        self._column, self._source, self._zone = column, source, zone
        self._codes = source.codes_for(column)
        self._numeric_codes = {_evaluate(f"try_cast({literal(code)} as double)", zone) for code in self._codes}
        self._known: dict[tuple[casts.Cast, str], Any] = {}

    def label(self, value: object) -> str | None:
        """In lower case. None for a blank."""
        return None if pd.isna(value) else self._read(casts.folded_label, str(value))

    def number(self, value: object) -> float:
        if isinstance(value, Real):
            return float(value) if math.isfinite(value) and value not in self._numeric_codes else math.nan
        return self._as_float(_NUMBER, value)

    def days(self, value: Any) -> float:
        """Since 1970."""
        if isinstance(value, Real) and not MOST_DAYS <= abs(float(value)) < math.inf:
            return self.number(value)
        return self._as_float(_iso_days if isinstance(value, date) else _DAYS, value)

    def _as_float(self, cast: casts.Cast, value: object) -> float:
        number = None if pd.isna(value) else self._read(cast, str(value))
        return math.nan if number is None else float(number)

    def _read(self, cast: casts.Cast, text: str) -> Any:
        """A query takes longer than scoring a person, and most values come again."""
        if (cast, text) not in self._known:
            if len(self._known) >= CACHED_VALUES:
                return self._cast(cast, text)
            self._known[cast, text] = self._cast(cast, text)
        return self._known[cast, text]

    def _cast(self, cast: casts.Cast, text: str) -> Any:
        column = casts.cleaned(Column(self._column, "given"), self._codes)
        row = f"(select {column.sql} as cleaned from (select {literal(text)} as given))"
        column = replace(column, sql="cleaned")
        try:
            return _evaluate(f"{cast(column, self._source)} from {row}", self._zone)
        except InputError:
            with _database(os.getpid()).cursor() as con:
                style = survey(con, distinct_values(row, {"value": column})).get("value", Style())
            return _evaluate(f"{cast(replace(column, style=style), self._source)} from {row}", self._zone)


def _iso_days(column: Column, source: Source) -> str:
    return casts.days(column, source.model_copy(update={"time_format": None}))


def _evaluate(expression: str, zone: str) -> Any:
    with _database(os.getpid()).cursor() as con:
        try:
            return con.execute(f"set TimeZone = {literal(zone)}; select {expression}").fetchall()[0][0]
        except READ_ERRORS as error:
            raise InputError(complaint_in(error) or str(error)) from None


@cache
def _database(process: int) -> Connection:
    """Kept open, as connecting takes longer than scoring. A forked process opens its own."""
    return Connection(duckdb.connect(config=OFFLINE | {"threads": 1}))
