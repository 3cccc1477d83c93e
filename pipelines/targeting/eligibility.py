"""Who may be contacted at all."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from liftline.models.core.ids import is_among
from liftline.models.core.parts import Parts
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import Connection, literal, read_parquet, write_in_parts
from liftline.pipelines.core.frames import load_frame
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.ingest.exposures import load_sends
from liftline.pipelines.ingest.opt_outs import opted_out
from liftline.pipelines.store.counts import Counts, as_counts
from liftline.pipelines.store.dataset import read_frame
from liftline.pipelines.store.folder import OUTSIDE, RunFolder
from liftline.pipelines.store.forgotten import find_forgotten
from liftline.pipelines.store.record import RunRecord

# Why a person is not eligible. Where several apply, the first counts.
Exclusion = Literal[
    "suppressed",
    "outside_the_audience",
    "in_programme_holdout",
    "at_frequency_cap",
    "without_overlap",
    "in_other_campaign",
    # On the list with no draw. It comes last, as any other bars them too.
    "always",
]
EXCLUSIONS: tuple[Exclusion, ...] = get_args(Exclusion)
# A CRM may drop a few sends from its log, such as those that bounced.
SHARE_OF_SENDS_RETRACTED = 0.1


@dataclass(frozen=True)
class Bars:
    """Subqueries for the ids that must not be contacted, or None where there is no such rule."""

    opt_outs: str | None
    capped: str | None = None
    in_other_campaign: str | None = None
    in_programme_holdout: str | None = None
    """Not a subquery, but a condition on `person_id`."""
    always: str | None = None
    """Those who are only kept out of the draw."""


@dataclass(frozen=True)
class NewlyBarred:
    people: set[str]
    opted_out: set[str]
    """Those of them who opted out or were forgotten themselves. The others are capped, or their housemates."""


def at_frequency_cap(
    con: Connection,
    campaign: Campaign,
    folder: RunFolder,
    unsent_arm: str | None,
    start: datetime,
    end: datetime | None,
) -> str | None:
    """For a list that may be sent from `start` until `end`.

    It goes by the log of sends as it is now, so a list that was never sent uses up nobody's contacts, and a send that
    is newer than the event log does.
    """
    if not (cap := campaign.policy.frequency_cap):
        return None
    since = start - timedelta(days=cap.days)
    before_end = f"exposed_at < {timestamp(end)}" if end else "true"
    return f"""(
        select person_id from ({load_sends(con, campaign, folder, since)})
        where lower(arm) is distinct from lower({literal(unsent_arm)})
            and exposed_at >= {timestamp(since)} and {before_end}
        group by person_id having count(distinct (exposed_at, lower(arm))) >= {cap.contacts})"""


def write_barred(con: Connection, out: Path, bars: Bars, people: str, partitions: int) -> dict[int, Path]:
    """Those of the table `people` who are barred, in a file for each partition, for `with_bars`."""
    if not (barred := _barred(con, out, bars, people)):
        return {}
    query = f"select person_id, unit, exclusion from ({barred}) join {people} using (person_id)"
    return write_in_parts(con, query, partitions)


def with_bars(people: pd.DataFrame, barred: Path | None, by_household: bool) -> pd.DataFrame:
    """With each person's `exclusion`, null for the `eligible`, and the flags `suppressed` and `through_housemate`."""
    people = _with_exclusions(people, np.full(len(people), -1, np.int8)).assign(through_housemate=False)
    if barred:
        rows = pq.read_table(barred, columns=["person_id", "exclusion"], partitioning=None).to_pandas()
        for exclusion, ids in rows.groupby("exclusion")["person_id"]:
            people = exclude(people, exclusion, is_among(people["person_id"], ids), by_household)
    return people


def exclude(people: pd.DataFrame, exclusion: Exclusion, applies: np.ndarray, with_housemates: bool) -> pd.DataFrame:
    """What goes to a household reaches everybody in it, so an exclusion may have to cover housemates too."""
    covered = is_among(people["unit"], people["unit"][applies]) if with_housemates else applies
    codes, code = people["exclusion"].cat.codes.to_numpy(), EXCLUSIONS.index(exclusion)
    comes_first = covered & ((codes < 0) | (codes > code))
    people = people.assign(through_housemate=np.where(comes_first, ~applies, people["through_housemate"]))
    return _with_exclusions(people, np.where(comes_first, code, codes))


def _with_exclusions(people: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
    exclusion = pd.Categorical.from_codes(codes, EXCLUSIONS)
    return people.assign(exclusion=exclusion, eligible=codes < 0, suppressed=exclusion == "suppressed")


def screen_partition(by_household: bool, given: tuple[RunFolder, Path | None]) -> pd.DataFrame:
    """person_id, unit and the columns of `with_bars`, in the order of the scores."""
    partition, barred = given
    people = with_bars(load_frame(partition.work / "audience.parquet", ["person_id", "unit"]), barred, by_household)
    is_left_to_the_model = (people["exclusion"] != "always").to_numpy()
    if (outside := partition.work / OUTSIDE).exists():
        # The condition chooses whom to aim at, and bars nobody. So a household stays, with the members who meet it.
        is_outside = is_among(people["person_id"], load_frame(outside)["person_id"])
        people = exclude(people, "outside_the_audience", is_outside & is_left_to_the_model, with_housemates=False)
    if (partition.work / "overlap.parquet").exists():
        # The log says nothing of people like those who were never, or always, contacted.
        unlike = ~read_frame(partition, "overlap")["overlaps"].to_numpy()
        people = exclude(people, "without_overlap", unlike & is_left_to_the_model, by_household)
    return people


def count_screened(audience: Parts[pd.DataFrame]) -> Counts:
    def count(rows: pd.DataFrame) -> dict[str, int]:
        excluded = rows["exclusion"].value_counts(sort=False).to_dict()
        return {"audience": len(rows), **excluded, "eligible": int(rows["eligible"].sum())}

    return as_counts(audience.sum(count))


def barred_since(
    con: Connection, out: Path, bars: Bars, assignments: Path, scores: Path, by_household: bool
) -> NewlyBarred:
    """Those who were eligible for a list when it was drawn, and are now barred or forgotten."""
    drawn = read_parquet(assignments)
    # Matched with the whole audience, an opt-out of somebody who was not eligible is not taken for a similar id.
    if not (ids := _barred(con, out, bars, read_parquet(scores) if scores.exists() else drawn)):
        return NewlyBarred(set(), set())
    key = "unit" if by_household else "person_id"
    rows = con.execute(f"""
        with flagged as (
            select person_id, {key} as barred_as, exclusion = 'suppressed' as opted_out
            from {drawn} left join ({ids}) as ids using (person_id))
        select person_id, opted_out from flagged semi join (
            select barred_as from flagged where opted_out is not null
        ) as barred using (barred_as)""").fetchall()
    return NewlyBarred({person for person, _ in rows}, {person for person, has_opted_out in rows if has_opted_out})


def review_sends(record: RunRecord, earlier_runs: Iterable[RunRecord]) -> list[str]:
    """Why the frequency cap may have missed people: the log has lost recent sends that an earlier run saw."""
    if not (cap := record.policy.frequency_cap):
        return []
    assert record.as_of
    sent_now = {sent.wave: sent.sent for sent in record.sent_lists}
    seen = (sent for run in earlier_runs if run.as_of and run.as_of <= record.as_of for sent in run.sent_lists)
    for sent in seen:
        is_within_cap, left = sent.first_send >= record.as_of - timedelta(days=cap.days), sent_now.get(sent.wave, 0)
        if is_within_cap and left < (1 - SHARE_OF_SENDS_RETRACTED) * sent.sent:
            return [
                f"An earlier run saw {sent.sent:,} sends of {sent.wave}, and sources.exposures now has {left:,}, so "
                "the frequency cap may miss people. If the export is cut short, correct it and run again. Approve "
                "only if those sends never went out."
            ]
    return []


def _barred(con: Connection, out: Path, bars: Bars, people: str) -> str:
    """A query for `person_id` and `exclusion`, with a row for each that applies."""
    queries: list[tuple[Exclusion, str]] = []
    # Ingest left out only those who had been forgotten by then.
    if find_forgotten(con, out, people):
        queries.append(("suppressed", "from forgotten"))
    if bars.opt_outs:
        queries.append(("suppressed", opted_out(people, bars.opt_outs)))
    if bars.in_programme_holdout:
        queries.append(("in_programme_holdout", f"select person_id from {people} where {bars.in_programme_holdout}"))
    if bars.capped:
        # A CRM's log may spell ids as loosely as an opt-out file does.
        queries.append(("at_frequency_cap", opted_out(people, bars.capped)))
    if bars.in_other_campaign:
        queries.append(("in_other_campaign", f"from {bars.in_other_campaign}"))
    if bars.always:
        queries.append(("always", f"from {bars.always}"))
    return " union all ".join(f"select person_id, '{name}' as exclusion from ({query})" for name, query in queries)
