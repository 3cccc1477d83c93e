"""How Spark is started."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from liftline.pipelines.engines.spark import session
from liftline.pipelines.errors import InputError
from liftline.pipelines.runner import start_run
from tests.campaigns import table_campaign

JOB = """
import sys
from pathlib import Path
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.engines.spark.session import _session

with _session(load_campaign(Path(sys.argv[1]))) as spark:
    print("FOUND", spark.sparkContext.master, spark.conf.get("spark.sql.ui.retainedExecutions"))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "variable", "expected"),
    [
        (["--master", "local[3]", "--conf", "spark.sql.ui.retainedExecutions=7"], "", "local[3] 7"),
        pytest.param([], "", "local[1] 20", marks=pytest.mark.long),
        pytest.param(["--master", "local[*]"], "", "local[*] 20", marks=pytest.mark.long),
        pytest.param(None, "--master local[3] pyspark-shell", "local[3] 20", marks=pytest.mark.long),
    ],
)
def test_the_master_given_to_spark_submit_replaces_the_campaigns(tmp_path, options, variable, expected):
    (job := tmp_path / "job.py").write_text(JOB)
    file = table_campaign(tmp_path, engine="spark", spark={"master": "local[1]"})
    launcher = [sys.executable] if options is None else [Path(sys.executable).with_name("spark-submit"), *options]
    given = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_SUBMIT_ARGS": variable}
    done = subprocess.run([*launcher, job, file], env=os.environ | given, capture_output=True, text=True, timeout=280)
    assert f"FOUND {expected}\n" in done.stdout, done.stdout + done.stderr


@pytest.fixture
def address():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"sc://127.0.0.1:{deaf.getsockname()[1]}"


def refusal(folder, **spark):
    run = start_run(table_campaign(folder, engine="spark", spark=spark))
    with pytest.raises(InputError, match="cannot run over Spark Connect") as caught, session.holding_spark():
        session.spark_of(run.campaign, run.folder)
    return str(caught.value)


def test_spark_connect_is_refused_before_anything_starts(tmp_path, monkeypatch, address):
    assert "sc://" in refusal(tmp_path, master=address)
    assert "spark.remote" in refusal(tmp_path, settings={"spark.remote": address})
    (tmp_path / "spark-defaults.conf").write_text("spark.api.mode connect\n")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert "spark.api.mode" in refusal(tmp_path)
    monkeypatch.setenv("SPARK_REMOTE", address)
    assert "SPARK_REMOTE" in refusal(tmp_path)
    # PySpark sets this when a Connect session is made.
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    assert "has such a session" in refusal(tmp_path)
