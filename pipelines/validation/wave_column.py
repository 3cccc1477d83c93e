"""Finds a `wave` column that the message itself changed, such as a count of visits.

Arms are compared within a wave. Within such a column, that compares unlike people, and can reverse the effect's sign.
Real waves with different splits look the same in the data, so only a person can tell, and the list waits for one.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from liftline.expectations.wave_statistics import Design, as_trial, randomised_units
from liftline.models.core.parts import Parts
from liftline.models.diagnostics.balance import FALSE_ALARM_RATE, Moments, balance_of, balance_sums
from liftline.pipelines.core.wave_names import plainly_names_a_wave

# Two or three numbered waves with different splits are an ordinary ramp-up.
MIN_WAVES = 4
# Numbers that start here are years, dates or ids, and no count.
LEAST_YEAR = 1900


def doubt_wave_column(column: str | None, parts: Parts[pd.DataFrame], design: Design) -> list[str]:
    if not column or plainly_names_a_wave(column):
        return []
    own = parts.map(lambda rows: rows[rows["list_number"] == 0])
    labels = pd.Index(sorted(set().union(*own.collect(lambda rows: set(rows["wave"].unique())))))
    numbers = pd.Series(pd.to_numeric(labels, errors="coerce"), labels)
    if len(numbers) < MIN_WAVES or numbers.isna().any() or numbers.min() >= LEAST_YEAR:
        return []
    sums = own.sum(partial(_sums, numbers.to_dict(), design))
    if balance_of(sums, 1).feature_p[0] >= FALSE_ALARM_RATE:
        return []
    return [
        f"The wave column '{column}' holds numbers that differ between the arms, as a count does if the message "
        "changes it. Comparing arms within it would then give a wrong effect, even in sign. If it was recorded after "
        "the send, remove 'wave' and list the column in features.exclude. If these are sends that had different "
        "splits, log each person's 'probability', or name the column wave or batch."
    ]


def _sums(numbers: Mapping[str, float], design: Design, rows: pd.DataFrame) -> dict[int, Moments]:
    """The test of balance, with all waves as one and their number as the feature."""
    units = randomised_units(rows, design)
    # Unless a logged probability says that it was planned, a wave of one arm is the clearest sign of all.
    units = units[units["probability"] < 1] if design.probabilities_logged else units
    number_of = rows.groupby("wave_number")["wave"].first().map(numbers)
    feature = units["wave_number"].map(number_of).to_numpy(np.float32)[:, None]
    trial, cells = as_trial(units.assign(wave_number=0, drawn_in_wave=0), design, None)
    return balance_sums(trial, feature, cells)
