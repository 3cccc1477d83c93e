"""The rules that tie costs on orders to the outcome and to the sources' columns."""

from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.config.policy import ORDER_MEASURES, Policy, order_measures
from liftline.pipelines.config.sources import OrderColumns, Sources
from liftline.pipelines.core.catalog import column_key


def available_measures(sources: Sources, outcome: Outcome) -> list[str]:
    """The measures of the orders that the sources can give."""
    holders = [source for source, _ in _order_sources(sources, outcome)]
    return [name for name, key in ORDER_MEASURES.items() if not key or any(getattr(each, key) for each in holders)]


def has_orders(outcome: Outcome) -> bool:
    """Whether the outcome says which events or rows are orders."""
    if outcome.weights:
        return any(part.measure == "sum" and part.weight > 0 for part in outcome.parts.values())
    return bool(outcome.events or outcome.column) and outcome.goal == "increase"


def check_order_costs(sources: Sources, outcome: Outcome, policy: Policy) -> None:
    if sources.assignments.names_order_columns and not outcome.is_logged:
        raise ValueError("'amount', 'paid' and 'discount' stand beside the outcome. Move them to sources.events.")
    is_amount = bool(outcome.column) or any(part.measure == "sum" for part in outcome.parts.values())
    if policy.outcome_net_of and not is_amount:
        raise ValueError("policy.outcome_net_of is for an outcome that is an amount of money. Remove it.")
    if order_measures(policy.costs.values()) and not has_orders(outcome):
        raise ValueError(
            "'per_order' and 'discount' need an outcome that is made of orders: events or a column to increase, and "
            "among weighted events, one with the measure 'sum'. Give the expected cost per contact."
        )
    if any(cost.discount for cost in policy.costs.values()):
        _check_discount_columns(sources, outcome, policy)
        if is_amount:
            _check_what_is_net(sources, outcome, policy)


def _order_sources(sources: Sources, outcome: Outcome) -> list[tuple[OrderColumns, str | None]]:
    """Each with the column that the outcome adds up."""
    if outcome.is_logged:
        return [(sources.assignments, outcome.column)]
    return [(source, source.value) for source in sources.events]


def _check_discount_columns(sources: Sources, outcome: Outcome, policy: Policy) -> None:
    name = ("table" if sources.table else "exposures") if outcome.is_logged else "events"
    available = available_measures(sources, outcome)
    for arm, cost in policy.costs.items():
        if cost.discount == "logged" and not cost.is_covered_by(available):
            raise ValueError(f"the discount of '{arm}' is 'logged'. Name its column in sources.{name}.discount.")
        if not cost.is_covered_by(available):
            raise ValueError(
                f"the discount of '{arm}' is a share of each order. Name the order's column in sources.{name}: "
                "'amount' if it is before the discount, or 'paid' if it is after."
            )


def _check_what_is_net(sources: Sources, outcome: Outcome, policy: Policy) -> None:
    if policy.outcome_net_of is None:
        raise ValueError(
            "say whether the outcome already has the discount taken off. If so, set 'policy.outcome_net_of: "
            "[discount]', and it is not taken from profit twice. If not, set 'policy.outcome_net_of: []'."
        )
    is_net = "discount" in policy.outcome_net_of
    key, meaning = ("amount", "before") if is_net else ("paid", "after")
    for source, summed in _order_sources(sources, outcome):
        if summed and column_key(getattr(source, key) or "") == column_key(summed):
            raise ValueError(
                f"'{summed}' is the outcome, and as '{key}' it is {meaning} the discount, but policy.outcome_net_of "
                "says otherwise. Correct one: 'amount' is before the discount, and 'paid' is after."
            )
