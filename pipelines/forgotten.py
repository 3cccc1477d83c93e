"""state/forgotten.json: who was forgotten, as salted hashes, so that later runs can leave them out."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from liftline.pipelines.database import Connection, first_row, literal
from liftline.pipelines.errors import InputError
from liftline.pipelines.files import write_text
from liftline.pipelines.run import Run

FORMAT_VERSION = 1
TABLES_OF_PEOPLE = ("answers", "event_attributes", "exposures", "records", "sensitive", "votes")


def remember_as_forgotten(out: Path, ids: Iterable[str]) -> None:
    with FileLock(out / ".locks" / "forgotten"):
        stored = _read(out)
        added = {hashlib.sha256((stored["salt"] + each).encode()).hexdigest() for each in ids}
        stored["hashes"] = sorted(added.union(stored["hashes"]))
        write_text(out / "state" / "forgotten.json", json.dumps(stored, indent=1))


def find_forgotten(con: Connection, out: Path, tables: Iterable[str]) -> int:
    """Leaves those whom `tables` hold in the table `forgotten`, and counts them."""
    stored = _read(out)
    con.execute("create or replace temp table forgotten (person_id text)")
    if stored["hashes"]:
        people = " union all ".join(f"select person_id from {table}" for table in tables)
        con.execute(
            f"""insert into forgotten from (select distinct person_id from ({people}))
            where sha256({literal(stored["salt"])} || person_id) in (select unnest(?))""",
            [stored["hashes"]],
        )
    return int(first_row(con, "select count(*) from forgotten")[0])


def drop_forgotten(con: Connection, run: Run, event_tables: list[str]) -> None:
    tables, theirs = [*TABLES_OF_PEOPLE, *event_tables], "person_id in (from forgotten)"
    run.record.counts["forgotten"] = find_forgotten(con, run.out, tables)
    if run.record.counts["forgotten"]:
        con.execute(f"""
            delete from categories where record_id in (select record_id from records where {theirs});
            delete from logged_parts where source_row in (select source_row from exposures where {theirs})""")
        for table in tables:
            con.execute(f"delete from {table} where {theirs}")


def _read(out: Path) -> dict[str, Any]:
    path = out / "state" / "forgotten.json"
    if not path.exists():
        return {"format_version": FORMAT_VERSION, "salt": secrets.token_hex(16), "hashes": []}
    stored: dict[str, Any] = json.loads(path.read_bytes())
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer Liftline. Upgrade before using this folder.")
    return stored
