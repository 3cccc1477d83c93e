"""A local folder that stands for an `out` on S3."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from liftline.pipelines.core.log import log
from liftline.pipelines.errors import InputError, LiftlineError
from liftline.pipelines.store.s3.bucket import Bucket
from liftline.pipelines.store.s3.commits import read_index, writing
from liftline.pipelines.store.s3.head import HEAD, Head, LockLost, SharedHead
from liftline.pipelines.store.s3.index import SHARED, Index, folder_of, is_versioned, list_of
from liftline.pipelines.store.s3.local_files import describe, is_placeholder, place, scan, set_time

# These parts of state/ grow with every list, and their readers fetch what they need. The rest is always fetched.
ON_DEMAND = ("ledger/*", "people/*", "models/*")


@dataclass
class _Folder:
    index_key: str | None = None
    stored: Index = field(default_factory=dict)
    on_disk: Index = field(default_factory=dict)
    """Each stored path as `describe` saw it then. One that differs now is a change to commit."""


class WorkingCopy:
    def __init__(self, root: Path, bucket: Bucket) -> None:
        self.root, self.bucket, self.shared = root, bucket, SharedHead(bucket)
        self._folders, self._placeholders = {SHARED: _Folder()}, set[str]()
        self._wanted: dict[str, list[tuple[str, ...]]] = {}
        """The folders that are kept fetched, each but for the files that match some patterns."""
        self._failure: BaseException | None = None

    def index_of(self, folder: str) -> Index:
        return self._folders[folder].stored if folder in self._folders else {}

    def open_folder(self, folder: str) -> None:
        if folder not in self._folders:
            if folder not in (head := self.shared.read()).indexes:
                self._refuse_files_without_index(folder)
            self._folders[folder] = _Folder()
            self._wanted[f"{folder}/state"] = [ON_DEMAND]
            self._download(self._update_folder(folder, head))

    def update(self) -> None:
        """Takes in what other processes have committed."""
        head = self.shared.read()
        self._download([path for folder in list(self._folders) for path in self._update_folder(folder, head)])

    def fetch(self, paths: Collection[str], without: tuple[str, ...] = ()) -> None:
        for path in paths:
            self.open_folder(folder_of(path))
        wanted = set(paths)
        for folder in (path for path in paths if (self.root / path).is_dir()):
            if without not in self._wanted.setdefault(folder, []):
                self._wanted[folder].append(without)
            wanted |= {each for each in self._placeholders if _is_within(each, folder, without)}
        self._download(wanted)

    @contextmanager
    def locked(self, name: str, wait: bool) -> Iterator[None]:
        self.open_folder(folder_of(name))
        self.commit()
        with self.shared.holding(name, wait):
            self.update()
            try:
                yield
            finally:
                # A local folder is sound at every instant, so this is too, however the block ended.
                self.commit()

    def commit(self) -> None:
        """After one has failed, none may succeed: it would store changes without the lock that they were made under."""
        if self._failure:
            raise self._failure
        try:
            for folder in sorted(self._folders):
                self._commit_folder(folder)
        except BaseException as error:
            self._failure = error
            raise

    def tidy(self, folder: str, old_versions: bool) -> None:
        self.commit()
        with writing(self.bucket, self.shared, folder) as writer:
            writer.tidy()
            if old_versions:
                writer.delete_old_versions()

    def _commit_folder(self, name: str) -> None:
        folder, now = self._folders[name], scan(self.root, name)
        changed = {path: item for path, item in now.items() if folder.on_disk.get(path) != item}
        removed = folder.on_disk.keys() - now.keys()
        if not removed and all(item.kind == "folder" for item in changed.values()):
            return
        # A list is stored anew as a whole, so that all its files stay under one prefix.
        if lists := {list_of(path) for path in changed} - {None}:
            rest = [path for path in now if list_of(path) in lists]
            self._download(rest)
            changed |= {path: item for path in rest if (item := describe(self.root, path))}
        files = [path for path, item in changed.items() if item.kind == "file"]
        if copied := [path for path in files if is_placeholder(self.root / path)]:
            raise InputError(f"{self.root / copied[0]} was made from a file that is missing or was not fetched.")
        try:
            with writing(self.bucket, self.shared, name) as writer:
                stored = writer.commit(self.root, changed, removed)
        except LockLost:
            self._delete_own_uploads(name)
            raise
        for index, new in ((folder.stored, stored), (folder.on_disk, changed)):
            index.update(new)
            for path in removed:
                index.pop(path, None)
        self._placeholders -= {*changed, *removed}

    def _delete_own_uploads(self, folder: str) -> None:
        """They may hold somebody who was forgotten while this process slept."""
        shared = SharedHead(self.bucket)
        with suppress(OSError, LiftlineError), closing(shared), writing(self.bucket, shared, folder) as writer:
            writer.tidy()

    def _update_folder(self, name: str, head: Head) -> list[str]:
        """Returns the changed files that have to be fetched."""
        folder, needed = self._folders[name], []
        if folder.index_key == head.indexes.get(name):
            return []
        folder.index_key, index = read_index(self.bucket, self.shared, name, head.indexes.get(name))
        changed = [path for path, item in index.items() if folder.stored.get(path) != item]
        for path in [*sorted(folder.stored.keys() - index.keys(), reverse=True), *sorted(changed)]:
            here, item = describe(self.root, path), index.get(path)
            if here != folder.on_disk.get(path) and not (here and here.kind == "folder"):
                # Changed here too. As on a shared disk, the later write stands.
                continue
            was_fetched = bool(here) and path not in self._placeholders
            place(self.root / path, item)
            self._placeholders.discard(path)
            folder.on_disk.pop(path, None)
            if item and (here := describe(self.root, path)):
                folder.on_disk[path] = here
            if item and item.kind == "file":
                self._placeholders.add(path)
                needed += [path] if was_fetched or name == SHARED or self._is_wanted(path) else []
        folder.stored = index
        return needed

    def _is_wanted(self, path: str) -> bool:
        parents = (path.rsplit("/", depth)[0] for depth in range(1, path.count("/") + 1))
        return any(_is_within(path, parent, without) for parent in parents for without in self._wanted.get(parent, []))

    def _download(self, paths: Collection[str]) -> None:
        items = {path: self.index_of(folder_of(path)).get(path) for path in self._placeholders.intersection(paths)}
        keys = {item.target: path for path, item in items.items() if item and is_placeholder(self.root / path)}
        if not keys:
            return
        found = self.bucket.download({key: self.root / path for key, path in keys.items()})
        for path in map(keys.__getitem__, found):
            folder = self._folders[folder_of(path)]
            set_time(self.root / path, folder.stored[path])
            folder.on_disk[path] = describe(self.root, path) or folder.on_disk[path]
            self._placeholders.remove(path)
        if missing := keys.keys() - found:
            # Another process has replaced them since the last update, or else somebody deleted them.
            self.update()
            current = {item.target for path in keys.values() if (item := self.index_of(folder_of(path)).get(path))}
            for key in missing & current:
                log.warning("%s/%s is missing.", self.bucket.address, key)
            self._download([keys[key] for key in missing - current])

    def _refuse_files_without_index(self, folder: str) -> None:
        """Taking them for an empty folder would lose the opt-outs and the forgotten people."""
        keys = [key for key in self.bucket.keys(f"{folder}/") if key.split("/")[1] in ("runs", "lists", "state")]
        # Another process may be making the folder's first commit.
        if not keys or folder in (head := self.shared.read()).indexes:
            return
        copies = head.stale_copies.get(folder, [])
        if strays := [key for key in keys if not is_versioned(key, head.store_id) and key not in copies]:
            raise InputError(
                f"{self.bucket.address}/{min(strays)} is not in Liftline's index. If a folder was copied there, delete "
                f"the copy and use `liftline move`. If {HEAD} was deleted, restore it."
            )


def _is_within(path: str, folder: str, without: tuple[str, ...]) -> bool:
    inner = path.removeprefix(f"{folder}/")
    return inner != path and not any(fnmatchcase(inner, pattern) for pattern in without)
