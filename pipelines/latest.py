"""out/<name>/latest: a link to a finished folder, which changes in one atomic step."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from liftline.pipelines.errors import InputError
from liftline.pipelines.files import replacing, write_text
from liftline.pipelines.record import RunRecord
from liftline.pipelines.report import write_report
from liftline.pipelines.run import Run, read_record

STATE_VERSION = 1


@contextmanager
def locked_latest(out: Path) -> Iterator[RunRecord | None]:
    """Keep other publishers out, and yield the record of the list that is live."""
    with FileLock(out / ".lock"):
        yield read_record(out / "latest") if (out / "latest").exists() else None


def make_latest(run: Run) -> None:
    """Call with the lock held. The files are copies, so that repeating a step cannot alter a live list."""
    edition = f"{run.record.run_id}.{secrets.token_hex(3)}"
    _keep_model(run, edition)
    with replacing(run.out / "lists" / edition) as folder:
        folder.mkdir()
        for name in ("targets.csv", "scores.parquet"):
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
