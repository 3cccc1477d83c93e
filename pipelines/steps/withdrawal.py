"""Takes people who have opted out off the live list, before a run that may well not replace it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from liftline.pipelines.core.database import Connection
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.wording import listing
from liftline.pipelines.publishing.amending import withdraw
from liftline.pipelines.publishing.latest import amend_latest, locked_latest
from liftline.pipelines.publishing.manifest import changed_files
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.access import fetch
from liftline.pipelines.store.damage import DamagedFile
from liftline.pipelines.store.history import former_folders
from liftline.pipelines.store.ledger import assignments_of
from liftline.pipelines.store.record import read_record
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.eligibility import Bars, barred_since
from liftline.pipelines.targeting.opt_outs import read_opt_outs


@dataclass(frozen=True, kw_only=True)
class Withdrawn(StepResult):
    taken_off_latest: int
    withdrawal_error: None = None


def take_off_opt_outs(run: Run, engine: Engine) -> Withdrawn:
    """A CRM may still import the list that the campaign left under an earlier name, so that one changes too."""
    former = former_folders(run.out, run.home, run.campaign)
    with_a_list = [out for out in (run.out, *former) if (out / "latest").exists()]
    taken_off = run.record.taken_off_latest
    if with_a_list:
        with engine.connect() as con:
            opt_outs = read_opt_outs(con, run.campaign, run.folder)
            bars = Bars(opt_outs.in_force() if opt_outs else None)
            taken_off += sum(_take_off(con, engine, out, bars) for out in with_a_list)
    return Withdrawn(taken_off_latest=taken_off)


def _take_off(con: Connection, engine: Engine, out: Path, bars: Bars) -> int:
    with locked_latest(out) as live:
        assert live
        files = assignments_of(out, str(live.ledger_entry)), fetch((out / "latest").resolve() / "scores.parquet")
        barred = barred_since(con, out, bars, *files, live.by_household)
        if barred.people:
            _refuse_if_damaged(out / "latest")
            engine.on_worker(partial(amend_latest, out, partial(withdraw, barred)))
        return live.targets - read_record(out / "latest").targets


def _refuse_if_damaged(latest: Path) -> None:
    """Amending it would write a new manifest, which would vouch for the damage."""
    if changed := changed_files(latest):
        raise DamagedFile(
            f"In {latest}, {listing(changed)} is damaged or was edited. Restore it, or publish a new list."
        )
