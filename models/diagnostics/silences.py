"""Stretches in which an event log holds next to nothing, although it usually would.

Time is counted in trading days, so that nights and a weekly closing day count for nothing. One silent day is a holiday.
"""

import statistics
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage, special

from liftline.models.diagnostics.stretches import stretches

HOUR, DAY, WEEK = pd.Timedelta(hours=1), pd.Timedelta(days=1), pd.Timedelta(days=7)
# Two days, less the hours at either end that they share with events.
MIN_TRADING_DAYS = 1.75
# Shares of the usual events: what an outage still lets through, and below which a weekday is a closing day.
TRICKLE, CLOSED = 0.05, 0.25
# On either side.
WEEKS_COMPARED = 3
# An hour of the day that is empty less often may be so from holidays.
OFTEN_EMPTY = 0.15
MAX_CHANCE, MAX_CHANCE_BEYOND_A_HOLIDAY = 1e-7, 5e-4


@dataclass(frozen=True)
class Silence:
    start: pd.Timestamp
    end: pd.Timestamp
    seen: int
    expected: float
    is_ongoing: bool


def find_silences(hourly: pd.Series) -> list[Silence]:
    """`hourly` counts the events of every hour of the log, by the local clock."""
    if not hourly.any():
        return []
    seen = hourly.to_numpy(float)
    habit = _Habit(seen, hourly.index[0].hour)
    spans = dict.fromkeys(_core(seen, habit.expected, span) for span in stretches(_quiet_hours(seen, habit)))
    silences = []
    for start, end in spans:
        expected = habit.expected[start:end].sum() * _level_around(seen, habit.expected, start, end)
        count, days = seen[start:end].sum(), habit.trading[start:end].sum()
        if days >= MIN_TRADING_DAYS and _is_beyond_chance(count, expected, days, habit.clump_size(start, end)):
            is_ongoing = bool(habit.trading[end:].sum() < 0.25 and seen[end:].sum() <= max(count, 1))
            times = hourly.index[start], hourly.index[end - 1] + HOUR
            silences.append(Silence(*times, int(count), expected, is_ongoing))
    return silences


def _is_beyond_chance(count: float, expected: float, days: float, clump_size: float) -> bool:
    """Even if one of the days was a holiday."""
    chances = special.pdtr(count // clump_size, expected / clump_size * np.array([1, 1 - 1 / days]))
    return bool((chances < (MAX_CHANCE, MAX_CHANCE_BEYOND_A_HOLIDAY)).all())


def was_regular(hourly: pd.Series, until: pd.Timestamp, weeks: int) -> bool:
    """Whether it had events in each of that many weeks before, or else throughout a log of at least a week."""
    logged = min(weeks, (until - hourly.index[0]) // WEEK)
    before = (hourly[until - (back + 1) * WEEK : until - back * WEEK] for back in range(logged))
    return logged > 0 and all(week.any() for week in before)


class _Habit:
    """For each hour: the events to expect, and its share of a trading day."""

    def __init__(self, seen: np.ndarray, first_hour: int) -> None:
        day, hour = np.divmod(first_hour + np.arange(len(seen)), 24)
        usual = _usual_by_day(np.bincount(day, seen))
        is_open = ((usual > 0) & (usual >= CLOSED * ndimage.median_filter(usual, 7)))[day]
        share = np.bincount(hour, seen)[hour] / seen.sum()
        self.expected, self.trading = share * usual[day], share * is_open
        first, last = np.flatnonzero(seen)[[0, -1]]
        self._seen, self._hour, self._in_use = seen, hour, first + np.flatnonzero(is_open[first : last + 1])

    def clump_size(self, start: int, end: int) -> float:
        """How many events come at once, as an order's lines do. It shows in the empty hours outside that span."""
        others = self._in_use[(self._in_use < start) | (self._in_use >= end)]
        seen, hour = self._seen[others], self._hour[others]
        mean, empty = (np.bincount(hour, values) / np.bincount(hour).clip(1) for values in (seen, seen == 0))
        visits = np.where(empty < OFTEN_EMPTY, mean, -np.log(empty.clip(OFTEN_EMPTY))).sum()
        return max(float(mean.sum() / visits), 1) if visits else 1


def _usual_by_day(daily: np.ndarray) -> np.ndarray:
    """The median of the same weekday in nearby weeks. Before and after the log, those are its nearest weeks."""
    first, last = np.flatnonzero(daily)[[0, -1]]
    whole_days, usual = daily[first + 1 : last].tolist(), []
    for day in range(-first - 1, len(daily) - first - 1):
        week, weekday = divmod(day, 7)
        alike = whole_days[weekday::7]
        near = min(max(week, -1), len(alike))
        others = alike[max(near - WEEKS_COMPARED, 0) : max(near, 0)] + alike[near + 1 : near + 1 + WEEKS_COMPARED]
        usual.append(statistics.median(others or whole_days or [0]))
    return np.array(usual, float)


def _quiet_hours(seen: np.ndarray, habit: _Habit) -> np.ndarray:
    """Those in any span of MIN_TRADING_DAYS that holds only a trickle."""
    trading, events, expected = (np.r_[0, values.cumsum()] for values in (habit.trading, seen, habit.expected))
    ends = np.searchsorted(trading, trading + MIN_TRADING_DAYS)
    starts = np.flatnonzero(ends < len(trading))
    ends = ends[starts]
    is_quiet = events[ends] - events[starts] <= TRICKLE * (expected[ends] - expected[starts])
    opened, closed = (np.bincount(edge[is_quiet], minlength=len(trading)) for edge in (starts, ends))
    return (opened - closed).cumsum()[:-1] > 0


def _core(seen: np.ndarray, expected: np.ndarray, span: slice) -> tuple[int, int]:
    """The span without its busy ends, and with all the empty hours that adjoin it."""
    shortfall = np.r_[0, (2 * TRICKLE * expected[span] - seen[span]).cumsum()]
    last = int(np.argmax(shortfall - np.minimum.accumulate(shortfall)))
    start, end = span.start + int(np.argmin(shortfall[: last + 1])), span.start + last
    busy = np.r_[-1, np.flatnonzero(seen), len(seen)]
    return int(busy[busy < start].max()) + 1, int(busy[busy >= end].min())


def _level_around(seen: np.ndarray, expected: np.ndarray, start: int, end: int) -> float:
    """Below 1 if the week before or the week after was slow too, as when a season ends."""
    hours = WEEK // HOUR
    sides = (slice(max(start - hours, 0), start), slice(end, end + hours))
    return min(1, *((seen[side].sum() + 5) / (expected[side].sum() + 5) for side in sides))
