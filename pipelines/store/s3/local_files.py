"""The files of a working copy. One that has not been fetched is a placeholder, so it can still be found and deleted."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from liftline.pipelines.core.files import PARTIAL, remove
from liftline.pipelines.store.s3.index import FORGOTTEN, SHARED, Index, Item, folder_of

PREFIX = "liftline-out-"
# Not valid in any format that is stored, so reading one by mistake fails.
PLACEHOLDER = b'\xff"Liftline has not fetched this file.\n'


@contextmanager
def private_folder() -> Iterator[Path]:
    """Also deletes those of processes that were killed."""
    for left in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/out"):
        with suppress(OSError), FileLock(left.with_name("in-use"), blocking=False):
            _delete(left.parent)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    with FileLock(folder / "in-use", thread_local=False):
        try:
            (folder / "out").mkdir()
            yield folder / "out"
        finally:
            _delete(folder)


def _delete(folder: Path) -> None:
    """out/ goes before the lock's file, so that the next process finishes a deletion that was killed."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


def scan(root: Path, folder: str) -> Index:
    """What the folder holds now. In place of its key, a file has what tells it from another with the same time."""
    if folder == SHARED:
        paths = [path.relative_to(root).as_posix() for each in (".*", f"*/{FORGOTTEN}") for path in root.glob(each)]
        return {path: item for path in paths if _is_stored(path) and (item := describe(root, path))}
    found = {}
    for parent, folders, files in os.walk(root / folder):
        folders[:] = filter(_is_stored, folders)
        for name in (*folders, *filter(_is_stored, files)):
            path = f"{parent[len(str(root)) + 1 :]}/{name}"
            if folder_of(path) == folder and (item := describe(root, path)):
                found[path] = item
    return found


def describe(root: Path, path: str) -> Item | None:
    try:
        # Not through pathlib: every commit asks this of every file.
        status = os.lstat(f"{root}/{path}")
    except FileNotFoundError, NotADirectoryError:
        return None
    if stat.S_ISLNK(status.st_mode):
        return Item("link", str((root / path).readlink()))
    if stat.S_ISDIR(status.st_mode):
        return Item("folder")
    return Item("file", f"{status.st_ino}/{status.st_size}", status.st_mtime_ns)


def place(local: Path, item: Item | None) -> None:
    """Makes it as the index says, with a placeholder for a file."""
    if local.is_dir() and not local.is_symlink() and (not item or item.kind == "folder"):
        # It stays if this process is writing there.
        if not item:
            with suppress(OSError):
                local.rmdir()
        return
    remove(local)
    if item:
        (local if item.kind == "folder" else local.parent).mkdir(parents=True, exist_ok=True)
        if item.kind == "link":
            local.symlink_to(item.target)
        elif item.kind == "file":
            local.write_bytes(PLACEHOLDER)
            set_time(local, item)


def set_time(local: Path, item: Item) -> None:
    """The newest version of a list is told by it."""
    os.utime(local, ns=(item.mtime_ns, item.mtime_ns))


def is_placeholder(local: Path) -> bool:
    with suppress(OSError), local.open("rb") as file:
        return file.read(len(PLACEHOLDER)) == PLACEHOLDER
    return False


def _is_stored(name: str) -> bool:
    return not name.startswith(PARTIAL) and name not in (".lock", ".locks", ".forgotten.lock")
