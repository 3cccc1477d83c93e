"""Which anomalies make a list wait: those that the live list did not have.

The normal is what the live list's run saw. Only publishing changes it, so running again approves nothing.
"""

from collections.abc import Iterable
from typing import Any

from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.anomalies import Anomaly, not_approved, to_remember
from liftline.pipelines.store.folder import read_details
from liftline.pipelines.store.history import is_backfill, live_record
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.store.run import Run


def doubted(run: Run, anomalies: Iterable[Anomaly]) -> StepResult:
    found, live = list(anomalies), live_record(run.out)
    approved = live.anomalies if live else []
    return StepResult(
        anomalies=to_remember(found, approved),
        doubts=list(dict.fromkeys(anomaly.message for anomaly in not_approved(found, approved))),
    )


def last_published(run: Run) -> RunRecord | None:
    """The live list's record, unless this run looks further back."""
    live = live_record(run.out)
    return None if is_backfill(run.record, live) else live


def last_details(run: Run, name: str) -> Any:
    """Empty where there is nothing to compare with, as for a list of an earlier release."""
    return (last_published(run) and read_details(run.out / "latest", name)) or {}
