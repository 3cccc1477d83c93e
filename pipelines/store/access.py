"""How code reaches what is stored under `out`. It always works on local paths.

In a local `out` these functions do next to nothing. On S3 the paths are those of a working copy, in which a file can be
found and deleted at any time, but has to be fetched before it is read. A run's own files and most of state/ are.
"""

import atexit
import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from liftline.pipelines.core.log import log
from liftline.pipelines.errors import LiftlineError
from liftline.pipelines.store.s3.index import POINTER, folder_of, latest_key, public_key
from liftline.pipelines.store.s3.local_files import is_placeholder, private_folder

if TYPE_CHECKING:
    from liftline.pipelines.store.s3.working_copy import WorkingCopy


@dataclass
class _Scope:
    copies: dict[str, WorkingCopy] = field(default_factory=dict)
    cleanup: ExitStack = field(default_factory=ExitStack)


_open: dict[Path, WorkingCopy] = {}
_scope = ContextVar[_Scope | None]("scope", default=None)
_whole_process = _Scope()
atexit.register(_whole_process.cleanup.close)


@contextmanager
def using_store() -> Iterator[None]:
    """Around a command or a task. The outermost ends by committing its working copies, and deleting them."""
    if _scope.get():
        yield
        return
    outer = _scope.set(scope := _Scope())
    with scope.cleanup, _naming_addresses():
        try:
            yield
        finally:
            _scope.reset(outer)
            for copy in scope.copies.values():
                copy.commit()


def working_copy(address: str, connection: str | None) -> Path:
    """The local folder that stands for an s3:// address."""
    # Imported late, since boto3 is slow to load.
    from liftline.pipelines.store.s3.bucket import Bucket
    from liftline.pipelines.store.s3.working_copy import WorkingCopy

    scope = _scope.get() or _whole_process
    if address not in scope.copies:
        root = scope.cleanup.enter_context(private_folder())
        scope.copies[address] = _open[root] = copy = WorkingCopy(root, Bucket(address, connection))
        scope.cleanup.callback(copy.shared.close)
        scope.cleanup.callback(_open.pop, root)
        log.addFilter(_log_addresses)
    scope.copies[address].update()
    return scope.copies[address].root


def folders_in(root: Path) -> list[Path]:
    """Of the campaigns and programmes in an `out`. Open one before looking inside."""
    copy = _copy_of(root)
    names = copy.shared.read().indexes if copy else (folder.name for folder in root.glob("*/"))
    return sorted(root / name for name in names if not name.startswith("."))


def open_folder(out: Path) -> Path:
    """Makes a campaign's files visible."""
    if copy := _copy_of(out):
        copy.open_folder(out.name)
    return out


def fetch(path: Path, without: tuple[str, ...] = ()) -> Path:
    """Makes a file readable, or a folder's files but for those that match a pattern in `without`."""
    if copy := _copy_of(path):
        copy.fetch([_within(copy, path)], without)
    return path


def fetch_all(files: Iterable[Path]) -> list[Path]:
    """Quicker than one at a time. They are in the same `out`."""
    if (files := list(files)) and (copy := _copy_of(files[0])):
        copy.fetch([_within(copy, path) for path in files])
    return files


def is_fetched(file: Path) -> bool:
    return not (_copy_of(file) and is_placeholder(file))


def lock(path: Path, wait: bool = True) -> AbstractContextManager[object]:
    """Its holder sees all that earlier holders wrote. Without `wait`, one that is held raises an OSError."""
    copy = _copy_of(path)
    return copy.locked(_within(copy, path), wait) if copy else FileLock(path, blocking=wait)


def commit(path: Path) -> None:
    """Stores all changes to that `out` now, and not only when a lock is next let go. Raises if a lock was lost."""
    if copy := _copy_of(path):
        copy.commit()
        copy.shared.read_as_holder()


def tidy(out: Path, old_versions: bool = False) -> None:
    """Deletes what killed processes uploaded, and if asked, what a versioned bucket keeps of deleted files."""
    if copy := _copy_of(out):
        copy.tidy(out.name, old_versions)


def address_of(path: Path) -> str:
    """Where people find it."""
    if not (copy := _copy_of(path)):
        return str(path)
    inner = _within(copy, path)
    return f"{copy.bucket.address}/{public_key(inner, copy.index_of(folder_of(inner)))}".removesuffix("/.")


def latest_location(out: Path) -> dict[str, str]:
    """Where a CRM's import finds the latest list."""
    if not (copy := _copy_of(out)):
        return {"folder": str((out / "latest").absolute())}
    folder = latest_key(out.name, copy.index_of(out.name))
    return {"folder": f"{copy.bucket.address}/{folder}", "pointer": f"{copy.bucket.address}/{out.name}/{POINTER}"}


def with_addresses(text: str) -> str:
    """In place of the paths of working copies."""
    for root, copy in list(_open.items()):
        text = text.replace(str(root), copy.bucket.address)
    return text


def _copy_of(path: Path) -> WorkingCopy | None:
    return next((copy for root, copy in list(_open.items()) if path.is_relative_to(root)), None)


def _within(copy: WorkingCopy, path: Path) -> str:
    return path.resolve().relative_to(copy.root).as_posix()


@contextmanager
def _naming_addresses() -> Iterator[None]:
    try:
        yield
    except (LiftlineError, OSError) as error:
        error.args = tuple(with_addresses(each) if isinstance(each, str) else each for each in error.args)
        raise


def _log_addresses(record: logging.LogRecord) -> bool:
    record.msg, record.args = with_addresses(record.getMessage()), None
    return True
