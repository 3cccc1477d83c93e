"""Whether an experiment can be narrowed to a group whose members were recorded after the send."""

from dataclasses import replace

import numpy as np

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.metrics.effects import average_effects

# This many times its 95% margin makes a range of 99%.
MARGINS = 1.31
# The factor by which narrowing may bend an effect unnoticed.
TOLERATED_DISTORTION = 1.25


def may_be_changed_by_arm(trial: Trial, is_member: np.ndarray) -> bool:
    """Whether the arms hold different shares of members, or membership could be a record of the outcome.

    A running total is tied to the outcome, but so is a country where people buy more. They differ in that an arm
    which changes the outcome also changes the total. Where the rows are too few to see that, the tie counts.
    """
    if is_member.all() or not is_member.any():
        return False
    shifts = average_effects(replace(trial, outcome=is_member.astype(float)))
    if not all(_allows(shift, 0) for shift in shifts.values()):
        return True
    members, outcomes = is_member[trial.arm == CONTROL], trial.outcome[trial.arm == CONTROL]
    if not (members.any() and np.ptp(outcomes)):
        return False
    # Choosing rows by their outcome scales an effect about as it scales the outcome's variance, or an amount's mean.
    inside, overall = (abs(each.var() if trial.is_binary else each.mean()) for each in (outcomes[members], outcomes))
    if overall / TOLERATED_DISTORTION < inside < overall * TOLERATED_DISTORTION:
        return False
    slope, effects = np.cov(members, outcomes)[0, 1] / np.var(outcomes, ddof=1), average_effects(trial)
    return all(_allows(shift, slope * effects[arm].estimate) for arm, shift in shifts.items())


def _allows(found: Interval, value: float) -> bool:
    return abs(found.estimate - value) <= MARGINS * (found.high - found.estimate)
