"""Finds what a source's path names, and brings it to this machine."""

import glob
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PosixPath, PurePath
from typing import TYPE_CHECKING

from liftline.pipelines.config.reading import S3, Source
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection, scratch_file
from liftline.pipelines.core.files import sha256
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.partitions import Partitions, data_files, fixed_depth, partitions_of

if TYPE_CHECKING:
    from liftline.pipelines.readers.warehouses.base import Dialect, ServerColumn
    from liftline.pipelines.readers.warehouses.copying import ServerTable


class Address(PosixPath):
    """A path that keeps both slashes after its scheme."""

    def __str__(self) -> str:
        return super().__str__().replace(":/", "://", 1)


@dataclass(frozen=True)
class Located:
    shown: Path
    """Its name in messages and fingerprints."""
    file: Path
    partitions: Partitions = field(default=(), kw_only=True)

    @cached_property
    def fingerprint(self) -> tuple[int, str]:
        """Its size and SHA-256."""
        return self.file.stat().st_size, sha256(self.file)

    def set_fingerprint(self, size: int, digest: str) -> None:
        """As a worker took it, so that the driver need not read the file."""
        vars(self)["fingerprint"] = size, digest


@dataclass(frozen=True, eq=False)
class Remote(Located, ABC):
    """A table that is not read until it is known what is needed of it. `file` has its columns and no rows."""

    columns: list[ServerColumn]
    dialect: Dialect

    def __post_init__(self) -> None:
        for name, times in Counter(column_key(column.name) for column in self.columns).items():
            if times > 1:
                raise InputError(f"{self.shown} has {times} columns named '{name}'. Give a 'query' that renames them.")

    @abstractmethod
    def whole(self, con: Connection) -> Located: ...

    @abstractmethod
    def narrowed(self, con: Connection, columns: Sequence[ServerColumn], condition: str) -> Located:
        """At least those columns, of the rows that meet the condition."""

    @abstractmethod
    def grouped(
        self, con: Connection, keys: Sequence[ServerColumn], sums: Sequence[ServerColumn], condition: str
    ) -> Path:
        """A file or folder of Parquet, with a row for each combination of the `keys`. The `sums` are aggregates."""


@dataclass(frozen=True, eq=False)
class OnServer(Remote):
    table: ServerTable

    def whole(self, con: Connection) -> Located:
        self.table.copy_whole(copy := scratch_file(con, ".parquet"))
        return Located(self.shown, copy)

    def narrowed(self, con: Connection, columns: Sequence[ServerColumn], condition: str) -> Located:
        self.table.copy_rows(columns, condition, copy := scratch_file(con, ".parquet"))
        return Located(self.shown, copy)

    def grouped(
        self, con: Connection, keys: Sequence[ServerColumn], sums: Sequence[ServerColumn], condition: str
    ) -> Path:
        self.table.copy_groups(keys, sums, condition, copy := scratch_file(con, ".parquet"))
        return copy


def find_files(home: Path, pattern: str, setting: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (pathlib's raises on a name such as ~old.csv)
    if os.path.isfile(home / pattern):  # noqa: PTH113 (pathlib's raises on a name that is too long)
        return [home / pattern]
    matches = [home / name for name in sorted(glob.glob(pattern, root_dir=home, recursive=True))]  # noqa: PTH207
    # Excel keeps ~$name.xlsx beside a workbook that is open.
    if files := [path for path in matches if path.is_file() and not path.name.startswith("~$")]:
        return files
    hint = " For the files in a folder, write folder/*.csv." if matches else ""
    raise InputError(f"No file matches {home / pattern}. Correct {setting}.{hint}")


def files_in(folder: Path) -> list[Path]:
    """At any depth."""
    files = [root / name for root, _, names in folder.walk(on_error=_raise, follow_symlinks=True) for name in names]
    return data_files(folder, files, len(folder.parts))


def _raise(error: OSError) -> None:
    """By default a folder that cannot be listed counts as empty, and its files would be missed."""
    raise InputError(f"Cannot read {error.filename}: {error.strerror}. Correct its permissions.")


def locate(con: Connection, home: Path, source: Source, setting: str) -> list[Located]:
    if source.is_on_a_server:
        from liftline.pipelines.readers.warehouses.copying import ServerTable

        (table := ServerTable(source)).copy_header(header := scratch_file(con, ".parquet"))
        shown = Address(f"{source.server_address or source.connection}#{'query' if source.query else source.table}")
        return [OnServer(shown, header, table.columns, table.warehouse, table)]
    if source.path.startswith(S3):
        from liftline.pipelines.readers.s3 import download

        copies = {Address(address): copy for address, copy in download(con, source, setting).items()}
        depth = fixed_depth(PurePath(source.path))
        return [Located(shown, copy, partitions=partitions_of(shown, depth)) for shown, copy in copies.items()]
    return _locate_on_disk(home, os.path.expanduser(source.path), setting)  # noqa: PTH111


def _locate_on_disk(home: Path, pattern: str, setting: str) -> list[Located]:
    if os.path.isdir(folder := home / pattern):  # noqa: PTH112
        if not (files := files_in(folder)):
            raise InputError(f"The folder {folder} has no files. Export them again, or correct {setting}.")
        depth = len(folder.parts)
    else:
        files = find_files(home, pattern, setting)
        depth = len((home / PurePath(*PurePath(pattern).parts[: fixed_depth(PurePath(pattern))])).parts)
    return [Located(path, path, partitions=partitions_of(path, depth)) for path in files]


def without_copies(found: list[Located], named: Collection[str], notes: list[str]) -> list[Located]:
    """Files with the same bytes differ if their folders give other values to one of the `named` columns."""
    keys = set(map(column_key, named))
    sizes = {each: each.file.stat().st_size for each in found}
    of_size, originals = Counter(sizes.values()), dict[object, Located]()
    for each, size in sizes.items():
        values = tuple(pair for pair in each.partitions if column_key(pair[0]) in keys)
        # Only files of equal size need hashing.
        original = originals.setdefault((each.fingerprint if of_size[size] > 1 else size, values), each)
        if original is not each:
            notes.append(f"{each.shown} is a copy of {original.shown}, and was left out.")
    return list(originals.values())
