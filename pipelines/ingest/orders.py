"""The orders that costs are paid on, as the raw table `orders`."""

from datetime import UTC, datetime

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.orders import available_measures, has_orders
from liftline.pipelines.config.policy import ORDER_MEASURES, order_measures
from liftline.pipelines.config.sources import OrderColumns
from liftline.pipelines.core.database import Connection, first_row
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource
from liftline.pipelines.store.record import RunRecord

MONEY = {measure: key for measure, key in ORDER_MEASURES.items() if key}
NO_ORDERS = f"""
    select null::bigint as source_row, null::integer as person_key, null::timestamp as ordered_at, 0 as orders,
        {", ".join(f"0::double as {measure}" for measure in MONEY)}
    from people limit 0"""


def order_fields(name: str, source: OrderColumns) -> dict[str, Field]:
    """For the columns that the source names."""
    return {
        measure: Field(column, f"sources.{name}.{key}", casts.money, "double")
        for measure, key in MONEY.items()
        if (column := getattr(source, key))
    }


def measures_to_read(campaign: Campaign, live: RunRecord | None) -> list[str]:
    """All that the sources can give, if today's costs or those of an earlier wave depend on orders."""
    earlier = [live.policy.costs, *(account.terms.costs for account in live.books if account.terms)] if live else []
    if order_measures(cost for costs in (campaign.policy.costs, *earlier) for cost in costs.values()):
        return available_measures(campaign.sources, campaign.outcome) if has_orders(campaign.outcome) else []
    return []


def orders_query(campaign: Campaign, logs: list[OpenSource], assignments: OpenSource, cutoff: datetime) -> str:
    """A row per outcome event, or per logged outcome. The view `people` must exist."""
    if campaign.outcome.is_logged:
        return _beside_the_arm(assignments)
    return " union all ".join(_among_events(log, bool(campaign.outcome.weights), cutoff) for log in logs)


def first_outcome_event(con: Connection) -> datetime | None:
    (first,) = first_row(con, "select min(event_at) from events join outcome_events using (event_type)")
    return first.replace(tzinfo=UTC) if first else None


def _among_events(log: OpenSource, is_weighted: bool, cutoff: datetime) -> str:
    """In a weighted outcome, the orders are the events whose values are added up, and refunds those taken off."""
    sign = f"case when weight < 0 or ({_is_negative(log, 'event_value')}) then -1 else 1 end"
    return f"""
        select null::bigint as source_row, person_key, event_at as ordered_at, {_measures(log, sign, "true")}
        from {log.table} join outcome_events using (event_type) join people using (person_id)
        where event_at < {timestamp(cutoff)} {"and measure = 'sum' and weight <> 0" if is_weighted else ""}"""


def _beside_the_arm(log: OpenSource) -> str:
    """A row has one order if it has an outcome or an amount."""
    has_order = " or ".join(f"{column} <> 0" for column in ("outcome", *MONEY) if column in log.fields)
    sign = f"case when {_is_negative(log, 'outcome')} then -1 else 1 end"
    return f"""
        select source_row, person_key, null::timestamp as ordered_at, {_measures(log, sign, has_order)}
        from {log.table} join people using (person_id)"""


def _is_negative(log: OpenSource, value: str) -> str:
    """SQL for whether a row is a refund. An order's margin can be negative too, but then it has a discount."""
    if amount := next((column for column in ("order_amount", "order_paid") if column in log.fields), None):
        return f"{amount} < 0"
    return f"{value} < 0" + (" and coalesce(order_discount, 0) = 0" if "order_discount" in log.fields else "")


def _measures(log: OpenSource, sign: str, has_order: str) -> str:
    """Exports write a discount with either sign. A refund takes back its amount, but not the cost of the order."""
    money = [
        f"coalesce({sign} * abs({measure}), 0) as {measure}" if measure in log.fields else f"0::double as {measure}"
        for measure in MONEY
    ]
    return ", ".join([f"case when {sign} > 0 and ({has_order}) then 1 else 0 end as orders", *money])
