"""state/people/: the people's feature columns as each run read them, so that a wave's features come from before it.

Records are numbered from 1 and only ever added. Each has a row for everybody with a change since the one before, in
which a cell that did not change is null. A blank is therefore stored as NaN, or as the empty text.
"""

from collections.abc import Collection
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.files import remove_partial, replacing, write_text
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import fetch, is_fetched, lock
from liftline.pipelines.store.damage import check_parquet, reading_stored
from liftline.pipelines.store.folder import RunFolder

FORMAT_VERSION = 1
CHANGES, DESCRIPTION = "changes.parquet", "record.json"


class KeptColumn(BaseModel):
    field: str
    """Its name in this record's file."""
    kind: str
    is_new: bool
    """Earlier records lack the column, or have it in another type, unit or coding."""


class PeopleRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    number: int
    as_of: datetime
    taken_at: datetime
    """It describes the exposures after this."""
    columns: dict[str, KeptColumn]
    """By `column_key`."""


def people_folder(out: Path) -> Path:
    return out / "state" / "people"


def people_lock(out: Path) -> AbstractContextManager[object]:
    return lock(out / ".locks" / "people")


def changes_of(out: Path, record: PeopleRecord) -> Path:
    return fetch(_folder(out, record.number) / CHANGES)


def pending_folder(folder: RunFolder) -> Path:
    """Where a run's record waits until the run has ended well."""
    return folder.work / "people"


def read_people_records(out: Path) -> list[PeopleRecord]:
    """Oldest first. Each builds on all before it, so a gap is damage."""
    fetch(people_folder(out), without=(f"*/{CHANGES}",))
    return [_read(_folder(out, number)) for number in range(1, _last_number(out) + 1)]


def keep_pending_record(folder: RunFolder, private_columns: Collection[str]) -> None:
    """Adds the run's record, if it has one. Earlier ones lose any of the `private_columns` that they hold."""
    out, pending = folder.out, pending_folder(folder)
    with people_lock(out):
        remove_partial(people_folder(out))
        for record in read_people_records(out):
            _erase_columns(out, record, set(map(column_key, private_columns)))
        if not (pending / DESCRIPTION).exists():
            return
        record = PeopleRecord.model_validate_json((pending / DESCRIPTION).read_bytes())
        # If another run has added one since, these changes no longer follow on. The next run finds what they missed.
        if record.number == _last_number(out) + 1:
            with replacing(_folder(out, record.number)) as new:
                write_text(new / DESCRIPTION, record.model_dump_json(indent=1))
                _compress(pending / CHANGES, new / CHANGES, record)


def _erase_columns(out: Path, record: PeopleRecord, keys: set[str]) -> None:
    import pyarrow.parquet as pq

    if keys.isdisjoint(record.columns) and not is_fetched(_folder(out, record.number) / CHANGES):
        return
    path = changes_of(out, record)
    # The description goes first, so that a crash never leaves it naming a column that the file lacks.
    if keys & set(record.columns):
        record.columns = {key: column for key, column in record.columns.items() if key not in keys}
        write_text(path.with_name(DESCRIPTION), record.model_dump_json(indent=1))
    if pq.read_schema(path).names != _fields(record):
        remove_partial(path.parent)
        _compress(path, path, record)


def _compress(source: Path, target: Path, record: PeopleRecord) -> None:
    """`source` is a file, or a folder of them as Spark writes it."""
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    rows = ds.dataset(source).scanner(_fields(record))
    schema, repetitive = rows.projected_schema.remove_metadata(), _fields(record)[1:]
    with (
        replacing(target) as scratch,
        pq.ParquetWriter(scratch, schema, compression="zstd", use_dictionary=repetitive) as writer,
    ):
        for batch in rows.to_batches():
            writer.write_batch(batch)


def _fields(record: PeopleRecord) -> list[str]:
    return ["person_id", *(column.field for column in record.columns.values())]


def _read(folder: Path) -> PeopleRecord:
    otherwise = f"delete {folder.parent}. Past waves then go by today's columns, less those that leak"
    with reading_stored(path := folder / DESCRIPTION, otherwise):
        if _Versioned.model_validate_json(text := path.read_bytes()).format_version > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer Liftline. Upgrade before using this folder.")
        record = PeopleRecord.model_validate_json(text)
    if is_fetched(folder / CHANGES):
        check_parquet(folder / CHANGES, otherwise)
    return record


class _Versioned(BaseModel):
    format_version: int


def _folder(out: Path, number: int) -> Path:
    return people_folder(out) / f"{number:06}"


def _last_number(out: Path) -> int:
    return max((int(folder.name) for folder in people_folder(out).glob("[0-9]" * 6)), default=0)
