"""What a list was drawn from, as it is kept in its folder."""

from pathlib import Path

import pandas as pd

from liftline.models.core.ids import places_in
from liftline.pipelines.core.frames import load_frame
from liftline.pipelines.store.folder import ASSIGNMENTS, EXCLUDED, FEATURES
from liftline.pipelines.store.ledger import assignments_of
from liftline.pipelines.store.record import RunRecord, read_record


def as_drawn(out: Path, record: RunRecord) -> RunRecord:
    """The record of the run that drew the list. A rollback's own has today's limits, and lacks those barred since."""
    if not record.restored_run:
        return record
    versions = [path for path in out.glob("lists/[!.]*/run.json") if path.parent.stem == record.restored_run]
    return read_record(max(versions, key=lambda path: path.stat().st_mtime_ns).parent) if versions else record


def read_drawn(out: Path, folder: Path, record: RunRecord) -> pd.DataFrame | None:
    """The `reason`, `arm` and `cost` of all who took part, and whether each `is_listed`. None if there is no list."""
    path = assignments_of(out, record.ledger_entry) if record.ledger_entry else folder / ASSIGNMENTS
    if not path.exists():
        return None
    rows = load_frame(path, ["reason", "arm", "cost", "rank"])
    return rows.assign(is_listed=rows["rank"].notna())


def read_screened(folder: Path) -> pd.DataFrame:
    """As the publish step screened them, in the order of the scores."""
    people = load_frame(folder / FEATURES, ["person_id", "unit"])
    excluded = load_frame(folder / EXCLUDED)
    own = excluded.reindex(places_in(people["person_id"], excluded["person_id"])).reset_index(drop=True)
    through_housemate = own["through_housemate"].fillna(False).astype(bool)
    return people.assign(
        exclusion=own["exclusion"], eligible=own["exclusion"].isna(), through_housemate=through_housemate
    )
