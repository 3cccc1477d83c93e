"""Files on S3, or on a server that speaks its protocol."""

import glob
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from botocore.exceptions import ClientError

from liftline.pipelines.config.reading import S3, Source
from liftline.pipelines.core.aws import aws_errors, s3_client
from liftline.pipelines.core.database import Connection, scratch_file
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.partitions import data_files


def download(con: Connection, source: Source, setting: str) -> dict[str, Path]:
    """A copy of each file that matches, by its address."""
    name, _, pattern = source.path.removeprefix(S3).partition("/")
    if any("**" in part and part != "**" for part in pattern.split("/")):
        raise InputError(f"** stands alone between slashes, as in logs/**/*.csv. Correct {setting}.")
    copies = {}
    with aws_errors(f"read {source.path}"):
        bucket = _Bucket(s3_client(source.connection), name)
        for key in bucket.glob(pattern) if glob.has_magic(pattern) else bucket.file_or_folder(pattern):
            copy = copies[f"{S3}{name}/{key}"] = scratch_file(con, "".join(PurePosixPath(key).suffixes[-2:]))
            bucket.client.download_file(name, key, str(copy))
    if not copies:
        raise InputError(f"No file matches {source.path}. Correct {setting}.")
    return copies


class _Bucket:
    def __init__(self, client: Any, name: str) -> None:
        self.client, self.name = client, name

    def file_or_folder(self, path: str) -> list[str]:
        if path and not path.endswith("/") and self._exists(path):
            return [path]
        folder = path.rstrip("/")
        keys = {PurePosixPath(key): key for key in self._files(folder and f"{folder}/")}
        depth = len(PurePosixPath(folder).parts)
        return [keys[file] for file in data_files(f"{S3}{self.name}/{folder}", list(keys), depth)]

    def glob(self, pattern: str) -> list[str]:
        """As on disk, a hidden file or folder is matched only by a part that starts with a dot."""
        matches = re.compile(glob.translate(pattern, recursive=True, seps="/")).match
        return sorted(filter(matches, self._candidates("", pattern.split("/"))))

    def _candidates(self, folder: str, parts: list[str]) -> Iterator[str]:
        """Lists only the folders that can hold a match, since a bucket may have millions of other keys."""
        part, *below = parts
        prefix = folder + re.split(r"[*?\[]", part)[0]
        if part == "**":
            yield from self._files(folder)
        elif not below:
            yield from self._files(prefix, Delimiter="/")
        elif not glob.has_magic(part):
            yield from self._candidates(f"{prefix}/", below)
        else:
            for inner in self._list("CommonPrefixes[].Prefix", prefix, Delimiter="/"):
                if fnmatchcase(inner[len(folder) : -1], part):
                    yield from self._candidates(inner, below)

    def _files(self, prefix: str, **options: str) -> list[str]:
        # Some tools mark a folder with an empty object.
        return [key for key in self._list("Contents[].Key", prefix, **options) if not key.endswith("/")]

    def _list(self, field: str, prefix: str, **options: str) -> Iterator[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix, **options)
        return filter(None, pages.search(field))

    def _exists(self, key: str) -> bool:
        try:
            self.client.head_object(Bucket=self.name, Key=key)
        except ClientError as error:
            if error.response["Error"].get("Code") not in ("404", "NoSuchKey"):
                raise
            return False
        return True
