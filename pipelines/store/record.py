"""The contents of run.json."""

import json
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from liftline.expectations.verdict import CheckVerdict
from liftline.models.core.estimate import Interval, SegmentEvidence
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.config.policy import Policy
from liftline.pipelines.config.publish import PublishTable
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.accounts import Account, in_order
from liftline.pipelines.store.anomalies import Anomaly
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.store.lists import SentList, UnsentList
from liftline.pipelines.store.message_test import MessageTest
from liftline.pipelines.store.proposal import OpenExperiments, Proposal, WhyNoProposal

SCHEMA_VERSION = 3
# The arm of a log that lists sends and names no message.
ONLY_MESSAGE = "sent"

Status = Literal[
    "running", "checked", "published", "backfill", "draft", "awaiting_approval", "held", "rejected", "failed"
]
Intent = Literal["publish", "backfill", "draft"]
Rule = Literal["targeted", "everyone", "test", "hold"]
KNOWN_AT_THE_START = {
    *("campaign", "run_id", "dir", "started_at", "intent", "requested_as_of", "may_be_expired", "taken_off_latest"),
    *(
        "campaign_file",
        "withdrawal_error",
        "table_error",
        "control_is_message",
        "outcome",
        "goal",
        "randomised",
        "versions",
    ),
}


class InputFile(BaseModel):
    source: str
    path: str
    bytes: int
    sha256: str


class Wave(BaseModel):
    wave: str
    people: dict[str, int]
    """Per arm, whether or not the outcome is known."""
    waiting: int
    overlapping: int
    """Rows whose window holds the same person's next exposure."""
    standing: bool
    effective_size: float = 0
    """The people in a 50/50 experiment that would be as precise."""
    used: bool = False
    note: str = ""


class OutcomePart(BaseModel):
    """One of several outcomes, on its own."""

    weight: float
    binary: bool
    effects: dict[str, Interval]


class OptOutReading(BaseModel):
    """How a list took the opt-out source."""

    read_at: datetime
    needs_approval: bool
    """Whether so many people had left the source that the list holds them only because it waits for a person."""


class InProgramme(BaseModel):
    name: str
    file: str
    round: str | None
    run_id: str | None = None
    """Of the programme's run that gave the campaign its people. None if it was run on its own."""


class RunRecord(BaseModel, frozen=True):
    schema_version: int = SCHEMA_VERSION
    campaign: str
    campaign_file: str | None = None
    """Its name. An approval reads that day's limits from it."""
    run_id: str
    dir: str
    started_at: datetime
    status: Status = "running"
    reason: str = ""
    intent: Intent = "publish"
    steps_done: list[str] = []
    doubts: list[str] = []
    """Why the list looks wrong, and so waits for a person."""
    anomalies: list[Anomaly] = []
    """What looked wrong, approved or not. If this list goes out, the same does not stop the next."""
    approved_by: str | None = None
    taken_off_latest: int = 0
    """The people whom this run took off the live list, because they had opted out or were forgotten."""
    withdrawal_error: str | None = None
    """Why they could not be taken off."""
    table: PublishTable | None = None
    """Where this run's list went, besides latest/."""
    table_error: str | None = None
    """Why the latest list's table was left behind that list."""
    requested_as_of: datetime | None = None
    as_of: datetime | None = None
    cutoff: datetime | None = None
    log_end: datetime | None = None
    outcomes_since: datetime | None = None
    """The first outcome event in the log."""
    valid_until: datetime | None = None
    may_be_expired: bool = False
    """Whether a person chose as-of, and so gets their list even if `valid_until` has passed."""
    control: str | None = None
    control_is_message: bool = False
    arms: list[str] = []
    """Control, then the arms with enough outcomes to be judged."""
    always_arm: str | None = None
    """As sources.always names it."""
    arms_left_out: dict[str, str] = {}
    new_messages: dict[str, MessageTest] = {}
    """The test of each of policy.new_messages."""
    withheld_messages: list[str] = []
    """New messages that the model may not choose this time, because its list passed the gate only without them."""
    budget_for_tests: float | None = None
    """The part of the budget that a programme set aside for those tests."""
    outcome: Outcome | None = None
    binary_outcome: bool = True
    outcome_size: float = 1
    order_sizes: dict[str, float] = {}
    """For each measure of the orders that the costs depend on, its mean square over its mean."""
    randomised: bool = True
    learner: str | None = None
    effects: dict[str, Interval] = {}
    plain_effects: dict[str, Interval] = {}
    """The same, with no adjustment for the features. Empty for a log that was not randomised."""
    outcomes: dict[str, OutcomePart] = {}
    qini: Interval | None = None
    auuc: Interval | None = None
    qini_normalised: float | None = None
    auuc_normalised: float | None = None
    ranking_proven: bool = False
    """Never where the run was held, or the gate held the model's list."""
    segments: dict[str, SegmentEvidence] = {}
    """The labels that held-out rows bore out. Everybody else is uncertain."""
    goal: Literal["increase", "decrease"] = "increase"
    policy: Policy = Policy()
    """With the arms spelt as in the data."""
    effect_moved_in: str | None = None
    fades: dict[str, float] = {}
    """For each wave in which the effect moved, the weight left to the waves before it."""
    uplift_error: float | None = None
    """Roughly the standard error of one row's predicted uplift. Exploration and tests are aimed by it."""
    kept_model: str | None = None
    """The model in use, if the retrained one did not replace it."""
    rule: Rule | None = None
    best_arm: str | None = None
    proposal: Proposal | None = None
    """The experiment that would settle a held run. With the rule `test`, the list is that experiment."""
    why_no_proposal: WhyNoProposal | None = None
    open_experiments: OpenExperiments = OpenExperiments()
    gain: Interval | None = None
    """What the rule gained over sending nothing, per eligible person: in profit with policy.value, else in outcomes."""
    alternatives: dict[str, Interval] = {}
    """The gains of the list and of simpler ones, over all eligible people."""
    sent_lists: list[SentList] = []
    unsent_lists: list[UnsentList] = []
    accounts: list[Account] = []
    """Of every wave so far that has outcomes, whether or not the export still holds it."""
    open_accounts: list[Account] = []
    """Of the earlier lists that have none yet."""
    wave: str | None = None
    """The name of this run's list."""
    opt_outs: OptOutReading | None = None
    programme: InProgramme | None = None
    forecast_pool: int | None = None
    """A cap or other campaigns took some of the best people. The picks gain as much as the best of this many would."""
    spend: float | None = None
    ledger_entry: str | None = None
    targets_by_arm: dict[str, int] = {}
    expected_outcomes: Interval | None = None
    """What sending this list should add, or with the goal of fewer, avoid."""
    expected_profit: Interval | None = None
    chance_by_luck: float | None = None
    targets: int = 0
    targets_sha256: str | None = None
    model: str | None = None
    """The published model's folder in state/models."""
    previous_list: str | None = None
    """The folder in lists/ that a rollback from this list goes to."""
    restored_run: str | None = None
    waves: list[Wave] = []
    checks: list[CheckVerdict] = []
    """Of the data and the randomisation."""
    list_checks: list[CheckVerdict] = []
    counts: Counts = Counts()
    notes: list[str] = []
    seconds: dict[str, float] = {}
    inputs: list[InputFile] = []
    columns: dict[str, dict[str, str]] = {}
    """Per source, each column that was used, and what for."""
    versions: dict[str, str] = {}

    @property
    def sign(self) -> int:
        return 1 if self.goal == "increase" else -1

    @property
    def can_be_approved(self) -> bool:
        """Whether a list waits for a person, or a held run's experiment does. Either may since have expired."""
        return self.approvable_until is not None

    @property
    def approvable_until(self) -> datetime | None:
        if self.status == "held" and self.proposal:
            return self.proposal.valid_until
        return self.valid_until if self.status == "awaiting_approval" else None

    @property
    def approval_key(self) -> str | None:
        """It differs for another draw, so that an answer counts only for what was asked about."""
        return self.proposal.sha256 if self.status == "held" and self.proposal else self.targets_sha256

    @property
    def arm_for_everyone(self) -> int | None:
        """Its place among the messages, if that is the rule."""
        return self.messages.index(str(self.best_arm)) if self.rule == "everyone" else None

    @property
    def messages(self) -> list[str]:
        """The arms that a list may hold."""
        return self.arms if self.control_is_message else self.arms[1:]

    @property
    def books(self) -> list[Account]:
        return in_order([*self.accounts, *self.open_accounts])

    @property
    def order_measures(self) -> list[str]:
        return list(self.order_sizes)

    @property
    def by_household(self) -> bool:
        """Whether a row of the list stands for a household."""
        return self.policy.unit == "household"

    @property
    def unsent_arm(self) -> str | None:
        return None if self.control_is_message else self.control

    def changed(self, **fields: object) -> Self:
        assert fields.keys() <= RunRecord.model_fields.keys()
        record = self.model_copy(update=fields)
        is_held = record.status == "held" or record.rule in ("hold", "test")
        return record.model_copy(update={"ranking_proven": False}) if is_held else record

    def as_started(self) -> Self:
        return self.model_validate(self.model_dump(include=KNOWN_AT_THE_START))

    def without_list(self) -> Self:
        blank = ("targets_sha256", "valid_until", "spend", "expected_outcomes", "expected_profit", "proposal")
        return self.changed(targets=0, targets_by_arm={}, **dict.fromkeys(blank))

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


def read_record(folder: Path) -> RunRecord:
    with reading_stored(path := folder / "run.json", f"delete {folder}"):
        stored = json.loads(path.read_bytes())
        if stored["schema_version"] > SCHEMA_VERSION:
            raise InputError(f"{folder} was written by a newer Liftline. Upgrade before using this folder.")
        # A held run of format 2 may say that its ranking is proven.
        return RunRecord.model_validate(stored).changed()
