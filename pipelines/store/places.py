"""Where `out` leads, and noticing that it has changed."""

import os
from contextlib import suppress
from pathlib import Path

from liftline.pipelines.config.out import Out
from liftline.pipelines.config.programme import keys_of, out_in_file
from liftline.pipelines.config.reading import S3
from liftline.pipelines.core.files import remove, write_text
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import address_of, folders_in, open_folder, working_copy
from liftline.pipelines.store.damage import reading_stored


def home_of(file: Path) -> Path:
    """The folder of a campaign or programme file."""
    return file.absolute().parent.resolve()


def root_of(home: Path, out: Out) -> Path:
    """The local folder that holds the campaigns' folders."""
    return working_copy(out.path, out.connection) if out.is_on_s3 else _on_disk(home, out.path)


def folder_named(home: Path, out: Out, name: str, previous_run: str | None = None) -> Path:
    """A campaign's or programme's. Starting from nothing would lose its opt-outs, caps and forgotten people."""
    folder = open_folder(root_of(home, out) / name)
    if has_history(default := home / Out().path / name) and default.resolve() != folder.resolve():
        raise left_behind(name, str(default.parent), folder)
    if has_history(folder):
        return folder
    if (last := last_out(home, name)) and not _is_same(home, last.path, folder):
        raise left_behind(name, last.path, folder, f"delete {_note(home, name)}")
    if previous_run and not _is_same(home, earlier := previous_run.rsplit("/", 3)[0], folder):
        raise left_behind(name, earlier, folder)
    return folder


def folder_at(file: Path, address: str) -> Path:
    """Of the run that has that address. `file` is its campaign's or programme's."""
    root, name, *inner = address.rsplit("/", 3)
    if address.startswith(S3):
        folder = open_folder(working_copy(root, out_in_file(file).connection) / name).joinpath(*inner)
        if not folder.is_dir():
            raise InputError(f"There is no run at {address}. Start the run again.")
    elif not (folder := Path(address)).is_dir():
        raise InputError(
            f"This machine cannot find the run's folder {address}. Share that folder between workers, or set `out` to "
            "an s3:// address, and start the run again."
        )
    return folder


def stored_folders(home: Path) -> list[Path]:
    """All in out/, and in any other `out` that a file in `home` names."""
    files = [file for file in sorted(home.glob("[!.]*.y*ml")) if keys_of(file).keys() & {"sources", "campaigns"}]
    roots = dict.fromkeys(root_of(home, out) for out in (Out(), *map(out_in_file, files)))
    return [open_folder(folder) for root in roots for folder in folders_in(root)]


def has_history(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("runs", "programme_runs", "state/ledger", "latest"))


def left_behind(name: str, place: str, folder: Path, afresh: str = "give it a new name") -> InputError:
    return InputError(
        f"The history of '{name}' is in {place}, but `out` is now {address_of(folder.parent)}. Its opt-outs, frequency "
        f"caps and forgotten people would be lost. Set `out` as it was, or bring them over with: liftline move FILE "
        f"--from {place}. To start without them, {afresh}."
    )


def last_out(home: Path, name: str) -> Out | None:
    """Where it last ran from this folder, unless that was the default."""
    with reading_stored(path := _note(home, name), "delete it"):
        return Out.model_validate_json(path.read_bytes()) if path.exists() else None


def note_out(home: Path, name: str, out: Out) -> None:
    # The folder may be read-only, as a DAG bundle is.
    with suppress(OSError):
        if out == Out():
            remove(_note(home, name))
        elif last_out(home, name) != out:
            write_text(_note(home, name), out.model_dump_json() + "\n", private=False)


def _note(home: Path, name: str) -> Path:
    return home / ".liftline" / f"{name}.json"


def _is_same(home: Path, place: str, folder: Path) -> bool:
    if place.startswith(S3):
        return place == address_of(folder.parent)
    return _on_disk(home, place).resolve() == folder.parent.resolve()


def _on_disk(home: Path, path: str) -> Path:
    return Path(os.path.normpath(home / os.path.expanduser(path)))  # noqa: PTH111 (pathlib's raises on an unknown user)
