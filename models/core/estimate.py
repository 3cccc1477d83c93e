"""A figure with its uncertainty. Free of numerical libraries, so that reading a run's record is quick."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class SegmentEvidence:
    """Why a segment's label is given."""

    least_predicted: float
    """The smallest predicted effect, in size, at which held-out rows bore the label out."""
    measured: Interval
    """The gain from their best message, among the held-out rows that would have the label."""
