"""Airflow can repeat a run that published. That is a new attempt under a new id, so history is not rewritten."""

import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path

from liftline.pipelines.core.files import PARTIAL, replacing, write_text
from liftline.pipelines.core.log import log
from liftline.pipelines.store.access import address_of, fetch
from liftline.pipelines.store.folder import run_lock
from liftline.pipelines.store.record import read_record
from liftline.pipelines.store.run import Run

ATTEMPT = "-attempt-"


def attempt_id(run_id: str, outs: Iterable[Path]) -> str:
    """The first under which none of those campaigns has published."""
    folders, later = [out / "runs" for out in outs], (f"{run_id}{ATTEMPT}{number}" for number in itertools.count(2))
    return next(
        name for name in itertools.chain([run_id], later) if not any(_has_published(runs / name) for runs in folders)
    )


def earlier_attempt(run_id: str, attempt: str) -> list[str]:
    """For the note of a later attempt."""
    if attempt == run_id:
        return []
    return [f"This is attempt {attempt.rpartition(ATTEMPT)[2]}. Run {run_id} published, and keeps its list and report."]


def copy_as_new_attempt(run: Run, run_id: str) -> Run:
    """With the settings and data that `run` read, so that any later step can be repeated on it."""
    folder = run.dir.with_name(attempt_id(run_id, [run.out]))
    log.info("Run %s published, and stays as it is. This attempt is run %s.", run.record.run_id, folder.name)
    renamed = {"run_id": folder.name, "dir": address_of(folder)}
    with run_lock(run.dir), run_lock(folder), replacing(folder) as copy:
        shutil.copytree(fetch(run.dir), copy, ignore=shutil.ignore_patterns(f"{PARTIAL}*", "report.html"))
        for path in copy.glob("work/records/*/run.json"):
            write_text(path, read_record(path.parent).changed(**renamed).to_json())
        write_text(
            copy / "run.json", run.record.as_started().changed(steps_done=run.record.steps_done, **renamed).to_json()
        )
    attempt = Run.open(folder, run.home)
    attempt.folder.remove_list()
    return attempt


def _has_published(folder: Path) -> bool:
    return (folder / "run.json").exists() and read_record(folder).status == "published"
