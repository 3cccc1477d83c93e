"""Whether an experiment can be narrowed to a group whose members were recorded after the send."""

from dataclasses import replace

import numpy as np

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import Trial
from liftline.models.metrics.effects import average_effects

# About one group in a hundred that the arm never touched differs by this many times its 95% margin.
MARGINS = 1.3
# A running total is tied to the outcome as closely as this, or more.
CLOSE_TIE = 0.2


def may_be_changed_by_arm(trial: Trial, is_member: np.ndarray) -> bool:
    """Whether the arms hold different shares of members, or membership looks like a record of the outcome.

    The second matters where a message helps some and harms others, since it then moves people both ways.
    """
    if is_member.all() or not is_member.any():
        return False
    shifts = average_effects(replace(trial, outcome=is_member.astype(float)))
    if any(map(_is_clear, shifts.values())):
        return True
    control = trial.arm == 0
    members, outcomes = is_member[control], trial.outcome[control]
    return bool(
        np.ptp(outcomes) and members.any() != members.all() and abs(np.corrcoef(members, outcomes)[0, 1]) > CLOSE_TIE
    )


def _is_clear(shift: Interval) -> bool:
    return abs(shift.estimate) > MARGINS * (shift.high - shift.estimate)
