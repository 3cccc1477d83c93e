"""Small pieces that messages share."""

import difflib
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from liftline.models.core.estimate import Interval


def listing(names: Iterable[str], most: int = 8) -> str:
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def choices(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    known = list(known)
    if not known:
        return ""
    nearest = difflib.get_close_matches(wrong, known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from {listing(known, 20)}."


def moment(time: datetime, zone: tzinfo = UTC) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M} {zone}"


def figure(value: float, binary: bool, more_places: int = 0) -> str:
    """An effect per person: percentage points for a binary outcome, else the outcome's own units."""
    return f"{100 * value:+.{2 + more_places}f}" if binary else f"{value:+,.{3 + more_places}f}"


def amount(value: float, binary: bool) -> str:
    return figure(value, binary) + (" points" if binary else "")


def with_range(effect: Interval, binary: bool) -> str:
    return (
        f"{amount(effect.estimate, binary)} (95% range {figure(effect.low, binary)} to {figure(effect.high, binary)})"
    )


def total(found: Interval) -> str:
    return f"{found.estimate:+,.0f} ({found.low:+,.0f} to {found.high:+,.0f})"


def rough(value: float) -> str:
    """Three digits: any more would claim a precision that the range denies."""
    return f"{float(f'{value:.3g}'):z,.0f}"


def rough_range(found: Interval) -> str:
    return f"{rough(found.low)} to {rough(found.high)}"
