"""What the log of sends shows of each published list, as run.json holds it."""

from datetime import datetime

from pydantic import BaseModel

# Contacting a share of the controls hides about that share of the effect.
MAX_SHARE_OF_CONTROLS_CONTACTED = 0.1


class SentList(BaseModel):
    wave: str
    entry: str
    listed: int
    sent: int
    """Of the listed rows, before the window closed."""
    late: int = 0
    """The listed people whose first send came on a later day than the list's."""
    late_or_repeated: int
    """Sends to listed people, beyond one each by the end of the list's first day."""
    explored: int = 0
    held_out: int = 0
    held_out_contacted: int
    """By the list's own sends, or by any others in the log that belong to no list."""
    others: int = 0
    """The eligible people who were not chosen, and are the controls of the explored."""
    others_contacted: int
    first_send: datetime

    @property
    def share_sent(self) -> float:
        return self.sent / self.listed

    @property
    def is_contaminated(self) -> bool:
        """Whether its holdout no longer shows what would have happened without it."""
        return self.held_out_contacted > MAX_SHARE_OF_CONTROLS_CONTACTED * self.held_out > 0

    @property
    def exploration_is_contaminated(self) -> bool:
        return bool(self.explored) and self.others_contacted > MAX_SHARE_OF_CONTROLS_CONTACTED * self.others > 0


class UnsentList(BaseModel):
    wave: str
    entry: str
    as_of: datetime
    listed: int
    sends: int
    """The logged rows that belong to it, of which too few match to call it sent."""
    last_logged: datetime
    """The time of the newest row in the whole log."""
    log_is_silent: bool
    """Whether that is before the list."""
    had_no_effect: bool
    """Whether its people's outcomes rule out that it was sent. They are looked at only under a frequency cap."""
