"""Brings `publish.table` into line with the latest list, under the campaign's present name and its earlier ones."""

from pathlib import Path

from liftline.pipelines.core.files import write_text
from liftline.pipelines.core.log import log
from liftline.pipelines.errors import LiftlineError
from liftline.pipelines.report import write_report
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.access import with_addresses
from liftline.pipelines.store.folder import run_lock
from liftline.pipelines.store.history import former_folders, live_record
from liftline.pipelines.store.record import read_record
from liftline.pipelines.store.run import Run
from liftline.pipelines.store.tables import has_tables

IS_BEHIND = "The table does not hold the latest list yet, and the next run or retry will write it."


def update_table(run: Run, verify: bool = False) -> None:
    """Raises unless the latest list's table holds that list. Call without the run's lock.

    The run keeps its status, since `latest` has already moved.
    """
    try:
        former = list(filter(has_tables, former_folders(run.out, run.home, run.campaign)))
        problems = _sync(run, former, verify) if former or has_tables(run.out) else []
    except (LiftlineError, OSError) as error:
        error.args = (f"{IS_BEHIND} {error}",)
        _record(run, with_addresses(str(error)), [])
        raise
    _record(run, None, list(map(with_addresses, problems)))


def try_to_update_table(run: Run) -> None:
    try:
        update_table(run)
    except (LiftlineError, OSError) as error:
        log.warning("%s", error)


def _sync(run: Run, former: list[Path], verify: bool) -> list[str]:
    # Imported late, like the steps.
    from liftline.pipelines.publishing.table.syncing import empty_tables, sync_tables

    abandoned = run.campaign.publish.abandoned_tables
    problems, live = sync_tables(run.out, run.home, verify, abandoned), live_record(run.out)
    for out in former:
        if live and (last := live_record(out)) and live.started_at > last.started_at:
            problems += empty_tables(out, run.home, abandoned)
        else:
            problems += sync_tables(out, run.home, abandoned=abandoned)
    return problems


def _record(run: Run, error: str | None, notes: list[str]) -> None:
    for note in notes:
        log.warning("%s", note)
    if error == run.record.table_error and set(notes) <= set(run.record.notes):
        return
    with run_lock(run.dir):
        run.record = StepResult(notes=notes).added_to(read_record(run.dir)).changed(table_error=error)
        write_text(run.dir / "run.json", run.record.to_json())
        if run.record.status != "running":
            write_report(run.record, run.dir, run.dir)
