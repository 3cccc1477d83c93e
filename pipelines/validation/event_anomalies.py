"""Signs of a damaged event export: in the log itself, and against the days that the live list's run saw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from liftline.models.diagnostics import event_days
from liftline.models.diagnostics.event_days import Days
from liftline.models.diagnostics.silences import DAY, HOUR, TRICKLE, WEEK, Silence, find_silences, was_regular
from liftline.pipelines.ingest.event_profile import COPIED_PEOPLE, EVENT_HOURS
from liftline.pipelines.store.anomalies import Anomaly

# As far back as any feature counts.
HISTORY = 90 * DAY
DAYS_KEPT = 28
# A gap that costs a window little more than a holiday would is let through.
LEAST_OF_A_WINDOW = 32 * HOUR
WEEKS_TO_BE_REGULAR = 4

Window = tuple[pd.Timestamp, pd.Timestamp]
StoredDays = dict[str, dict[str, list[Any]]]


@dataclass(frozen=True)
class EventTerms:
    """What the run takes from the events. Times are UTC."""

    zone: ZoneInfo
    cutoff: datetime
    first_send: pd.Timestamp
    windows: Mapping[str, Window]
    """From the first opening to the last closing, for each wave whose outcomes come from the events."""
    outcomes: Sequence[str]
    features: Sequence[str]
    amounts: Sequence[str]
    """The event types that are outcomes, that are features, and whose values are used."""
    vouched_for: Sequence[str] = ()
    """The types whose source has `complete_until`."""


class EventLog:
    """The profile that the ingest step wrote, by the campaign's clock."""

    def __init__(self, work: Path, terms: EventTerms) -> None:
        self.terms = terms
        sums = pd.read_parquet(work / EVENT_HOURS).sort_values(["event_type", "hour"])
        sums["hour"] = self.local(pd.to_datetime(sums["hour"].to_numpy() * 3600, unit="s")).floor("h")
        self._sums = sums[sums["hour"] >= self.local(terms.first_send).normalize() - HISTORY]
        self.copied_people = pd.read_parquet(work / COPIED_PEOPLE).set_index("event_type")
        self.windows = {wave: (self.local(start), self.local(end)) for wave, (start, end) in terms.windows.items()}
        self.types = list(dict.fromkeys([*terms.outcomes, *terms.features]))

    def local(self, time: Any) -> Any:
        return time.tz_localize("UTC").tz_convert(self.terms.zone).tz_localize(None)

    @cached_property
    def end(self) -> pd.Timestamp:
        return pd.Timestamp(self.terms.cutoff).tz_convert(self.terms.zone).tz_localize(None)

    @cached_property
    def hourly(self) -> pd.DataFrame:
        """Events by hour and type. It starts no later than the first window, so that a late start is a gap."""
        counts = self._sums.groupby(["hour", "event_type"])["events"].sum().unstack(fill_value=0)
        if counts.empty:
            return pd.DataFrame(columns=self.types)
        start = min([counts.index[0], *(start.floor("h") for start, _ in self.windows.values())])
        return counts.reindex(index=pd.date_range(start, counts.index[-1], freq="h"), columns=self.types, fill_value=0)

    @cached_property
    def daily(self) -> dict[str, pd.DataFrame]:
        sums = self._sums.drop(columns="hour").groupby(["event_type", self._sums["hour"].dt.normalize()]).sum()
        return {name: days.droplevel(0) for name, days in sums.groupby(level=0)}

    def days_of(self, name: str) -> pd.DataFrame:
        if name in self.daily:
            return self.daily[name]
        return self._sums.drop(columns="event_type").set_index("hour").iloc[:0]

    def to_store(self) -> StoredDays:
        """The last whole days of each type."""
        today = self.end.normalize()
        recent = {name: self.days_of(name).loc[today - DAYS_KEPT * DAY : today - DAY] for name in self.types}
        return {
            name: {"day": list(days.index.strftime("%Y-%m-%d"))} | days.round(6).to_dict("list")
            for name, days in recent.items()
            if len(days)
        }


def review_events(log: EventLog, stored: StoredDays, excluded: Sequence[str] = ()) -> list[Anomaly]:
    """`stored` is from the live list's run. The `excluded` types are no longer asked for."""
    found = [*_silences(log)]
    for name in log.types:
        found += _faults_of_days(log, name)
    for name in sorted(stored.keys() - set(excluded)):
        found += _restatements(log, name, stored[name])
    kept: list[Anomaly] = []
    for anomaly in found:
        if not any(earlier.covers(anomaly) for earlier in kept):
            kept.append(anomaly)
    return kept


def _silences(log: EventLog) -> Iterator[Anomaly]:
    # A rare outcome's own silence proves little, but that of all events together does.
    of_all = find_silences(log.hourly.sum(axis=1)) if len(log.types) > 1 and log.windows else []
    for name in log.types:
        hourly, is_outcome = log.hourly[name], name in log.terms.outcomes
        shared = [each for each in of_all if is_outcome and not each.is_ongoing and _shares(hourly, each)]
        own = [(each, f"'{name}' events") for each in find_silences(hourly)]
        for silence, what in [*((each, "events") for each in shared), *own]:
            if silence.is_ongoing and _has_stopped(log, name, silence):
                yield _stopped(name, silence, is_outcome)
            elif is_outcome and not silence.is_ongoing and (waves := _waves_hit(log, silence)):
                yield _gap(name, what, silence, waves)


def _shares(hourly: pd.Series, silence: Silence) -> bool:
    during = hourly[silence.start : silence.end - HOUR]
    return bool(during.mean() <= 2 * TRICKLE * hourly.mean())


def _has_stopped(log: EventLog, name: str, silence: Silence) -> bool:
    """A type that came and went, as a promotion's does, or that ended before the experiment, is no loss."""
    if name in log.terms.vouched_for:
        return False
    if name in log.terms.outcomes:
        return was_regular(log.hourly[name], silence.start, 1)
    is_since_first_send = silence.start > log.local(log.terms.first_send) - WEEK
    return is_since_first_send and was_regular(log.hourly[name], silence.start, WEEKS_TO_BE_REGULAR)


def _waves_hit(log: EventLog, silence: Silence) -> list[str]:
    inside = {wave: min(end, silence.end) - max(start, silence.start) for wave, (start, end) in log.windows.items()}
    inside = {wave: time for wave, time in inside.items() if time > pd.Timedelta(0)}
    if not inside:
        return []
    shortest = min(log.windows[wave][1] - log.windows[wave][0] for wave in inside)
    # Before the log's first event, a slow start cannot be told from a loss of less than a window.
    needed = shortest - HOUR if silence.start == log.hourly.index[0] else min(LEAST_OF_A_WINDOW, shortest / 2)
    return list(inside) if sum(inside.values(), pd.Timedelta(0)) >= needed else []


def _gap(name: str, what: str, silence: Silence, waves: list[str]) -> Anomaly:
    named = f"wave '{waves[0]}'" + (f" and {len(waves) - 1} more" if len(waves) > 1 else "")
    message = (
        f"sources.events has {silence.seen:,} {what} from {silence.start:%Y-%m-%d %H:%M} to "
        f"{silence.end:%Y-%m-%d %H:%M}, where about {silence.expected:,.0f} are usual. That is inside the "
        f"outcome window of {named}, so missing outcomes count as none, and the effect is understated. Export those "
        "days again, or leave the wave out with experiment.exclude_waves. Approve only if nothing happened on them."
    )
    return Anomaly(kind="missing_events", subject=name, message=message, start=silence.start, end=silence.end)


def _stopped(name: str, silence: Silence, is_outcome: bool) -> Anomaly:
    harm = (
        "Outcomes since then count as none" if is_outcome else "The audience is scored as if nobody had done it since"
    )
    way_on = "name its successor in outcome.events" if is_outcome else "list it in features.exclude"
    message = (
        f"The event type '{name}' stops on {silence.start:%Y-%m-%d %H:%M}: sources.events has {silence.seen:,} since, "
        f"where about {silence.expected:,.0f} are usual. {harm}. Repair the feed, or if the type was renamed or "
        f"retired, {way_on}. Approve only if it really did not happen."
    )
    return Anomaly(kind="missing_events", subject=name, message=message, start=silence.start)


def _faults_of_days(log: EventLog, name: str) -> Iterator[Anomaly]:
    days = log.days_of(name)
    for found in event_days.find_copies(days):
        yield _copied(name, found, f"{found.usual:.0%} on other days", _end(found, days))
    if name in log.copied_people.index:
        people, all_even, by_chance = log.copied_people.loc[name]
        if event_days.has_copied_people(people, all_even, by_chance):
            figures = f"for {all_even / people:.0%} of the people who have several, every '{name}' row stands twice"
            yield Anomaly(kind="copied_events", subject=name, message=_copied_message(figures))
    if name in log.terms.amounts:
        for found in event_days.find_new_units(days):
            yield _amounts(
                name,
                found,
                f"a typical amount of {found.found:,.2f}, against {found.usual:,.2f} before",
                _end(found, days),
            )
        for found in event_days.find_blank_amounts(days):
            yield _amounts(
                name,
                found,
                f"an amount in {found.found:.0%} of rows, against {found.usual:.0%} before",
                _end(found, days),
            )


def _restatements(log: EventLog, name: str, stored: dict[str, list[Any]]) -> Iterator[Anomaly]:
    before, days = pd.DataFrame(stored).drop(columns="day").set_axis(pd.to_datetime(stored["day"])), log.days_of(name)
    # An export may drop its oldest days, and a backfill ends early.
    first = days.index[0] + DAY if len(days) else before.index[0]
    before = before.loc[first : log.end.normalize() - DAY]
    now = days.reindex(before.index, fill_value=0)
    for lost in event_days.find_lost(before, now):
        message = (
            f"sources.events has {lost.found:,.0f} '{name}' events {_when(lost)}, and had {lost.usual:,.0f} for the "
            "latest list. Export those days again. Approve only if the rows were removed on purpose."
        )
        yield Anomaly(kind="missing_events", subject=name, message=message, start=lost.first, end=lost.last + DAY)
    if found := event_days.find_new_repeats(before, now):
        yield _copied(name, found, f"{found.usual:.0%} in the export for the latest list", None)
    if (name in log.terms.amounts or not now["amounts"].any()) and (
        found := event_days.find_restated_amounts(before, now)
    ):
        figures = (
            f"a typical amount of {found.found:,.2f}, against {found.usual:,.2f} in the export for the latest list"
        )
        yield _amounts(name, found, figures, None)


def _copied(name: str, days: Days, usual: str, end: pd.Timestamp | None) -> Anomaly:
    figures = f"{days.found:.0%} of the '{name}' rows {_when(days)} are repeated exactly"
    figures += f", against {usual}" if days.usual else ""
    return Anomaly(kind="copied_events", subject=name, message=_copied_message(figures), start=days.first, end=end)


def _copied_message(figures: str) -> str:
    return (
        f"sources.events looks appended twice: {figures}. Copies inflate counts, amounts and effects. Remove them, or "
        "name the source's 'event_id' column, so that each event counts once. Approve only if the repeats are real."
    )


def _amounts(name: str, days: Days, figures: str, end: pd.Timestamp | None) -> Anomaly:
    message = (
        f"The amounts of '{name}' seem to have changed their unit: {_when(days)}, sources.events has {figures}. "
        "Export them in one unit, which is that of policy.value, or convert them with the source's 'query'. Approve "
        "only if they are right."
    )
    return Anomaly(kind="event_amounts", subject=name, message=message, start=days.first, end=end)


def _end(found: Days, days: pd.DataFrame) -> pd.Timestamp | None:
    return None if found.last >= days.index[-1] - DAY else found.last + DAY


def _when(days: Days) -> str:
    return (
        f"on {days.first:%Y-%m-%d}"
        if days.first == days.last
        else f"from {days.first:%Y-%m-%d} to {days.last:%Y-%m-%d}"
    )
