"""The measures of the orders that today's costs depend on."""

from functools import partial

import numpy as np
import pandas as pd

from liftline.models.core.parts import Parts
from liftline.pipelines.config.policy import BEYOND_CAP, ORDER_MEASURES, Cost, Policy, order_measures
from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError


def with_excess_over_cap(rows: pd.DataFrame) -> pd.DataFrame:
    """A redemption is also paid on what outcome.cap cuts off, so that is predicted and priced as orders are."""
    return rows.assign(**{BEYOND_CAP: rows["uncapped_outcome"] - rows["outcome"]})


def refuse_unseen_discounts(rows: Parts[pd.DataFrame], policy: Policy, messages: list[str]) -> None:
    """A message whose logged discount has never shown would look free, and overspend."""
    logged = [arm for arm in messages if policy.costs.get(arm, Cost()).discount == "logged"]
    seen = rows.sum(lambda part: part["arm"][part["order_discount"] != 0].value_counts().to_dict()) if logged else {}
    if unseen := [arm for arm in logged if not seen.get(arm)]:
        raise InputError(
            f"The discount of {listing(unseen)} is 'logged', but no order in its closed windows has one. Check the "
            "'discount' column. For a message that is new, give the discount as a share or as 'per_order'."
        )


def order_sizes(rows: Parts[pd.DataFrame], policy: Policy, read: list[str], has_cap: bool) -> dict[str, float]:
    """Each measure's mean square over its mean. `read` names those that the sources gave."""
    measures = [measure for measure in order_measures(policy.costs.values()) if measure in read]
    if has_cap and any(cost.redemption for cost in policy.costs.values()):
        measures.append(BEYOND_CAP)
    if not measures:
        return {}
    sums = rows.sum(partial(_sums, measures))
    for measure, (_, size) in sums.items():
        if not size and measure != BEYOND_CAP:
            what = (
                f"the column that '{key}' names is blank or 0" if (key := ORDER_MEASURES[measure]) else "none is found"
            )
            raise InputError(
                f"policy.costs depend on orders, but in every closed window {what}, so those costs would count as "
                "nothing. Correct the source, or the costs."
            )
    return {measure: float(squares / size) for measure, (squares, size) in sums.items() if size}


def _sums(measures: list[str], rows: pd.DataFrame) -> dict[str, np.ndarray]:
    return {measure: np.array([(rows[measure] ** 2).sum(), rows[measure].abs().sum()]) for measure in measures}
