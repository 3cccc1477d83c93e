"""What run.json says of the experiment that a held run proposes."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from liftline.models.core.estimate import Interval

# An experiment that takes more lists than this, each as large as the limits allow, is not affordable.
MOST_LISTS = 26

WhyNoProposal = Literal["cannot_pay", "out_of_reach", "outcomes_pending", "no_room"]


class OpenExperiments(BaseModel, frozen=True):
    """Earlier ones, whose outcomes are not in the data yet."""

    rows: int = 0
    """A proposal is that much smaller."""
    would_overlap: bool = False
    """Whether a new one would reach their people while that could still spoil them."""


class Proposal(BaseModel, frozen=True):
    """The evaluate step sizes it, and publish draws it. Gains are in profit with policy.value, else in outcomes."""

    needed: int
    """How many contacts settle it, in one list or several."""
    most_targets: int
    """How many of them the campaign's limits leave to this list."""
    gain_sought: float
    """Per person contacted. If it is true, so many show it four times in five."""
    is_a_search: bool = False
    """Whether it is sized to find a group with that gain, and not yet to prove a list."""
    gain_per_target: Interval
    targets: int = 0
    targets_by_arm: dict[str, int] = {}
    lists_needed: int = 1
    spend: float | None = None
    expected_gain: Interval | None = None
    worst_loss: float | None = None
    """At the low end of `expected_gain`."""
    valid_until: datetime | None = None
    """Until when it can be approved. None if it cannot, as in a draft or a backfill."""
    sha256: str | None = None
    """Of proposal.parquet."""

    def changed(self, **fields: object) -> Proposal:
        return self.model_copy(update=fields)
