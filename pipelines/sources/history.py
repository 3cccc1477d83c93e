"""The dated sources, events and votes, and how far the event log can be trusted."""

from datetime import UTC, datetime, timedelta

from liftline.pipelines.clock import parse_moment, start_of_today
from liftline.pipelines.database import Connection, first_row, literal
from liftline.pipelines.errors import InputError
from liftline.pipelines.run import Run
from liftline.pipelines.sources import casts
from liftline.pipelines.sources.loading import Field, OpenSource, id_field
from liftline.pipelines.wording import moment

# A log's silence before as-of is ordinary if those hours held no more of its last week than this.
QUIET_SHARE = 0.01
STRAY_SHARE, MOST_STRAYS = 0.001, 100


def load_events(con: Connection, run: Run) -> list[OpenSource]:
    source = run.campaign.sources.events
    if not source:
        con.execute("create table events (person_id text, event_at timestamp, event_type text, event_value double)")
        return []
    fields = {
        # Web logs hold events of visitors who never signed in. They join to nobody.
        "person_id": Field(source.id, "sources.events.id", casts.person_id),
        "event_at": Field(source.time, "sources.events.time", casts.required(casts.time), "timestamp"),
        "event_type": Field(source.type, "sources.events.type", casts.required(casts.folded_label)),
        "event_value": Field(source.value, "sources.events.value", casts.money, "double"),
    }
    events = OpenSource(con, run.home, "events", source, fields)
    events.load("events")
    return [events]


def load_votes(con: Connection, run: Run) -> list[OpenSource]:
    source = run.campaign.sources.votes
    if not source:
        con.execute("create table votes (person_id text, election_at timestamp, election_type text, voted double)")
        return []
    fields = {
        "person_id": id_field("votes", source.id),
        "election_at": Field(source.time, "sources.votes.time", casts.required(casts.time), "timestamp"),
        "election_type": Field(source.type, "sources.votes.type", casts.required(casts.folded_label)),
        "voted": Field(source.voted, "sources.votes.voted", casts.outcome, "double"),
    }
    votes = OpenSource(con, run.home, "votes", source, fields)
    votes.load("votes")
    if not source.voted:
        con.execute("update votes set voted = 1")
    return [votes]


def set_cutoff(con: Connection, run: Run) -> None:
    """Features and labels stop at as-of, or where the event log ends if that is earlier."""
    record, events, zone = run.record, run.campaign.sources.events, run.campaign.timezone
    if not events:
        record.as_of = record.cutoff = record.requested_as_of or start_of_today(zone)
        return
    horizon = record.requested_as_of or record.started_at
    # Only events before as-of are looked at, so that later ones can never change a run.
    (newest,) = first_row(con, f"select max(event_at) from events where event_at < {timestamp(horizon)}")
    if newest is None:
        raise InputError(f"sources.events has no event before {moment(horizon)}. Give a later as-of.")
    log_end = newest.replace(tzinfo=UTC)
    if events.complete_until:
        log_end = min(horizon, parse_moment(events.complete_until, zone, "sources.events.complete_until"))
    else:
        _refuse_stray_end(con, log_end)
        if record.requested_as_of and _usually_quiet(con, log_end, horizon):
            log_end = horizon
    record.log_end = record.cutoff = log_end
    record.as_of = record.requested_as_of or log_end
    anonymous = f"select count(*) from events where person_id is null and event_at < {timestamp(log_end)}"
    record.counts["events_with_no_id"] = first_row(con, anonymous)[0]


def events_have_dates_only(con: Connection, run: Run) -> bool:
    if not run.campaign.sources.events:
        return False
    timed = f"event_at < {timestamp(run.record.cutoff)} and event_at <> {local_midnight('event_at')}"
    return not con.execute(f"select 1 from events where {timed} limit 1").fetchall()


def local_midnight(column: str) -> str:
    return f"timezone('UTC', date_trunc('day', timezone('UTC', {column})))"


def timestamp(time: datetime | None) -> str:
    return f"{literal(time and time.astimezone(UTC).replace(tzinfo=None))}::timestamp"


def _refuse_stray_end(con: Connection, newest: datetime) -> None:
    """A few misdated events would make a stale log look fresh, and turn everyone's recent counts into 0."""
    recent, total = first_row(
        con,
        f"""select count(*) filter (event_at > {timestamp(newest - timedelta(days=30))}), count(*)
        from events where event_at <= {timestamp(newest)}""",
    )
    if recent < STRAY_SHARE * total and recent <= MOST_STRAYS:
        raise InputError(
            f"sources.events ends on {moment(newest)}, but only {recent} of its {total:,} events are in its last 30 "
            "days. Correct their dates, or say where the log ends with its 'complete_until'."
        )


def _usually_quiet(con: Connection, newest: datetime, as_of: datetime) -> bool:
    """A complete log's last event still comes before as-of: by seconds, or by a shop's closed hours."""
    silence = as_of - newest
    if silence > timedelta(days=1):
        return False
    (share,) = first_row(
        con,
        f"""
        select avg((
            (epoch_us(event_at) - epoch_us({timestamp(newest - timedelta(days=7))})) % 86400000000
            between 1 and {silence // timedelta(microseconds=1) - 1}
        )::int)
        from events where event_at between {timestamp(newest - timedelta(days=7))} and {timestamp(newest)}""",
    )
    return bool(share <= QUIET_SHARE)
