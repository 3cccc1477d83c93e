"""Runs a programme: each campaign up to its scores, then the allotment, then each campaign's list."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from liftline.pipelines.core.clock import parse_as_of
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import keep_private
from liftline.pipelines.core.log import log
from liftline.pipelines.engines.opening import open_engine
from liftline.pipelines.errors import InputError, LiftlineError
from liftline.pipelines.report.programme import write_programme_report
from liftline.pipelines.runner import STEPS, finish, run_step, run_steps, start_run, take_off_opt_outs
from liftline.pipelines.store.access import address_of, commit, using_store
from liftline.pipelines.store.folder import new_run_id
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.places import folder_at, home_of, note_out
from liftline.pipelines.store.programme import (
    RUNS,
    MemberRun,
    ProgrammeFolder,
    ProgrammeRecord,
    member_folder,
    member_records,
    read_programme_record,
    write_programme_record,
)
from liftline.pipelines.store.record import Intent, RunRecord
from liftline.pipelines.store.run import Run

SCORING_STEPS = STEPS[: STEPS.index("score") + 1]
WITH_A_LIST = ("published", "awaiting_approval", "draft", "backfill")


@dataclass
class ProgrammeRun:
    dir: Path
    home: Path
    """The programme file's folder."""
    record: ProgrammeRecord
    refusals: list[LiftlineError] = field(default_factory=list)
    """Those that its campaigns met in this process."""
    address: str = field(init=False)
    _campaigns: dict[str, RunRecord] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.address = address_of(self.dir)

    @classmethod
    def open(cls, folder: Path, home: Path | None = None) -> ProgrammeRun:
        """As `Run.open`."""
        return cls(folder, home or folder.parents[3], read_programme_record(folder))

    @property
    def campaigns(self) -> dict[str, RunRecord]:
        """The record of each that started, by its name."""
        # A working copy of S3 is gone by the time that a caller in Python asks.
        if self.dir.exists():
            self.read_campaigns()
        return self._campaigns

    def read_campaigns(self) -> None:
        self._campaigns = {record.campaign: record for record in member_records(self.dir, self.record).values()}

    def save(self, **fields: object) -> None:
        self.record = self.record.model_copy(update=fields)
        write_programme_record(self.dir, self.record)


@using_store()
def run_programme(programme_file: Path | str, as_of: str | None = None, publish: bool = True) -> ProgrammeRun:
    """A campaign that is refused or breaks off raises nothing: its record says so, and the others go on."""
    return run_campaigns(start_programme(Path(programme_file), as_of, "publish" if publish else "draft"), STEPS)


def start_programme(
    programme_file: Path,
    as_of: str | None = None,
    intent: Intent = "publish",
    run_id: str | None = None,
    unattended: bool = False,
    previous: str | None = None,
) -> ProgrammeRun:
    """As `start_run`."""
    programme = ProgrammeFolder.open(programme_file)
    zone = next((each.campaign.timezone for each in programme.members if each.campaign), ZoneInfo("UTC"))
    folder = programme.out_of(programme.settings.name, previous) / RUNS / (run_id or new_run_id())
    record = ProgrammeRecord(
        programme=programme.settings.name,
        file=programme.file.name,
        run_id=folder.name,
        dir=address_of(folder),
        started_at=datetime.now(UTC),
        intent=intent,
        requested_as_of=parse_as_of(as_of, zone),
        may_be_expired=bool(as_of) and not unattended,
        settings=programme.settings,
        campaigns=[MemberRun(file=each.file.name, name=each.name, problem=each.problem) for each in programme.members],
    )
    folder.mkdir(parents=True, exist_ok=True)
    keep_private(programme.out)
    write_programme_record(folder, record)
    commit(folder)
    note_out(programme.file.parent, programme.settings.name, programme.place)
    return ProgrammeRun(folder, programme.file.parent, record)


@contextmanager
def opened_programme_run(programme_file: Path, address: str) -> Iterator[ProgrammeRun]:
    """As `opened_run`."""
    with using_store():
        yield ProgrammeRun.open(folder_at(programme_file, address), home_of(programme_file))


def start_campaign(programme_run: ProgrammeRun, file: str) -> Run:
    """From the campaign's file as it is now, which may have been corrected since the programme began."""
    record = programme_run.record
    members = {each.file.name: each for each in ProgrammeFolder.open(programme_run.home / record.file).members}
    if file not in members:
        raise InputError(f"{record.file} no longer names {file}. Start a new run.")
    as_of = record.requested_as_of.isoformat() if record.requested_as_of else None
    run = start_run(members[file].file, as_of, record.intent, record.run_id, unattended=not record.may_be_expired)
    if problem := members[file].problem:
        # Its live list must lose its opt-outs all the same.
        take_off_opt_outs(run)
        finish(run, run.record.changed(status="rejected", reason=problem))
        raise InputError(problem)
    return run


def run_campaigns(programme_run: ProgrammeRun, steps: tuple[str, ...]) -> ProgrammeRun:
    publishes = "publish" in steps
    for member in programme_run.record.campaigns:
        log.info("%s", member.file)
        with _going_on(programme_run, member.file):
            run = start_campaign(programme_run, member.file)
            if publishes:
                take_off_opt_outs(run)
            run_steps(run, SCORING_STEPS if publishes else steps)
    if publishes:
        publish_lists(programme_run)
    else:
        _finish(programme_run)
    return programme_run


def publish_lists(programme_run: ProgrammeRun) -> None:
    """Safe to repeat: a campaign whose list is out, or waits for a person, is left as it is."""
    # Imported late, like the steps.
    from liftline.pipelines.programme.allotting import allot
    from liftline.pipelines.targeting.new_messages import rule_of_list

    programme, runs = ProgrammeFolder.open(programme_run.home / programme_run.record.file), _scored(programme_run)
    for run in runs:
        run.fetch("publish")
    absent = len(programme_run.record.campaigns) - len(runs)
    if runs:
        latest = max((run.record for run in runs), key=lambda record: record.as_of or record.started_at)
        programme_run.save(as_of=latest.as_of, round=latest.wave, settings=programme.settings)
    with ExitStack() as stack:
        opened = [(run, stack.enter_context(open_engine(run.campaign, run.folder))) for run in runs]
        due = [(run, engine) for run, engine in opened if run.record.status not in WITH_A_LIST]
        if contenders := [(run, engine) for run, engine in due if rule_of_list(run.record) != "hold"]:
            log.info("Allotting people to %d campaigns", len(contenders))
            # A proposal may never be approved, so it gets only people and money that the others can spare.
            proposing = sum(rule_of_list(run.record) == "hold" and bool(run.record.proposal) for run, _ in due)
            allot(programme, programme_run.record, contenders, absent + proposing)
        # A list that is still live keeps its people from the others until it is replaced.
        for run, _ in sorted(due, key=lambda each: (each not in contenders, not _replaces_own_wave(each[0]))):
            with _going_on(programme_run, run.campaign.name):
                run_step(run, "publish")
        _measure(programme_run, programme, opened)
    _finish(programme_run)


def _scored(programme_run: ProgrammeRun) -> list[Run]:
    names = [name for name, record in programme_run.campaigns.items() if "score" in record.steps_done]
    return [Run.open(member_folder(programme_run.dir, name), programme_run.home) for name in names]


def _replaces_own_wave(run: Run) -> bool:
    try:
        live = live_record(run.out)
    except InputError:
        return False
    return bool(live and live.wave == run.record.wave)


def _measure(programme_run: ProgrammeRun, programme: ProgrammeFolder, runs: list[tuple[Run, Engine]]) -> None:
    from liftline.pipelines.programme.holdout import measure_holdout

    try:
        programme_run.save(holdout_results=measure_holdout(programme, programme_run.record, runs) if runs else [])
    except LiftlineError as error:
        # The lists are out, and do not depend on it.
        programme_run.save(notes=[f"The holdout could not be measured. {error}"])


def _finish(programme_run: ProgrammeRun) -> None:
    programme_run.save(status="finished")
    write_programme_report(programme_run.dir, programme_run.record)
    programme_run.read_campaigns()
    commit(programme_run.dir)


@contextmanager
def _going_on(programme_run: ProgrammeRun, campaign: str) -> Iterator[None]:
    """One campaign's fault is in its own record, and must not stop the rest."""
    try:
        yield
    except LiftlineError as error:
        log.error("Error in %s: %s", campaign, error)
        programme_run.refusals.append(error)
    except Exception:
        log.exception("Error in %s:", campaign)
