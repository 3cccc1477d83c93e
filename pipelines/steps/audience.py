"""Screens a run's audience, for the steps that need to know who is eligible."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

import pandas as pd

from liftline.models.core.parts import Parts
from liftline.pipelines.core.database import Connection, read_parquet
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.steps.membership import Membership
from liftline.pipelines.store.always import always_file
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.excluded import save_excluded
from liftline.pipelines.store.history import is_backfill, live_record
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.eligibility import (
    Bars,
    at_frequency_cap,
    count_screened,
    screen_partition,
    write_barred,
)
from liftline.pipelines.targeting.opt_outs import Review, read_opt_outs, review_opt_outs


@dataclass(frozen=True)
class Screening:
    """It holds for as long as the connection that made it is open."""

    bars: Bars
    opt_outs: Review
    doubts: list[str]
    """About the lists of other campaigns."""


def count_eligible(run: Run, engine: Engine) -> Counts:
    with engine.connect() as con:
        return count_screened(screen_audience(con, run, engine)[0])


def screen_audience(
    con: Connection, run: Run, engine: Engine, membership: Membership | None = None
) -> tuple[Parts[pd.DataFrame], Screening]:
    """Each partition's people, with any reason not to contact them. The reasons are also kept in the run's folder."""
    partitions, layout = run.folder.partitions("audience"), run.folder.details("partitions")
    audience = read_parquet(*(partition.work / "audience.parquet" for partition in partitions))
    in_force, review = None, Review()
    if opt_outs := read_opt_outs(con, run.campaign, run.folder):
        review = review_opt_outs(con, opt_outs, audience, str(run.record.wave))
        in_force = opt_outs.in_force(review.reading, run.record.wave)
    always = read_parquet(always_file(run.folder)) if run.campaign.sources.always else None
    bars, doubts = Bars(in_force, capped_for_list(con, run), always=always), list[str]()
    if membership:
        bars = replace(bars, in_other_campaign=membership.not_allotted(run, audience))
        bars, doubts = membership.bars(con, engine, bars, always)
    barred = write_barred(con, run.out, bars, audience, layout["audience_count"])
    with_barred = engine.distribute(partitions).zip([barred.get(number) for number in layout["audience"]])
    screened = with_barred.map(partial(screen_partition, run.record.by_household))
    save_excluded(engine, run.folder, screened)
    return screened, Screening(bars, review, doubts)


def capped_for_list(con: Connection, run: Run) -> str | None:
    assert run.record.as_of
    return at_frequency_cap(con, run.campaign, run.folder, run.record.unsent_arm, run.record.as_of, end_of_list(run))


def end_of_list(run: Run) -> datetime:
    """Until when sends count against it. A backfill shows a past week as it was, and so sees no later send."""
    assert run.record.as_of
    return run.record.as_of if is_backfill(run.record, live_record(run.out)) else expiry_of(run)


def expiry_of(run: Run) -> datetime:
    assert run.record.as_of
    return run.record.as_of + timedelta(days=run.campaign.publish.valid_days)
