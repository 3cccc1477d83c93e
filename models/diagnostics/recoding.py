"""Whether a column is in another unit or coding than it was, as opposed to having drifted.

Drift moves some people, or moves everybody by the days that have passed. A new unit moves every decile by one factor,
and a new coding replaces values that were common with values that were not there.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

BLANK, OTHER = "", "other"
DECILES = np.arange(1, 10) / 10
# Rarer values are not kept, so that a summary describes nobody.
MIN_ROWS, RARE, COMMON = 20, 0.005, 0.05
# A sale or another segment may double or treble an amount. Below this, the deciles must keep their shape exactly.
UNIT_FACTOR, EXACT_UNIT_FACTOR, EXACT_WITHIN = 4, 1.5, 1.12
UNIT_FACTOR_OF_A_CONSTANT = 50
DAYS_IF_UNKNOWN = 730
CODE_FOR_BLANKS = re.compile(r"0|-\d+|99+")

Kind = Literal["number", "date", "category"]
Change = Literal["kind", "emptied", "larger", "smaller", "moved", "replaced", "swapped"]


@dataclass(frozen=True)
class Summary:
    kind: Kind
    rows: int
    shares: dict[str, float]
    """Of BLANK, and of each value that is not rare."""
    deciles: list[float] = field(default_factory=list)
    """Of the numbers other than 0, which is 0 in any unit."""

    @property
    def filled(self) -> float:
        return 1 - self.shares.get(BLANK, 0)


@dataclass(frozen=True)
class Recoding:
    change: Change
    before: str
    after: str
    """Each as a few words with figures."""


def summarise(values: pd.Series, kind: Kind) -> Summary:
    shares = values.value_counts(dropna=False) / max(len(values), 1)
    shares = shares[shares >= max(RARE, MIN_ROWS / max(len(values), 1))]
    if kind == "category":
        labels = {BLANK if pd.isna(value) else str(value).lower(): float(share) for value, share in shares.items()}
        return Summary(kind, len(values), labels)
    numbers = values[values.notna() & (values != 0)].to_numpy(float)
    deciles = np.quantile(numbers, DECILES, method="lower").tolist() if len(numbers) >= 5 * MIN_ROWS else []
    labels = {BLANK if pd.isna(value) else f"{value:zg}": float(share) for value, share in shares.items()}
    return Summary(kind, len(values), labels, deciles)


def find_recoding(before: Summary, after: Summary, days: float | None = None) -> Recoding | None:
    """`days` lie between two exports of the same people. Without it, they may be other people at any later time."""
    if min(before.rows, after.rows) < 5 * MIN_ROWS or before.filled < 2 * COMMON:
        return None
    if after.filled < before.filled / 5:
        return Recoding("emptied", f"a value in {before.filled:.0%} of rows", f"one in {after.filled:.0%}")
    if before.kind != after.kind:
        return Recoding("kind", f"a {before.kind} in each row", f"a {after.kind}")
    if before.kind == "date":
        return None
    if before.kind == "category":
        return _codes_changed(before, after)
    return _blanks_recoded(before, after) or _numbers_recoded(before, after, days)


def _numbers_recoded(before: Summary, after: Summary, days: float | None) -> Recoding | None:
    if before.deciles and after.deciles:
        old, new = np.array(before.deciles), np.array(after.deciles)
        if _counts_days(old, new, DAYS_IF_UNKNOWN if days is None else days):
            return None
        if change := _rescaled(old, new, same_people=days is not None):
            words = (f"a median of {each[4]:,.6g} (deciles {each[0]:,.6g} to {each[-1]:,.6g})" for each in (old, new))
            return Recoding(change, *words)
    # The common values of any other number come and go.
    return _codes_changed(before, after) if _is_flag(before) and _is_flag(after) else None


def _codes_changed(before: Summary, after: Summary) -> Recoding | None:
    """Blanks may be filled in, and a rare level may grow out of OTHER."""
    gone = {value: share for value, share in _only_in(before, after).items() if value not in (BLANK, OTHER)}
    return _replaced(gone, _only_in(after, before)) or _swapped(before, after)


def _counts_days(old: np.ndarray, new: np.ndarray, days: float) -> bool:
    """As a tenure or a recency does: it rose by no more than the days, or began again for everybody this week."""
    rise = new - old
    has_aged = rise.min() >= 0 and 0 < rise.max() <= days + 1 and np.ptp(new) < UNIT_FACTOR * np.ptp(old)
    began_again = 0 < new[0] <= new[-1] <= 8 < old[-1] and len(set(new)) < len(set(old))
    return bool(has_aged or began_again)


def _rescaled(old: np.ndarray, new: np.ndarray, same_people: bool) -> Change | None:
    distinct = min(len(set(old)), len(set(new)))
    # Where a column has both signs, the deciles next to 0 have no stable ratio.
    ratios = np.abs(new / old)[slice(None) if old[0] * old[-1] > 0 else [0, -1]]
    factor: float = UNIT_FACTOR if distinct > 1 else UNIT_FACTOR_OF_A_CONSTANT
    if same_people and distinct >= 7 and ratios.max() <= EXACT_WITHIN * ratios.min():
        factor = EXACT_UNIT_FACTOR
    if ratios.min() >= factor:
        return "larger"
    if ratios.max() <= 1 / factor:
        return "smaller"
    apart, width = max(new[0] - old[-1], old[0] - new[-1]), max(np.ptp(old), np.ptp(new))
    changed_sign = old[0] > 0 > new[-1] or new[0] > 0 > old[-1]
    return "moved" if changed_sign or (distinct >= 5 and apart > width) else None


def _blanks_recoded(before: Summary, after: Summary) -> Recoding | None:
    """A code such as 0, -1 or 999 has taken over the whole share of the blanks, or given it up."""
    for plain, coded in ((before, after), (after, before)):
        blanks = _only_in(plain, coded).get(BLANK, 0)
        for value, share in coded.shares.items():
            # The commonest value would also gain most of the blanks if they were rightly filled in.
            own = plain.shares.get(value, 0)
            if CODE_FOR_BLANKS.fullmatch(value) and own < plain.filled / 2 and abs(share - own - blanks) < blanks / 4:
                sides = [{BLANK: blanks}, {value: share}]
                return _replaced(*sides if plain is before else reversed(sides))
    return None


def _replaced(gone: dict[str, float], new: dict[str, float]) -> Recoding | None:
    if min(sum(gone.values()), sum(new.values())) < COMMON:
        return None
    return Recoding("replaced", _described(gone), _described(new))


def _only_in(one: Summary, other: Summary) -> dict[str, float]:
    """The values that are common enough in one for their absence from the other to be no chance."""
    least = max(COMMON / 2, 3 * MIN_ROWS / other.rows)
    return {value: share for value, share in one.shares.items() if share >= least and value not in other.shares}


def _swapped(before: Summary, after: Summary) -> Recoding | None:
    """Two values that have each other's shares, as when opted_in becomes opted_out."""
    if not (_is_flag(before) and before.shares.keys() == after.shares.keys()):
        return None
    values = sorted(before.shares.keys() - {BLANK})
    old, new = (each.shares[values[0]] / each.filled for each in (before, after))
    error = math.sqrt(old * (1 - old) * (1 / before.rows + 1 / after.rows))
    if abs(old - new) < 0.3 or abs(old + new - 1) > 0.01 + 3 * error:
        return None
    return Recoding(
        "swapped", *(_described({value: each.shares[value] for value in values}) for each in (before, after))
    )


def _is_flag(summary: Summary) -> bool:
    return len(summary.shares.keys() - {BLANK}) == 2 and sum(summary.shares.values()) > 0.99


def _described(shares: dict[str, float]) -> str:
    commonest = sorted(shares, key=shares.__getitem__, reverse=True)[:3]
    return ", ".join(f"{f"'{value}'" if value else 'blanks'} in {shares[value]:.0%} of rows" for value in commonest)
