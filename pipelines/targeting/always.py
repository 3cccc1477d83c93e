"""Which message the people of sources.always get, and what they leave of the limits."""

from dataclasses import replace
from functools import partial

import numpy as np

from liftline.models.targeting.options import BUDGET, CAPS, TARGETS, Options
from liftline.models.targeting.policy import Policy
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError
from liftline.pipelines.targeting.policy import ListTerms


def choose_messages(terms: ListTerms, options: Options, ties: np.ndarray) -> np.ndarray:
    """For each unit, sources.always.arm, or else its best message that has room, even if that is expected to lose."""
    messages = terms.arms[terms.policy.first_message :]
    if terms.always_arm:
        keys = list(map(column_key, messages))
        if column_key(terms.always_arm) not in keys:
            offer = choices(terms.always_arm, messages)
            raise InputError(f"sources.always.arm is '{terms.always_arm}', which this list cannot send. {offer}")
        return np.full(len(options.rows), keys.index(column_key(terms.always_arm)))
    net, room = options.net.copy(), terms.policy.limits[CAPS].copy()
    if terms.arm_for_everyone is not None:
        # The model's ranking of the messages is unproven.
        net[:, terms.arm_for_everyone] = np.inf
    # A new message that the model may not choose goes only to people drawn at random.
    net[:, terms.tests(0).unplanned] = -np.inf
    chosen = np.zeros(len(net), int)
    for unit in np.lexsort((ties, -options.net.max(axis=1))):
        chosen[unit] = np.argmax(np.where(room >= options.rows[unit], net[unit], -np.inf))
        room[chosen[unit]] -= options.rows[unit]
    return chosen


def with_limits_left(terms: ListTerms, usage: np.ndarray) -> ListTerms:
    """For the draw among everybody else."""
    policy = terms.policy
    left = policy.limits - usage
    left[BUDGET] -= usage[BUDGET] * _reserve_per_unit_spent(policy)
    if left[BUDGET] <= 0 or left[TARGETS] < 1 or (left[CAPS] < 0).any():
        raise InputError(_no_room(terms, usage, left))
    return replace(terms, policy=replace(policy, limits=left), tests=partial(terms.tests, limits=left))


def _reserve_per_unit_spent(policy: Policy) -> float:
    """Their redemptions and orders are as much a matter of chance as anybody's."""
    budget = policy.limits[BUDGET]
    return float(budget / policy.plannable[BUDGET] - 1) if np.isfinite(budget) else 0


def _no_room(terms: ListTerms, usage: np.ndarray, left: np.ndarray) -> str:
    if left[BUDGET] <= 0:
        problem = f"would cost {usage[BUDGET]:,.2f}, which leaves nothing of policy.budget"
    elif left[TARGETS] < 1:
        problem = "leave nothing of policy.max_targets"
    else:
        message = terms.arms[terms.policy.first_message + int(np.argmin(left[CAPS]))]
        problem = f"exceed policy.max_per_arm for '{message}'"
    return (
        f"The {usage[TARGETS]:,.0f} contacts of sources.always {problem}. Raise that limit, shorten the source, or "
        "name another 'arm' for it."
    )
