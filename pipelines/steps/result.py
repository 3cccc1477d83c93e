"""What a step returns. The runner copies it into the record, which no step writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from liftline.pipelines.errors import LiftlineError
from liftline.pipelines.store.anomalies import Anomaly
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.store.run import Run


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """Each step has a subclass, whose fields replace those of the same name in run.json.

    These four are added to what earlier steps found.
    """

    counts: Counts = field(default_factory=Counts)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Why the list looks wrong, each with the way on. With any, it waits for a person."""
    anomalies: list[Anomaly] = field(default_factory=list)

    def added_to(self, record: RunRecord) -> RunRecord:
        added = {
            "counts": record.counts | self.counts,
            "notes": list(dict.fromkeys(record.notes + self.notes)),
            "doubts": record.doubts + self.doubts,
            "anomalies": list(dict.fromkeys(record.anomalies + self.anomalies)),
        }
        return record.changed(**vars(self) | added)


def with_result(run: Run, result: StepResult) -> Run:
    """A copy, for the rest of a step that builds on what it has just found."""
    return replace(run, record=result.added_to(run.record))


@contextmanager
def reporting() -> Iterator[list[StepResult]]:
    """A list for a step's results. Those in it when the step refuses still reach the record, and so the report."""
    found: list[StepResult] = []
    try:
        yield found
    except LiftlineError as error:
        error.found = found
        raise
