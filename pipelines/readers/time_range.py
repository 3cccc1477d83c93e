"""The span of time that a run needs from a dated source. Files and servers give the same rows for it."""

from dataclasses import dataclass
from datetime import datetime

from liftline.pipelines.core.times import timestamp


@dataclass(frozen=True)
class TimeRange:
    field: str
    since: datetime
    until: datetime | None
    reaches: datetime
    """A source with no row from then on is read whole, so that one which is stale or empty is known for what it is."""

    @property
    def holds(self) -> str:
        """SQL, on typed rows. A row with no time is not in it."""
        before_end = f" and {self.field} < {timestamp(self.until)}" if self.until else ""
        return f"({self.field} >= {timestamp(self.since)}{before_end})"
