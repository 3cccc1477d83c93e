"""An Airflow that has only the DAGs' wheel, and starts Liftline from another environment as if in a container."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from liftline.pipelines.cli.local_airflow import SERVICES, environment_of, is_healthy
from tests.campaigns import BIN, ROOT
from tests.dags.airflow_api import Airflow, eventually, free_port
from tests.dags.test_compose import kill

CONSTRAINTS = Path(os.environ.get("AIRFLOW_CONSTRAINTS") or ROOT.parent / "shared" / "airflow-constraints")
# Stands in for `docker run`: a new empty folder, none of the worker's variables, and no signals from the worker.
DOCKER = """#!/bin/sh
while [ "$1" != liftline:latest ]; do shift; done; shift
cd "$(mktemp -d -p {containers})" || exit 125
env -i PATH={liftline}/bin:/usr/bin:/bin HOME="$PWD" TMPDIR="$PWD" OMP_NUM_THREADS=1 AWS_EC2_METADATA_DISABLED=true \\
    setsid --wait "$@"
status=$?
rm -r "$PWD"
exit $status
"""
QUICK_RETRIES = """
from datetime import timedelta
for task in [task for name, dag in globals().items() if name.startswith("liftline_") for task in dag.tasks]:
    task.retry_delay = timedelta(seconds=5)
"""


def uv(*arguments):
    subprocess.run([BIN / "uv", "--quiet", *arguments], check=True, env=without_our_python())


def without_our_python():
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV"))}


def install(project, extras, folder, python, *options):
    """The project's wheel, built from its sdist, in a new environment."""
    uv("build", "--out-dir", folder / "dist", project)
    (wheel,) = folder.glob("dist/*.whl")
    uv("venv", "--no-python-downloads", "--python", python, folder / "venv")
    uv("pip", "install", "--python", folder / "venv/bin/python", f"{wheel}{extras}", *options)
    return folder / "venv"


def install_liftline(folder):
    return install(ROOT, "[postgres]", folder, sys.executable, "-c", ROOT / "constraints.txt")


def install_airflow(version, folder):
    """3.4 has the standard provider of Astro Runtime 3.4-1. The others are as on MWAA."""
    if version == "3.4":
        python, pins = sys.executable, ["apache-airflow-providers-standard==1.21.0"]
    else:
        python, pins = "3.12", ["-c", CONSTRAINTS / f"{version}.txt"]
    # The CRM example reads S3 through Amazon's provider.
    packages = [f"apache-airflow=={version}.*", "apache-airflow-providers-amazon[s3fs]"]
    return install(ROOT / "dags", "", folder, python, *packages, *pins)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def deployed_airflow(version, folder, campaigns, liftline, secrets):
    """`secrets` are connections for a secrets backend, by id."""
    venv, home, port = install_airflow(version, folder), folder / "home", free_port()
    for name in ("home/dags", "containers"):
        (folder / name).mkdir(parents=True)
    (venv / "bin/docker").write_text(DOCKER.format(containers=folder / "containers", liftline=liftline))
    (venv / "bin/docker").chmod(0o755)
    (home / "dags/campaigns.py").write_text((ROOT / "examples/container_dags.py").read_text() + QUICK_RETRIES)
    (home / "dags/crm_import.py").write_text((ROOT / "examples/crm_import.py").read_text())
    (home / "passwords.json").write_text(json.dumps({"admin": "only-on-loopback"}))
    (home / "secrets.json").write_text(json.dumps(secrets))
    settings = {name: value for name, value in environment_of(home, port).items() if not name.startswith("PYTHON")} | {
        "PATH": f"{venv}/bin:/usr/bin:/bin",
        "LIFTLINE_CAMPAIGNS": str(campaigns),
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "AIRFLOW__SECRETS__BACKEND": "airflow.secrets.local_filesystem.LocalFilesystemBackend",
        "AIRFLOW__SECRETS__BACKEND_KWARGS": json.dumps({"connections_file_path": str(home / "secrets.json")}),
    }

    def start(command):
        with (home / f"{command[0]}.log").open("wb") as log:
            options = {"env": settings, "cwd": home, "stdout": log, "stderr": log, "start_new_session": True}
            return subprocess.Popen([venv / "bin/airflow", *command], **options)

    assert start(["db", "migrate"]).wait() == 0, (home / "db.log").read_text()
    with ExitStack() as stack:
        # Before 3.3, a request for approval waits in the triggerer.
        for service in [*SERVICES, ["triggerer", "--skip-serve-logs"]] if version < "3.3" else SERVICES:
            stack.callback(kill, start(service))
            # The API server comes first. A task that is queued before it listens fails without running.
            eventually(lambda: is_listening(port))
        eventually(lambda: is_healthy(f"http://127.0.0.1:{port}"))
        airflow = Airflow(f"http://127.0.0.1:{port}", "only-on-loopback")
        airflow.version, airflow.home = version, home
        yield airflow
