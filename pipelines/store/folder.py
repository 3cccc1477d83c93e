"""A run's folder: what lies where."""

import json
import secrets
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.files import remove, remove_partial, write_text
from liftline.pipelines.store.access import lock
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.store.places import folder_named, home_of

# What a run delivers, where it applies.
LIST_FILES = (
    "targets.csv",
    "targets.parquet",
    "do_not_contact.csv",
    "removals.csv",
    "segments.parquet",
    "crm",
    "manifest.json",
)
ASSIGNMENTS = "assignments.parquet"
# The draw of a held run's experiment, which is no list until it is approved.
PROPOSAL = "proposal.parquet"
FEATURES, EVIDENCE, EXCLUDED = "features.parquet", "evidence.parquet", "excluded.parquet"
# What a list was drawn from. It goes wherever the list does, until its run is pruned.
DRAWN_FROM = ("scores.parquet", FEATURES, EVIDENCE)
# In work/: the people's columns that policy.audience names.
AUDIENCE_COLUMNS = "audience_columns.parquet"
# In a partition of the audience: those who do not meet policy.audience.
OUTSIDE = "outside.parquet"

PartitionKind = Literal["experiment", "audience"]


@dataclass(frozen=True)
class RunFolder:
    """out/<name>/runs/<run id>/."""

    dir: Path
    home: Path
    """The campaign file's folder, which its paths are relative to."""
    partition: Path = Path()
    """The folder under work/ that has one task's share of the rows."""

    @property
    def out(self) -> Path:
        """out/<name>/, which all the campaign's runs share."""
        return self.dir.parents[1]

    @property
    def work(self) -> Path:
        """Files that only pass between steps."""
        return self.dir / "work" / self.partition

    @property
    def training(self) -> Path:
        """The features of a partition, or else of the rows that the driver trains on."""
        return self.work / "training.parquet"

    def partitions(self, kind: PartitionKind) -> list[RunFolder]:
        """Those that have rows. Each is this folder, with only that partition's rows in its working files."""
        return [replace(self, partition=Path(kind, str(number))) for number in self.details("partitions")[kind]]

    def remove_list(self, keep_proposal: bool = False) -> None:
        for name in (*LIST_FILES, ASSIGNMENTS, *(() if keep_proposal else (PROPOSAL,))):
            remove(self.dir / name)

    def remove_partial(self) -> None:
        """What killed steps left. Call with the run's lock held."""
        work = self.dir / "work"
        for folder in (self.dir, self.dir / "details", self.dir / "data_docs", work, *work.glob("*/[0-9]*/")):
            remove_partial(folder)

    def write_details(self, name: str, details: Any) -> None:
        write_text(self.dir / "details" / f"{name}.json", json.dumps(details, indent=1))

    def details(self, name: str) -> Any:
        return read_details(self.dir, name)


def read_details(folder: Path, name: str) -> Any:
    """What a step found beyond run.json, or None if the run did not get that far."""
    path = folder / "details" / f"{name}.json"
    with reading_stored(path, "run the campaign again"):
        return json.loads(path.read_bytes()) if path.exists() else None


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


def run_lock(folder: Path, wait: bool = True) -> AbstractContextManager[object]:
    """Held while a run's folder changes. It is freed if the process is killed."""
    return lock(folder.parents[1] / ".locks" / folder.name, wait)


def campaign_folder(campaign_file: Path, campaign: Campaign, previous_run: str | None = None) -> Path:
    return folder_named(home_of(campaign_file), campaign.out, campaign.name, previous_run)
