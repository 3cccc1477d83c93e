"""manifest.json: each file of a list, with its purpose, size and hash."""

import json
from pathlib import Path
from typing import Any

from liftline.pipelines.core.files import sha256, write_text
from liftline.pipelines.store.access import fetch
from liftline.pipelines.store.damage import reading_stored

MANIFEST_VERSION = 1


def read_manifest(folder: Path) -> dict[str, Any]:
    with reading_stored(path := folder / "manifest.json", f"delete {folder}"):
        return dict(json.loads(path.read_bytes()))


def changed_files(folder: Path) -> list[str]:
    """Those that are no longer as the manifest describes them, or that it does not know."""
    listed = {file["path"]: file["sha256"] for file in read_manifest(folder)["files"]}
    present = {path.relative_to(folder).as_posix() for path in folder.glob("crm/**/*.csv")}
    return sorted(
        path
        for path in present.union(listed)
        if not (folder / path).is_file() or sha256(fetch(folder / path)) != listed.get(path)
    )


def write_manifest(folder: Path, contents: dict[str, Any]) -> None:
    """Adds the size and hash of each of its `files`."""
    files = [
        file | {"bytes": (folder / file["path"]).stat().st_size, "sha256": sha256(folder / file["path"])}
        for file in contents["files"]
    ]
    manifest = {"format_version": MANIFEST_VERSION} | contents | {"files": files}
    write_text(folder / "manifest.json", json.dumps(manifest, indent=2) + "\n")
