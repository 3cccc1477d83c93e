"""Runs steps, keeps the run's record, and writes the report. The CLI and the DAGs both call this."""

import importlib
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.core.clock import parse_as_of
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import keep_private, remove, write_text
from liftline.pipelines.core.log import log
from liftline.pipelines.engines.opening import engine_libraries, open_engine
from liftline.pipelines.errors import InputError, LiftlineError
from liftline.pipelines.report import write_report
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.steps.table import try_to_update_table, update_table
from liftline.pipelines.store.access import address_of, folders_in, tidy, using_store, with_addresses
from liftline.pipelines.store.folder import PROPOSAL, campaign_folder, new_run_id, run_lock
from liftline.pipelines.store.history import is_backfill, live_record, prune
from liftline.pipelines.store.memory import release_memory
from liftline.pipelines.store.people import keep_pending_record
from liftline.pipelines.store.places import folder_at, home_of, note_out
from liftline.pipelines.store.record import SCHEMA_VERSION, Intent, RunRecord, read_record
from liftline.pipelines.store.run import Run
from liftline.pipelines.store.taking_over import take_over

STEPS = ("ingest", "build", "validate", "downsample", "train", "evaluate", "score", "publish")
CHECK_STEPS = STEPS[: STEPS.index("validate") + 1]
LIBRARIES = ("liftline", "dbt-core", "great-expectations", "numpy", "pandas", "scikit-learn")


@using_store()
def run_campaign(campaign_file: Path | str, as_of: str | None = None, publish: bool = True) -> Run:
    """Run every step. A held run returns; bad input and failed validation raise a LiftlineError."""
    return run_steps(start_run(Path(campaign_file), as_of, "publish" if publish else "draft"), STEPS)


def start_run(
    campaign_file: Path,
    as_of: str | None = None,
    intent: Intent = "publish",
    run_id: str | None = None,
    unattended: bool = False,
    previous: str | None = None,
) -> Run:
    """Begin a run. One that had the same id is replaced. Only a person's own as-of may publish an expired list.

    `previous` is the address of an earlier run, if the caller remembers one.
    """
    campaign = load_campaign(campaign_file)
    out, home = campaign_folder(campaign_file, campaign, previous), home_of(campaign_file)
    take_over(out, home, campaign)
    folder = out / "runs" / (run_id or new_run_id())
    libraries = (*LIBRARIES, *engine_libraries(campaign))
    record = RunRecord(
        campaign=campaign.name,
        campaign_file=campaign_file.name,
        run_id=folder.name,
        dir=address_of(folder),
        started_at=datetime.now(UTC),
        intent=intent,
        control_is_message=campaign.experiment.control_is == "message",
        outcome=campaign.outcome,
        goal=campaign.outcome.goal,
        randomised=campaign.experiment.randomised,
        requested_as_of=parse_as_of(as_of, campaign.timezone),
        may_be_expired=bool(as_of) and not unattended,
        versions={"python": platform.python_version()} | {name: version(name) for name in libraries},
    )
    run = Run(folder, home, campaign, record)
    run.create_folder()
    note_out(home, campaign.name, campaign.out)
    return run


@contextmanager
def opened_run(campaign_file: Path, address: str) -> Iterator[Run]:
    """A run that another process began, perhaps on another machine."""
    with using_store():
        yield Run.open(folder_at(campaign_file, address), home_of(campaign_file))


def run_steps(run: Run, steps: tuple[str, ...]) -> Run:
    # Held open, so that the steps share one Spark session.
    with open_engine(run.campaign, run.folder) as engine:
        if "build" in steps:
            engine.prepare_dbt()
        if "publish" in steps:
            take_off_opt_outs(run)
        for number, step in enumerate(steps, 1):
            log.info("[%d/%d] %s", number, len(steps), step)
            _import_step(step)
            with ThreadPoolExecutor(1) as importer:
                # While dbt builds, this process has only to wait.
                importer.map(_import_step, steps[number:] if step == "build" else ())
                run_step(run, step)
    if steps[-1] in ("validate", "downsample"):
        reason = " ".join(run.record.doubts) or "The data passed every check that could be made."
        finish(run, run.record.changed(status="checked", reason=reason))
    return run


def run_step(run: Run, step: str) -> None:
    with run_lock(run.dir):
        _go_back_to(run, step)
        run.fetch(step)
        ending: dict[str, object] = {"steps_done": [*run.record.steps_done, step]}
        results: object = None
        try:
            with open_engine(run.campaign, run.folder) as engine:
                if step == "build":
                    engine.prepare_dbt()
                results = getattr(_import_step(step), step)(run, engine)
        except LiftlineError as error:
            results, ending = error.found, {"status": "rejected", "reason": with_addresses(str(error))}
            raise
        except BaseException as error:
            ending = {"status": "failed", "reason": with_addresses(f"The {step} step broke off: {error!r}")}
            raise
        finally:
            release_memory()
            record = _with_results(run.timed_record(), results).changed(**ending)
            if record.status == "running":
                write_text(_record_after(run, step), record.to_json())
                _save(run, record)
            else:
                finish(run, record)
    if step == "publish":
        update_table(run, verify=run.record.status == "published")


def take_off_opt_outs(run: Run) -> None:
    """From the live list, before the first step, so that it happens however the run ends."""
    with run_lock(run.dir):
        _withdraw(run)
    try_to_update_table(run)


def approve(run: Run, who: str) -> None:
    """Repeating an approval whose table could not be written writes it."""
    if not (run.record.status == "published" and run.record.approved_by and run.record.table_error):
        try:
            _approve(run, who)
        except LiftlineError, OSError:
            # Opt-outs may have left the latest list all the same.
            try_to_update_table(run)
            raise
    update_table(run, verify=run.record.status == "published")


def _approve(run: Run, who: str) -> None:
    with run_lock(run.dir), open_engine(run.campaign, run.folder) as engine:
        _reopen_waiting(run)
        _withdraw(run)
        with _as_waiting_list(run, engine):
            results = _import_step("approval").publish_approved(run, engine, who)
        finish(run, _with_results(run.record, results))


@contextmanager
def _as_waiting_list(run: Run, engine: Engine) -> Iterator[None]:
    """A held run's experiment is approved as any list is. If that is refused, the run is held as before."""
    if (held := run.record).status != "held":
        yield
        return
    try:
        _save(run, _import_step("proposal").as_waiting_list(run, engine))
        yield
    except BaseException as error:
        # Anything else that breaks off the approval of a written list leaves it waiting, as it may be half out.
        if isinstance(error, LiftlineError) or run.record is held:
            run.folder.remove_list(keep_proposal=True)
            finish(run, held)
        raise
    remove(run.dir / PROPOSAL)


def decline(run: Run, why: str) -> None:
    with run_lock(run.dir):
        _reopen_waiting(run)
        # A run that was held anyway goes on saying why.
        reason = f"{run.record.reason} {why}" if run.record.status == "held" else why
        _save(run, run.record.without_list().changed(status="held", reason=reason))
        run.folder.remove_list()
        finish(run, run.record)


def finish(run: Run, record: RunRecord) -> None:
    _save(run, record)
    write_report(record, run.dir, run.dir)
    keep_private(*run.dir.glob("logs/**/*"))
    if _is_next_weeks_normal(run):
        _keep_people(run)
    if record.status != "failed":
        prune(run.out, record, run.campaign.publish)
        tidy(run.out)


def _is_next_weeks_normal(run: Run) -> bool:
    """A run that found nobody worth contacting still read sound exports, and an experiment may follow it."""
    record = run.record
    if record.status == "held":
        return record.intent == "publish" and not record.doubts and not is_backfill(record, live_record(run.out))
    return record.status == "published"


def _keep_people(run: Run) -> None:
    campaign = run.campaign
    try:
        keep_pending_record(run.folder, [*campaign.features.sensitive, *campaign.publish.contacts.columns.values()])
    except (LiftlineError, OSError) as error:
        # The list is out, and the next run's record takes in what this one would have held.
        log.warning("The people's columns could not be kept. %s", error)


def _withdraw(run: Run) -> None:
    if not (run.out / "latest").exists() and folders_in(run.out.parent) == [run.out]:
        return
    try:
        with open_engine(run.campaign, run.folder) as engine:
            _save(run, _import_step("withdrawal").take_off_opt_outs(run, engine).added_to(run.record))
    except (LiftlineError, OSError) as error:
        # The run goes on, since it may yet replace the list.
        log.warning("Opt-outs could not be taken off the latest list. %s", error)
        _save(run, run.record.changed(withdrawal_error=with_addresses(str(error))))


def _import_step(step: str) -> ModuleType:
    """Late, so that each step pays only for its own libraries."""
    return importlib.import_module(f"liftline.pipelines.steps.{step}")


def _with_results(record: RunRecord, results: object) -> RunRecord:
    for result in results if isinstance(results, list) else [results]:
        if isinstance(result, StepResult):
            record = result.added_to(record)
    return record


def _save(run: Run, record: RunRecord) -> None:
    run.record = record
    write_text(run.dir / "run.json", record.to_json())


def _reopen_waiting(run: Run) -> None:
    """Call with the run's lock held: somebody else may have answered meanwhile."""
    run.record = read_record(run.dir)
    run.stop_clock()
    run.fetch("publish")
    if not run.record.can_be_approved:
        raise InputError(f"Run {run.record.run_id} is {run.record.status}, and is not waiting for approval.")


def _record_after(run: Run, step: str) -> Path:
    return run.work / "records" / step / "run.json"


def _go_back_to(run: Run, step: str) -> None:
    """Forget this step and the later ones, so that no list ever mixes two attempts."""
    record, before = run.record, STEPS[: STEPS.index(step)]
    if before and record.schema_version < SCHEMA_VERSION:
        raise InputError(f"Run {record.run_id} began under an earlier release. Run it again from 'ingest'.")
    if missing := [name for name in before if name not in record.steps_done]:
        raise InputError(f"'{missing[0]}' has to run before '{step}'. Clear it together with the steps after it.")
    if before and not _record_after(run, before[-1]).exists():
        raise InputError(f"The working files of run {record.run_id} were pruned or erased. Run it again from 'ingest'.")
    run.record = read_record(_record_after(run, before[-1]).parent) if before else record.as_started()
    run.start_clock(step)
    _save(run, run.timed_record())
    run.folder.remove_list()
    remove(run.dir / "report.html")
    run.folder.remove_partial()
