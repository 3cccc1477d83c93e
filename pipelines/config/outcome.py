"""What the campaign is meant to change."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from liftline.pipelines.config.section import Names, Section, or_just

Measure = Literal["any", "count", "sum"]


class Survey(Section):
    scale: Names = Field(min_length=2, description="The answers, from least to most favourable.")
    question: str | None = Field(default=None, description="The question to use, if the file holds several.")
    no_answer: Names = Field(default=[], description="Answers that count as none, such as refused.")
    measure: Literal["moved", "distance"] = Field(
        default="moved", description="Whether a person moved up the scale, or how far."
    )

    @model_validator(mode="after")
    def _answers_differ(self) -> Self:
        answers = [answer.lower() for answer in (*self.scale, *self.no_answer)]
        if len(set(answers)) < len(answers):
            raise ValueError("an answer stands twice in 'scale' and 'no_answer'. Give each one place.")
        return self


class Part(Section):
    weight: float = Field(default=1, gt=-1e9, lt=1e9, description="Its weight in the sum. 0 only reports it.")
    measure: Measure | None = Field(default=None, description="Its own measure, in place of the outcome's.")


class Outcome(Section):
    events: Names = Field(default=[], description="The event types that count as the outcome.")
    column: str | None = Field(default=None, description="The column beside the arm that holds the outcome.")
    columns: Names = Field(default=[], description="Several such columns, added up with 'weights'.")
    survey: Survey | None = Field(
        default=None, description="Movement between a survey answer before the exposure and one after it."
    )
    election: str | None = Field(default=None, description="The date of the election whose turnout is the outcome.")
    weights: dict[str, Annotated[Part, or_just("weight")]] = Field(
        default={}, description="A weight for each of 'events' or 'columns'."
    )
    measure: Measure = Field(
        default="any", description="Whether any event happened, their count, or the sum of their values."
    )
    goal: Literal["increase", "decrease"] = Field(
        default="increase", description="'decrease' for an outcome to avoid, such as churn."
    )
    delay_days: float = Field(default=0, ge=0, le=3650, description="How long after an exposure the window opens.")
    window_days: float = Field(default=7, gt=0, le=3650, description="For how many days the outcome then counts.")
    cap: float | None = Field(
        default=None, gt=0, description="The most that one person's amount or count adds in one window."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.events, self.column, self.columns, self.survey, self.election))) != 1:
            raise ValueError("give one of 'events', 'column', 'columns', 'survey' and 'election'.")
        if not self.events and (self.measure != "any" or any(part.measure for part in self.weights.values())):
            raise ValueError("'measure' goes with 'events'. A column is used as it is, and a survey has its own.")
        if (self.weights or self.columns) and sorted(self.weights) != sorted(self.events or self.columns):
            raise ValueError("'weights' needs one entry for each of 'events' or 'columns'. A weight of 0 only reports.")
        if self.weights and not any(part.weight for part in self.weights.values()):
            raise ValueError("every weight is 0, which leaves nothing to aim for. Give one a weight.")
        return self

    @model_validator(mode="after")
    def _cap_and_delay_apply(self) -> Self:
        if self.cap and (self.is_reported_apart or (self.events and self.measure == "any" and not self.weights)):
            raise ValueError("'cap' limits an amount or a count. Remove it, or set 'measure' to sum or count.")
        if self.delay_days and self.election:
            raise ValueError("an election has its own date, and no window to delay. Remove 'delay_days'.")
        return self

    @property
    def closes_after(self) -> timedelta:
        """From an exposure to the end of its window."""
        return timedelta(days=self.delay_days + self.window_days)

    @property
    def parts(self) -> dict[str, Part]:
        """The event types or columns that make up the outcome, each with its measure."""
        given = {name: self.weights.get(name, Part()) for name in self.events or self.columns}
        return {name: Part(weight=part.weight, measure=part.measure or self.measure) for name, part in given.items()}

    @property
    def is_logged(self) -> bool:
        """Whether it stands beside the arm, and so is unknown for anybody whom the log leaves out."""
        return bool(self.column or self.columns)

    @property
    def is_reported_apart(self) -> bool:
        """Whether it has a dated source of its own, which may run past the event log."""
        return bool(self.survey or self.election)
