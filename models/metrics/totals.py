"""Adds up the results of several waves. Free of numerical libraries, so that reading the accounts is quick."""

import math
from collections.abc import Sequence

from liftline.models.core.estimate import Interval


def total_of_draws(fresh: Sequence[Interval], shared: Sequence[Interval] = ()) -> Interval | None:
    """The sum of estimates with symmetric ranges, or None if there are none.

    A wave that is `fresh` was randomised anew, so its error has a mean of 0 whatever happened before. The errors are
    then uncorrelated and their variances add, although the waves share people and each list was chosen from earlier
    results. Waves with a `shared` draw, as under a standing holdout, may all err the same way, so their margins add.
    """
    if not (fresh or shared):
        return None
    estimate = math.fsum(each.estimate for each in (*fresh, *shared))
    margin = math.hypot(*map(_margin, fresh), sum(map(_margin, shared)))
    return Interval(estimate, estimate - margin, estimate + margin)


def _margin(found: Interval) -> float:
    return (found.high - found.low) / 2
