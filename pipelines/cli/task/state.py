"""What a task has asked for, and what it is owed however the action ends."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from liftline.dags.protocol import Request
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import fetch


@dataclass
class Task:
    request: Request
    tell_address: Callable[[str], None]
    """Of the run, for the tasks that follow."""
    report_folder: Path | None = None
    report: str | None = None

    @property
    def file(self) -> Path:
        return Path(self.request.file)

    def read_report(self) -> None:
        if self.report_folder and (page := self.report_folder / "report.html").exists():
            self.report = fetch(page).read_text(encoding="utf-8")


def required(address: str | None, first_task: str) -> str:
    if not address:
        raise InputError(f"The task before this one left no run. Clear '{first_task}' with the tasks after it.")
    return address
