"""`liftline forget`: takes people out of everything under a campaign's out/<name>/. It is safe to repeat."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from liftline.pipelines.core.cells import from_text, write_cells
from liftline.pipelines.core.files import keep_private, remove, remove_partial, replacing, sha256, write_text
from liftline.pipelines.core.frames import drop_people, people_in
from liftline.pipelines.errors import LiftlineError
from liftline.pipelines.publishing.amending import LISTS_OF_PEOPLE, amend_in_place, erase, finish_amending, listed_among
from liftline.pipelines.publishing.crm_changes import write_crm_removals
from liftline.pipelines.publishing.latest import amend_latest, locked_latest
from liftline.pipelines.publishing.table.syncing import sync_tables
from liftline.pipelines.report import write_report
from liftline.pipelines.store.access import fetch, tidy
from liftline.pipelines.store.damage import DamagedFile, reading_stored
from liftline.pipelines.store.folder import LIST_FILES, PROPOSAL, RunFolder, new_run_id, run_lock
from liftline.pipelines.store.forgotten import remember_as_forgotten
from liftline.pipelines.store.ledger import ledger_folder
from liftline.pipelines.store.opt_outs import opt_outs_file, opt_outs_lock
from liftline.pipelines.store.people import people_folder, people_lock
from liftline.pipelines.store.record import read_record


@dataclass
class Erasure:
    ids: set[str]
    home: Path
    """The campaign file's folder."""
    found: set[str] = field(default_factory=set)
    in_the_crm: set[str] = field(default_factory=set)
    removals: Path | None = None
    """The folder of files that take people out of the CRM, if there are any to import."""
    files: int = 0
    models: int = 0
    table_errors: list[str] = field(default_factory=list)
    """With any, a table may still hold them."""
    damaged_lists: int = 0
    """Those that could not be read, and were deleted."""
    damage: list[str] = field(default_factory=list)
    """What could not be read and is still needed, each with its way on."""


def forget(out: Path, ids: Iterable[str], home: Path | None = None) -> Erasure:
    """An id may be given as targets.csv spells it. `home` may be left out where out/ lies beside the campaign file."""
    erasure = Erasure(set(from_text(pd.Series([each.strip() for each in ids], dtype=str))), home or out.parents[1])
    out.mkdir(parents=True, exist_ok=True)
    keep_private(out)
    # First, so that a run which starts now leaves them out, and any earlier one is already in runs/.
    remember_as_forgotten(out, erasure.ids)
    # The live list does not wait for a run that is going on, and is looked at again because that run may replace it.
    _from_lists(erasure, out)
    for folder in sorted(out.glob("runs/[!.]*")):
        with run_lock(folder), _past_damage(erasure):
            _from_run(erasure, fetch(folder, without=("warehouse/*", "data_docs/*")))
    _from_lists(erasure, out)
    _from_state(erasure, out)
    tidy(out, old_versions=True)
    if any(_removals_folder(erasure, out).glob("[!.]*")):
        erasure.removals = _removals_folder(erasure, out)
    return erasure


@contextmanager
def _past_damage(erasure: Erasure) -> Iterator[None]:
    """One file that cannot be read must not keep a person in all the others."""
    try:
        yield
    except DamagedFile as error:
        erasure.damage = list(dict.fromkeys([*erasure.damage, str(error)]))


def _from_lists(erasure: Erasure, out: Path) -> None:
    with locked_latest(out) as live:
        fetch(out / "lists")
        if live:
            with _past_damage(erasure):
                _hand_over_removals(erasure, out)
                if _is_in_list(erasure, out / "latest"):
                    amend_latest(out, partial(erase, erasure.ids))
        for folder in list(out.glob("lists/*")):
            with _past_damage(erasure):
                _from_folder(erasure, folder, is_live=folder.resolve() == (out / "latest").resolve())
    try:
        erasure.table_errors = sync_tables(out, erasure.home, verify=True)
    except (LiftlineError, OSError) as error:
        erasure.table_errors = [str(error)]


def _hand_over_removals(erasure: Erasure, out: Path) -> None:
    """No later list can remove them, so these files are written before anything is erased, and outside out/."""
    people = {
        each for name in ("targets.csv", "removals.csv") for each in listed_among(out / "latest" / name, erasure.ids)
    }
    if not people:
        return
    erasure.in_the_crm |= people
    remove_partial(_removals_folder(erasure, out))
    with replacing(_removals_folder(erasure, out) / new_run_id()) as folder:
        keep_private(_removals_folder(erasure, out))
        folder.mkdir(mode=0o770)
        write_cells(pd.DataFrame({"person_id": sorted(people)}), folder / "removals.csv")
        write_crm_removals(sorted(crm.parent for crm in out.glob("lists/*/crm")), people, folder)


def _removals_folder(erasure: Erasure, out: Path) -> Path:
    return erasure.home / "crm-removals" / out.name


def _from_run(erasure: Erasure, folder: Path) -> None:
    RunFolder(folder, erasure.home).remove_partial()
    held = [_is_in(erasure, path) for path in folder.glob("work/**/*.parquet") if path.is_file()]
    # Working files refer to each other by row, and a database keeps deleted rows in its free pages.
    if _delete_if_it_holds_rows(erasure, folder / "model") or any(held):
        for name in ("warehouse", "logs", "work"):
            remove(folder / name)
    _from_proposal(erasure, folder)
    _from_folder(erasure, folder)


def _from_proposal(erasure: Erasure, folder: Path) -> None:
    """The rest of the draw can still be approved, unless somebody had edited it."""
    record, drawn = read_record(folder), folder / PROPOSAL
    if record.proposal and drawn.exists() and sha256(drawn) == record.proposal.sha256 and _is_in(erasure, drawn):
        _from_parquet(erasure, [drawn])
        record = record.changed(proposal=record.proposal.changed(sha256=sha256(drawn)))
        write_text(folder / "run.json", record.to_json())


def _from_folder(erasure: Erasure, folder: Path, is_live: bool = False) -> None:
    """A run's or a list's. The files of the live list change only through `amend_latest`."""
    finish_amending(folder)
    for each in (folder, folder / "details"):
        remove_partial(each)
    if not (folder / "manifest.json").exists() or not read_record(folder).targets_sha256:
        # What a run wrote before it broke off is no list.
        _remove_list(folder)
    elif not is_live:
        _from_list_files(erasure, folder)
    _from_parquet(erasure, folder.glob("*.parquet"))
    _from_record(erasure, folder)


def _from_list_files(erasure: Erasure, folder: Path) -> None:
    try:
        if _is_in_list(erasure, folder):
            amend_in_place(folder, partial(erase, erasure.ids))
            erasure.files += 1
    except DamagedFile:
        # Nobody sends these, and the ledger still has who was on the list.
        _remove_list(folder)
        erasure.damaged_lists += 1


def _remove_list(folder: Path) -> None:
    for path in [*(folder / name for name in LIST_FILES), *folder.glob("details/*.parquet")]:
        remove(path)


def _from_record(erasure: Erasure, folder: Path) -> None:
    """An error or a note may quote an id."""
    record, hidden = read_record(folder), {f"'{each.lower()}'" for each in erasure.ids}

    def without_ids(sentence: str) -> str:
        for quoted in filter(sentence.lower().__contains__, hidden):
            sentence = re.sub(re.escape(quoted), "'(forgotten)'", sentence, flags=re.IGNORECASE)
        return sentence

    reason = without_ids(record.reason) if record.status in ("rejected", "failed") else record.reason
    if (cleaned := record.changed(reason=reason, notes=list(map(without_ids, record.notes)))) != record:
        if (folder / "report.html").exists():
            write_report(cleaned, folder, folder)
        write_text(folder / "run.json", cleaned.to_json())


def _from_state(erasure: Erasure, out: Path) -> None:
    with locked_latest(out):
        fetch(out / "state")
        for entry in ledger_folder(out).glob("*"):
            remove_partial(entry)
            _from_parquet(erasure, entry.glob("*.parquet"))
        for model in list(out.glob("state/models/*")):
            _delete_if_it_holds_rows(erasure, model)
    with opt_outs_lock(out):
        remove_partial(out / "state", opt_outs_file(out).name)
        remove_partial(out / ".locks")
        _from_parquet(erasure, filter(Path.exists, [opt_outs_file(out)]))
    with people_lock(out):
        remove_partial(people_folder(out))
        for record in people_folder(out).glob("*/"):
            remove_partial(record)
            _from_parquet(erasure, record.glob("*.parquet"))
    # An earlier release kept a copy of the training table there.
    remove(out / "cache")


def _from_parquet(erasure: Erasure, paths: Iterable[Path]) -> None:
    for path in list(paths):
        with _past_damage(erasure):
            if _is_in(erasure, path):
                drop_people(path, erasure.ids)
                erasure.files += 1


def _is_in_list(erasure: Erasure, folder: Path) -> bool:
    listed = {each for name in LISTS_OF_PEOPLE for each in listed_among(folder / name, erasure.ids)}
    erasure.found |= listed
    described = [folder / "segments.parquet", *folder.glob("details/*.parquet")]
    return any([bool(listed), *(_is_in(erasure, path) for path in described)])


def _is_in(erasure: Erasure, path: Path) -> bool:
    with reading_stored(path, "delete it"):
        found = people_in(path, erasure.ids)
    erasure.found |= found
    return bool(found)


def _delete_if_it_holds_rows(erasure: Erasure, model: Path) -> bool:
    """Nearest neighbours are people's own features, with nothing to say whose."""
    holds_rows = (model / "model.json").exists() and b'"part": "Neighbours"' in (model / "model.json").read_bytes()
    if holds_rows:
        remove(model)
        erasure.models += 1
    return holds_rows
