"""Finds a source's files and their columns.

CSV is read as text under a header found here: DuckDB's sniffer silently misreads ordinary files.
"""

import csv
import glob
import gzip
import itertools
import zlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import duckdb

from liftline.pipelines.catalog import column_key
from liftline.pipelines.config.reading import Source
from liftline.pipelines.database import Connection, file_literal, identifier, literal, read_parquet
from liftline.pipelines.errors import InputError
from liftline.pipelines.wording import choices

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 20
MAX_COLUMNS = 5000


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    type: str = "VARCHAR"


@dataclass(frozen=True)
class SourceFile:
    path: Path
    scan: str
    columns: dict[str, Column]
    """By `column_key`."""

    def column(self, name: str, setting: str) -> Column:
        if column_key(name) not in self.columns:
            offer = choices(name, [column.name for column in self.columns.values()])
            raise InputError(f"{self.path} has no column '{name}', which {setting} names. {offer}")
        return self.columns[column_key(name)]


def find_files(home: Path, pattern: str, setting: str) -> list[Path]:
    pattern = str(Path(pattern).expanduser())
    if (home / pattern).is_file():
        return [home / pattern]
    matches = [home / name for name in sorted(glob.glob(pattern, root_dir=home, recursive=True))]  # noqa: PTH207
    if files := [path for path in matches if path.is_file()]:
        return files
    hint = " For the files in a folder, write folder/*.csv." if matches else ""
    raise InputError(f"No file matches {home / pattern}. Correct {setting}.{hint}")


def open_file(con: Connection, path: Path, source: Source, wanted: Collection[str]) -> SourceFile:
    """`wanted` names the columns that the campaign expects, which tell a header from a title."""
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            scan = read_parquet(path)
            described = con.execute(f"describe from {scan}").fetchall()
            columns = [Column(name.strip(), identifier(name), type) for name, type, *_ in described]
        else:
            scan, columns = _open_csv(path, source.encoding, wanted)
    except UnicodeError:
        raise InputError(
            f"{path} is not {source.encoding} text. Save it as CSV in UTF-8, or set the source's "
            "'encoding' to latin-1 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, csv.Error, duckdb.Error) as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}. Export it again.") from error
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(columns):,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer.")
    for name, times in Counter(column_key(column.name) for column in columns).items():
        if times > 1:
            raise InputError(f"{path} has {times} columns named '{name}'. Rename or remove the extra ones.")
    return SourceFile(path, scan, {column_key(column.name): column for column in columns})


def _open_csv(path: Path, encoding: str, wanted: Collection[str]) -> tuple[str, list[Column]]:
    zipped = path.suffix.lower() == ".gz"
    opener = gzip.open if zipped else open
    with opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding) as text:
        lines = list(itertools.islice(text, MAX_TITLE_LINES + 1))
    wanted_keys = set(map(column_key, wanted))
    candidates = [
        (number, delimiter, [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))])
        for number, line in enumerate(lines, 1)
        for delimiter in DELIMITERS
        if line.strip()
    ]
    if not candidates:
        raise InputError(f"{path} is empty. Export it again, with a header and rows.")
    # Of equal candidates max() keeps the first, which is the earliest line.
    skip, delimiter, names = max(
        candidates,
        key=lambda candidate: (
            len(wanted_keys.intersection(map(column_key, candidate[2]))),
            sum(map(bool, candidate[2])) > 1,
        ),
    )
    types = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(names)))
    scan = f"""read_csv(
        {file_literal(path)}, auto_detect = false, header = false, skip = {skip}, columns = {{{types}}},
        delim = {literal(delimiter)}, quote = '"', escape = '"', encoding = {literal(encoding)},
        compression = '{"gzip" if zipped else "none"}', hive_partitioning = false)"""
    return scan, [Column(name, f"c{position}") for position, name in enumerate(names) if name]
