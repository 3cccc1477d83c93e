"""What an outcome is worth, what contact costs, and the limits."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from liftline.pipelines.config.section import ONE_OR_MANY, Names, Section, or_just

# What can be measured of a person's orders, by the key of their source that names the column. A count needs none.
ORDER_MEASURES = {"orders": None, "order_amount": "amount", "order_paid": "paid", "order_discount": "discount"}
# What outcome.cap cuts off. It is no measure of the orders, but is treated as one.
BEYOND_CAP = "beyond_cap"
OrderCost = Literal["per_order", "discount"]


class Cost(Section):
    contact: float = Field(default=0, ge=0, description="The cost of each message sent.")
    redemption: float = Field(default=0, ge=0, description="The cost of each outcome among those who got the message.")
    per_order: float = Field(default=0, ge=0, description="The cost of each order by those who got the message.")
    discount: float | Literal["logged"] = Field(
        default=0.0, description="The share taken off each of their orders, or 'logged' for the orders' column."
    )

    @field_validator("discount", mode="before")
    @classmethod
    def _is_a_share(cls, given: Any) -> Any:
        with suppress(TypeError, ValueError):
            if given == "logged" or 0 <= float(given) < 1:
                return given
        raise ValueError(
            f"it is {given!r}. Give a share below 1, such as 0.1 for 10% off, or 'logged' for the orders' "
            "'discount' column. A fixed sum off is 'per_order'."
        )

    def order_rates(self, of: Collection[OrderCost] = get_args(OrderCost)) -> dict[str, float]:
        """The cost of one unit of each of `ORDER_MEASURES`. A source has the amount or what was paid, never both."""
        discount = self.discount if "discount" in of else 0
        share = 0 if discount == "logged" else discount
        return {
            "orders": self.per_order if "per_order" in of else 0,
            "order_amount": share,
            "order_paid": share / (1 - share),
            "order_discount": float(discount == "logged"),
        }

    def is_covered_by(self, measures: Collection[str]) -> bool:
        """Whether those measures are enough to work it out."""
        rates = (self.order_rates([kind]) for kind in get_args(OrderCost) if getattr(self, kind))
        return all(any(by_measure[measure] for measure in measures) for by_measure in rates)


def order_measures(costs: Iterable[Cost]) -> list[str]:
    """Those that any of the costs has a rate for."""
    rates = [cost.order_rates() for cost in costs]
    return [measure for measure in ORDER_MEASURES if any(by_measure[measure] for by_measure in rates)]


class FrequencyCap(Section):
    contacts: int = Field(ge=1, description="The most messages that a person may get.")
    days: int = Field(ge=1, le=3650, description="Over how many days they are counted.")


class Policy(Section):
    value: float | None = Field(
        default=None, gt=0, description="What one outcome is worth, in the currency of 'costs'."
    )
    costs: dict[str, Annotated[Cost, or_just("contact")]] = Field(default={}, description="Each message's cost.")
    new_messages: Names = Field(
        default=[], description="Messages that are not in the logs yet. The next lists test them."
    )
    outcome_net_of: Annotated[list[OrderCost], ONE_OR_MANY] | None = Field(
        default=None, description="The costs that an amount outcome already has taken off: per_order, discount."
    )
    budget: float | None = Field(default=None, gt=0, description="The most that a list may cost.")
    max_targets: int | None = Field(default=None, ge=1, description="The most rows that a list may have.")
    max_per_arm: dict[str, Annotated[int, Field(ge=0)]] = Field(
        default={}, description="The most rows for each message."
    )
    audience: str | None = Field(
        default=None, description="An SQL condition on features and people's columns. Others are never listed."
    )
    frequency_cap: FrequencyCap | None = Field(
        default=None, description="Leaves out people who were contacted often of late."
    )
    unit: Literal["person", "household"] = Field(
        default="person", description="Whether a row of the list is a person or a household."
    )
    holdout: float = Field(
        default=0.1, ge=0, le=0.9, description="The share of the chosen who are held out, to measure the list."
    )
    explore: float = Field(
        default=0.05, ge=0, le=0.5, description="The share of the list that is drawn at random, to keep learning."
    )
    test_if_held: int | None = Field(
        default=None, ge=1, description="Sends a held run's experiment unattended, with at most this many rows."
    )

    @model_validator(mode="after")
    def _money_adds_up(self) -> Self:
        if self.costs and not self.value:
            raise ValueError("'costs' needs 'value', the worth of one outcome in the same currency. Add it.")
        if self.budget and not self.costs:
            raise ValueError("'budget' needs 'costs'. Add them, or limit the list with 'max_targets'.")
        return self
