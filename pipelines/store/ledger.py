"""state/ledger/: for every published list, what each eligible person got, and their chance of every arm.

Entries are only ever added. One is written as pending, and counts from the moment that `latest` names it.
"""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import PARTIAL, remove, remove_partial, replacing, sha256, write_text
from liftline.pipelines.core.frames import copy_with, load_frame
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import fetch, is_fetched
from liftline.pipelines.store.always import keep_with_entry
from liftline.pipelines.store.damage import check_parquet, reading_stored
from liftline.pipelines.store.folder import ASSIGNMENTS, RunFolder
from liftline.pipelines.store.history import former_folders, live_record
from liftline.pipelines.store.record import RunRecord

STATE_VERSION = 1
PENDING = "pending"


class Entry(BaseModel):
    name: str
    """Of its folder here, and of the list's in lists/."""
    number: int
    wave: str
    as_of: datetime
    cutoff: datetime
    valid_until: datetime
    rule: str
    model: str
    trained_on: list[str]
    """The waves that the model has seen."""
    outcome: str
    """The settings that defined what the model predicts."""
    fades: dict[str, float]
    assignments_sha256: str


@dataclass(frozen=True)
class EarlierList:
    out: Path
    name: str

    @property
    def folder(self) -> Path:
        return self.out / "lists" / self.name

    @property
    def assignments(self) -> Path:
        return assignments_of(self.out, self.name)


def ledger_folder(out: Path) -> Path:
    return out / "state" / "ledger"


def assignments_of(out: Path, entry: str) -> Path:
    check_parquet(path := ledger_folder(out) / entry / ASSIGNMENTS, _without(path.parent))
    return path


def read_ledger(out: Path) -> list[Entry]:
    """Oldest first."""
    marker, live = out / "state" / "format_version", live_record(out)
    with reading_stored(marker, "delete it"):
        if marker.exists() and int(marker.read_text()) > STATE_VERSION:
            raise InputError(f"{marker.parent} was written by a newer Liftline. Upgrade before using this folder.")
    entries = []
    for folder in fetch(ledger_folder(out), without=(f"*/{ASSIGNMENTS}",)).glob("[!.]*/"):
        if not (folder / PENDING).exists() or (live and live.ledger_entry == folder.name):
            with reading_stored(path := folder / "entry.json", _without(folder)):
                entries.append(Entry.model_validate_json(path.read_bytes()))
            if is_fetched(folder / ASSIGNMENTS):
                assignments_of(out, folder.name)
    return sorted(entries, key=lambda entry: entry.number)


def lists_in_the_crm(run_folder: RunFolder, campaign: Campaign, record: RunRecord) -> list[EarlierList]:
    """The lists whose members a CRM may still hold: the one before this first, then any since the last known send.

    They include those that the campaign published under an earlier name.
    """
    assert record.as_of
    ledger = [
        (entry, EarlierList(folder, entry.name))
        for folder in (*former_folders(run_folder.out, run_folder.home, campaign), run_folder.out)
        for entry in read_ledger(folder)
        if record.restored_run or entry.as_of <= record.as_of
    ]
    last = [place for place, (entry, _) in enumerate(ledger) if entry.wave != record.wave][-1:]
    last_sent = record.sent_lists[-1].entry if record.sent_lists else None
    sent = [place for place, (entry, _) in enumerate(ledger) if entry.name == last_sent]
    since = range(min(last + sent, default=0), len(ledger))
    return [ledger[place][1] for place in dict.fromkeys([*last, *since])]


def earlier_entries(folder: RunFolder) -> list[Entry]:
    """As they were when the run was ingested. An attempt with the same as-of is not earlier."""
    return [Entry.model_validate(entry) for entry in folder.details("ledger")["earlier"]]


def read_assignments(folder: Path) -> pd.DataFrame:
    return load_frame(folder / ASSIGNMENTS)


def add_pending(engine: Engine, run_folder: RunFolder, record: RunRecord, outcome: Outcome) -> None:
    """Call with the publishing lock held, and with the record's `model` and `ledger_entry` set."""
    out, drawn = run_folder.out, run_folder.dir / ASSIGNMENTS
    ledger = read_ledger(out)
    remove_partial(out / "state", "format_version")
    write_text(out / "state" / "format_version", f"{STATE_VERSION}\n")
    same_model = next((entry for entry in ledger if entry.model == record.model), None)
    entry = Entry(
        name=str(record.ledger_entry),
        number=max((entry.number for entry in ledger), default=0) + 1,
        trained_on=same_model.trained_on if same_model else [wave.wave for wave in record.waves if wave.used],
        outcome=same_model.outcome if same_model else outcome_settings(outcome),
        assignments_sha256=sha256(drawn),
        **record.model_dump(include={"wave", "as_of", "cutoff", "valid_until", "rule", "model", "fades"}),
    )
    with replacing(ledger_folder(out) / entry.name) as folder:
        write_text(folder / PENDING, "")
        write_text(folder / "entry.json", entry.model_dump_json(indent=2))
        keep_with_entry(run_folder, folder)
        engine.on_worker(partial(copy_with, drawn, folder / ASSIGNMENTS, wave=entry.wave, model=entry.model))


def settle_pending(out: Path) -> None:
    """Call with the publishing lock held. An entry that `latest` never named was never published."""
    live = live_record(out)
    remove_partial(ledger_folder(out))
    for marker in list(ledger_folder(out).glob(f"*/{PENDING}")):
        if live and live.ledger_entry == marker.parent.name:
            remove(marker)
        else:
            remove(out / "lists" / marker.parent.name)
            # Renamed first, so that a half-deleted entry can never lose its marker and pass for a real one.
            remove(marker.parent.rename(marker.parent.with_name(PARTIAL + marker.parent.name)))


def outcome_settings(outcome: Outcome) -> str:
    """Entries are compared by this text, so a kind of outcome adds its keys only where it is used."""
    settings = outcome.model_dump()
    if outcome.window_days.is_integer():
        settings["window_days"] = int(outcome.window_days)
    always = {key: settings[key] for key in ("events", "column", "measure", "window_days")}
    optional = ("survey", "election", "weights", "delay_days", "cap")
    return json.dumps(always | {key: settings[key] for key in optional if settings[key]})


def _without(entry: Path) -> str:
    return f"move {entry} out of the ledger. That list is then no longer learnt from, and its members get no removals"
