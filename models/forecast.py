"""What one contact of a list can be expected to bring, as measured on an experiment's rows."""

from dataclasses import dataclass

import numpy as np

from liftline.models.estimate import Interval
from liftline.models.gate import Rehearsal
from liftline.models.policy import NO_CONTACT


@dataclass(frozen=True)
class PerContact:
    outcomes: Interval
    """Good ones added, or bad ones avoided."""
    gain: Interval


def per_contact(rehearsal: Rehearsal, chosen: np.ndarray) -> PerContact:
    contacted = float(np.mean(chosen != NO_CONTACT)) or 1
    return PerContact(*(rehearsal.evidence(chosen, 1 / contacted, in_outcomes).gain for in_outcomes in (True, False)))


def at_random(rehearsal: Rehearsal, instead_of: np.ndarray) -> np.ndarray:
    """A random message for each row, as exploration gives. Where control is a message, it is one of the others."""
    in_use = rehearsal.policy.limits[2:] > 0
    order = np.random.default_rng(0).random((len(instead_of), len(in_use))) + 2 * in_use
    if rehearsal.policy.control_is_message:
        order[np.arange(len(order)), instead_of] -= 1
    return order.argmax(axis=1)
