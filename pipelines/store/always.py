"""always.parquet: the people of sources.always as a run read them, in its work folder and beside its list's ledger."""

import shutil
from pathlib import Path

from liftline.pipelines.store.folder import RunFolder

ALWAYS = "always.parquet"
REASON = "always"
# In a list's ledger and in the experiment. No draw has this number.
STRATUM = -1


def always_file(folder: RunFolder) -> Path:
    return folder.work / ALWAYS


def keep_with_entry(folder: RunFolder, entry: Path) -> None:
    """The entry's own rows lack those who were opted out or capped. A rollback's entry needs no second copy."""
    if always_file(folder).exists():
        shutil.copyfile(always_file(folder), entry / ALWAYS)
