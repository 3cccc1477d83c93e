"""The one object that decides: which index each folder has, and who holds which lock."""

import json
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from pydantic import BaseModel, Field

from liftline.pipelines.core.log import log
from liftline.pipelines.errors import InputError, LiftlineError
from liftline.pipelines.store.s3.bucket import Bucket, Reading

FORMAT_VERSION = 1
HEAD, PROBE = ".liftline/head.json", ".liftline/conditional-write-test"
LEASE_SECONDS, RENEW_SECONDS = 60, 15
WRITE_ATTEMPTS = 100


class LockLost(OSError):
    pass


class Lease(BaseModel):
    holder: str
    until: float
    """Only says when another may take the lock. It is lost when one does."""


class Head(BaseModel):
    format_version: int = FORMAT_VERSION
    store_id: str = Field(default_factory=partial(secrets.token_hex, 3))
    """Part of every key, so that the objects of another `out` within this one are never taken for litter."""
    indexes: dict[str, str] = {}
    """The key of each folder's."""
    locks: dict[str, Lease] = {}
    stale_copies: dict[str, list[str]] = {}
    """By folder, the paths whose readable copies have not caught up with the last commit."""


class SharedHead:
    """One process's way to the head, with the locks that it holds."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket, self._held = bucket, dict[str, str]()
        self._closed, self._has_written = threading.Event(), False

    def read(self) -> Head:
        return self._parse(self._bucket.read(HEAD))

    def read_as_holder(self) -> Head:
        self._check_locks(head := self.read())
        return head

    def change(self, edit: Callable[[Head], object]) -> None:
        """Only while this process still has every lock that it took."""

        def fenced(head: Head, now: float) -> None:
            self._check_locks(head)
            edit(head)

        self._update(fenced)

    @contextmanager
    def holding(self, name: str, wait: bool = True) -> Iterator[None]:
        self._before_first_write()
        holder = secrets.token_hex(8)
        try:
            self._acquire(name, holder, wait)
            self._held[holder] = name
            yield
        finally:
            if self._held.pop(holder, None):
                # Failing that, the lease runs out.
                with suppress(OSError, LiftlineError):
                    self._update(partial(_release, name, holder))

    def close(self) -> None:
        self._closed.set()

    def _before_first_write(self) -> None:
        if not self._has_written:
            self._bucket.check_conditional_writes(PROBE)
            threading.Thread(target=self._keep_renewing, daemon=True).start()
            self._has_written = True

    def _acquire(self, name: str, holder: str, wait: bool) -> None:
        def take(head: Head, now: float) -> None:
            self._check_locks(head)
            if name not in head.locks or head.locks[name].until < now:
                head.locks[name] = Lease(holder=holder, until=now + LEASE_SECONDS)

        attempt = 0
        while self._update(take).locks[name].holder != holder:
            if not wait:
                raise TimeoutError(f"{self._bucket.address}/{name} is held.")
            if (attempt := attempt + 1) == 10:
                log.info("Waiting for %s/%s, which another process holds", self._bucket.address, name)
            _back_off(attempt)

    def _keep_renewing(self) -> None:
        def renew(head: Head, now: float) -> None:
            for lease in head.locks.values():
                if lease.holder in self._held:
                    lease.until = now + LEASE_SECONDS

        while not self._closed.wait(RENEW_SECONDS):
            # The next commit finds out whether a lock was lost meanwhile.
            with suppress(OSError, LiftlineError):
                if self._held:
                    self._update(renew)

    def _update(self, edit: Callable[[Head, float], None]) -> Head:
        """`edit` must be safe to repeat: a write whose answer was lost looks like a lost race."""
        for attempt in range(WRITE_ATTEMPTS):
            head = self._parse(reading := self._bucket.read(HEAD))
            edit(head, reading.time)
            body = head.model_dump_json(indent=1).encode()
            if body == reading.body or self._bucket.write_if(HEAD, body, reading.etag):
                return head
            _back_off(attempt)
        raise OSError(f"Other processes keep changing {self._bucket.address}/{HEAD}. Try again later.")

    def _check_locks(self, head: Head) -> None:
        for holder, name in self._held.items():
            if name not in head.locks or head.locks[name].holder != holder:
                raise LockLost(
                    f"This process was paused or cut off for over {LEASE_SECONDS} s, and another took its lock "
                    f"{self._bucket.address}/{name}. Nothing that it did since was stored. Run it again."
                )

    def _parse(self, reading: Reading) -> Head:
        if reading.body is None:
            return Head()
        address = f"{self._bucket.address}/{HEAD}"
        try:
            if (stored := json.loads(reading.body))["format_version"] > FORMAT_VERSION:
                raise InputError(f"{address} was written by a newer Liftline. Upgrade before using this `out`.")
            return Head.model_validate(stored)
        except ValueError, KeyError, TypeError:
            raise InputError(f"{address} is damaged. Restore it from a backup.") from None


def _release(name: str, holder: str, head: Head, now: float) -> None:
    if name in head.locks and head.locks[name].holder == holder:
        del head.locks[name]


def _back_off(attempt: int) -> None:
    time.sleep(random.uniform(0.5, 1) * min(0.02 * 2 ** min(attempt, 10), 2))
