"""What run.json says of each of policy.new_messages."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

TestStatus = Literal["testing", "waiting", "complete", "ended early", "paused"]
# A CRM, or households that do not divide evenly, may leave a test a few people short.
NEARLY_ALL = 0.95


class MessageTest(BaseModel, frozen=True):
    """The validate step counts its progress, evaluate sizes it, and publish adds this list's part."""

    status: TestStatus = "testing"
    """`testing` if this list has rows for it, and `waiting` if enough were sent but some windows are open."""
    needed: int = 0
    """How many people settle it."""
    effect_sought: float = 0
    """The average effect that so many people would show, four times in five."""
    measured: int = 0
    """People who got it in an earlier wave, and whose window has closed."""
    waiting: int = 0
    """Those whose window is still open."""
    people_per_contact: float = 1
    cost_per_contact: float = 0
    """A cautious figure, until the message has enough outcomes to be judged."""
    contacts: int = 0
    """The rows of this list with the reason `test`."""
    spend: float = 0
    lists_to_go: int = 0
    """After this one."""
    settled_by: datetime | None = None
    """When its last window should close."""

    @property
    def still_needed(self) -> int:
        return people_short(self.needed, self.measured + self.waiting)

    def changed(self, **fields: object) -> MessageTest:
        return self.model_copy(update=fields)


def people_short(needed: int, reached: int) -> int:
    return 0 if reached >= NEARLY_ALL * needed else needed - reached
