"""What a folder holds, and under which keys. Paths are relative to `out`."""

import re
import secrets
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

# Stands for a folder: that of the files which every campaign reads.
SHARED = ".liftline"
FORGOTTEN = "state/forgotten.json"
POINTER = "latest.json"
# Also kept under their own path, for people and for other programs.
READABLE = ("run.json", "report.html", "compare.json", "compare.html", "programme.json")


class Item(NamedTuple):
    kind: Literal["file", "link", "folder"]
    target: str = ""
    """A file's key, or where a link leads."""
    mtime_ns: int = 0


Index = dict[str, Item]


def folder_of(path: str) -> str:
    """Whose index has the path."""
    folder, _, rest = path.partition("/")
    is_shared = rest == FORGOTTEN or folder.startswith(".")
    return SHARED if is_shared else folder


def list_of(path: str) -> str | None:
    """The folder in lists/ that the path is in."""
    parts = path.split("/")
    return "/".join(parts[:3]) if len(parts) > 3 and parts[1] == "lists" else None


def has_readable_copy(path: str) -> bool:
    parts = path.split("/")
    return len(parts) == 4 and fnmatchcase(parts[1], "*runs") and parts[3] in READABLE


def new_version(store_id: str) -> str:
    return f"v{store_id}{secrets.token_hex(6)}"


def is_versioned(key: str, store_id: str) -> bool:
    return bool(re.search(f"/v{store_id}[0-9a-f]{{12}}/", key))


def key_of(path: str, version: str) -> str:
    """The version comes after a run's or a list's folder, so that the files of a list lie together."""
    if folder_of(path) == SHARED:
        return f"{SHARED}/{version}/{path}"
    parts = path.split("/")
    place = min(len(parts) - 1, 3)
    return "/".join([*parts[:place], version, *parts[place:]])


def latest_key(folder: str, index: Index) -> str | None:
    """The prefix of the latest list's files."""
    link = index.get(f"{folder}/latest")
    record = index.get(f"{folder}/{link.target}/run.json") if link else None
    return record.target.removesuffix("/run.json") if record else None


def public_key(path: str, index: Index) -> str:
    """Under which people find it. A folder has no version."""
    item = index.get(path)
    return item.target if item and item.kind == "file" and not has_readable_copy(path) else path
