"""Who was forgotten, as salted hashes, so that later runs can leave them out.

A person stays forgotten in every campaign under one out/, so renaming or copying a campaign cannot bring them back.
out/.forgotten.json outlasts a campaign's folder, and state/forgotten.json goes with it wherever it is moved.
"""

import hashlib
import json
import secrets
from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import BaseModel

from liftline.pipelines.core.database import Connection, first_row, literal
from liftline.pipelines.core.files import write_text
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import lock
from liftline.pipelines.store.damage import reading_stored

FORMAT_VERSION = 1
SHARED = ".forgotten.json"


class Forgotten(BaseModel):
    format_version: int = FORMAT_VERSION
    salt: str
    hashes: list[str] = []


def shared_lock(root: Path) -> AbstractContextManager[object]:
    return lock(root / ".forgotten.lock")


def remember_as_forgotten(out: Path, ids: Collection[str]) -> None:
    # One salt for both where possible, because each salt costs every run a pass over all ids.
    with shared_lock(out.parent):
        salt = secrets.token_hex(16)
        for path in (out.parent / SHARED, out / "state" / "forgotten.json"):
            stored = _read(path) if path.exists() else Forgotten(salt=salt)
            salt = stored.salt
            added = {hashlib.sha256((salt + each).encode()).hexdigest() for each in ids}
            stored.hashes = sorted(added.union(stored.hashes))
            write_text(path, stored.model_dump_json(indent=1))


def find_forgotten(con: Connection, out: Path, table: str) -> int:
    """Leaves those whom `table` holds in the table `forgotten`, and counts them."""
    by_salt = _hashes_by_salt(out.parent)
    con.execute("create or replace temp table forgotten (person_id text)")
    if by_salt:
        hashes = sorted(set().union(*by_salt.values()))
        con.execute("create or replace temp table hashes as select unnest(?) as digest", [hashes])
        found = (
            f"select person_id from {table} semi join hashes on sha256({literal(salt)} || person_id) = digest"
            for salt in by_salt
        )
        con.execute(f"insert into forgotten select distinct person_id from ({' union all '.join(found)})")
    return int(first_row(con, "select count(*) from forgotten")[0])


def carry_forgotten(source: Path, target: Path) -> None:
    """From one `out` to another. Hashes cannot be salted anew, so each salt has a file of its own."""
    known = _hashes_by_salt(target)
    for salt, hashes in _hashes_by_salt(source).items():
        if not hashes <= known.get(salt, set()):
            with shared_lock(target):
                path = target / f".forgotten-{hashlib.sha256(salt.encode()).hexdigest()[:16]}.json"
                stored = Forgotten(salt=salt, hashes=sorted(hashes.union(_read(path).hashes if path.exists() else ())))
                write_text(path, stored.model_dump_json(indent=1))


def _hashes_by_salt(root: Path) -> dict[str, set[str]]:
    by_salt: dict[str, set[str]] = {}
    for stored in map(_read, [*root.glob(".forgotten*.json"), *root.glob("*/state/forgotten.json")]):
        by_salt.setdefault(stored.salt, set()).update(stored.hashes)
    return by_salt


def _read(path: Path) -> Forgotten:
    with reading_stored(path, "delete it and give `liftline forget` every id again"):
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer Liftline. Upgrade before using this folder.")
        return Forgotten.model_validate(stored)
