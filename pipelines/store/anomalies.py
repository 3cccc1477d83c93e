"""What looked wrong in a run, in a form that the next run can recognise once a person has approved it."""

from datetime import datetime, timedelta

from pydantic import BaseModel

# The ends of a gap are estimates, and move a little as the log grows.
LEEWAY = timedelta(days=1)
MAX_GROWTH = 1.5


class Anomaly(BaseModel, frozen=True):
    kind: str
    subject: str
    """The column, event type or source."""
    message: str
    """The cause, the figures and the way on."""
    start: datetime | None = None
    end: datetime | None = None
    """By the campaign's clock. With a start and no end, it is still going on."""
    size: float = 0

    def covers(self, other: Anomaly) -> bool:
        """Whether approving this one approves the other too."""
        starts_within = not (self.start and other.start) or other.start >= self.start - LEEWAY
        ends_within = not self.end or bool(other.end and other.end <= self.end + LEEWAY)
        is_alike = (self.kind, self.subject) == (other.kind, other.subject)
        return is_alike and starts_within and ends_within and other.size <= MAX_GROWTH * self.size


def not_approved(found: list[Anomaly], approved: list[Anomaly]) -> list[Anomaly]:
    return [anomaly for anomaly in found if not any(each.covers(anomaly) for each in approved)]


def to_remember(found: list[Anomaly], approved: list[Anomaly]) -> list[Anomaly]:
    """Past days stay approved for good. Anything else does for as long as every run finds it."""
    past = [anomaly for anomaly in approved if anomaly.end]
    return list(dict.fromkeys([*past, *not_approved(found, past)]))
