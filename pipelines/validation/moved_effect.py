"""An export that lacks some of its outcomes, such as one channel's orders, looks like an effect that has moved."""

from collections.abc import Sequence

import pandas as pd

from liftline.pipelines.validation.event_anomalies import StoredDays

LEAST_SHARE_OF_USUAL = 0.7
SPANS = range(3, 8)


def review_move(wave: str, stored: StoredDays, outcomes: Sequence[str]) -> list[str]:
    """For a move that this run found. A fall alone would not do: shops have slow weeks."""
    wanted = {name.lower() for name in outcomes}
    for name in sorted(wanted & stored.keys()):
        daily = pd.Series(stored[name]["events"], pd.to_datetime(stored[name]["day"])).asfreq("D", fill_value=0)
        usual = pd.concat([daily.shift(7 * weeks) for weeks in (1, 2, 3)], axis=1).median(axis=1)
        for days in reversed(SPANS):
            if (seen := daily.tail(days).sum()) < LEAST_SHARE_OF_USUAL * (expected := usual.tail(days).sum()):
                return [
                    f"The effect seems to have changed in wave '{wave}', but sources.events has only {seen:,.0f} "
                    f"'{name}' events in its last {days} whole days, where about {expected:,.0f} are usual. If the "
                    "export lacks some, such as a channel's, correct it and run again. Approve only if it is complete."
                ]
    return []
