"""A `query` for an export of orders whose rows are line items, or that has refunds and cancellations."""

from liftline.pipelines.core.database import identifier, literal
from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.columns import MAX_CATEGORY_LEVELS, is_code, named
from liftline.pipelines.tools.init.draft import Settings, guess
from liftline.pipelines.tools.init.samples import Sample


def with_orders_query(sample: Sample, settings: Settings) -> Settings:
    """For events of one type. The query keeps the names of the id, time and value columns."""
    person, time, value = (named(settings.get(key)) for key in ("id", "time", "value"))
    if not person or time not in sample.times or str(named(settings.get("event"))) not in names.GOAL:
        return settings
    order = _order_column(sample, person, str(time))
    net = _net_amount(sample, order, value) if value else None
    flags = [f"case when {sign} then 1 else 0 end" for sign in _signs_of_a_void_order(sample, value)]
    conditions = [f"max({flag}) = 0" if order else f"{flag} = 0" for flag in flags]
    if net and (_refund_column(sample) or (sample.numbers[str(value)] < 0).any()):
        conditions.append(f"{net} > 0")
    if not order and not conditions:
        return settings

    event_id = None if order else named(settings.get("event_id"))
    columns = [
        f"min({identifier(column)}) as {identifier(column)}" if order else identifier(column)
        for column in filter(None, (person, time, event_id))
    ]
    columns += [f"{net} as {identifier(str(value))}"] if net else []
    lines = ["select", *(f"  {column}," for column in columns[:-1]), f"  {columns[-1]}", "from source"]
    if order:
        lines.append(f"group by {_of_source(order)}")
    if conditions:
        lines.append(("having " if order else "where ") + "\n  and ".join(conditions))
    reasons = ["one row for each order's line items"] if order else []
    reasons += ["an order that was cancelled or wholly refunded is left out"] if conditions else []
    kept = {key: setting for key, setting in settings.items() if key != "event_id" or event_id}
    return {"query": guess("\n".join(lines) + "\n", "; ".join(reasons))} | kept


def _order_column(sample: Sample, person: str, time: str) -> str | None:
    """It repeats on different rows, nearly always with the same person and time."""
    rows = sample.text.drop_duplicates()
    for column in sorted(sample.columns, key=lambda column: column not in names.GOAL):
        is_named = column in names.ID or names.ORDER_NAME.is_all_of(column)
        if column == person or not is_named or not is_code(sample, column):
            continue
        repeated = rows[rows[column].duplicated(keep=False)]
        if rows[column].notna().all() and len(repeated) > 0.01 * sample.share * len(rows):
            people, times = (repeated.groupby(column)[each].nunique() for each in (person, time))
            # A refund may be a later row of its order.
            is_one_order = column in names.GOAL or (times <= 1).mean() > 0.9
            if (people <= 1).mean() > 0.99 and is_one_order:
                return column
    return None


def _refund_column(sample: Sample) -> str | None:
    found = [column for column in names.REFUND.among(sample.numbers) if column not in sample.times]
    amounts = [column for column in found if column not in names.ID and not sample.is_binary(column)]
    return next(iter(names.AMOUNT.among(amounts) or amounts), None)


def _net_amount(sample: Sample, order: str | None, value: str) -> str:
    amount = _of_source(value)
    quantities = names.QUANTITY.among(sample.numbers)
    if quantities and value in names.UNIT_PRICE and value not in names.TOTAL:
        amount = f"{amount} * {_of_source(quantities[0])}"
    total = _over_order(sample, order, value, amount)
    if not (refund := _refund_column(sample)) or refund == value:
        return total
    return f"{total} - coalesce({_over_order(sample, order, refund, f'abs({_of_source(refund)})')}, 0)"


def _of_source(column: str) -> str:
    """The result has columns of the same names."""
    return f"source.{identifier(column)}"


def _over_order(sample: Sample, order: str | None, column: str, amount: str) -> str:
    """An order's own figure stands on its first line or on all of them. Those of its lines add up."""
    if not order:
        return amount
    is_the_orders = column not in names.UNIT_PRICE or column in names.TOTAL
    is_the_orders &= sample.numbers[column].groupby(sample.text[order]).nunique().max() <= 1
    return f"{'max' if is_the_orders else 'sum'}({amount})"


def _signs_of_a_void_order(sample: Sample, value: str | None) -> list[str]:
    """As SQL on a row: a status such as cancelled, or a time at which it was cancelled."""
    signs = [f"{_of_source(column)} is not null" for column in names.CANCELLED.among(sample.times)]
    for column in names.STATUS.among(sample.columns):
        labels = sample.labels(column) if sample.levels[column] <= MAX_CATEGORY_LEVELS else []
        # Where refunds have amounts, those say what is left of an order.
        labels = [label for label in labels if not (_refund_column(sample) and value and label in names.REFUND)]
        if void := sorted(label.lower() for label in labels if names.VOID.is_all_of(label)):
            signs.append(f"lower({_of_source(column)}) in ({', '.join(map(literal, void))})")
    return signs
