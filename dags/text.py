"""Users' text, made safe for where Airflow puts it."""

import hashlib
import re
from collections.abc import Iterable

END_OF_OURS = "\n[//]: # (Liftline rewrites the text above.)\n"
# The size of Airflow's column, which PostgreSQL enforces.
NOTE_LENGTH = 1000


def as_markdown(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(re.sub(r"[\\`*_{}\[\]<>#|~&$]", r"\\\g<0>", paragraph) for paragraph in paragraphs) + "\n"


def run_note(paragraphs: list[str], earlier: str | None = None) -> str:
    """The note at the top of a run's page: how it ended, then whatever people wrote there."""
    theirs = (earlier or "").rpartition(END_OF_OURS.strip())[2].strip()
    ours, room = as_markdown(paragraphs), NOTE_LENGTH - len(END_OF_OURS) - len(theirs)
    if not paragraphs or room < 2:
        return theirs
    return (ours if len(ours) <= room else _shortened(ours, room - 2) + "…\n") + END_OF_OURS + theirs


def _shortened(text: str, length: int) -> str:
    """To whole sentences, since part of a figure or of its range would mislead. Failing that, to whole words."""
    kept = re.match(r".*(\n|[.?!] )|.* ", text[:length], re.DOTALL)
    return kept[0] if kept else ""


def printable(text: str) -> str:
    """Airflow's database takes neither a null character nor a file name that is not UTF-8."""
    return text.replace("\0", "").encode(errors="replace").decode()


def as_identifier(text: str) -> str:
    """Fit for a folder or a DAG id, and different for different texts."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:40]
    return f"{readable}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"
