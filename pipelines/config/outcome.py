"""What the campaign is meant to change."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from liftline.pipelines.config.section import Names, Section, or_just

Measure = Literal["any", "count", "sum"]


class Survey(Section):
    scale: Names = Field(min_length=2)
    question: str | None = None
    no_answer: Names = []
    measure: Literal["moved", "distance"] = "moved"

    @model_validator(mode="after")
    def _answers_differ(self) -> Self:
        answers = [answer.lower() for answer in (*self.scale, *self.no_answer)]
        if len(set(answers)) < len(answers):
            raise ValueError("an answer stands twice in 'scale' and 'no_answer'. Give each one place.")
        return self


class Part(Section):
    weight: float = Field(default=1, gt=-1e9, lt=1e9)
    measure: Measure | None = None


class Outcome(Section):
    events: Names = []
    column: str | None = None
    columns: Names = []
    survey: Survey | None = None
    election: str | None = None
    weights: dict[str, Annotated[Part, or_just("weight")]] = {}
    measure: Measure = "any"
    goal: Literal["increase", "decrease"] = "increase"
    window_days: int = Field(default=7, ge=1, le=3650)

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
