"""Runs the dbt project in this process."""

import functools
import os
import tempfile
from pathlib import Path
from typing import Any

from dbt.cli.main import dbtRunner

PROJECT = Path(__file__).resolve().parents[1] / "dbt_project"


class DbtFailed(RuntimeError):
    pass


def run_dbt(command: list[str], warehouse: Path, logs: Path, project: Path = PROJECT, manifest: Any = None) -> Any:
    """The file must be named warehouse.duckdb: dbt takes the database's name from it."""
    os.environ["LIFTLINE_WAREHOUSE"] = str(warehouse)
    return _invoke([*command, "--log-path", str(logs)], project, manifest or _manifest())


def parse_project(project: Path) -> Any:
    return _invoke(["parse", "--log-level-file", "none"], project, None)


@functools.cache
def _manifest() -> Any:
    # Settings are data, not vars, so one parse serves every run of a process.
    return parse_project(PROJECT)


def _invoke(command: list[str], project: Path, manifest: Any) -> Any:
    # The installed project may be read-only, so dbt must write elsewhere.
    with tempfile.TemporaryDirectory() as scratch:
        folders = ["--project-dir", str(project), "--profiles-dir", str(PROJECT), "--target-path", scratch]
        quiet = [
            "--log-level",
            "none",
            "--no-send-anonymous-usage-stats",
            "--no-write-json",
            "--no-partial-parse",
        ]
        logs = [] if "--log-path" in command else ["--log-path", scratch]
        outcome = dbtRunner(manifest).invoke([*command, *folders, *quiet, *logs, "--target", "duckdb"])
    if isinstance(outcome.exception, OSError | KeyboardInterrupt):
        raise outcome.exception
    if outcome.exception:
        raise DbtFailed(str(outcome.exception)) from outcome.exception
    if not outcome.success:
        nodes: Any = outcome.result
        failures = [f"{each.node.name}: {each.message}" for each in nodes if each.status in ("error", "fail")]
        raise DbtFailed("\n".join(failures))
    return outcome.result
