"""The campaign file as typed models. Importing this loads no data or ML library."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from liftline.pipelines.errors import InputError
from liftline.pipelines.wording import choices

Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Share = Annotated[float, Field(gt=0, lt=1)]
Encoding = Literal["utf-8", "utf-16", "latin-1"]

# Refused by name, because running without them would silently misjudge.
NOT_AVAILABLE = {
    "Sources": {"surveys"},
    "Events": {"attributes"},
    "Experiment": {"control_is"},
}


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key in NOT_AVAILABLE.get(cls.__name__, ()):
                raise ValueError(f"'{key}' is not available in this version. Remove it.")
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {choices(str(key), cls.model_fields)}")
        return {key: value for key, value in given.items() if value != ""}


Checked = TypeVar("Checked", bound=Section)


class Source(Section):
    path: str
    encoding: Encoding = "utf-8"
    decimal: Literal[".", ","] = "."
    time_format: str | None = None


class People(Source):
    id: str


class Audience(Source):
    id: str | None = None


class Table(Audience):
    arm: str
    wave: str | None = None
    probability: str | None = None


class Exposures(People):
    time: str
    arm: str
    wave: str | None = None
    probability: str | None = None


class Events(People):
    time: str
    type: str
    value: str | None = None
    complete_until: str | None = None


class Votes(People):
    time: str
    type: str
    voted: str | None = None


class Truth(People):
    uplift: str


class Sources(Section):
    people: People | None = None
    exposures: Exposures | None = None
    events: Events | None = None
    votes: Votes | None = None
    table: Table | None = None
    audience: Audience | None = None
    suppress: People | None = None
    truth: Truth | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.table) == bool(self.exposures):
            raise ValueError("give either 'exposures' (logs) or 'table' (a row per person), not both or neither.")
        if self.table and (self.people or self.events or self.votes):
            raise ValueError("'people', 'events' and 'votes' go with 'exposures'. With 'table', use 'audience'.")
        if self.exposures and self.audience:
            raise ValueError("'audience' goes with 'table'. With 'exposures', the audience is 'people'.")
        listed = self.audience or self.table
        if self.suppress and listed and not listed.id:
            raise ValueError("'suppress' needs ids to match: name the 'id' column of the people to be scored.")
        return self

    @property
    def assignments(self) -> Table | Exposures:
        """The source that says who got which arm."""
        source = self.table or self.exposures
        assert source
        return source

    @property
    def scores_own_rows(self) -> bool:
        return bool(self.table and not self.audience)


def check_split(split: dict[str, float]) -> None:
    # Loose enough for thirds written as 0.33.
    if not math.isclose(sum(split.values()), 1, abs_tol=0.011):
        raise ValueError(f"the shares in 'split' add up to {sum(split.values()):g}. Make them add up to 1.")


class Experiment(Section):
    control: str
    randomised: bool = True
    split: dict[str, Share] | None = None
    cluster: str | None = None
    wave_every: Literal["day", "week", "month"] = "day"
    exclude_waves: Names = []

    @model_validator(mode="after")
    def _split_adds_up(self) -> Self:
        if self.split:
            check_split(self.split)
        return self


class Outcome(Section):
    events: Names = []
    column: str | None = None
    measure: Literal["any", "count", "sum"] = "any"
    goal: Literal["increase", "decrease"] = "increase"
    window_days: int = Field(default=7, ge=1, le=3650)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.events) == bool(self.column):
            raise ValueError("give either 'events' or 'column', not both or neither.")
        if self.column and self.measure != "any":
            raise ValueError("'measure' goes with 'events'. A 'column' is used as it is.")
        return self


class Features(Section):
    include: Names | None = None
    exclude: Names = []
    allow: Names = []
    categorical: Names = []
    max_levels: int = Field(default=30, ge=1, le=500)
    max_event_types: int = Field(default=30, ge=1, le=200)


class Model(Section):
    learner: Literal[
        "one_model",
        "plain_one_model",
        "two_model",
        "label_transform",
        "x_learner",
        "dr_learner",
        "uplift_forest",
        "svm_upl",
        "response",
        "auto",
    ] = "one_model"
    base: Literal["xgboost", "logistic", "knn"] = "xgboost"
    divergence: Literal["kl", "euclidean", "chi_squared"] | None = None
    control_ratio: float = Field(default=10, ge=1)
    fade: bool = True

    @model_validator(mode="after")
    def _base_is_used(self) -> Self:
        if self.base != "xgboost" and self.learner == "one_model":
            raise ValueError("one_model has no base learner to swap. Remove 'base', or choose plain_one_model.")
        return self


class Cost(Section):
    contact: float = Field(default=0, ge=0)
    redemption: float = Field(default=0, ge=0)


def _per_contact_unless_said(cost: Any) -> Any:
    return cost if isinstance(cost, dict | Cost) else {"contact": cost}


class FrequencyCap(Section):
    contacts: int = Field(ge=1)
    days: int = Field(ge=1, le=3650)


class Policy(Section):
    value: float | None = Field(default=None, gt=0)
    costs: dict[str, Annotated[Cost, BeforeValidator(_per_contact_unless_said)]] = {}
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


class Contacts(Section):
    """Columns of the audience."""

    email: str | None = None
    phone: str | None = None
    first_name: str | None = None
    last_name: str | None = None
    city: str | None = None
    state: str | None = None
    zip: str | None = None
    country: str | None = None
    salesforce_contact_id: str | None = None
    salesforce_lead_id: str | None = None
    hubspot_id: str | None = None
    braze_id: str | None = None
    van_id: str | None = None

    @property
    def columns(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)


# A vendor's file needs at least one of these.
VENDOR_KEYS = {
    "salesforce": ("salesforce_contact_id", "salesforce_lead_id"),
    "hubspot": ("hubspot_id", "email"),
    "braze": ("braze_id",),
    "mailchimp": ("email",),
    "klaviyo": ("email", "phone"),
    "van": ("van_id",),
    "google": ("email", "phone"),
    "meta": ("email", "phone"),
}
FORMATS = ("csv", "parquet", *VENDOR_KEYS)


class Publish(Section):
    formats: Names = ["csv"]
    contacts: Contacts = Contacts()
    phone_region: str | None = Field(default=None, pattern="^[A-Z]{2}$")
    salesforce_campaigns: dict[str, str] = {}
    approval: bool = False
    keep_runs: int = Field(default=5, ge=1)
    valid_days: int = Field(default=7, ge=1, le=3650)

    @model_validator(mode="after")
    def _formats_can_be_written(self) -> Self:
        for name in self.formats:
            if name not in FORMATS:
                raise ValueError(f"there is no format '{name}'. {choices(name, FORMATS)}")
            if name in VENDOR_KEYS and self.contacts.columns.keys().isdisjoint(VENDOR_KEYS[name]):
                raise ValueError(
                    f"the format '{name}' needs a column for {' or '.join(VENDOR_KEYS[name])} in 'contacts'."
                )
        if self.contacts.salesforce_contact_id and self.contacts.salesforce_lead_id:
            raise ValueError("Salesforce takes contacts or leads, not both. Keep one of the two in 'contacts'.")
        return self


class Campaign(Section):
    name: str
    timezone: ZoneInfo = ZoneInfo("UTC")
    schedule: str | None = None
    max_staleness_days: float = Field(default=3, ge=0)
    sources: Sources
    experiment: Experiment
    outcome: Outcome
    features: Features = Features()
    model: Model = Model()
    policy: Policy = Policy()
    publish: Publish = Publish()

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        sources = self.sources
        if not (self.name[0].isalnum() and self.name.translate(str.maketrans("-_.", "aaa")).isalnum()):
            raise ValueError("'name' names a folder and a DAG: use only letters, digits, '-', '_' and '.'.")
        if self.outcome.events and not sources.events:
            raise ValueError("outcome.events needs sources.events. For an outcome in a column, use outcome.column.")
        if self.outcome.measure == "sum" and sources.events and not sources.events.value:
            raise ValueError("outcome.measure 'sum' needs sources.events.value, the column to add up.")
        if self.experiment.cluster and not (sources.people or sources.table):
            raise ValueError("experiment.cluster names a column of sources.people. Add that source.")
        if self.policy.unit == "household" and not self.experiment.cluster:
            raise ValueError("policy.unit 'household' needs experiment.cluster, the column that names the household.")
        if self.policy.frequency_cap and not sources.exposures:
            raise ValueError("policy.frequency_cap counts the sends in sources.exposures. A table has no times.")
        if self.outcome.goal == "decrease" and any(cost.redemption for cost in self.policy.costs.values()):
            raise ValueError("a cost per redemption is paid per outcome, so it does not fit outcome.goal 'decrease'.")
        if self.publish.contacts.columns and not (sources.people or sources.table):
            raise ValueError("publish.contacts names columns of sources.people. Add that source.")
        if not self.experiment.randomised and (self.experiment.split or sources.assignments.probability):
            raise ValueError("'split' and 'probability' describe a random draw. Remove them, or 'randomised: false'.")
        if not self.experiment.randomised and self.model.learner != "one_model":
            raise ValueError("'randomised: false' works with the learner one_model only. Remove model.learner.")
        return self


def read_yaml(path: Path) -> Any:
    try:
        # The base loader keeps every value as text, so `control: No` is not a boolean.
        return YAML(typ="base").load(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the campaign file {path}: {error.strerror}. Check the path.") from error
    except (YAMLError, AssertionError, TypeError, RecursionError) as error:
        problem = str(error).partition("To suppress")[0].strip()
        raise InputError(f"{path} is not valid YAML. Correct this: {problem}") from error


def load_campaign(path: Path) -> Campaign:
    try:
        return Campaign.model_validate(read_yaml(path))
    except ValidationError as error:
        raise InputError(f"{path}: " + " ".join(map(_sentence, error.errors()))) from error


def from_options(section: type[Checked], options: dict[str, Any]) -> Checked:
    """Checks a command's options as a campaign file's are."""
    given = {key: value for key, value in options.items() if key in section.model_fields and value is not None}
    try:
        return section.model_validate(given)
    except ValidationError as error:
        raise InputError(" ".join(map(_sentence, error.errors()))) from error


def _sentence(problem: Any) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"'{where}' is missing. Add it."
    if problem["type"] == "model_type":
        return f"{where or 'the file'} must hold keys with values, as in 'key: value'."
    if problem["type"] == "value_error":
        return f"{where}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{where}: {problem['msg']}, but it is {problem['input']!r}."
