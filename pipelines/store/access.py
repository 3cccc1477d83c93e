"""How code reaches what is stored under `out`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def using_store() -> Iterator[None]:
    yield


def fetch(path: Path) -> Path:
    return path


def address_of(path: Path) -> str:
    return str(path)


def with_addresses(text: str) -> str:
    return text


def latest_location(out: Path) -> dict[str, str]:
    return {"folder": str((out / "latest").absolute())}
