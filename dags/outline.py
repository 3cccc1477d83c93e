"""The few settings that shape a DAG. Liftline itself checks the whole file, when a run begins."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import yaml
from croniter import croniter
from yaml.composer import Composer

# In bytes. A DAG id holds 250 with its prefix.
LONGEST_NAME = 200
# If one of these were misspelt, there might be no run in which to say so.
SHAPING_KEYS = ("name", "schedule", "timezone", "campaigns")


class BrokenFile(Exception):
    pass


@dataclass(frozen=True)
class Outline:
    """Of a campaign or a programme."""

    file: Path
    name: str
    schedule: str | None
    timezone: str
    has_opt_outs: bool
    members: list[Path]
    """A programme's campaign files."""


class TextLoader(Composer, yaml.CBaseLoader):
    """Keeps every value as text, as Liftline does. libyaml's own composer would crash Python on very deep nesting."""

    def __init__(self, stream: bytes) -> None:
        yaml.CBaseLoader.__init__(self, stream)
        Composer.__init__(self)


def read_keys(file: Path) -> dict[str, Any]:
    try:
        keys = yaml.load(file.read_bytes(), TextLoader)
    except OSError as error:
        raise BrokenFile(f"Cannot read the campaign file {file}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        # Not the line itself, which may hold a password.
        where = f", at line {mark.line + 1}, column {mark.column + 1}" if (mark := error.problem_mark) else ""
        raise BrokenFile(f"{file} is not valid YAML. Correct this: {error.problem}{where}.") from None
    if not isinstance(keys, dict):
        raise BrokenFile("the file must hold keys with values, as in 'key: value'.")
    return keys


def members_of(file: Path, keys: dict[str, Any]) -> list[Path]:
    given = keys.get("campaigns") or []
    names = (Path(str(each).strip()).name for each in (given if isinstance(given, list) else [given]))
    return [file.parent / name for name in dict.fromkeys(names)]


def outline_of(file: Path, keys: dict[str, Any]) -> Outline:
    for key in keys.keys() - SHAPING_KEYS:
        if meant := difflib.get_close_matches(str(key).lower(), SHAPING_KEYS, cutoff=0.75):
            raise BrokenFile(f"unknown key '{key}'. Did you mean '{meant[0]}'?")
    name, schedule, zone = (str(keys.get(key, "")).strip() for key in ("name", "schedule", "timezone"))
    _check_name(name)
    if schedule and not croniter.is_valid(schedule, strict=True):
        raise BrokenFile(f"schedule is '{schedule}'. Write a cron expression such as '0 6 * * 1', or '@weekly'.")
    try:
        timezone = ZoneInfo(zone or "UTC").key
    except (KeyError, OSError, ValueError):
        raise BrokenFile(f"there is no time zone {zone!r}. Write it as in Europe/London.") from None
    sources = keys.get("sources")
    has_opt_outs = isinstance(sources, dict) and bool(sources.get("suppress"))
    return Outline(file, name, schedule or None, timezone, has_opt_outs, members_of(file, keys))


def _check_name(name: str) -> None:
    if not name:
        raise BrokenFile("'name' is missing. Add it.")
    if not re.fullmatch(r"[\w.-]+", name) or ".." in name or len(name.encode()) > LONGEST_NAME:
        raise BrokenFile(f"'name' names a folder and a DAG. Use at most {LONGEST_NAME} letters, digits, '-', '_', '.'.")
