"""The whole campaign file, and the rules that span its sections."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, ByteSize, Field, ValidationError, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from liftline.pipelines.config.orders import check_order_costs
from liftline.pipelines.config.out import Out, OutSetting
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.config.policy import Policy
from liftline.pipelines.config.publish import Publish
from liftline.pipelines.config.section import ONE_OR_MANY, Names, Section, Share, in_sentences
from liftline.pipelines.config.sources import Sources
from liftline.pipelines.config.spark import Spark
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.errors import InputError

LEAST_MEMORY = 2 * 10**9
# In bytes. A folder's name holds 255, and a DAG id 250 with its prefix.
LONGEST_NAME = 200


def _names_a_folder_and_a_dag(name: str) -> str:
    if not re.fullmatch(r"[^\W_][\w.-]*", name) or ".." in name or len(name.encode()) > LONGEST_NAME:
        raise ValueError(
            f"it names a folder and a DAG. Start with a letter or digit, and use only letters, digits, '-', '_' "
            f"and single dots, at most {LONGEST_NAME} in all."
        )
    return name


FolderName = Annotated[str, AfterValidator(_names_a_folder_and_a_dag)]


def check_split(split: dict[str, float]) -> None:
    # Loose enough for thirds written as 0.33.
    if not math.isclose(sum(split.values()), 1, abs_tol=0.011):
        raise ValueError(f"the shares in 'split' add up to {sum(split.values()):g}. Make them add up to 1.")


class Experiment(Section):
    control: str = Field(description="The arm that the others are compared with.")
    control_is: Literal["nothing", "message"] = Field(
        default="nothing", description="'message' if control is itself a message, as in A against B."
    )
    randomised: bool = Field(default=True, description="False for logs that were not randomised.")
    split: Annotated[list[dict[str, Share]], ONE_OR_MANY] = Field(
        default=[],
        description="Each arm's planned share, or a list of these with one for each set of arms. Without it or "
        "'probability', arm sizes are not checked.",
    )
    cluster: str | None = Field(
        default=None, description="The column of 'people' or 'table' that names the randomised household."
    )
    strata: Names = Field(default=[], description="The columns within whose values people were randomised.")
    first_exposure_only: bool | None = Field(
        default=None, description="Whether only a person's first exposure counts. By default it is detected."
    )
    wave_every: Literal["day", "week", "month"] = Field(
        default="day", description="How long a wave is, if there is no 'wave' column."
    )
    late_days: int = Field(default=3, ge=0, le=6, description="How many days after its wave a late send may come.")
    exclude_waves: Names = Field(default=[], description="Waves to leave out.")

    @model_validator(mode="after")
    def _split_adds_up(self) -> Self:
        for split in self.split:
            check_split(split)
        if len({frozenset(map(column_key, split)) for split in self.split}) < len(self.split):
            raise ValueError(
                "two entries of 'split' have the same arms, so no wave could be told which is its own. If the shares "
                "changed between waves, log each person's 'probability' instead."
            )
        return self


class Features(Section):
    include: Names | None = Field(default=None, description="The undated columns that are features. By default, all.")
    exclude: Names = Field(
        default=[], description="Columns, event types, features, or patterns such as post_*, to leave out."
    )
    allow: Names = Field(
        default=[], description="Columns, event types or features that skip the leak and balance tests."
    )
    categorical: Names = Field(default=[], description="Columns of digits that are codes, not amounts.")
    sensitive: Names = Field(default=[], description="Columns that are reported on, and never used.")
    models: Names = Field(default=[], description="Files of your own dbt models, whose columns become features.")
    sequence: Literal["lstm"] | None = Field(default=None, description="'lstm' adds the order of recent events.")
    sequence_length: int = Field(default=20, ge=2, le=100, description="How many recent events the sequence holds.")
    max_levels: int = Field(
        default=30, ge=1, le=500, description="Columns per category or event attribute, besides 'other'."
    )
    max_event_types: int = Field(default=30, ge=1, le=200, description="How many event types become features.")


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
    ] = Field(default="one_model", description="The uplift learner, or 'auto' to choose one by comparing them.")
    base: Literal["xgboost", "logistic", "knn"] = Field(
        default="xgboost", description="The base learner, for the learners that take one."
    )
    divergence: Literal["kl", "euclidean", "chi_squared"] | None = Field(
        default=None, description="How the uplift forest scores a split. By default kl, or euclidean for an amount."
    )
    control_ratio: float = Field(default=10, ge=1, description="Most control rows to train on per treated row.")
    fade: bool = Field(default=True, description="Whether old waves lose weight when the effect moves.")

    @model_validator(mode="after")
    def _base_is_used(self) -> Self:
        if self.base != "xgboost" and self.learner == "one_model":
            raise ValueError("one_model has no base learner to swap. Remove 'base', or choose plain_one_model.")
        return self


class Campaign(Section):
    name: FolderName = Field(description="Names the output folder and the DAG: letters, digits, '-', '_' and '.'.")
    timezone: ZoneInfo = Field(
        default=ZoneInfo("UTC"), description="For times with no offset, for as-of, and for where a day ends."
    )
    schedule: str | None = Field(
        default=None, description="For Airflow: a cron expression such as '0 6 * * 1', or '@weekly'."
    )
    out: OutSetting = Field(default=Out(), description="Where runs, lists and state are kept: a folder, or on S3.")
    former_names: Names | None = Field(default=None, description="Its earlier names, in an `out` that others share.")
    max_staleness_days: float = Field(default=3, ge=0, description="How long before as-of the event log may end.")
    memory_limit: ByteSize | None = Field(default=None, description="The most memory that a run may use, such as 4GiB.")
    engine: Literal["duckdb", "spark"] = Field(
        default="duckdb", description="Where the large work is done: on this machine, or on a Spark cluster."
    )
    spark: Spark = Field(default=Spark(), description="How a campaign with 'engine: spark' uses its cluster.")
    sources: Sources = Field(description="Where the data is, and what its columns are called.")
    experiment: Experiment = Field(description="How the arms were assigned.")
    outcome: Outcome = Field(description="What the campaign is meant to change.")
    features: Features = Field(default=Features(), description="What the model may learn from.")
    model: Model = Field(default=Model(), description="How the model is trained.")
    policy: Policy = Field(default=Policy(), description="Value, costs, limits, holdout and exploration.")
    publish: Publish = Field(default=Publish(), description="How the list goes out.")

    @field_validator("timezone", mode="before")
    @classmethod
    def _is_a_zone(cls, given: Any) -> ZoneInfo:
        try:
            return ZoneInfo(str(given).strip())
        except KeyError, OSError, ValueError:
            raise ValueError(f"there is no time zone {given!r}. Write it as in Europe/London.") from None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        sources = self.sources
        if self.memory_limit is not None and self.memory_limit < LEAST_MEMORY:
            raise ValueError("'memory_limit' must be at least 2GB. Give it with its unit.")
        if self.features.sequence and not sources.events:
            raise ValueError("features.sequence reads sources.events. Add that source.")
        indirect = [name for source in sources.events for name in source.attributes]
        indirect += [lookup.matches or lookup.key for lookup in sources.lookups]
        indirect += [*(sources.votes.elections if sources.votes else ()), self.experiment.cluster or ""]
        if both := set(map(column_key, indirect)).intersection(map(column_key, self.features.sensitive)):
            raise ValueError(
                f"'{min(both)}' is sensitive, but would be used as an event's attribute, a lookup's key, an election "
                "or the cluster. Remove it there."
            )
        if self.experiment.cluster and not (sources.people or sources.table):
            raise ValueError("experiment.cluster names a column of sources.people. Add that source.")
        if self.policy.unit == "household" and not self.experiment.cluster:
            raise ValueError("policy.unit 'household' needs experiment.cluster, the column that names the household.")
        if self.policy.frequency_cap and not sources.exposures:
            raise ValueError("policy.frequency_cap counts the sends in sources.exposures. A table has no times.")
        if self.publish.contacts.columns and not (sources.people or sources.table):
            raise ValueError("publish.contacts names columns of sources.people. Add that source.")
        if not self.experiment.randomised and (self.experiment.split or sources.assignments.probability):
            raise ValueError("'split' and 'probability' describe a random draw. Remove them, or 'randomised: false'.")
        if not self.experiment.randomised and self.model.learner != "one_model":
            raise ValueError("'randomised: false' works with the learner one_model only. Remove model.learner.")
        return self

    @model_validator(mode="after")
    def _lists_can_test_new_messages(self) -> Self:
        if self.policy.new_messages and (self.outcome.is_logged or self.outcome.election or not self.sources.exposures):
            raise ValueError(
                "policy.new_messages learns from the lists that were sent, which takes sources.exposures and an "
                "outcome of events or a survey. Draw the test with `liftline assign` instead."
            )
        if self.policy.new_messages and not self.sources.assignments.arm:
            raise ValueError("policy.new_messages needs sources.exposures.arm, to tell the messages apart in the log.")
        return self

    @property
    def on_spark(self) -> bool:
        return self.engine == "spark"

    @model_validator(mode="after")
    def _engine_can_run_it(self) -> Self:
        for name, given in self.sources:
            for source in filter(None, given if isinstance(given, list) else [given]):
                if source.is_in_a_lake and (not self.on_spark or name == "truth"):
                    engine = "" if self.on_spark else ", or set 'engine: spark'"
                    raise ValueError(f"sources.{name} is in a catalog or lake. Give the 'path' of a file{engine}.")
                if self.on_spark and name in ("table", "audience") and not source.id:
                    raise ValueError(f"on Spark, rows have no order to be numbered by. Name sources.{name}.id.")
        if self.on_spark and self.out.is_on_s3:
            raise ValueError("Spark's executors need a folder that they share. Give that as 'out', or remove 'engine'.")
        if self.on_spark and not self.experiment.randomised:
            raise ValueError(
                "'randomised: false' holds every row in memory, and does not run on Spark. Remove 'engine'."
            )
        return self

    @model_validator(mode="after")
    def _outcome_can_be_measured(self) -> Self:
        outcome, sources = self.outcome, self.sources
        for kind, source in (("events", "events"), ("survey", "surveys"), ("election", "votes")):
            if getattr(outcome, kind) and not getattr(sources, source):
                raise ValueError(f"outcome.{kind} needs sources.{source}. For a column, use outcome.column.")
        if sources.holdout and (outcome.is_logged or self.experiment.control_is == "message"):
            raise ValueError("sources.holdout has only ids, so control is no message, and the outcome is no column.")
        if sources.surveys and not outcome.survey:
            raise ValueError("sources.surveys needs outcome.survey, which orders its answers. Add it.")
        if sources.surveys and outcome.survey and bool(sources.surveys.question) != bool(outcome.survey.question):
            raise ValueError(
                "sources.surveys.question names a column, and outcome.survey.question one of its values. Give both, "
                "or neither if the file holds one question."
            )
        summed = any(part.measure == "sum" for part in outcome.parts.values())
        if summed and not any(source.value for source in sources.events):
            raise ValueError("outcome.measure 'sum' needs sources.events.value, the column to add up.")
        uncountable = (
            outcome.goal == "decrease" or outcome.weights or (outcome.survey and outcome.survey.measure != "moved")
        )
        if uncountable and any(cost.redemption for cost in self.policy.costs.values()):
            raise ValueError(
                "a cost per redemption is paid per outcome, so it does not fit outcome.goal 'decrease', a weighted "
                "sum or a distance. Give the expected cost per contact."
            )
        check_order_costs(sources, outcome, self.policy)
        return self


def read_yaml(path: Path) -> Any:
    try:
        # The base loader keeps every value as text, so `control: No` is not a boolean.
        return YAML(typ="base").load(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the campaign file {path}: {error.strerror}. Check the path.") from error
    except (YAMLError, AssertionError, TypeError, ValueError, OverflowError, RecursionError) as error:
        if isinstance(error, MarkedYAMLError) and (mark := error.problem_mark):
            # Not the line itself, which may hold a password.
            what = str(error.problem).partition(" with value")[0]
            problem = f"{what}, at line {mark.line + 1}, column {mark.column + 1}."
        else:
            problem = str(error)
        raise InputError(f"{path} is not valid YAML. Correct this: {problem}") from None


def load_campaign(path: Path) -> Campaign:
    if isinstance(given := read_yaml(path), dict) and "campaigns" in given:
        raise InputError(f"{path} is a programme, and this takes a campaign. Give one of the files that it names.")
    try:
        return Campaign.model_validate(given)
    except ValidationError as error:
        raise InputError(f"{path}: " + in_sentences(error)) from error
