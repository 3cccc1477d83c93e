"""Keeps the draw of a held run's experiment, and writes it as a list only once somebody approves it."""

import math
from dataclasses import astuple, dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from liftline.models.core.estimate import Interval
from liftline.pipelines.core.database import read_parquet, write_in_parts
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import sha256
from liftline.pipelines.core.frames import join_files
from liftline.pipelines.errors import InputError
from liftline.pipelines.publishing.staging import Staged, stage
from liftline.pipelines.steps.result import StepResult, with_result
from liftline.pipelines.steps.writing import write_list
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.folder import EXCLUDED, PROPOSAL
from liftline.pipelines.store.message_test import NEARLY_ALL
from liftline.pipelines.store.proposal import Proposal, WhyNoProposal
from liftline.pipelines.store.record import Rule, RunRecord, Status
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.opt_outs import read_opt_outs


@dataclass(frozen=True, kw_only=True)
class Proposed(StepResult):
    proposal: Proposal | None
    why_no_proposal: WhyNoProposal | None = None


@dataclass(frozen=True, kw_only=True)
class Waiting(StepResult):
    status: Status
    rule: Rule
    valid_until: datetime | None


def as_drawn(record: RunRecord, staged: Staged) -> Proposal | None:
    """The people of sources.always and the tests of new messages count in its rows and spend, but not in its gain."""
    if not (proposal := record.proposal) or not staged.explored:
        return None
    gain = Interval(*(staged.explored * each for each in astuple(proposal.gain_per_target)))
    return proposal.changed(
        targets=sum(staged.targets_by_arm.values()),
        targets_by_arm=staged.targets_by_arm,
        lists_needed=math.ceil(NEARLY_ALL * proposal.needed / staged.explored),
        spend=staged.spend if record.policy.costs else None,
        expected_gain=gain,
        worst_loss=max(-gain.low, 0),
    )


def keep_draw(run: Run, engine: Engine, staged: Staged) -> str:
    """Returns the file's SHA-256."""
    parts = [staged.file("drawn", part) for part in range(staged.parts)]
    engine.on_worker(partial(join_files, parts, run.dir / PROPOSAL))
    return sha256(run.dir / PROPOSAL)


def as_waiting_list(run: Run, engine: Engine) -> RunRecord:
    """Writes the list as it was drawn. The rules for approving any list then take off whoever is barred since."""
    record, drawn = run.record, run.dir / PROPOSAL
    assert record.proposal
    if not drawn.exists():
        raise InputError(f"The experiment of run {record.run_id} expired and was pruned. Run the campaign again.")
    if sha256(drawn) != record.proposal.sha256:
        raise InputError(f"{PROPOSAL} of run {record.run_id} is damaged or was edited. Run the campaign again.")
    waiting = Waiting(status="awaiting_approval", rule="test", valid_until=record.proposal.valid_until)
    with engine.connect() as con:
        opt_outs = read_opt_outs(con, run.campaign, run.folder)
        in_force = opt_outs.in_force(record.opt_outs, record.wave) if opt_outs else None
        count = engine.partition_count(pq.read_metadata(drawn).num_rows)
        files = list(write_in_parts(con, f"from {read_parquet(drawn)}", count).values())
        rows = engine.distribute(files).map(_read_part)
        suppressed = engine.distribute([run.dir / EXCLUDED, *[None] * (len(files) - 1)]).map(_read_suppressed)
        with stage(engine, run.dir, rows, suppressed, record.control, record.by_household) as staged:
            written = write_list(run := with_result(run, waiting), engine, staged, in_force)
    forgotten = StepResult(counts=Counts(withdrawn=record.proposal.targets - written.targets))
    return forgotten.added_to(written.added_to(run.record))


def _read_part(path: Path) -> pd.DataFrame:
    return pq.read_table(path, partitioning=None).sort_by("person_id").to_pandas()


def _read_suppressed(excluded: Path | None) -> pd.DataFrame:
    """One part carries them all."""
    ids = pd.Series([], dtype=str)
    if excluded:
        ids = pd.read_parquet(excluded, columns=["person_id"], filters=[("exclusion", "=", "suppressed")])["person_id"]
    return pd.DataFrame({"person_id": ids, "suppressed": pd.Series(True, ids.index)})
