"""out/<name>/latest: a link to a finished folder in lists/, which changes in one atomic step."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import link, remove, remove_partial, replacing, sha256, write_text
from liftline.pipelines.publishing.amending import AMENDED_FILES, JOURNAL, Change, copy_list, finish_amending
from liftline.pipelines.report import write_report
from liftline.pipelines.store.access import commit, lock
from liftline.pipelines.store.folder import ASSIGNMENTS, DRAWN_FROM, EXCLUDED, LIST_FILES, RunFolder
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.ledger import add_pending, read_ledger, settle_pending
from liftline.pipelines.store.record import RunRecord, read_record


@contextmanager
def locked_latest(out: Path) -> Iterator[RunRecord | None]:
    """Keep other publishers out, clear up after any that was killed, and yield the record of the live list."""
    with lock(out / ".lock"):
        _relink(out)
        settle_pending(out)
        for folder in (out, out / "lists", out / "state" / "models"):
            remove_partial(folder)
        for journal in list(out.glob(f"lists/*/{JOURNAL}")):
            finish_amending(journal.parent)
        yield live_record(out)


def list_before(out: Path, record: RunRecord, live: RunRecord | None) -> str | None:
    """The list that a rollback should go to. Publishing the same list again is no step to undo."""
    if live and live.targets_sha256 == record.targets_sha256:
        return live.previous_list
    return (out / "latest").resolve().name if live else None


def make_latest(engine: Engine, folder: RunFolder, record: RunRecord, outcome: Outcome) -> RunRecord:
    """Call with the lock held. Returns the list's own record, which names its model and its entry in the ledger.

    The files are copies, so that repeating a step cannot alter a live list.
    """
    out, name = folder.out, _new_name(record)
    drawn = (record.as_of, record.valid_until, sha256(folder.dir / ASSIGNMENTS))
    last = next(reversed(read_ledger(out)), None)
    if last and (last.as_of, last.valid_until, last.assignments_sha256) == drawn:
        record = record.changed(ledger_entry=last.name, model=last.model)
    else:
        model = record.model if record.restored_run else record.kept_model or _keep_model(folder, name)
        record = record.changed(ledger_entry=name, model=model)
        add_pending(engine, folder, record, outcome)
    with replacing(out / "lists" / name) as copy:
        copy_list(folder.dir, copy, ("details", EXCLUDED, *DRAWN_FROM, *LIST_FILES))
        write_text(copy / "run.json", record.to_json())
        write_report(record, folder.dir, copy)
    link(out / "latest", out / "lists" / name)
    settle_pending(out)
    commit(out)
    return record


def amend_latest(out: Path, change: Change) -> None:
    """Call with the lock held. The changed list is a new folder, so that a reader sees it whole or not at all."""
    new = out / "lists" / _new_name(read_record(out / "latest"))
    with replacing(new) as copy:
        copy_list(out / "latest", copy, (*AMENDED_FILES, EXCLUDED, *DRAWN_FROM))
        is_changed = change(copy)
    if is_changed:
        link(out / "latest", new)
        commit(out)
    else:
        remove(new)


def _relink(out: Path) -> None:
    """Copying or unzipping a campaign's folder often turns the link into a folder."""
    if (live := live_record(out)) and not (out / "latest").is_symlink():
        (out / "lists").mkdir(exist_ok=True)
        link(out / "latest", (out / "latest").rename(out / "lists" / _new_name(live)))


def _new_name(record: RunRecord) -> str:
    return f"{record.run_id}.{secrets.token_hex(3)}"


def _keep_model(folder: RunFolder, name: str) -> str:
    with replacing(folder.out / "state" / "models" / name) as copy:
        shutil.copytree(folder.dir / "model", copy)
    return name
