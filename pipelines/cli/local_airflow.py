"""Starts and stops an Airflow for one person's machine. It runs in child processes and is never imported."""

import importlib.util
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from liftline.pipelines.core.log import log
from liftline.pipelines.errors import InputError

HOST = "127.0.0.1"
DAG_FILE = Path(__file__).resolve().parents[2] / "dags" / "liftline_campaigns.py"
# The scheduler's log server would listen on every interface; the API server reads the files instead.
SERVICES = (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"])
START_SECONDS, STOP_SECONDS = 300, 20


def serve(campaigns: Path, port: int) -> None:
    """Run until interrupted. Airflow's database, logs and password stay in `campaigns`/.airflow."""
    _check_ready(campaigns, port)
    home, address = campaigns.resolve() / ".airflow", f"http://{HOST}:{port}"
    home.mkdir(mode=0o700, exist_ok=True)
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home / "liftline.lock", blocking=False))
        except Timeout:
            raise InputError(f"Airflow is already running for {campaigns}. Stop it first.") from None
        password, started = _prepare(home), dict[Path, subprocess.Popen]()
        stack.callback(_stop, started)

        def start(command: list[str]) -> subprocess.Popen:
            output = home / f"{command[0]}.log"
            with output.open("wb") as written:
                started[output] = subprocess.Popen(
                    [sys.executable, "-m", "airflow", *command],
                    env=environment_of(home, port),
                    cwd=home,
                    stdin=subprocess.DEVNULL,
                    stdout=written,
                    stderr=written,
                    start_new_session=True,
                )
            return started[output]

        log.info("Starting Airflow in %s", home)
        if start(["db", "migrate"]).wait():
            raise OSError(f"Airflow could not set up its database. See {home / 'db.log'}.")
        started.clear()
        for service in SERVICES:
            start(service)
        deadline = time.monotonic() + START_SECONDS
        while not is_healthy(address):
            _watch(started)
            if time.monotonic() > deadline:
                raise OSError(f"Airflow did not start within {START_SECONDS} s. See the logs in {home}.")
        print(f"Airflow is ready at {address}\nUser: admin\nPassword: {password}\nStop it with Ctrl-C.", flush=True)
        while True:
            _watch(started)


def _check_ready(campaigns: Path, port: int) -> None:
    if not campaigns.is_dir():
        raise InputError(f"{campaigns} is not a folder. Name the folder that holds the campaign files.")
    if not importlib.util.find_spec("airflow"):
        raise InputError('Airflow is not installed. In a clone of Liftline, run: pip install ".[airflow]"')
    try:
        socket.create_server((HOST, port)).close()
    except OSError, OverflowError:
        raise InputError(f"Port {port} is in use or not allowed. Choose another with --port.") from None


def _prepare(home: Path) -> str:
    (home / "dags").mkdir(exist_ok=True)
    shutil.copyfile(DAG_FILE, home / "dags" / DAG_FILE.name)
    (home / ".gitignore").write_text("*\n")
    passwords = home / "passwords.json"
    if not passwords.exists():
        passwords.write_text(json.dumps({"admin": secrets.token_urlsafe(16)}))
    return str(json.loads(passwords.read_text())["admin"])


def environment_of(home: Path, port: int) -> dict[str, str]:
    # A shell set up for another Airflow must not point this one at that database.
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW__", "AIRFLOW_CONFIG"))
    }
    return inherited | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
        "LIFTLINE_CAMPAIGNS": str(home.parent),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": f"http://{HOST}:{port}",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
        "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "30",
    }


def is_healthy(address: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{address}/api/v2/monitor/health", timeout=5) as answer:
            health = json.load(answer)
    except OSError:
        return False
    return all(health[part]["status"] == "healthy" for part in ("metadatabase", "scheduler", "dag_processor"))


def _watch(started: dict[Path, subprocess.Popen]) -> None:
    for output, process in started.items():
        if process.poll() is not None:
            raise OSError(f"Airflow's {output.stem} stopped. See {output}.")
    time.sleep(1)


def _stop(started: dict[Path, subprocess.Popen]) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)
    log.info("Stopping Airflow")
    # The API server goes last, so that running tasks can still report how they ended.
    for process in reversed(started.values()):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
