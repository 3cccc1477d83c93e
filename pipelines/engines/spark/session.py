"""The Spark session, of which a process can have only one."""

import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.files import PARTIAL
from liftline.pipelines.engines.spark.launch import (
    DEFAULT_MASTER,
    configured,
    refuse_connect_session,
    refuse_connect_settings,
    submitted_master,
)
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.folder import RunFolder

# The SQL means what it does in DuckDB only with these.
REQUIRED = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.variable.substitute": "false",
    # Leaving out a file would turn its events into silence.
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
}
# A broadcast passes through the driver. By its size in Parquet, a table of a million people can seem small enough.
BROADCASTS = {"spark.sql.autoBroadcastJoinThreshold": "64k", "spark.sql.adaptive.autoBroadcastJoinThreshold": "2m"}
DEFAULTS = {
    # Its pages show the queries to anybody who can reach the port.
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.ui.retainedExecutions": "20",
}
# What Spark's own configuration may say that we would otherwise override, or must know.
CONFIGURED = (
    *DEFAULTS,
    "spark.master",
    "spark.remote",
    "spark.api.mode",
    "spark.pyspark.python",
    "spark.sql.warehouse.dir",
    "spark.driver.",
)
ON_THIS_MACHINE = re.compile(r"local|spark://(localhost|127\.0\.0\.1):")
WILDCARDS = re.compile(r"[][{}*?\\]")
LOGGING = f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}"

_turn = threading.RLock()
_holders: list[ExitStack] = []
_sessions: list[SparkSession] = []


@contextmanager
def holding_spark() -> Iterator[None]:
    try:
        with _turn, ExitStack() as stack:
            _holders.append(stack)
            stack.callback(_holders.pop)
            yield
    except (Py4JError, PySparkException) as error:
        raise OSError(f"Spark failed: {cause_of(error)}") from error
    except ConnectionRefusedError as error:
        raise OSError("Spark's driver ended. If it ran out of memory, raise spark.driver.memory.") from error


def spark_of(campaign: Campaign, run_folder: RunFolder) -> SparkSession:
    if wildcard := WILDCARDS.search(str(run_folder.dir)):
        raise InputError(
            f"Spark would take the '{wildcard[0]}' in {run_folder.home} for a pattern. Rename that folder."
        )
    if not _sessions:
        _sessions.append(_holders[0].enter_context(_session(campaign)))
        _holders[0].callback(_sessions.clear)
        _check_executors(_sessions[0], run_folder)
    return _sessions[0]


def scratch_folder(run_folder: RunFolder) -> Path:
    """A folder that lasts until the innermost `holding_spark` ends."""
    return Path(
        _holders[-1].enter_context(
            tempfile.TemporaryDirectory(prefix=PARTIAL, dir=run_folder.dir, ignore_cleanup_errors=True)
        )
    )


def cause_of(error: Exception) -> str:
    """One line of what may be pages of stack traces."""
    lines = [line.strip(": ") for line in str(error).splitlines()]
    named = [line for line in lines if re.match(r"(Caused by: )?[\w.$]+(Error|Exception)\b", line)]
    return (named[-1] if named else lines[0]).removeprefix("Caused by: ")[:500]


@contextmanager
def _session(campaign: Campaign) -> Iterator[SparkSession]:
    """A session that the caller already has, as in a notebook, is used and left as it was."""
    refuse_connect_session()
    with ExitStack() as stack:
        if not (spark := SparkSession.getActiveSession()):
            spark = stack.enter_context(_start(campaign, stack.enter_context(tempfile.TemporaryDirectory())))
        broadcasts = {name: campaign.spark.settings.get(name, value) for name, value in BROADCASTS.items()}
        for name, value in (REQUIRED | broadcasts).items():
            before = spark.conf.get(name, None)
            stack.callback(partial(spark.conf.unset, name) if before is None else partial(spark.conf.set, name, before))
            spark.conf.set(name, value)
        yield spark


def _start(campaign: Campaign, scratch: str) -> SparkSession:
    given = {name: value for name, value in configured().items() if name.startswith(CONFIGURED)}
    given |= campaign.spark.settings
    master = submitted_master() or campaign.spark.master or given.get("spark.master", DEFAULT_MASTER)
    defaults = DEFAULTS | {"spark.app.name": f"liftline {campaign.name}", "spark.sql.warehouse.dir": scratch}
    if ON_THIS_MACHINE.match(master):
        defaults |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    defaults["spark.driver.defaultJavaOptions"] = LOGGING
    settings = defaults | given | {"spark.master": master}
    refuse_connect_settings(settings)
    os.environ.setdefault("PYSPARK_PYTHON", settings.get("spark.pyspark.python", sys.executable))
    # It would print each refused query, with its stack, as JSON.
    logging.getLogger("SQLQueryContextLogger").disabled = True
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


def _check_executors(spark: SparkSession, run_folder: RunFolder) -> None:
    # Defined here, so that it travels whole to an executor that cannot import Liftline.
    def look(folder: str) -> tuple[str | None, bool]:
        from importlib.metadata import distributions

        found = next((each.version for each in distributions(name="liftline")), None)
        return found, os.access(folder, os.R_OK | os.W_OK)

    tasks = spark.sparkContext.defaultParallelism
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=run_folder.dir) as folder:
        seen = spark.sparkContext.parallelize([folder] * tasks, tasks).map(look).collect()
    if any(found != version("liftline") for found, _ in seen):
        raise InputError(
            f"Spark's executors lack Liftline {version('liftline')}. Install it on every worker, and name that Python "
            "in PYSPARK_PYTHON."
        )
    if not all(is_shared for _, is_shared in seen):
        raise InputError(
            f"Spark's executors cannot write to {run_folder.out}. Mount it on every worker at that path, and run "
            "them as this user."
        )
