"""What sending a list should bring."""

from dataclasses import astuple
from typing import Any

import numpy as np

from liftline.models.core.estimate import Interval
from liftline.models.evaluation.forecast import ByShare


def expected_total(evaluation: dict[str, Any], people: dict[str, int], measure: str) -> Interval | None:
    """`people` counts the eligible by their `reason`. Ranges are added end to end, which errs on the wide side.

    Tests of new messages are left out, since what they bring is what they are to find out.
    """
    if not evaluation.get("per_contact"):
        return None
    per_contact = {reason: Interval(**measures[measure]) for reason, measures in evaluation["per_contact"].items()}
    if evaluation["by_share"]:
        by_share = ByShare(**evaluation["by_share"])
        per_contact["model"] = by_share.per_contact(measure, per_contact["model"], share_picked(people))
    contacts = [people.get(reason, 0) for reason in per_contact]
    return Interval(*np.dot(contacts, list(map(astuple, per_contact.values()))).tolist())


def share_picked(people: dict[str, int]) -> float:
    """By the model, of all the eligible. Exploring took some of its choices, as it did of everybody."""
    unexplored = sum(count for reason, count in people.items() if reason not in ("explore", "test", "always"))
    return (people.get("model", 0) + people.get("holdout", 0)) / max(unexplored, 1)


def within_pool(people: dict[str, int], pool: int | None) -> dict[str, int]:
    """As if the model had picked from the record's `forecast_pool`, where it has one, and not from the eligible."""
    if pool is None:
        return people
    return people | {"not targeted": max(pool - people.get("model", 0) - people.get("holdout", 0), 0)}
