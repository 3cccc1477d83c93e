"""A list whose own forecast is a loss."""

from collections.abc import Iterator

from liftline.pipelines.core.wording import total
from liftline.pipelines.store.anomalies import Anomaly
from liftline.pipelines.store.record import RunRecord


def review_forecast(record: RunRecord) -> Iterator[Anomaly]:
    """Where the best message goes to everybody in place of another, exploring is all that can lose, and is meant to."""
    forecast = record.expected_profit or record.expected_outcomes
    if not forecast or round(forecast.estimate) >= 0 or (record.control_is_message and record.rule == "everyone"):
        return
    measure = "profit" if record.expected_profit else "outcomes"
    message = (
        f"The list's own forecast is a loss: {total(forecast)} in {measure}. Either the audience is unlike the people "
        "whom the experiment showed to gain, or exploring costs more than the list brings. Check the audience's "
        "columns, or lower policy.explore. Approve only if the loss is worth what it will teach."
    )
    yield Anomaly(kind="forecast_loss", subject=measure, message=message, size=-forecast.estimate / record.targets)
