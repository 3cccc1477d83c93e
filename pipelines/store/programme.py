"""A programme's own folder, out/<name>/, which holds no ids. The lists stay with their campaigns."""

import json
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from liftline.models.core.estimate import Interval
from liftline.pipelines.config.out import Out
from liftline.pipelines.config.programme import (
    Member,
    Programme,
    load_members,
    load_programme,
    out_of_programme,
    programme_files_of,
)
from liftline.pipelines.core.files import write_text
from liftline.pipelines.core.log import log
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import fetch_all, lock, open_folder
from liftline.pipelines.store.damage import DamagedFile, reading_stored
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.places import folder_named, home_of
from liftline.pipelines.store.record import Intent, RunRecord, read_record

PROGRAMME_VERSION = 1
RUNS = "programme_runs"


class MemberRun(BaseModel):
    """The campaign's run has the same id as the programme's."""

    file: str
    name: str | None
    problem: str | None = None
    """What was wrong with its file when the programme began."""


class HoldoutResult(BaseModel):
    """What all the campaigns together added to one outcome, measured against the standing holdout."""

    outcome: str
    campaigns: list[str]
    """Those that aim at it."""
    since: datetime
    until: datetime
    added: Interval | None
    """None while the holdout has too few outcomes."""
    plain_added: Interval | None = None
    """The same, with no adjustment for the weeks before the programme."""


class ProgrammeRecord(BaseModel, frozen=True):
    format_version: int = PROGRAMME_VERSION
    programme: str
    file: str
    run_id: str
    dir: str
    started_at: datetime
    status: Literal["running", "finished"] = "running"
    intent: Intent
    requested_as_of: datetime | None
    may_be_expired: bool
    settings: Programme
    """As they were when the run began."""
    campaigns: list[MemberRun]
    as_of: datetime | None = None
    """The latest of its campaigns'."""
    round: str | None = None
    """The name of that campaign's list. The lists of one round share the budget, and nobody is on two of them."""
    holdout_results: list[HoldoutResult] = []
    notes: list[str] = []

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


@dataclass(frozen=True)
class ProgrammeFolder:
    file: Path
    settings: Programme

    @classmethod
    def open(cls, file: Path) -> ProgrammeFolder:
        return cls(home_of(file) / file.name, load_programme(file))

    @cached_property
    def place(self) -> Out:
        return out_of_programme(self.file, self.settings)

    @property
    def out(self) -> Path:
        return self.out_of(self.settings.name)

    def out_of(self, name: str, previous_run: str | None = None) -> Path:
        return folder_named(self.file.parent, self.place, name, previous_run)

    @cached_property
    def members(self) -> list[Member]:
        """A file that can no longer be read keeps the name that it last ran under, and so its lists still count."""
        members = load_members(self.file, self.settings)
        if all(member.name for member in members):
            return members
        names = {run.file: run.name for record in reversed(self.history()) for run in record.campaigns if run.name}
        return [
            Member(each.file, each.name or names.get(each.file.name), each.campaign, each.problem) for each in members
        ]

    def history(self) -> list[ProgrammeRecord]:
        """Newest first."""
        records = []
        for path in fetch_all(self.out.glob(f"{RUNS}/[!.]*/programme.json")):
            try:
                records.append(read_programme_record(path.parent))
            except DamagedFile as error:
                log.warning("%s", error)
        return sorted(records, key=lambda record: record.started_at, reverse=True)

    def current_round(self) -> str | None:
        return max((run.round for run in self.history() if run.round and run.intent == "publish"), default=None)


def programme_of(out: Path, home: Path) -> ProgrammeFolder | None:
    """Of the campaign whose folder is `out`. A programme file that is wrong stops it, as its limits are unknown."""
    files = programme_files_of(home, out.name)
    if len(files) > 1:
        raise InputError(f"Both {files[0].name} and {files[1].name} name the campaign '{out.name}'. Keep it in one.")
    if not files and (live := live_record(out)) and live.programme and (home / live.programme.file).exists():
        # It may have left the programme, unless the file is damaged.
        load_programme(home / live.programme.file)
    return ProgrammeFolder.open(files[0]) if files else None


def programme_lock(programme: ProgrammeFolder | None) -> AbstractContextManager[object]:
    """Held from reading the other campaigns' lists until one's own is out. Take it before the publishing lock."""
    return lock(programme.out / ".lock") if programme else nullcontext()


def read_programme_record(folder: Path) -> ProgrammeRecord:
    with reading_stored(path := folder / "programme.json", f"delete {folder}"):
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > PROGRAMME_VERSION:
            raise InputError(f"{folder} was written by a newer Liftline. Upgrade before using this folder.")
        return ProgrammeRecord.model_validate(stored)


def write_programme_record(folder: Path, record: ProgrammeRecord) -> None:
    write_text(folder / "programme.json", record.to_json())


def member_folder(programme_run: Path, name: str) -> Path:
    return open_folder(programme_run.parents[2] / name) / "runs" / programme_run.name


def member_records(programme_run: Path, record: ProgrammeRecord) -> dict[str, RunRecord]:
    """By file, as they stand now: a list may have been approved since."""
    folders = {run.file: member_folder(programme_run, run.name) for run in record.campaigns if run.name}
    return {file: read_record(folder) for file, folder in folders.items() if (folder / "run.json").exists()}
