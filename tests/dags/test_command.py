"""Both ends of the protocol, as real processes, with no Airflow."""

import json
import logging
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from liftline.dags import command as dag_side
from liftline.dags.command import Command
from liftline.dags.protocol import Request
from tests.campaigns import BIN, make_table, table_campaign
from tests.dags.airflow_api import eventually, free_port

# As a task's process, which passes SIGTERM on as Airflow does.
TASK = """
import json, signal, sys
from liftline.dags.command import Command
from liftline.dags.protocol import Request
command = Command(json.loads(sys.argv[1]))
signal.signal(signal.SIGTERM, lambda *_: command.cancel())
print(command.run(Request(**json.loads(sys.argv[2])), print, len).ending)
"""


def fields(file, action="ingest", run=None):
    return {"file": str(file), "action": action, "run": run, "run_id": "r", "as_of": "2026-03-24", "intent": "publish"}


def call(program, file="none.yml", connections=None):
    addresses = []
    return Command(program).run(Request(**fields(file)), (connections or {}).get, addresses.append), addresses


@pytest.mark.parametrize(
    ("program", "ending", "reason"),
    [
        (["/opt/nowhere/liftline"], "refused", "cannot be started on this worker: No such file"),
        ([__file__], "refused", "Permission denied"),
        (["sh", "-c", "no-such-program"], "refused", "no-such-program: not found"),
        (["echo", "hello"], "refused", "It last printed: hello task"),
        # A terminal echoes its input, and would echo passwords.
        (["sh", "-c", "cat"], "refused", "with no terminal"),
        (["sh", "-c", "echo \"invalid choice: '$0'\" >&2; exit 2"], "refused", "must start Liftline 0."),
        (["sh", "-c", "echo Cannot connect to the daemon >&2; exit 125"], "failed", "Cannot connect to the daemon"),
        (["sh", "-c", "sleep 60"], "failed", "did not answer within"),
    ],
)
def test_a_wrong_command_says_so_and_only_an_outage_is_retried(program, ending, reason, monkeypatch):
    if "sleep 60" in program:
        monkeypatch.setattr(dag_side, "START_SECONDS", 0.1)
        monkeypatch.setattr(dag_side, "STOP_SECONDS", 0.1)
    result, _ = call(program)
    assert (result.ending, reason in result.reason) == (ending, True), result


def test_another_version_is_refused_before_anything_is_done(tmp_path, monkeypatch):
    monkeypatch.setattr(dag_side, "__version__", "0.0.9")
    result, _ = call(None, table_campaign(tmp_path, make_table(100)))
    assert (result.ending, (tmp_path / "out").exists()) == ("refused", False)
    assert "The DAGs are of Liftline 0.0.9 (protocol 1), but the command runs 0." in result.reason


def test_another_environment_gets_neither_airflows_packages_nor_its_secrets(tmp_path, monkeypatch):
    given = ("PYTHONPATH", "PYTHONHOME", "AIRFLOW__CORE__FERNET_KEY", "AIRFLOW_CONN_OTHER", "AWS_PROFILE")
    for name in given:
        monkeypatch.setenv(name, "set")
    call(["sh", "-c", f"env > {tmp_path}/seen"])
    assert [name for name in given if f"{name}=set" in (tmp_path / "seen").read_text()] == ["AWS_PROFILE"]


@pytest.mark.slow
def test_a_connection_is_asked_for_and_an_outage_is_no_refusal(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    file = table_campaign(tmp_path, source={"path": "postgresql://", "connection": "crm", "table": "sends"})
    missing, (address,) = call(None, file)
    assert (missing.ending, "Airflow has no connection 'crm'" in missing.report.replace("&#39;", "'")) == (
        "refused",
        True,
    )
    crm = {"conn_type": "postgres", "host": "127.0.0.1", "port": (port := free_port()), "password": "hush-hush"}
    down, _ = call(None, file, {"crm": crm})
    assert (down.ending, str(port) in down.reason, f"Running ingest of test, in {address}" in caplog.text) == (
        "failed",
        True,
        True,
    )
    assert "hush-hush" not in caplog.text + repr(down)


def assert_nothing_is_left(file, run, program, kill, busy):
    """Kills a task once it has a descendant whose command line holds `busy`. With no `run` yet, that is `ingest`."""
    step = "build" if run else "ingest"
    arguments = [sys.executable, "-c", TASK, json.dumps(program), json.dumps(fields(file, step, run))]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, start_new_session=True) as task:

        def family_when_busy():
            assert task.poll() is None
            with suppress(psutil.NoSuchProcess):
                family = psutil.Process(task.pid).children(recursive=True)
                return family if any(busy in " ".join(each.cmdline()) for each in family) else None

        family = eventually(family_when_busy, every=0.1)
        os.killpg(task.pid, kill)
        assert task.stdout.read() == ("failed\n" if kill == signal.SIGTERM else "")
    eventually(lambda: not any(map(is_alive, family)), 20, every=0.1)
    assert step not in json.loads((file.parent / "out/test/runs/r/run.json").read_text())["steps_done"]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_killed_task_leaves_no_process_behind(tmp_path):
    _, (run,) = call(None, file := table_campaign(tmp_path, make_table(500)))
    # No signal from the task passes this wrapper, as none passes a container engine.
    wrapped = ["sh", "-c", 'setsid --wait "$@"; true', "sh", "env", f"PYTHONPATH={os.getenv('PYTHONPATH', '')}"]
    for program in (None, [*wrapped, str(BIN / "liftline")]):
        for kill in (signal.SIGTERM, signal.SIGKILL):
            assert_nothing_is_left(file, run, program, kill, "dbt_worker")


@pytest.mark.slow
def test_a_killed_task_leaves_no_jvm_behind(tmp_path):
    file = table_campaign(tmp_path, make_table(500), engine="spark", spark={"master": "local[1]"})
    assert_nothing_is_left(file, None, None, signal.SIGKILL, "org.apache.spark.deploy.SparkSubmit")
