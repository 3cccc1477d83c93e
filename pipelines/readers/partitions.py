"""Folders of files, and Hive's partition folders such as variant=mail, which are columns of the files in them."""

import glob
import itertools
from pathlib import PurePath
from urllib.parse import unquote

from liftline.pipelines.errors import InputError

Partitions = tuple[tuple[str, str | None], ...]

BLANK = "__HIVE_DEFAULT_PARTITION__"
DELTA_LOG = "_delta_log"


def fixed_depth(pattern: PurePath) -> int:
    """How many of its parts come before the first wildcard."""
    return len(list(itertools.takewhile(lambda part: not glob.has_magic(part), pattern.parts)))


def partitions_of(file: PurePath, depth: int) -> Partitions:
    """As in Spark, only folders below the first `depth` count: one that the path spells out says nothing new."""
    pairs = (folder.partition("=") for folder in file.parts[depth:-1])
    return tuple((unquote(key), None if value == BLANK else unquote(value)) for key, is_pair, value in pairs if is_pair)


def data_files[File: PurePath](folder: object, files: list[File], depth: int) -> list[File]:
    """Those of a folder's `files` that hold rows, and not markers such as _SUCCESS."""
    if any(DELTA_LOG in file.parts[depth:] for file in files):
        raise InputError(
            f"{folder} is a Delta table, whose files also hold deleted rows. Export it, or name it as a catalog's "
            "'table' with 'engine: spark'."
        )
    return sorted(file for file in files if not any(map(_is_marker, file.parts[depth:])))


def _is_marker(name: str) -> bool:
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)
