"""What an outcome is worth, what contact costs, and the limits."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from liftline.pipelines.config.section import Section, or_just


class Cost(Section):
    contact: float = Field(default=0, ge=0)
    redemption: float = Field(default=0, ge=0)


class FrequencyCap(Section):
    contacts: int = Field(ge=1)
    days: int = Field(ge=1, le=3650)


class Policy(Section):
    value: float | None = Field(default=None, gt=0)
    costs: dict[str, Annotated[Cost, or_just("contact")]] = {}
    budget: float | None = Field(default=None, gt=0)
    max_targets: int | None = Field(default=None, ge=1)
    max_per_arm: dict[str, Annotated[int, Field(ge=0)]] = {}
    frequency_cap: FrequencyCap | None = None
    unit: Literal["person", "household"] = "person"
    holdout: float = Field(default=0.1, ge=0, le=0.9)
    explore: float = Field(default=0.05, ge=0, le=0.5)
    test_if_held: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _money_adds_up(self) -> Self:
        if self.costs and not self.value:
            raise ValueError("'costs' needs 'value', the worth of one outcome in the same currency. Add it.")
        if self.budget and not self.costs:
            raise ValueError("'budget' needs 'costs'. Add them, or limit the list with 'max_targets'.")
        return self
