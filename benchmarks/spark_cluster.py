"""A Spark standalone cluster on loopback: a master, and two workers with a core each."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil

HOST = "127.0.0.1"
# For jobs so short that Java's best compiler never pays for itself.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder, self.started, self._page = folder, [], _free_port()
        self.master = f"spark://{HOST}:{(port := _free_port())}"
        self._start("master.Master", "--port", port, "--webui-port", self._page)
        self.workers: list[psutil.Popen] = []

    def add_worker(self) -> None:
        size = ["--cores", 1, "--memory", "4g", "--work-dir", self.folder / f"worker{len(self.started)}"]
        self.workers.append(self._start("worker.Worker", *size, "--webui-port", _free_port(), self.master))

    def lose_worker(self) -> None:
        """The oldest, with its executor, and no goodbye."""
        _kill(self.workers.pop(0))

    def wait_for_workers(self) -> None:
        deadline = time.monotonic() + 120
        while True:
            with suppress(OSError, ValueError):
                state = json.load(build_opener(ProxyHandler({})).open(f"http://{HOST}:{self._page}/json/"))
                if state["aliveworkers"] == len(self.workers):
                    return
            assert time.monotonic() < deadline, (self.folder / "0.log").read_text()
            time.sleep(0.5)

    def settings(self, quick_start: bool = True, **spark: object) -> dict:
        """For a campaign file."""
        java = {f"spark.{role}.extraJavaOptions": QUICK_START for role in ("driver", "executor") if quick_start}
        # The default suits hundreds of cores.
        settings = java | {"spark.sql.shuffle.partitions": 4 if quick_start else 32}
        return {"engine": "spark", "spark": {"master": self.master, "settings": settings} | spark}

    def _start(self, role: str, *arguments: object) -> psutil.Popen:
        home = Path(find_spec("pyspark").origin).parent
        environment = os.environ | {
            "SPARK_HOME": str(home),
            "SPARK_LOCAL_IP": HOST,
            "SPARK_LOCAL_DIRS": str(self.folder),
            "SPARK_DAEMON_JAVA_OPTS": f"-Dspark.master.rest.enabled=false {QUICK_START}",
        }
        command = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{role}", "--host", HOST, *arguments]
        with (self.folder / f"{len(self.started)}.log").open("w") as log:
            process = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=subprocess.STDOUT)
        self.started.append(process)
        return process


@contextmanager
def spark_cluster(folder: Path) -> Iterator[Cluster]:
    cluster = Cluster(folder)
    try:
        cluster.add_worker()
        cluster.add_worker()
        cluster.wait_for_workers()
        yield cluster
    finally:
        for process in cluster.started:
            _kill(process)


def _kill(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]
