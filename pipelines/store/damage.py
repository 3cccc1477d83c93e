"""Says which stored file is damaged, and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import address_of, fetch


class DamagedFile(InputError):
    pass


@contextmanager
def reading_stored(path: Path, otherwise: str) -> Iterator[None]:
    """Fetches the file or folder. `otherwise` is the way on for somebody who has no backup."""
    fetch(path)
    try:
        yield
    # Arrow's, JSON's and pydantic's complaints are all ValueErrors.
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        address = address_of(path)
        on_s3 = "" if address == str(path) else " To change stored files, `liftline move` them to a folder and back."
        problem = f"{address} is damaged or missing. Restore it from a backup, or {otherwise}.{on_s3}"
        raise DamagedFile(problem) from error


def check_parquet(path: Path, otherwise: str) -> None:
    """Reads only its footer, which a file that was cut short lacks."""
    import pyarrow.parquet as pq

    with reading_stored(path, otherwise):
        pq.read_metadata(path)
