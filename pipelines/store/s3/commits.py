"""Changing a folder in the bucket. One process at a time does, and any of them may be killed or paused anywhere."""

import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from liftline.pipelines.errors import InputError
from liftline.pipelines.store.s3.bucket import Bucket
from liftline.pipelines.store.s3.head import Head, SharedHead
from liftline.pipelines.store.s3.index import (
    POINTER,
    Index,
    Item,
    has_readable_copy,
    is_versioned,
    key_of,
    latest_key,
    list_of,
    new_version,
)

POINTER_VERSION = 1


@dataclass
class FolderWriter:
    bucket: Bucket
    shared: SharedHead
    folder: str
    head: Head
    index: Index

    def commit(self, root: Path, changed: Index, removed: set[str]) -> Index:
        """Stores those paths of the local folder `root`. Returns `changed`, with each file's key."""
        version, before = new_version(self.head.store_id), self._keys_in_use()
        keys = {path: key_of(path, version) for path, item in changed.items() if item.kind == "file"}
        self.bucket.upload({key: root / path for path, key in keys.items()})
        changed = changed | {path: changed[path]._replace(target=key) for path, key in keys.items()}
        self.index = {path: item for path, item in self.index.items() if path not in removed} | changed
        key = _write_index(self.bucket, self.folder, version, self.index) if self.index else None
        stale = {*self.head.stale_copies.get(self.folder, []), *filter(None, map(self._copy_of, (*changed, *removed)))}

        def point_to_it(head: Head) -> None:
            _set(head.indexes, self.folder, key)
            _set(head.stale_copies, self.folder, sorted(stale))
            self.head = head

        self.shared.change(point_to_it)
        # First, so that latest.json never names files that are gone.
        self._update_copies()
        self.bucket.delete(before - self._keys_in_use())
        return changed

    def tidy(self) -> None:
        """Finishes what killed processes left: copies that lag, and objects that no index names."""
        self._update_copies()
        keys = self.bucket.keys(f"{self.folder}/")
        # After listing: if the lock is still ours, none of those belongs to a commit that can yet succeed.
        self.shared.read_as_holder()
        self.bucket.delete({key for key in keys if self._is_ours(key)} - self._keys_in_use())

    def delete_old_versions(self) -> None:
        self.bucket.delete_hidden(f"{self.folder}/", lambda key: self._is_ours(key) or has_readable_copy(key))

    def _is_ours(self, key: str) -> bool:
        return is_versioned(key, self.head.store_id)

    def _keys_in_use(self) -> set[str]:
        files = {item.target for item in self.index.values() if item.kind == "file"}
        return files | ({self.head.indexes[self.folder]} if self.folder in self.head.indexes else set())

    def _copy_of(self, path: str) -> str | None:
        if path == f"{self.folder}/latest" or list_of(path):
            return f"{self.folder}/{POINTER}"
        return path if has_readable_copy(path) else None

    def _update_copies(self) -> None:
        if stale := self.head.stale_copies.pop(self.folder, None):
            for path in stale:
                self._write_copy(path, self._contents(path))
            self.shared.change(lambda head: head.stale_copies.pop(self.folder, None))

    def _contents(self, path: str) -> bytes | None:
        if has_readable_copy(path):
            return self.bucket.read(self.index[path].target).body if path in self.index else None
        if not (key := latest_key(self.folder, self.index)):
            return None
        return json.dumps({"format_version": POINTER_VERSION, "folder": f"{self.bucket.address}/{key}"}).encode()

    def _write_copy(self, key: str, body: bytes | None) -> None:
        """Whoever takes the lock over writes the same copies, so the ETag stops a process that wakes up too late."""
        while (found := self.bucket.read(key)).body != body:
            self.shared.read_as_holder()
            if body is None:
                self.bucket.delete([key])
            elif self.bucket.write_if(key, body, found.etag):
                return


@contextmanager
def writing(bucket: Bucket, shared: SharedHead, folder: str) -> Iterator[FolderWriter]:
    with shared.holding(f"{folder}/.index"):
        head = shared.read_as_holder()
        _, index = read_index(bucket, shared, folder, head.indexes.get(folder))
        yield FolderWriter(bucket, shared, folder, head, index)


def _write_index(bucket: Bucket, folder: str, version: str, index: Index) -> str:
    key = f"{folder}/.index/{version}/index.json.gz"
    bucket.write_if(key, gzip.compress(json.dumps(index).encode(), 3), None)
    return key


def read_index(bucket: Bucket, shared: SharedHead, folder: str, key: str | None) -> tuple[str | None, Index]:
    """The one at `key`, or the newest if that was replaced meanwhile."""
    while key:
        if (body := bucket.read(key).body) is not None:
            return key, {path: Item(*item) for path, item in json.loads(gzip.decompress(body)).items()}
        if key == (key := shared.read().indexes.get(folder)):
            raise InputError(f"{bucket.address}/{key} is missing. Restore it from a backup.")
    return None, {}


def _set[Value](values: dict[str, Value], name: str, value: Value | None) -> None:
    if value:
        values[name] = value
    else:
        values.pop(name, None)
