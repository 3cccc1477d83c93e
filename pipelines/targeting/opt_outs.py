"""Which opt-outs are in force, and whether their source looks damaged."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import Connection, first_row, read_parquet, scratch_file, write_parquet
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.ingest.opt_outs import opted_out
from liftline.pipelines.readers.loading import load_ids
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.history import former_folders
from liftline.pipelines.store.opt_outs import is_expected, is_in_force, opt_outs_file, remember_opt_outs
from liftline.pipelines.store.record import OptOutReading, RunRecord

# This many, plus this share of those who had opted out, may leave the source between two lists.
FEW_RESUBSCRIBERS, SHARE_RESUBSCRIBING = 10, 0.01
# Fewer new ids than this may all be strangers by chance.
MANY_NEW_IDS = 10


@dataclass(frozen=True)
class OptOuts:
    """The source as it was just read, together with what earlier runs read."""

    file: Path
    """A copy of state/opt_outs.parquet, which lasts as long as the connection that read the source."""
    read_at: datetime

    def in_force(self, reading: OptOutReading | None = None, wave: str | None = None) -> str:
        """A subquery for the ids as they are written. It works on any connection."""
        return f"(select person_id from {read_parquet(self.file)} where {is_in_force(reading, wave)})"


@dataclass(frozen=True)
class Review:
    """How a list takes the source, and why a person should look at it first, if there is a reason."""

    reading: OptOutReading | None = None
    doubts: list[str] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)


def read_opt_outs(con: Connection, campaign: Campaign, folder: RunFolder) -> OptOuts | None:
    """Afresh, since people may have opted out since the run was ingested. None if nobody ever could."""
    source, former, ids = campaign.sources.suppress, former_folders(folder.out, folder.home, campaign), None
    if source:
        table = load_ids(con, folder.home, "suppress", source).table
        write_parquet(
            con, f"select distinct person_id from {table} where person_id is not null", ids := scratch_file(con, "")
        )
    elif not any(opt_outs_file(out).exists() for out in (folder.out, *former)):
        return None
    copy = scratch_file(con, ".parquet")
    return OptOuts(copy, remember_opt_outs(folder.out, former, ids, copy))


def review_opt_outs(con: Connection, opt_outs: OptOuts, audience: str, wave: str) -> Review:
    remembered, in_source = read_parquet(opt_outs.file), f"last_seen >= {timestamp(opt_outs.read_at)}"
    con.execute(f"create temp table opt_out_matches as {opted_out(audience, remembered)}")
    expected, absent = first_row(
        con,
        f"""select count(*), count(*) filter (not is_present) from (
            select bool_or({in_source}) as is_present
            from opt_out_matches join {remembered} as remembered on opt_out = remembered.person_id
            group by opt_out_matches.person_id having bool_or({is_expected(wave)} and not (is_new and {in_source})))""",
    )
    old_ids, old_matched, new_ids, new_matched = first_row(
        con,
        f"""select count(*) filter (not is_new), count(opt_out) filter (not is_new),
            count(*) filter (is_new), count(opt_out) filter (is_new)
        from {remembered} left join (select distinct opt_out from opt_out_matches) as matched on opt_out = person_id
        where {in_source}""",
    )
    doubts = _doubt_absence(absent, expected)
    reading = OptOutReading(read_at=opt_outs.read_at, needs_approval=bool(doubts))
    new_ids_should_match = not old_ids or (new_ids >= MANY_NEW_IDS and old_matched > old_ids / 2)
    if not doubts and new_ids and not new_matched and new_ids_should_match:
        doubts.append(
            f"None of the {new_ids:,} {'new ids' if old_ids else 'ids'} in sources.suppress is in the audience. If "
            "they are another kind of id, or written differently, correct that and run again. Approve only if the "
            "audience already leaves those people out."
        )
    unknown = old_ids + new_ids - old_matched - new_matched
    return Review(reading, doubts, Counts(no_longer_opted_out=absent, unknown_ids_in_suppress=unknown))


def review_suppressed_count(live: RunRecord | None, suppressed: int) -> list[str]:
    """A list stored in run folder format 2 recorded how many people had opted out, but not who."""
    if not live or live.opt_outs or "suppress" not in live.columns:
        return []
    return _doubt_absence(live.counts["suppressed"] - suppressed, live.counts["suppressed"])


def _doubt_absence(absent: int, expected: int) -> list[str]:
    few = min(FEW_RESUBSCRIBERS + SHARE_RESUBSCRIBING * expected, (expected - 1) / 2)
    if absent <= max(few, 0):
        return []
    return [
        f"{absent:,} of the {expected:,} people who had opted out are no longer in sources.suppress, so this list "
        "may hold them. If the export is cut short or its ids have changed, correct it and run again. Approve "
        "only if they have all resubscribed."
    ]
