"""Makes an earlier list the latest again, less anyone suppressed or capped since."""

from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.config.policy import Policy
from liftline.pipelines.core.clock import parse_moment
from liftline.pipelines.core.database import read_parquet, write_in_parts
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import remove
from liftline.pipelines.engines.opening import open_engine
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.row_numbers import refuse_if_renumbered
from liftline.pipelines.publishing.amending import copy_list
from liftline.pipelines.publishing.latest import locked_latest, make_latest
from liftline.pipelines.publishing.staging import stage
from liftline.pipelines.publishing.table.syncing import check_table
from liftline.pipelines.runner import finish, take_off_opt_outs
from liftline.pipelines.steps.approval import refuse_other_audience
from liftline.pipelines.steps.membership import ROUNDING, SPENT, Membership, added_by_hand, for_drawn_list
from liftline.pipelines.steps.table import update_table
from liftline.pipelines.steps.writing import Written, write_list
from liftline.pipelines.store.access import address_of, using_store
from liftline.pipelines.store.folder import DRAWN_FROM, EXCLUDED, campaign_folder, new_run_id
from liftline.pipelines.store.ledger import assignments_of
from liftline.pipelines.store.places import home_of
from liftline.pipelines.store.programme import programme_lock, programme_of
from liftline.pipelines.store.record import SCHEMA_VERSION, RunRecord, read_record
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.eligibility import Bars, at_frequency_cap, with_bars, write_barred
from liftline.pipelines.targeting.opt_outs import read_opt_outs


@using_store()
def rollback(campaign_file: Path, run_id: str | None = None, valid_until: str | None = None) -> Run:
    """The rollback is a run of its own, so the history shows it and the earlier list stays as it was."""
    campaign = load_campaign(campaign_file)
    out, home = campaign_folder(campaign_file, campaign), home_of(campaign_file)
    with programme_lock(programme := programme_of(out, home)), locked_latest(out) as live:
        source = _earlier_list(out, live, run_id)
        earlier, folder = read_record(source), out / "runs" / new_run_id()
        refuse_other_audience(earlier, campaign.policy)
        record = _as_new_run(earlier, folder).changed(policy=_with_todays_limits(earlier, campaign.policy))
        record = record.changed(campaign=campaign.name, table=campaign.publish.table)
        if valid_until:
            record = record.changed(valid_until=parse_moment(valid_until, campaign.timezone, "--valid-until"))
        run = Run(folder, home, campaign, record)
        membership = for_drawn_list(run, programme, _sent_from(record, live), None) if programme else None
        if membership:
            if membership.is_spent(record.policy):
                raise InputError(SPENT)
            run.record = record = membership.joined(record.policy).added_to(record)
        refuse_if_renumbered(campaign, run.home, earlier.inputs)
        run.create_folder()
        try:
            copy_list(source, folder, ("details", EXCLUDED, *DRAWN_FROM))
            with open_engine(campaign, run.folder) as engine:
                written = _write_again(run, engine, membership)
                left_out = earlier.targets + earlier.counts.get("withdrawn", 0) - written.targets
                reason = (
                    f"Rolled back to the list of run {record.restored_run}, less {left_out:,} people suppressed or "
                    f"capped since. {run.folder.details('evaluation')['verdict']}"
                )
                record = written.added_to(record).changed(status="published", reason=reason)
                check_table(record.table, out, run.home, campaign.name)
                record = make_latest(engine, run.folder, record, campaign.outcome)
        except Exception:
            remove(folder)
            raise
    finish(run, record)
    # For a list that the campaign left under an earlier name.
    take_off_opt_outs(run)
    update_table(run, verify=True)
    return run


def _sent_from(record: RunRecord, live: RunRecord | None) -> datetime:
    """Now, unless the list has expired. Past weeks are then being replayed, and the live list says which one it is."""
    has_expired = record.valid_until and record.valid_until <= record.started_at
    return live.as_of if has_expired and live and live.as_of else record.started_at


def _as_new_run(earlier: RunRecord, folder: Path) -> RunRecord:
    return earlier.changed(
        schema_version=SCHEMA_VERSION,
        run_id=folder.name,
        dir=address_of(folder),
        started_at=datetime.now(UTC),
        restored_run=earlier.restored_run or earlier.run_id,
        status="running",
        steps_done=[],
        seconds={},
        taken_off_latest=0,
        programme=None,
        counts=earlier.counts | {"withdrawn": 0},
    )


def _write_again(run: Run, engine: Engine, membership: Membership | None) -> Written:
    record = run.record
    entry = assignments_of(run.out, str(record.ledger_entry))
    people, count = read_parquet(entry), engine.partition_count(pq.read_metadata(entry).num_rows)
    with engine.connect() as con:
        opt_outs = read_opt_outs(con, run.campaign, run.folder)
        capped = at_frequency_cap(con, run.campaign, run.folder, record.unsent_arm, record.started_at, None)
        bars = Bars(opt_outs.in_force() if opt_outs else None, capped)
        if membership:
            bars, doubts = membership.bars(con, engine, bars, added_by_hand(entry))
            if doubts:
                raise InputError(" ".join(doubts))
        barred = write_barred(con, run.out, bars, people, count)
        rows = write_in_parts(con, f"select * exclude (wave, model) from {people}", count)
        files = [(path, barred.get(number)) for number, path in rows.items()]
        screened = engine.distribute(files).map(partial(_screen, record.by_household))
        with stage(
            engine, run.dir, screened.map(_still_eligible), screened, record.control, record.by_household
        ) as staged:
            if not staged.targets_by_arm:
                raise InputError(
                    f"Everybody on the list of run {record.restored_run} is now suppressed or capped. Choose another."
                )
            left = record.policy.budget
            if membership and left and left != run.campaign.policy.budget and staged.spend > left + ROUNDING:
                raise InputError(
                    f"The list of run {record.restored_run} would cost {staged.spend:,.2f}, and the other lists of "
                    f"{membership.programme.file.name} leave {left:,.2f} of its budget. Raise that, or choose another."
                )
            return write_list(run, engine, staged, bars.opt_outs)


def _screen(by_household: bool, files: tuple[Path, Path | None]) -> pd.DataFrame:
    drawn, barred = files
    rows = pq.read_table(drawn, partitioning=None).sort_by("person_id").to_pandas()
    # Staging ranks by gain, the highest first.
    rows = rows.assign(rank=-rows["rank"].astype(float)).rename(columns={"rank": "gain"})
    return with_bars(rows, barred, by_household)


def _still_eligible(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["eligible"]].drop(columns=["exclusion", "eligible", "suppressed", "through_housemate"])


def _with_todays_limits(earlier: RunRecord, today: Policy) -> Policy:
    """The list's own checks then refuse one that no longer fits."""
    spelling = {arm.lower(): arm for arm in (*earlier.arms, *earlier.new_messages)}
    caps = {spelling.get(arm.lower(), arm): cap for arm, cap in today.max_per_arm.items()}
    limits = {name: getattr(today, name) for name in ("budget", "max_targets", "frequency_cap")}
    return earlier.policy.model_copy(update=limits | {"max_per_arm": caps})


def _earlier_list(out: Path, live: RunRecord | None, run_id: str | None) -> Path:
    if run_id:
        versions = [path.parent for path in out.glob("lists/[!.]*/run.json") if path.parent.stem == run_id]
        if not versions:
            raise InputError(f"Run '{run_id}' published no list. See `liftline runs` for those that did.")
        return max(versions, key=lambda version: (version / "run.json").stat().st_mtime_ns)
    if not live or not live.previous_list:
        raise InputError("There is no earlier list to go back to. See `liftline runs`.")
    return out / "lists" / live.previous_list
