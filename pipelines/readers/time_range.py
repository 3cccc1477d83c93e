"""The span of time whose rows a run needs from a dated source."""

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

    def holds(self, since: datetime | None = None) -> str:
        """SQL, on typed rows."""
        before_end = f" and {self.field} < {timestamp(self.until)}" if self.until else ""
        return f"({self.field} >= {timestamp(since or self.since)}{before_end})"
