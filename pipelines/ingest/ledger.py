"""The lists that were published earlier, for the staging models to find in the log of sends."""

from pathlib import Path
from unicodedata import is_normalized, normalize

import pyarrow.parquet as pq

from liftline.pipelines.core.database import Connection, literal, read_parquet
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.store.ledger import Entry, assignments_of

# Fewer sends than this are a proof or a coincidence, and the list counts as never sent.
MIN_SHARE_SENT = 0.05
LEDGER_COLUMNS = {
    "person_id": "text",
    "listed_as": "text",
    "arm": "text",
    "probability": "double",
    "stratum": "integer",
    "uplift": "double",
    "rank": "bigint",
    "reason": "text",
}


def load_ledger(con: Connection, out: Path, entries: list[Entry]) -> None:
    """The table `lists` has a row per entry, and the view `ledger` one per entry and eligible person."""
    con.execute(f"""
        create table lists (
            entry_number integer, entry text, list_wave text,
            listed_as_of timestamp, listed_at timestamp, valid_until timestamp
        );
        create table no_ledger (entry_number integer, {", ".join(map(" ".join, LEDGER_COLUMNS.items()))})""")
    rows = ["from no_ledger"]
    for entry in entries:
        times = ", ".join(map(timestamp, (entry.as_of, entry.cutoff, entry.valid_until)))
        con.execute(f"insert into lists values ({entry.number}, {literal(entry.name)}, {literal(entry.wave)}, {times})")
        values = {"arm": _arm_as_logged(path := assignments_of(out, entry.name))}
        typed = ", ".join(f"({values.get(name, name)})::{type}" for name, type in LEDGER_COLUMNS.items())
        rows.append(f"select {entry.number}, {typed} from {read_parquet(path)}")
    con.execute(f"create view ledger as {' union all '.join(rows)}")


def _arm_as_logged(assignments: Path) -> str:
    """The log's labels are read as NFC, and an earlier release stored an arm's accents as it found them."""
    arms = (name.removeprefix("probability_") for name in pq.read_schema(assignments).names)
    respelt = {arm: normalize("NFC", arm) for arm in arms if not is_normalized("NFC", arm)}
    cases = " ".join(f"when {literal(stored)} then {literal(logged)}" for stored, logged in respelt.items())
    return f"case arm {cases} else arm end" if cases else "arm"
