"""Takes people off a list that was already written.

A list is several files that must agree, so each change is made to a copy, which then replaces them all or none.
"""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from liftline.models.core.ids import is_among
from liftline.pipelines.core.cells import from_text, read_cells
from liftline.pipelines.core.files import PARTIAL, remove, replacing, sha256, write_text
from liftline.pipelines.core.frames import drop_people
from liftline.pipelines.publishing.crm_changes import erase_from_crm_files, withdraw_from_crm_files
from liftline.pipelines.publishing.manifest import read_manifest, write_manifest
from liftline.pipelines.publishing.staging import largest_first
from liftline.pipelines.report import write_report
from liftline.pipelines.store.access import fetch
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.store.folder import LIST_FILES
from liftline.pipelines.store.record import read_record
from liftline.pipelines.targeting.eligibility import NewlyBarred

# Changes the copy of a list in a folder, and says whether it did.
Change = Callable[[Path], bool]
AMENDED_FILES = (*LIST_FILES, "details", "report.html", "run.json")
LISTS_OF_PEOPLE = ("targets.csv", "removals.csv", "do_not_contact.csv")
# Has the new files of a change that is decided, until they are all in place.
JOURNAL = ".amended"


def withdraw(barred: NewlyBarred, folder: Path) -> bool:
    """They leave every file to send, and join the removals."""
    before, people = read_manifest(folder), barred.people
    withdrawn = _drop_rows(folder / "targets.csv", people)
    if len(withdrawn):
        _write_as_read(
            pd.concat([read_cells(folder / "removals.csv"), withdrawn[["person_id"]]]), folder / "removals.csv"
        )
        if (folder / "targets.parquet").exists():
            drop_people(folder / "targets.parquet", people)
    crm_files = withdraw_from_crm_files(folder, people, barred.opted_out) if (folder / "crm").exists() else []
    _restate(folder, crm_files, len(withdrawn))
    return read_manifest(folder) != before


def erase(people: set[str], folder: Path) -> bool:
    """They leave every file."""
    crm_files = erase_from_crm_files(folder, people) if (folder / "crm").exists() else []
    for name in LISTS_OF_PEOPLE:
        _drop_rows(folder / name, people)
    for name in LIST_FILES:
        if name.endswith(".parquet") and (folder / name).exists():
            drop_people(folder / name, people)
    for path in folder.glob("details/*.parquet"):
        drop_people(path, people)
    _restate(folder, crm_files, 0)
    return True


def listed_among(path: Path, people: set[str]) -> set[str]:
    """Those of them who are in one of a list's CSV files."""
    return people.intersection(from_text(_read_list(path)["person_id"]))


def amend_in_place(folder: Path, change: Change) -> None:
    """For a list that no CRM is reading. Call with the lock that guards the folder."""
    finish_amending(folder)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder) as scratch:
        copy_list(folder, copy := Path(scratch, "list"), AMENDED_FILES)
        if change(copy):
            with replacing(folder / JOURNAL) as journal:
                copy.rename(journal)
    finish_amending(folder)


def finish_amending(folder: Path) -> None:
    """Also completes a change that was killed halfway."""
    if (journal := folder / JOURNAL).exists():
        for path in list(fetch(journal).iterdir()):
            if path.is_dir():
                remove(folder / path.name)
            path.replace(folder / path.name)
        journal.rmdir()


def copy_list(source: Path, target: Path, names: tuple[str, ...]) -> None:
    target.mkdir(exist_ok=True)
    for name in names:
        if fetch(source / name).is_dir():
            shutil.copytree(source / name, target / name, ignore=shutil.ignore_patterns(f"{PARTIAL}*"))
        elif (source / name).exists():
            shutil.copy(source / name, target / name)


def _restate(folder: Path, crm_files: list[dict[str, Any]], withdrawn: int) -> None:
    """Bring the manifest, the record and the report into line with the files."""
    manifest, record, arms = (
        read_manifest(folder),
        read_record(folder),
        from_text(read_cells(folder / "targets.csv")["arm"]),
    )
    files = [file | {"rows": _count_rows(folder / file["path"])} for file in manifest["files"] if "format" not in file]
    write_manifest(folder, manifest | {"targets": len(arms), "files": files + crm_files})
    if withdrawn:
        record = record.changed(counts=record.counts | {"withdrawn": record.counts.get("withdrawn", 0) + withdrawn})
    record = record.changed(
        targets=len(arms),
        targets_sha256=sha256(folder / "targets.csv"),
        targets_by_arm=largest_first(arms.value_counts().to_dict()),
    )
    write_text(folder / "run.json", record.to_json())
    if (folder / "report.html").exists():
        write_report(record, folder, folder)


def _drop_rows(path: Path, people: set[str]) -> pd.DataFrame:
    """Returns those that it dropped."""
    rows = _read_list(path)
    if (dropped := _holds(rows["person_id"], people)).any():
        _write_as_read(rows[~dropped], path)
    return rows[dropped]


def _read_list(path: Path) -> pd.DataFrame:
    with reading_stored(path, "run the campaign again"):
        return read_cells(path)


def _holds(cells: pd.Series, people: set[str]) -> pd.Series:
    return pd.Series(is_among(from_text(cells), from_text(pd.Series(list(people), dtype=str))), cells.index)


def _write_as_read(cells: pd.DataFrame, path: Path) -> None:
    cells.to_csv(path, index=False, lineterminator="\n")


def _count_rows(path: Path) -> int:
    return int(pq.read_metadata(path).num_rows) if path.suffix == ".parquet" else len(read_cells(path))
