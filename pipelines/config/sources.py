"""Where the data is, and what its columns are called."""

import datetime
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from liftline.pipelines.config.reading import Source
from liftline.pipelines.config.section import ONE_OR_MANY, Names, Section, or_just
from liftline.pipelines.core.catalog import column_key


def _one_name_each(names: dict[str, str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for logged, name in names.items():
        if not (logged and name):
            raise ValueError("write each as 'name in the data: arm'. For rows with a blank arm, use 'blank_arm'.")
        if named.setdefault(column_key(logged), name) != name:
            raise ValueError(f"'{logged}' is given two names, as case is ignored. Keep one.")
    return names


ArmNames = Annotated[dict[str, str], AfterValidator(_one_name_each)]


class People(Source):
    id: str = Field(description="The column of people's ids.")


class DatedPeople(People):
    time: str | None = Field(
        default=None, description="For a history with a row for each change: the column of times from which rows hold."
    )


class Audience(Source):
    id: str | None = Field(
        default=None, description="The column of people's ids. By default, the row number is the id."
    )

    @model_validator(mode="after")
    def _rows_can_be_numbered(self) -> Self:
        if self.query and not self.id:
            raise ValueError("the rows of a 'query' have no order to be numbered by. Name the 'id' column.")
        return self


class OrderColumns(Section):
    """For a source that holds the outcome, where a message gives a discount."""

    amount: str | None = Field(default=None, description="The column of orders' amounts before the discount.")
    paid: str | None = Field(default=None, description="The column of orders' amounts after it, in place of 'amount'.")
    discount: str | None = Field(default=None, description="The column of what the campaign's offer took off an order.")

    @model_validator(mode="after")
    def _before_or_after(self) -> Self:
        if self.amount and self.paid:
            raise ValueError("give either 'amount', before the discount, or 'paid', after it.")
        return self

    @property
    def names_order_columns(self) -> bool:
        return bool(self.amount or self.paid or self.discount)


class Table(OrderColumns, Audience):
    arm: str = Field(description="The column of arms.")
    arm_names: ArmNames = Field(default={}, description="For each name in the arm column, the arm that it stands for.")
    blank_arm: str | None = Field(default=None, description="The arm of rows whose arm is blank.")
    wave: str | None = Field(
        default=None, description="The column that names the wave, within which arms are compared."
    )
    probability: str | None = Field(
        default=None, description="The column with the chance that the person had of the arm that they got."
    )


class Exposures(OrderColumns, People):
    time: str = Field(description="The column of send times.")
    arm: str | None = Field(default=None, description="The column of arms. It may be left out if there is a 'holdout'.")
    arm_names: ArmNames = Field(default={}, description="For each name in the arm column, the arm that it stands for.")
    blank_arm: str | None = Field(default=None, description="The arm of rows whose arm is blank.")
    wave: str | None = Field(
        default=None, description="The column that names the wave, within which arms are compared."
    )
    probability: str | None = Field(
        default=None, description="The column with the chance that the person had of the arm that they got."
    )


class Holdout(People):
    wave: str | None = Field(default=None, description="The column with the wave from which each person was held out.")


class Always(People):
    arm: str | None = Field(
        default=None, description="The message that they all get. By default, each gets the one that suits them best."
    )


class Events(OrderColumns, People):
    time: str = Field(description="The column of event times.")
    type: str | None = Field(default=None, description="The column of event types.")
    event: str | None = Field(
        default=None, description="The type of all the rows, such as purchase, in place of 'type'."
    )
    event_id: str | None = Field(default=None, description="The column that shows when a row repeats an event.")
    value: str | None = Field(default=None, description="The column of amounts.")
    attributes: Names = Field(
        default=[], description="Columns, such as product category, whose shares become features."
    )
    complete_until: str | None = Field(
        default=None, description="The date or time up to which the log is known to be complete."
    )

    @model_validator(mode="after")
    def _has_a_type(self) -> Self:
        if bool(self.type) == bool(self.event):
            raise ValueError("give either 'type', a column, or 'event', a name for all its rows, such as purchase.")
        return self


class Election(Section):
    date: datetime.date = Field(description="The day of the election.")
    type: str | None = Field(default=None, description="Its type, such as general or primary.")


class Votes(People):
    time: str | None = Field(default=None, description="The column of election dates.")
    type: str | None = Field(default=None, description="The column of election types.")
    voted: str | None = Field(
        default=None, description="The column that says whether the person voted, if non-voters have rows too."
    )
    elections: dict[str, Annotated[Election, or_just("date")]] = Field(
        default={}, description="For a file with a column per election: each column's date and type."
    )
    voted_as: Names = Field(default=[], description="Codes that mean a vote, besides yes and 1.")

    @model_validator(mode="after")
    def _long_or_wide(self) -> Self:
        if (self.time or self.type or self.voted) if self.elections else not (self.time and self.type):
            raise ValueError("give either 'time' and 'type' (a row per vote), or 'elections' (a column for each).")
        return self


class Surveys(People):
    time: str = Field(description="The column with the time of each answer.")
    answer: str = Field(description="The column of answers.")
    question: str | None = Field(default=None, description="The column of questions, if the file holds several.")


class Lookup(Source):
    key: str = Field(description="The column that has one row for each value, such as precinct.")
    matches: str | None = Field(default=None, description="The people's column with those values, if its name differs.")


class Truth(People):
    uplift: str = Field(description="The column of true effects.")


class Sources(Section):
    people: DatedPeople | None = Field(default=None, description="The audience. Its other columns are features.")
    exposures: Exposures | None = Field(default=None, description="Who got which arm and when.")
    holdout: Holdout | None = Field(default=None, description="Who was held out, if the log has only sends.")
    events: Annotated[list[Events], ONE_OR_MANY] = Field(
        default=[], description="Behaviour and outcomes. May be a list of sources."
    )
    votes: Votes | None = Field(default=None, description="Voting history.")
    surveys: Surveys | None = Field(default=None, description="Answers, for a survey outcome.")
    lookups: Annotated[list[Lookup], ONE_OR_MANY] = Field(
        default=[], description="Columns joined by a key such as precinct. May be a list."
    )
    table: Table | None = Field(
        default=None, description="A row per person and wave, in place of 'exposures', 'people' and the dated sources."
    )
    audience: Audience | None = Field(default=None, description="With 'table': the people to score.")
    suppress: People | None = Field(default=None, description="People never to list.")
    always: Always | None = Field(default=None, description="People who are on every list, and in no comparison.")
    truth: Truth | None = Field(
        default=None, description="A simulation's true effects. Only liftline compare reads it."
    )

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.table) == bool(self.exposures):
            raise ValueError("give either 'exposures' (logs) or 'table' (a row per person), not both or neither.")
        if self.table and (self.people or self.events or self.votes or self.surveys):
            raise ValueError("'people' and the dated sources go with 'exposures'. With 'table', use 'audience'.")
        if self.holdout and (not self.exposures or self.exposures.probability):
            raise ValueError("'holdout' goes with 'exposures' that have no 'probability'. Otherwise log control rows.")
        if self.holdout and self.holdout.wave and not self.assignments.wave:
            raise ValueError("'holdout' has a 'wave' column, so 'exposures' needs one too. Name it.")
        if not self.assignments.arm and not self.holdout:
            raise ValueError("'sources.exposures.arm' is missing. Add it, or list those held out in 'holdout'.")
        if self.assignments.arm_names and not self.assignments.arm:
            raise ValueError("'arm_names' renames the values of a column. Name it in 'sources.exposures.arm'.")
        if self.lookups and not (self.people or self.table):
            raise ValueError("'lookups' are joined to a column of 'people'. Add that source.")
        if self.exposures and self.audience:
            raise ValueError("'audience' goes with 'table'. With 'exposures', the audience is 'people'.")
        listed = self.audience or self.table
        for name in ("suppress", "always"):
            if getattr(self, name) and listed and not listed.id:
                raise ValueError(f"'{name}' needs ids to match: name the 'id' column of the people to be scored.")
        return self

    @property
    def assignments(self) -> Table | Exposures:
        """The source that says who got which arm."""
        source = self.table or self.exposures
        assert source
        return source

    @property
    def audience_name(self) -> str:
        """Of the source that says who may be listed."""
        return next(name for name in ("people", "audience", "table", "exposures") if getattr(self, name))

    @property
    def scores_own_rows(self) -> bool:
        return bool(self.table and not self.audience)
