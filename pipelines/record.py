"""The contents of run.json."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from liftline.models.estimate import Interval

SCHEMA_VERSION = 1

Status = Literal[
    "running", "checked", "published", "backfill", "draft", "awaiting_approval", "held", "rejected", "failed"
]
Intent = Literal["publish", "backfill", "draft"]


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
    used: bool = False
    note: str = ""


class RunRecord(BaseModel):
    schema_version: int = SCHEMA_VERSION
    campaign: str
    run_id: str
    dir: str
    started_at: datetime
    status: Status = "running"
    reason: str = ""
    intent: Intent = "publish"
    steps_done: list[str] = []
    approved_by: str | None = None
    requested_as_of: datetime | None = None
    as_of: datetime | None = None
    cutoff: datetime | None = None
    log_end: datetime | None = None
    valid_until: datetime | None = None
    control: str | None = None
    arms: list[str] = []
    """Control, then the arms with enough outcomes to be judged."""
    arms_left_out: dict[str, str] = {}
    binary_outcome: bool = True
    randomised: bool = True
    learner: str | None = None
    effects: dict[str, Interval] = {}
    qini: Interval | None = None
    auuc: Interval | None = None
    qini_normalised: float | None = None
    auuc_normalised: float | None = None
    ranking_proven: bool = False
    rule: Literal["targeted", "everyone", "hold"] | None = None
    best_arm: str | None = None
    gain: Interval | None = None
    """What the rule gained over sending nothing, per person in the experiment."""
    targets: int = 0
    targets_sha256: str | None = None
    model: str | None = None
    """The published model's folder in state/models."""
    previous_list: str | None = None
    """The folder in lists/ that a rollback from this list goes to."""
    restored_run: str | None = None
    waves: list[Wave] = []
    counts: dict[str, int] = {}
    notes: list[str] = []
    seconds: dict[str, float] = {}
    inputs: list[InputFile] = []
    versions: dict[str, str] = {}

    @property
    def arm_for_everyone(self) -> int | None:
        """Its place among the messages, if that is the rule."""
        return self.arms[1:].index(str(self.best_arm)) if self.rule == "everyone" else None

    def forget_list(self) -> None:
        self.targets, self.targets_sha256, self.valid_until = 0, None, None

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"
