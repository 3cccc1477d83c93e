"""Runs steps, records how they ended, and writes the report. The CLI and the DAGs both call this."""

import importlib
import logging
from pathlib import Path

from liftline.pipelines.errors import LiftlineError
from liftline.pipelines.report import write_report
from liftline.pipelines.run import Run

STEPS = ("ingest", "build", "validate", "downsample", "train", "evaluate", "score", "publish")
CHECK_STEPS = STEPS[: STEPS.index("validate") + 1]

log = logging.getLogger("liftline")


def run_campaign(campaign_file: Path | str, as_of: str | None = None) -> Run:
    """Run every step. A held run returns; bad input and failed validation raise a LiftlineError."""
    return run_steps(Run.start(Path(campaign_file), as_of), STEPS)


def run_steps(run: Run, steps: tuple[str, ...]) -> Run:
    for number, step in enumerate(steps, 1):
        log.info("[%d/%d] %s", number, len(steps), step)
        run_step(run, step)
    if steps == CHECK_STEPS:
        run.record.status, run.record.reason = "checked", "The data and the randomisation passed every check."
        finish(run)
    return run


def run_step(run: Run, step: str) -> None:
    record = run.record
    run.begin(step)
    try:
        # Imported late: each step pays only for its own libraries.
        getattr(importlib.import_module(f"liftline.pipelines.steps.{step}"), step)(run)
    except LiftlineError as error:
        record.status, record.reason = "rejected", str(error)
        raise
    except BaseException as error:
        record.status, record.reason = "failed", f"The {step} step broke off: {error!r}"
        raise
    finally:
        if record.status == "running":
            run.save()
        else:
            finish(run)


def finish(run: Run) -> None:
    run.save()
    write_report(run, run.dir)
