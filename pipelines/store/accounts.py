"""A wave's account, as run.json holds it."""

from collections.abc import Iterable
from dataclasses import astuple
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, model_validator

from liftline.models.core.estimate import Interval
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.config.policy import Cost, OrderCost

WaveStatus = Literal["closed", "open", "published", "unsent", "untracked"]
# The settings that say what an outcome counts. The others say only for how long, or up to how much.
WHAT_IS_COUNTED = {"column", "columns", "survey", "election", "weights", "measure", "goal"}


class Terms(BaseModel, frozen=True):
    """What a wave is measured and priced by."""

    outcome: Outcome
    binary_outcome: bool
    control: str
    control_is_message: bool
    value: float | None
    costs: dict[str, Cost]
    outcome_net_of: list[OrderCost]
    unit: Literal["person", "household"]

    @property
    def sign(self) -> int:
        return 1 if self.outcome.goal == "increase" else -1

    @property
    def counted(self) -> str:
        """The same text for outcomes that can be added up, such as purchases in 7 days and purchases in 14."""
        return f"{sorted(self.outcome.events)} {self.outcome.model_dump_json(include=WHAT_IS_COUNTED)}"

    def cost_of(self, arm: str) -> Cost:
        """The commonest spelling of an arm can change from run to run."""
        return next((cost for name, cost in self.costs.items() if name.lower() == arm.lower()), Cost())

    def measures_as(self, other: Terms) -> bool:
        return self._measurement() == other._measurement()

    def _measurement(self) -> tuple[Any, ...]:
        outcome = self.outcome.model_dump() | {"events": set(self.outcome.events)}
        return outcome, self.control.lower(), self.control_is_message


class Forecast(BaseModel, frozen=True):
    """What was announced with a list. A random test announces no outcomes or profit."""

    contacts: int
    spend: float | None
    outcomes: Interval | None
    """A change, like `incremental_outcomes`: negative is good where the goal is fewer."""
    profit: Interval | None


class Account(BaseModel, frozen=True):
    """A wave's results, in totals. Money is None without policy.value."""

    wave: str
    is_list: bool = False
    """Whether it is a published list, and not an experiment of the user's own."""
    status: WaveStatus = "closed"
    contacted: int
    contacted_always: int = 0
    """Those of them who came from sources.always. They are in `spend`, and in no outcome or profit."""
    incremental_outcomes: Interval | None
    """None if no outcome is known yet, or the wave had too few controls."""
    plain_outcomes: Interval | None = None
    """The same, with no adjustment for the features."""
    predicted_outcomes: float | None = None
    """The estimate of `forecast.outcomes`."""
    spend: float | None = None
    extra_spend: float | None = None
    """Beyond what sending control to the same people would have cost."""
    profit: Interval | None = None
    plain_profit: Interval | None = None
    cost_per_incremental_outcome: float | None = None
    roi: float | None = None
    forecast: Forecast | None = None
    terms: Terms | None = None
    """None only in a run's folder of format 2."""
    note: str = ""

    arms: list[str] = []
    known_outcomes: int = 0
    standing: bool = False
    first_send: datetime | None = None
    outcomes_since: datetime | None = None
    """Where the log of outcome events began when the wave was measured."""

    @model_validator(mode="before")
    @classmethod
    def _fills_in_format_2(cls, stored: Any) -> Any:
        """It tells a list only by its prediction, and all its results are plain."""
        if not isinstance(stored, dict):
            return stored
        plain = {"plain_outcomes": stored.get("incremental_outcomes"), "plain_profit": stored.get("profit")}
        return {"is_list": stored.get("predicted_outcomes") is not None} | plain | stored

    @property
    def has_outcomes(self) -> bool:
        return self.status == "closed" or self.known_outcomes > 0

    def changed(self, **fields: object) -> Self:
        assert fields.keys() <= Account.model_fields.keys()
        return self.model_copy(update=fields)

    def with_forecast(self, forecast: Forecast | None) -> Self:
        outcomes = forecast.outcomes if forecast else None
        return self.changed(forecast=forecast, predicted_outcomes=outcomes.estimate if outcomes else None)

    def with_note(self, note: str) -> Self:
        return self if note in self.note else self.changed(note=f"{self.note} {note}".strip())

    def with_money(
        self, spend: float, extra_spend: float, profit: Interval | None, plain_profit: Interval | None
    ) -> Self:
        assert self.terms
        gained = self.terms.sign * self.incremental_outcomes.estimate if self.incremental_outcomes else 0
        return self.changed(
            spend=spend,
            extra_spend=extra_spend,
            profit=profit,
            plain_profit=plain_profit,
            roi=return_on(extra_spend, profit),
            cost_per_incremental_outcome=extra_spend / gained if gained > 0 else None,
        )

    def priced_as_announced(self) -> Self:
        """For a list whose own costs cannot be worked out from the data. Its forecast had a spend per contact."""
        terms, forecast, added, plain = self.terms, self.forecast, self.incremental_outcomes, self.plain_outcomes
        money = ("spend", "extra_spend", "profit", "plain_profit", "roi", "cost_per_incremental_outcome")
        unpriced = self.changed(**dict.fromkeys(money))
        if not (terms and terms.value and forecast):
            return unpriced
        spend = (forecast.spend or 0) * self.contacted / forecast.contacts
        unpriced = unpriced.with_note("Its spend is the announced one, for the share that was sent.")
        if not (added and plain) or terms.control_is_message or terms.outcome_net_of:
            return unpriced.changed(spend=spend)
        worth = terms.sign * terms.value
        return unpriced.with_money(spend, spend, rescaled(added, worth, -spend), rescaled(plain, worth, -spend))


def in_order(accounts: Iterable[Account]) -> list[Account]:
    """By their first send. Waves without times keep their order, and lists that were not sent come last."""
    return sorted(accounts, key=lambda each: (0, each.first_send) if each.first_send else (1 if each.is_list else -1,))


def return_on(extra_spend: float, profit: Interval | None) -> float | None:
    return profit.estimate / extra_spend if profit and extra_spend > 1e-6 else None


def rescaled(found: Interval, factor: float, shift: float = 0) -> Interval:
    estimate, *ends = (factor * value + shift for value in astuple(found))
    return Interval(estimate, *sorted(ends))
