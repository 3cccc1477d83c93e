"""Reads back what the staging models found of each earlier list in the log of sends."""

from datetime import UTC, datetime

from pydantic import BaseModel

from liftline.pipelines.core.database import Connection
from liftline.pipelines.store.lists import SentList, UnsentList

# In standard errors: how far below its forecast a list's effect must be, and how little above zero, to count as none.
BELOW_THE_FORECAST, ABOVE_ZERO = 1.645, 2.33


def read_sent_lists(con: Connection) -> list[SentList]:
    """In the order in which they went out."""
    return _read(con, SentList, "stg_sent_lists order by list_number")


def read_unsent_lists(con: Connection, has_effects: bool) -> list[UnsentList]:
    """Oldest first. `has_effects` says whether int_unsent_effects was built."""
    effects = "select wave, predicted, measured, standard_error from int_unsent_effects"
    rows = con.execute(effects).fetchall() if has_effects else []
    without_effect = {wave for wave, *figures in rows if shows_no_effect(*figures)}
    lists = _read(con, UnsentList, "(select *, false as had_no_effect from stg_unsent_lists) as unsent order by as_of")
    return [each.model_copy(update={"had_no_effect": each.wave in without_effect}) for each in lists]


def shows_no_effect(predicted: float | None, measured: float, standard_error: float) -> bool:
    """Whether a list's outcomes rule out that it was sent. A small holdout rules out nothing."""
    if not (predicted and standard_error):
        return False
    towards_forecast = measured if predicted > 0 else -measured
    return towards_forecast < min(abs(predicted) - BELOW_THE_FORECAST * standard_error, ABOVE_ZERO * standard_error)


def _read[Row: BaseModel](con: Connection, kind: type[Row], table: str) -> list[Row]:
    fields = list(kind.model_fields)
    rows = con.execute(f"select {', '.join(fields)} from {table}").fetchall()
    in_utc = ([value.replace(tzinfo=UTC) if isinstance(value, datetime) else value for value in row] for row in rows)
    return [kind(**dict(zip(fields, row, strict=True))) for row in in_utc]
