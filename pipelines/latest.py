"""out/<name>/latest: a link to a finished folder, which changes in one atomic step."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from liftline.pipelines.errors import InputError
from liftline.pipelines.files import remove_partial, replacing, write_text
from liftline.pipelines.history import live_record
from liftline.pipelines.record import RunRecord
from liftline.pipelines.report import write_report
from liftline.pipelines.run import Run

STATE_VERSION = 1


@contextmanager
def locked_latest(out: Path) -> Iterator[RunRecord | None]:
    """Keep other publishers out, and yield the record of the list that is live."""
    with FileLock(out / ".lock"):
        yield live_record(out)


def list_before(run: Run, live: RunRecord | None) -> str | None:
    """The list that a rollback should go to. Publishing the same list again is no step to undo."""
    if live and live.targets_sha256 == run.record.targets_sha256:
        return live.previous_list
    return (run.out / "latest").resolve().name if live else None


def make_latest(run: Run, previous_list: str | None) -> None:
    """Call with the lock held. The files are copies, so that repeating a step cannot alter a live list."""
    for folder in (run.out, run.out / "lists", run.out / "state" / "models"):
        remove_partial(folder)
    edition = f"{run.record.run_id}.{secrets.token_hex(3)}"
    run.record.previous_list = previous_list
    if not run.record.restored_run:
        _keep_model(run, edition)
    with replacing(run.out / "lists" / edition) as folder:
        shutil.copytree(run.dir / "details", folder / "details")
        for name in ("targets.csv", "scores.parquet"):
            if (run.dir / name).exists():
                shutil.copy(run.dir / name, folder)
        run.save(folder)
        write_report(run, folder)
    with replacing(run.out / "latest") as link:
        link.symlink_to(Path("lists") / edition, target_is_directory=True)


def _keep_model(run: Run, edition: str) -> None:
    marker = run.out / "state" / "format_version"
    if not marker.exists():
        write_text(marker, f"{STATE_VERSION}\n")
    if int(marker.read_text()) > STATE_VERSION:
        raise InputError(f"{marker.parent} was written by a newer Liftline. Upgrade before publishing here.")
    with replacing(run.out / "state" / "models" / edition) as folder:
        shutil.copytree(run.dir / "model", folder)
    run.record.model = edition
