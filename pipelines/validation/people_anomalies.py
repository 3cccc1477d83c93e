"""Signs of a damaged export of people: too few of them, rows that stand twice, or a column in another unit."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from liftline.models.diagnostics.event_days import has_copied_rows
from liftline.models.diagnostics.recoding import Recoding, Summary, find_recoding, summarise
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.store.anomalies import Anomaly
from liftline.pipelines.store.dataset import levels_of

MOST_PEOPLE_LOST = 0.3
FEWEST_PEOPLE = 50


def review_size(source: str, people: int, before: int | None, more_converts: int = 0) -> Iterator[Anomaly]:
    """`before` is the live list's audience. One of lapsed customers loses `more_converts` to a sale."""
    if before and before - people - max(more_converts, 0) >= max(MOST_PEOPLE_LOST * before, FEWEST_PEOPLE):
        message = (
            f"sources.{source} has {people:,} people, and had {before:,} for the latest list. If the export is cut "
            "short, correct it and run again. Approve only if the audience was meant to shrink."
        )
        yield Anomaly(kind="fewer_people", subject=f"{source} since {before}", message=message)


def review_unknown_people(wave: str, people: int, unknown: int) -> Iterator[Anomaly]:
    """Of the newest wave, whose people have had the least time to leave."""
    if unknown >= max(MOST_PEOPLE_LOST * people, FEWEST_PEOPLE):
        message = (
            f"sources.people lacks {unknown:,} of the {people:,} people of wave '{wave}', so they cannot be listed, "
            "and have blank columns. If the export is cut short, correct it and run again. Approve only if it is meant "
            "to hold just some of them."
        )
        yield Anomaly(kind="unknown_people", subject="people", message=message, size=unknown / people)


def review_identical_rows(source: str, once: int, twice: int, thrice: int) -> Iterator[Anomaly]:
    """Of a source with no id: how many different rows stand that often."""
    if has_copied_rows(once, twice, thrice):
        message = (
            f"sources.{source} looks appended twice: {twice:,} rows stand exactly twice, against {once:,} once and "
            f"{thrice:,} three times. Each copy counts as a person. Remove the copies, or name the 'id' column, so "
            "that they count once. Approve only if they are different people."
        )
        yield Anomaly(kind="copied_people", subject=source, message=message)


def summarise_columns(features: np.ndarray, catalog: Sequence[Feature]) -> dict[str, Summary]:
    """Of the undated columns. Features of events drift by their nature, and the events have checks of their own."""
    summaries = {}
    for name, places in places_of_columns(catalog).items():
        first, values = catalog[places[0]], features[:, places]
        if first.family == "category":
            one_hots = [place for place in places if catalog[place].level]
            levels = levels_of([catalog[place] for place in one_hots], features[:, one_hots])
            summaries[name] = summarise(levels, "category")
        else:
            summaries[name] = summarise(pd.Series(values[:, 0]), "date" if first.measure == "date" else "number")
    return summaries


def places_of_columns(catalog: Sequence[Feature]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, feature in enumerate(catalog):
        if feature.is_undated:
            places.setdefault(feature.origin, []).append(place)
    return places


def review_columns(
    audience: Mapping[str, Summary], experiment: Mapping[str, Summary], live: Mapping[str, Summary], days: float
) -> Iterator[Anomaly]:
    """`live` describes the audience of the live list, that many `days` ago."""
    for name, now in audience.items():
        if name in experiment and (found := find_recoding(experiment[name], now)):
            yield _recoded("column_differs", name, found, "in the experiment", "in the audience")
        if name in live and (found := find_recoding(live[name], now, days)):
            yield _recoded("column_changed", name, found, "for the latest list", "now")


def _recoded(kind: str, name: str, found: Recoding, before: str, after: str) -> Anomaly:
    message = (
        f"The column '{name}' seems to have changed its unit or coding: it has {found.before} {before}, and "
        f"{found.after} {after}."
    )
    return Anomaly(kind=f"{kind}_{found.change}", subject=name, message=message)
