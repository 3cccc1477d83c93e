"""Makes the table equal to the latest list. Safe to repeat, and called after anything that changes that list.

The list's record names its table, so a change of `publish.table` takes effect with the next list, and not before.
"""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from liftline.pipelines.config.publish import PublishTable
from liftline.pipelines.core.files import PARTIAL, sha256
from liftline.pipelines.errors import InputError, LiftlineError
from liftline.pipelines.publishing.latest import locked_latest
from liftline.pipelines.publishing.table.base import Table
from liftline.pipelines.publishing.table.opening import duckdb_file, open_table
from liftline.pipelines.publishing.table.rows import Contents, ListRows, write_rows
from liftline.pipelines.store.access import fetch
from liftline.pipelines.store.damage import DamagedFile
from liftline.pipelines.store.ledger import read_ledger
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.store.tables import WrittenTable, has_tables, read_tables, remember_table, stop_remembering


def check_table(settings: PublishTable | None, out: Path, home: Path, campaign: str) -> None:
    """Before a list goes out, with the publishing lock held. Writes no rows, by the statements that will write them."""
    if not settings:
        return
    with _file_of(None, out) as file, open_table(settings, home, campaign) as table:
        _create_and_look(table, _known_lists(out))
        table.try_writing(file)


def sync_tables(out: Path, home: Path, verify: bool = False, abandoned: Collection[str] = ()) -> list[str]:
    """Raises if the latest list's table cannot be written. Returns what went wrong with those of earlier lists.

    A table that was written to the end is not contacted again, unless to `verify` it.
    """
    if not has_tables(out):
        return []
    with locked_latest(out) as live:
        if not live:
            return []
        tables, problems = _tables(out, live), list[str]()
        if any(each.is_emptied and each.list_id == live.ledger_entry for each in tables):
            return _empty(tables, out, home, abandoned)
        if live.table:
            _write(tables.pop(0), live, out, home, verify)
        for written in tables:
            with _noting(problems, written):
                if written.settings.table in abandoned:
                    stop_remembering(out, written)
                elif written.list_id == live.ledger_entry:
                    # The same list went out again. This may be the new table under another name, so it is not emptied.
                    _write(written, live, out, home, verify)
                else:
                    # The latest list can be there only if this is the new table after all.
                    _delete(written, home, _known_lists(out) - {str(live.ledger_entry)})
                    stop_remembering(out, written)
        return problems


def empty_tables(out: Path, home: Path, abandoned: Collection[str]) -> list[str]:
    """Of a campaign's folder under a former name. Returns what went wrong."""
    if not has_tables(out):
        return []
    with locked_latest(out) as live:
        return _empty(_tables(out, live), out, home, abandoned) if live else []


def _empty(tables: list[WrittenTable], out: Path, home: Path, abandoned: Collection[str]) -> list[str]:
    problems = list[str]()
    for written in (each for each in tables if not each.is_emptied):
        with _noting(problems, written):
            if written.settings.table not in abandoned:
                _delete(written, home, _known_lists(out))
            remember_table(out, written.model_copy(update={"is_emptied": True}))
    return problems


def _tables(out: Path, live: RunRecord) -> list[WrittenTable]:
    """The latest list's first."""
    stored = read_tables(out)
    if not live.table:
        return stored
    own = WrittenTable(settings=live.table, campaign=live.campaign, list_id=str(live.ledger_entry))
    own = next((each for each in stored if each.is_same_table(own) and each.list_id == own.list_id), own)
    return [own, *(each for each in stored if not each.is_same_table(own))]


@contextmanager
def _noting(problems: list[str], written: WrittenTable) -> Iterator[None]:
    try:
        yield
    except (LiftlineError, OSError) as error:
        problems.append(
            f"An earlier list is still in {written.settings.table}. {error} If that table is gone for good, name it "
            "in publish.abandoned_tables."
        )


def _delete(written: WrittenTable, home: Path, lists: set[str]) -> None:
    if written.settings.is_duckdb and not duckdb_file(written.settings, home).exists():
        return
    with open_table(written.settings, home, written.campaign) as table:
        if table.exists():
            table.remove_staging()
            table.delete(lists & table.contents().keys())


def _write(written: WrittenTable, live: RunRecord, out: Path, home: Path, verify: bool) -> None:
    finished = written.model_copy(update={"targets_sha256": live.targets_sha256})
    is_finished = written == finished
    if is_finished and not verify:
        return
    rows, name = _rows_of(live, out), written.settings.table
    wanted = rows.contents()
    with open_table(written.settings, home, written.campaign) as table:
        seen = _create_and_look(table, _known_lists(out))
    if is_finished and seen == wanted:
        return
    # On S3 this fails if the lock was lost. So what was seen is no newer than the list in hand.
    remember_table(out, written.model_copy(update={"targets_sha256": None}))
    with _file_of(rows, out) as file, open_table(written.settings, home, written.campaign) as table:
        table.replace(seen, rows, file)
        now = table.contents()
    if now != wanted:
        raise OSError(f"Something else changed the campaign's rows in {name} while they were being written. Try again.")
    remember_table(out, finished)


def _create_and_look(table: Table, known: set[str]) -> Contents:
    if not table.exists():
        table.create()
    table.refuse_other_columns()
    if unknown := (contents := table.contents()).keys() - known:
        raise InputError(
            f"The table {table.name} holds the list {min(map(str, unknown))} of a campaign named '{table.campaign}', "
            "which is not in this campaign's history. If another folder publishes under that name, rename the "
            "campaign or use another table. If not, delete those rows."
        )
    return contents


def _known_lists(out: Path) -> set[str]:
    return {entry.name for entry in read_ledger(out)} | {written.list_id for written in read_tables(out)}


def _rows_of(live: RunRecord, out: Path) -> ListRows:
    assert live.ledger_entry and live.wave and live.as_of and live.valid_until
    targets = fetch((out / "latest").resolve() / "targets.csv")
    if not targets.exists() or sha256(targets) != live.targets_sha256:
        raise DamagedFile(f"{targets} is damaged or was edited. Restore it, or publish a new list.")
    return ListRows(targets, live.ledger_entry, live.wave, live.as_of, live.valid_until)


@contextmanager
def _file_of(rows: ListRows | None, out: Path) -> Iterator[Path]:
    """Where the next holder of the lock deletes it after a kill."""
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=out) as folder:
        write_rows(rows, file := Path(folder, "rows.parquet"))
        yield file
