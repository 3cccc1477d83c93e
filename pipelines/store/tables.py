"""state/tables.json: the tables that may hold this campaign's people, so that opt-outs and `forget` find them."""

import json
from pathlib import Path

from pydantic import BaseModel

from liftline.pipelines.config.publish import PublishTable
from liftline.pipelines.core.files import remove_partial, write_text
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import commit
from liftline.pipelines.store.damage import DamagedFile, reading_stored
from liftline.pipelines.store.history import live_record

TABLES_VERSION = 1
FILE = "tables.json"


class WrittenTable(BaseModel, frozen=True):
    settings: PublishTable
    campaign: str
    list_id: str
    targets_sha256: str | None = None
    """Of the targets.csv that it holds. None from the start of a write until its end."""
    is_emptied: bool = False
    """Whether the campaign has since published under another name."""

    def is_same_table(self, other: WrittenTable) -> bool:
        return (self.settings, self.campaign) == (other.settings, other.campaign)


def has_tables(out: Path) -> bool:
    if (out / "state" / FILE).exists():
        return True
    try:
        return bool((live := live_record(out)) and live.table)
    except DamagedFile:
        # Whatever needs that list says so.
        return False


def read_tables(out: Path) -> list[WrittenTable]:
    if not (path := out / "state" / FILE).exists():
        return []
    with reading_stored(path, "delete it. Tables of earlier lists then keep their rows"):
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > TABLES_VERSION:
            raise InputError(f"{path} was written by a newer Liftline. Upgrade before using this folder.")
        return list(map(WrittenTable.model_validate, stored["tables"]))


def remember_table(out: Path, table: WrittenTable) -> None:
    """Call with the publishing lock held."""
    _save(out, [*_others(out, table), table])


def stop_remembering(out: Path, table: WrittenTable) -> None:
    """Call with the publishing lock held."""
    _save(out, _others(out, table))


def _others(out: Path, table: WrittenTable) -> list[WrittenTable]:
    return [each for each in read_tables(out) if not each.is_same_table(table)]


def _save(out: Path, tables: list[WrittenTable]) -> None:
    stored = {"format_version": TABLES_VERSION, "tables": [table.model_dump(mode="json") for table in tables]}
    remove_partial(out / "state", FILE)
    write_text(out / "state" / FILE, json.dumps(stored, indent=2) + "\n")
    commit(out)
    commit(out)
