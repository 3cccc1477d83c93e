"""Pixel positions for the report's charts. The template draws them as SVG."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from liftline.pipelines.store.accounts import Account

LEFT, RIGHT, TOP, BOTTOM = 56, 440, 12, 220
MOST_LABELS = 13
SHARES = {n / 5: f"{n / 5:.0%}" for n in range(6)}


@dataclass(frozen=True)
class Axis:
    """A vertical axis with round ticks, which always includes 0."""

    ticks: list[float]

    @classmethod
    def covering(cls, values: list[float]) -> Axis:
        low, high = min(*values, 0), max(*values, 0)
        rough = (high - low) / 5 or 1
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough)
        first = math.floor(low / step)
        return cls([step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)])

    def y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)

    def path(self, points: list[tuple[float, float]]) -> str:
        return " ".join(f"{_x(share)},{self.y(value)}" for share, value in points)

    def frame(self, x_labels: dict[float, str]) -> dict[str, Any]:
        return {
            "left": LEFT,
            "right": RIGHT,
            "zero": self.y(0),
            "y_ticks": [(self.y(tick), _short(tick)) for tick in self.ticks],
            "x_ticks": [(_x(share), label) for share, label in x_labels.items()],
        }


def curve_chart(curve: list[dict[str, Any]], measure: str, scale: float) -> dict[str, Any]:
    lines = {
        bound: [(0.0, 0.0), *((point["share"], scale * point[measure][bound]) for point in curve)]
        for bound in ("estimate", "low", "high")
    }
    axis = Axis.covering([value for line in lines.values() for _, value in line])
    return axis.frame(SHARES) | {
        "line": axis.path(lines["estimate"]),
        "band": axis.path(lines["high"] + lines["low"][::-1]),
        "random": axis.path([lines["estimate"][0], lines["estimate"][-1]]),
    }


def lines_chart(curves: dict[str, list[float]], scale: float) -> dict[str, Any]:
    """Each curve starts at 0, and has a value for each further even step to 100%."""
    axis = Axis.covering([scale * value for curve in curves.values() for value in curve])
    lines = {
        name: axis.path([(step / len(curve), scale * value) for step, value in enumerate([0, *curve])])
        for name, curve in curves.items()
    }
    return axis.frame(SHARES) | {"lines": lines}


def size_chart(curve: list[dict[str, Any]], eligible: int, listed: int) -> dict[str, Any]:
    sizes = [(_x(share), _short(float(f"{share * eligible:.2g}"))) for share in SHARES]
    return curve_chart(curve, "gain", eligible) | {"x_ticks": sizes, "marker": listed and _x(listed / eligible)}


def decile_chart(deciles: list[dict[str, Any]], scale: float) -> dict[str, Any]:
    marks = [(str(row["decile"]), row["uplift"] | {"predicted": row["predicted"]}) for row in deciles]
    return _ranges_chart(marks, scale)


def history_chart(accounts: list[Account], scale: float) -> dict[str, Any] | None:
    """Each closed wave's effect per contact. They are numbered, because their names can be long.

    The axis has one unit, so waves that count something else than the newest one does are left out.
    """
    counted = [account.terms and account.terms.counted for account in accounts if account.incremental_outcomes]
    marks = []
    for number, account in enumerate(accounts, 1):
        if (
            account.incremental_outcomes
            and account.contacted
            and (account.terms and account.terms.counted) == counted[-1]
        ):
            totals = asdict(account.incremental_outcomes)
            totals |= {} if account.predicted_outcomes is None else {"predicted": account.predicted_outcomes}
            marks.append((str(number), {name: total / account.contacted for name, total in totals.items()}))
    return _ranges_chart(marks, scale) if len(marks) > 1 else None


def _ranges_chart(marks: list[tuple[str, dict[str, float]]], scale: float) -> dict[str, Any]:
    axis = Axis.covering([scale * value for _, mark in marks for value in mark.values()])
    placed = {(place + 0.5) / len(marks): mark for place, mark in enumerate(marks)}
    labelled = list(placed.items())[:: (len(marks) - 1) // MOST_LABELS + 1]
    return axis.frame({share: label for share, (label, _) in labelled}) | {
        "marks": [
            {"x": _x(share)} | {name: axis.y(scale * value) for name, value in mark.items()}
            for share, (_, mark) in placed.items()
        ],
        "radius": 4 if len(marks) < 40 else 2,
    }


def _short(value: float) -> str:
    unit, size = next(((unit, size) for unit, size in (("M", 1e6), ("k", 1e3)) if abs(value) >= size), ("", 1))
    return f"{value / size:.4g}{unit}"


def _x(share: float) -> float:
    return round(LEFT + (RIGHT - LEFT) * share, 1)
