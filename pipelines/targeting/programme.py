"""Whom a programme keeps from one of its campaigns, and what is left of its budget.

These rules hold whenever a list goes out: in the programme's run, and in a campaign's own run, approval or rollback.
Being held out of a list counts as being on it. Otherwise a holdout would get the messages that the cap keeps from the
people it is compared with.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from liftline.pipelines.config.programme import Member, Programme
from liftline.pipelines.core.database import Connection, first_row, literal, read_parquet, scratch_file, write_parquet
from liftline.pipelines.core.engine import Connect
from liftline.pipelines.core.times import local_midnight, timestamp
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.exposures import load_sends
from liftline.pipelines.ingest.ledger import MIN_SHARE_SENT
from liftline.pipelines.store.access import fetch
from liftline.pipelines.store.damage import DamagedFile
from liftline.pipelines.store.folder import ASSIGNMENTS, RunFolder
from liftline.pipelines.store.history import list_runs, live_record
from liftline.pipelines.store.ledger import Entry, assignments_of, read_ledger
from liftline.pipelines.store.programme import ProgrammeFolder
from liftline.pipelines.store.record import RunRecord

HASH_DIGITS = 8
PICKED = "reason <> 'not targeted'"


@dataclass(frozen=True)
class Occasion:
    """A list that is about to be drawn or to go out."""

    start: datetime
    end: datetime | None
    """Until when it may be sent."""
    wave: str
    round: str | None
    replacing: Collection[str]
    """The campaigns whose live lists give way, its own among them."""
    is_drawing: bool = False
    """Whether its people are still to be chosen. It then also keeps clear of lists that wait for approval, and of
    everybody who was allotted to another list of the round: they are its controls."""


@dataclass
class ProgrammeBars:
    """As in `Bars`."""

    in_programme_holdout: str | None = None
    capped: str | None = None
    in_other_campaign: str | None = None
    doubts: list[str] = field(default_factory=list)


def person_hash(programme: Programme) -> str:
    """SQL for 32 hexadecimal digits, which are the same on every engine and in every week."""
    return f"md5({literal(programme.name + '/holdout/')} || person_id)"


def in_holdout(programme: Programme) -> str:
    """A larger share keeps everybody who was in a smaller one."""
    threshold = f"{round(programme.holdout * 16**HASH_DIGITS):0{HASH_DIGITS}x}"
    return f"substr({person_hash(programme)}, 1, {HASH_DIGITS}) < '{threshold}'"


def programme_bars(con: Connection, connect: Connect, programme: ProgrammeFolder, occasion: Occasion) -> ProgrammeBars:
    """They last as long as `con`. Each campaign's log is read on a connection of its own."""
    settings, files = programme.settings, []
    bars = ProgrammeBars(in_holdout(settings) if settings.holdout else None)
    for member in {member.name: member for member in reversed(programme.members) if member.name}.values():
        with connect() as own:
            if queries := list(_contacts(own, programme, member, occasion, bars.doubts)):
                files.append(scratch_file(con, ".parquet"))
                write_parquet(own, " union all ".join(queries), files[-1])
    if files:
        contacts = read_parquet(*files)
        bars.in_other_campaign = f"(select person_id from {contacts} where not is_past)"
        if cap := settings.frequency_cap:
            bars.capped = f"""(
                select person_id from {contacts} where is_past group by person_id having count(*) >= {cap.contacts})"""
    return bars


def budget_left(programme: ProgrammeFolder, occasion: Occasion) -> float | None:
    """After the round's other lists."""
    if programme.settings.budget is None:
        return None
    others = {member.name for member in programme.members if member.name} - set(occasion.replacing)
    return programme.settings.budget - sum(_spend_in_round(programme.out_of(name), occasion) for name in sorted(others))


def _spend_in_round(out: Path, occasion: Occasion) -> float:
    lists = filter(None, (_open_list(out, occasion), _waiting_list(out, occasion)))
    return max((each.spend or 0 for each in lists if _is_in_round(each, occasion)), default=0)


def _contacts(
    con: Connection, programme: ProgrammeFolder, member: Member, occasion: Occasion, doubts: list[str]
) -> Iterator[str]:
    """Queries for `person_id` and `is_past`: a row for each contact that the cap counts, or that may still come."""
    out, cap = programme.out_of(str(member.name)), programme.settings.frequency_cap
    since = occasion.start - timedelta(days=cap.days if cap else 0)
    live = None if member.name in occasion.replacing else _open_list(out, occasion)
    if member.name not in occasion.replacing and (waiting := _waiting_list(out, occasion)):
        drawn = read_parquet(fetch(out / "runs" / waiting.run_id / ASSIGNMENTS))
        yield f"select person_id, false as is_past from {drawn} where {_reserved(waiting, occasion, is_sent=False)}"
    try:
        lists = _recent_lists(out, since, occasion.end, occasion.wave if member.name in occasion.replacing else None)
    except DamagedFile as error:
        lists = []
        if live:
            doubts.append(f"This list may hold people who are on the live list of '{member.name}'. {error}")
    if not (cap or live):
        return
    # A list's sends count from the start of its day.
    first = min([since, *(entry.as_of - timedelta(days=2) for entry, _ in lists)])
    has_log = _create_sends(con, out, member, first, occasion.end)
    if cap and has_log:
        yield f"select person_id, true as is_past from sends where exposed_at >= {timestamp(since)}"
    for entry, until in lists:
        sent_at = _match_sends(con, out, entry, until)
        unsent = f"from list_{entry.number} where {PICKED} and exposed_at is null"
        if live and live.ledger_entry == entry.name:
            reserved = _reserved(live, occasion, is_sent=bool(sent_at))
            yield f"select person_id, false as is_past from list_{entry.number} where {reserved}"
            if _is_in_round(live, occasion):
                continue
        # A list that the log does not show may still have gone out, at any time until it was replaced.
        if cap and (sent_at >= since.timestamp() if sent_at else until > since):
            yield f"select person_id, true as is_past {unsent}"


def _reserved(live: RunRecord, occasion: Occasion, is_sent: bool) -> str:
    """SQL for the rows of another campaign's live list that no new list may hold."""
    if _is_in_round(live, occasion):
        return "true" if occasion.is_drawing and live.programme and live.programme.run_id else PICKED
    return f"{PICKED} and reason <> 'holdout' and exposed_at is null" if is_sent else PICKED


def _is_in_round(live: RunRecord, occasion: Occasion) -> bool:
    return live.wave == occasion.wave or bool(live.programme and live.programme.round == occasion.round)


def _open_list(out: Path, occasion: Occasion) -> RunRecord | None:
    """The campaign's live list, if it may still be sent."""
    try:
        live = live_record(out)
    except DamagedFile:
        # The cap still counts it, from the ledger.
        return None
    return live if live and _overlaps(live, occasion) else None


def _waiting_list(out: Path, occasion: Occasion) -> RunRecord | None:
    """The campaign's newest list, if it waits for approval. A list that is already drawn does not give way to it."""
    runs = list_runs(out) if occasion.is_drawing else []
    newest = next((run for run in runs if run.status in ("published", "awaiting_approval")), None)
    if not newest or newest.status == "published" or not (out / "runs" / newest.run_id / ASSIGNMENTS).exists():
        return None
    return newest if _overlaps(newest, occasion) else None


def _overlaps(other: RunRecord, occasion: Occasion) -> bool:
    assert other.as_of and other.valid_until
    return other.valid_until > occasion.start and not (occasion.end and other.as_of >= occasion.end)


def _recent_lists(
    out: Path, since: datetime, end: datetime | None, replaced_wave: str | None
) -> list[tuple[Entry, datetime]]:
    """The last version of each, and when it expired or gave way."""
    entries = sorted({entry.wave: entry for entry in read_ledger(out)}.values(), key=lambda entry: entry.number)
    entries = [entry for entry in entries if entry.wave != replaced_wave and not (end and entry.as_of >= end)]
    lists = []
    for place, entry in enumerate(entries):
        successors = [later.as_of for later in entries[place + 1 :] if later.as_of > entry.as_of]
        if (until := min([entry.valid_until, *successors])) > since:
            lists.append((entry, until))
    return lists


def _create_sends(con: Connection, out: Path, member: Member, since: datetime, end: datetime | None) -> bool:
    """The table `sends`. It is empty if the campaign has no log that can be read, and its lists then stand for it."""
    if (campaign := member.campaign) and campaign.sources.exposures:
        try:
            log = load_sends(con, campaign, RunFolder(out / "runs" / "none", member.file.parent), since)
        except InputError:
            pass
        else:
            is_send = f"lower(arm) is distinct from lower({literal(campaign.experiment.control)})"
            in_time = f"exposed_at < {timestamp(end)}" if end else "exposed_at is not null"
            con.execute(f"""
                create table sends as
                select distinct person_id, exposed_at, lower(arm) as arm from ({log}) where {is_send} and {in_time}""")
            return True
    con.execute("create table sends (person_id text, exposed_at timestamp, arm text)")
    return False


def _match_sends(con: Connection, out: Path, entry: Entry, until: datetime) -> float | None:
    """The table list_<number>, with each person's first send. Returns their mean in epoch seconds, if it was sent."""
    con.execute(f"""
        create table list_{entry.number} as
        select person_id, reason, rank, exposed_at
        from {read_parquet(assignments_of(out, entry.name))} left join (
            select person_id, min(exposed_at) as exposed_at from sends
            where exposed_at >= {local_midnight(timestamp(entry.as_of))} and exposed_at < {timestamp(until)}
            group by person_id
        ) as first_sends using (person_id)""")
    listed, sent, mean_time = first_row(
        con,
        f"""select count(*), count(exposed_at), avg(epoch_us(exposed_at) / 1e6)
        from list_{entry.number} where rank is not null""",
    )
    return mean_time if sent and sent >= MIN_SHARE_SENT * listed else None
