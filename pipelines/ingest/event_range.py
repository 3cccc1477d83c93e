"""Which events a run can need. Older ones are left out of files too, so that a server's copy gives the same list."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.clock import parse_moment
from liftline.pipelines.core.database import Connection, first_row, literal
from liftline.pipelines.readers.loading import OpenSource, numbered
from liftline.pipelines.readers.time_range import TimeRange
from liftline.pipelines.store.ledger import Entry

# As far as any dbt model looks back from a snapshot, and a week for sends that are moved to the start of their wave.
LOOKBACK_DAYS = 365 + 7
# `list_periods` in dbt still matches a send to a list for 28 days after it has expired.
SENT_LATE = timedelta(days=29)


def events_for_run(
    con: Connection, campaign: Campaign, sends: OpenSource, lists: Sequence[Entry], horizon: datetime
) -> TimeRange | None:
    """Up to `horizon`, from a year before the first moment at which features are taken. `sends` is loaded."""
    # The user's own models are offered every earlier event.
    if not campaign.sources.events or campaign.features.models:
        return None
    (first_send,) = first_row(con, f"select min(exposed_at) from {sends.table}")
    if not first_send:
        return None
    first_send = first_send.replace(tzinfo=UTC)
    # A list's sends take their features from its cut-off, and the audience from where a log is said to end.
    named = _waves_in(con, sends, lists)
    moments = [each.cutoff for each in lists if each.wave in named or first_send - each.valid_until < SENT_LATE]
    moments += [
        parse_moment(source.complete_until, campaign.timezone, f"sources.{name}.complete_until")
        for name, source in numbered("events", campaign.sources.events)
        if source.complete_until
    ]
    return events_from(min([first_send, *moments]), horizon, campaign.max_staleness_days)


def events_from(first: datetime, until: datetime | None, spare_days: float = 0) -> TimeRange | None:
    """`spare_days` is for a log that ends before the others, and so moves the cut-off back."""
    try:
        return TimeRange("event_at", first - timedelta(days=LOOKBACK_DAYS + spare_days), until, reaches=first)
    except OverflowError:
        return None


def _waves_in(con: Connection, sends: OpenSource, lists: Sequence[Entry]) -> set[str]:
    if not lists:
        return set()
    waves = ", ".join(literal(each.wave) for each in lists)
    found = con.execute(f"select distinct lower(wave) from {sends.table} where lower(wave) in ({waves})").fetchall()
    return {wave for (wave,) in found}
