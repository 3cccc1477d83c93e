"""What a list was drawn from, as it is kept in its folder."""

from pathlib import Path

import pandas as pd

from liftline.models.core.ids import is_among
from liftline.pipelines.core.frames import load_frame
from liftline.pipelines.store.folder import EXCLUDED, FEATURES
from liftline.pipelines.store.record import RunRecord, read_record


def as_drawn(out: Path, record: RunRecord) -> RunRecord:
    """The record of the run that drew the list. A rollback's own has today's limits, and lacks those barred since."""
    if not record.restored_run:
        return record
    versions = [path for path in out.glob("lists/[!.]*/run.json") if path.parent.stem == record.restored_run]
    return read_record(max(versions, key=lambda path: path.stat().st_mtime_ns).parent) if versions else record


def read_screened(folder: Path) -> pd.DataFrame:
    """person_id, unit and `eligible`, in the order of the scores."""
    people = load_frame(folder / FEATURES, ["person_id", "unit"])
    excluded = load_frame(folder / EXCLUDED, ["person_id"])
    return people.assign(eligible=~is_among(people["person_id"], excluded["person_id"]))
