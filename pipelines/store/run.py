"""One run: its folder, the campaign's settings when it began, and its record."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.publish import upgrade_stored
from liftline.pipelines.core.files import keep_private, replacing, write_text
from liftline.pipelines.store.access import address_of, fetch
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.store.folder import RunFolder, run_lock
from liftline.pipelines.store.record import RunRecord, read_record


@dataclass
class Run:
    dir: Path
    home: Path
    """The campaign file's folder."""
    campaign: Campaign
    record: RunRecord
    _step: tuple[str, float] | None = None
    address: str = field(init=False)
    """A path or URL, by which another process opens it again."""

    def __post_init__(self) -> None:
        self.address = address_of(self.dir)

    @classmethod
    def open(cls, folder: Path, home: Path | None = None) -> Run:
        """`home` may be left out where out/ lies beside the campaign file."""
        return cls(folder, home or folder.parents[3], read_settings(folder), read_record(folder))

    def create_folder(self) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        keep_private(self.out)
        with run_lock(self.dir), replacing(self.dir) as folder:
            # Later steps read this copy, so editing the campaign file cannot change a run halfway.
            write_text(folder / "campaign.json", self.campaign.model_dump_json(indent=2))
            write_text(folder / "run.json", self.record.to_json())

    def fetch(self, step: str) -> None:
        """The files that the step may read."""
        unread = ("warehouse/*", "data_docs/*", *(() if step == "build" else ("work/raw/events.parquet",)))
        fetch(self.dir, without=unread)

    def start_clock(self, step: str) -> None:
        self._step = step, time.perf_counter()

    def stop_clock(self) -> None:
        self._step = None

    def timed_record(self) -> RunRecord:
        """With the time that the current step has taken so far."""
        if not self._step:
            return self.record
        step, started = self._step
        return self.record.changed(seconds=self.record.seconds | {step: round(time.perf_counter() - started, 3)})

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.dir, self.home)

    @property
    def out(self) -> Path:
        return self.folder.out

    @property
    def work(self) -> Path:
        return self.folder.work


def read_settings(folder: Path) -> Campaign:
    with reading_stored(path := folder / "campaign.json", "run the campaign again"):
        stored = json.loads(path.read_bytes())
        return Campaign.model_validate(stored | {"publish": upgrade_stored(stored["publish"])})
