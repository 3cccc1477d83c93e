"""Days of one event type whose rows were copied, lost or given another unit.

Each function takes sums by day. `events` counts rows, `amounts` those with a value other than 0, and `logs` and
`squared_logs` add up the logarithms of those values. In a sample of people, `different` counts distinct rows,
`repeated` those that stand more than once, and `multiples` those that stand a multiple of two or three times.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from liftline.models.diagnostics.stretches import stretches

MAX_CHANCE, MIN_Z, MIN_ROWS = 1e-6, 5, 15
# However often true rows repeat, about two in three of their counts at most are multiples of two or three.
MULTIPLES_BY_CHANCE, MULTIPLES_IN_A_COPY = 2 / 3, 0.9
NO_REPEATS, MANY_REPEATS, MORE_REPEATS = 0.01, 0.15, 0.05
# A sale of 70% off divides amounts by 3.3, and a day of renewals or samples by more. No sale changes the past.
UNIT_FACTOR, UNIT_FACTOR_FOR_A_DAY, RESTATED_FACTOR = 5, 30, 1.15
# Cancelled orders and deleted accounts leave an export.
MIN_SHARE_KEPT = 0.75


@dataclass(frozen=True)
class Days:
    """From `first` to `last` a figure is `found`, where `usual` would be right."""

    first: pd.Timestamp
    last: pd.Timestamp
    found: float
    usual: float


def find_copies(days: pd.DataFrame) -> list[Days]:
    """Days on which nearly every row repeats, or many do in a log that otherwise has no repeats. With their shares."""
    if not days["repeated"].any():
        return []
    days = days[days["different"] > 0]
    whole = [
        span
        for span in stretches(days["multiples"] >= MULTIPLES_IN_A_COPY * days["different"])
        if _is_beyond_chance(days["multiples"].iloc[span].sum(), days["different"].iloc[span].sum())
    ]
    has_many = days["repeated"] >= MANY_REPEATS * days["different"]
    if not whole and days["different"][~has_many].sum() >= 2 / NO_REPEATS and _repeats(days[~has_many]) < NO_REPEATS:
        whole = [span for span in stretches(has_many) if days["repeated"].iloc[span].sum() >= MIN_ROWS]
    return [_days(days.iloc[span], _repeats(days.iloc[span]), _repeats(days.drop(days.index[span]))) for span in whole]


def find_new_repeats(before: pd.DataFrame, now: pd.DataFrame) -> Days | None:
    """The same days in two exports. True repeats were there the first time."""
    sizes = np.array([before["different"].sum(), now["different"].sum()])
    if sizes.min() < MIN_ROWS:
        return None
    rise, pooled = _repeats(now) - _repeats(before), _repeats(pd.concat([before, now]))
    error = math.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    return _days(now, _repeats(now), _repeats(before)) if rise > max(MORE_REPEATS, MIN_Z * error) else None


def find_lost(before: pd.DataFrame, now: pd.DataFrame) -> list[Days]:
    """The same days in two exports. With their events."""
    had, has = before["events"][before["events"] > 0], now["events"][before["events"] > 0]
    lost = (
        _days(had.iloc[span], has.iloc[span].sum(), had.iloc[span].sum())
        for span in stretches(has < MIN_SHARE_KEPT * had)
    )
    return [days for days in lost if days.usual - days.found >= MIN_ROWS]


def find_new_units(days: pd.DataFrame) -> list[Days]:
    """Days whose amounts are on another scale than the log's first. With their geometric means."""
    days = days[days["amounts"] > 0]
    is_early = days["amounts"].cumsum().shift(fill_value=0) < 2 * MIN_ROWS
    early, later = days[is_early], days[~is_early]
    if later.empty:
        return []
    distance = later["logs"] / later["amounts"] - _mean_log(early)
    found = []
    for direction in (1, -1):
        for span in stretches(direction * distance > math.log(UNIT_FACTOR)):
            factor = UNIT_FACTOR if span.stop - span.start > 1 else UNIT_FACTOR_FOR_A_DAY
            found.append(_rescaled(early, later.iloc[span], factor))
    return list(filter(None, found))


def find_restated_amounts(before: pd.DataFrame, now: pd.DataFrame) -> Days | None:
    """The same days in two exports. With their geometric means, which is 0 where there are no amounts."""
    if before["amounts"].sum() < MIN_ROWS or now["events"].sum() < MIN_ROWS:
        return None
    if not now["amounts"].any():
        return _days(now, 0, math.exp(_mean_log(before)))
    return _rescaled(before, now, RESTATED_FACTOR)


def find_blank_amounts(days: pd.DataFrame) -> list[Days]:
    """Days with next to no amounts, after days on which most rows had one. With those shares."""
    days, found = days[days["events"] > 0], []
    for span in stretches(days["amounts"] <= 0.1 * days["events"]):
        earlier, blank = days.iloc[: span.start].sum(), days.iloc[span]
        if min(blank["events"].sum(), earlier["events"]) >= MIN_ROWS and earlier["amounts"] >= 0.8 * earlier["events"]:
            share = blank["amounts"].sum() / blank["events"].sum()
            found.append(_days(blank, share, earlier["amounts"] / earlier["events"]))
    return found


def has_copied_people(people: int, all_even: int, by_chance: float) -> bool:
    """Of people with several different rows: whether too many have each of them an even number of times."""
    excess = all_even - by_chance
    return excess >= max(MORE_REPEATS * people, MIN_Z * math.sqrt(by_chance), MIN_ROWS)


def has_copied_rows(once: int, twice: int, thrice: int) -> bool:
    """Whether independent people could give that many rows that stand once, twice and three times in a table.

    Counts that are a mixture of Poissons have 3 n1 n3 >= 2 n2^2, by the Cauchy-Schwarz inequality.
    """
    fewest_thrice = 2 * twice**2 / (3 * max(once, 1))
    return twice >= max(MORE_REPEATS * once, 2 * MIN_ROWS) and fewest_thrice >= max(MIN_ROWS, 5 * thrice)


def _is_beyond_chance(multiples: float, distinct: float) -> bool:
    return bool(stats.binom.sf(multiples - 1, distinct, MULTIPLES_BY_CHANCE) < MAX_CHANCE)


def _repeats(days: pd.DataFrame) -> float:
    return float(days["repeated"].sum() / max(days["different"].sum(), 1))


def _mean_log(days: pd.DataFrame) -> float:
    return float(days["logs"].sum() / days["amounts"].sum())


def _rescaled(usual: pd.DataFrame, days: pd.DataFrame, factor: float) -> Days | None:
    both = (usual, days)
    sizes = np.array([each["amounts"].sum() for each in both])
    if sizes.min() < 5:
        return None
    squares = sum(each["squared_logs"].sum() - each["amounts"].sum() * _mean_log(each) ** 2 for each in both)
    error = math.sqrt(max(squares, 0) / (sizes.sum() - 2) * (1 / sizes).sum())
    if abs(_mean_log(days) - _mean_log(usual)) < max(math.log(factor), MIN_Z * error):
        return None
    return _days(days, math.exp(_mean_log(days)), math.exp(_mean_log(usual)))


def _days(days: pd.DataFrame | pd.Series, found: float, usual: float) -> Days:
    return Days(days.index[0], days.index[-1], float(found), float(usual))
