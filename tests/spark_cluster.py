"""A Spark standalone cluster on loopback: a master and two workers with a core each."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil

HOST = "127.0.0.1"
# The defaults suit many cores and long jobs.
SETTINGS = {
    "spark.sql.shuffle.partitions": "4",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}


@dataclass
class Cluster:
    master: str
    page: str
    workers: list

    def state(self):
        return json.load(build_opener(ProxyHandler({})).open(self.page))

    def section(self, **more):
        return {"engine": "spark", "spark": {"master": self.master, "settings": SETTINGS} | more}


def kill(process):
    """With its executors, and no goodbye."""
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def _free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


@contextmanager
def spark_cluster(folder):
    home = Path(find_spec("pyspark").origin).parent
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1",
    }
    with ExitStack() as stack:

        def start(name, role, *arguments):
            command = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{role}", "--host", HOST, *arguments]
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            process = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=subprocess.STDOUT)
            stack.callback(kill, process)
            return process

        port, page = _free_port(), _free_port()
        cluster = Cluster(f"spark://{HOST}:{port}", f"http://{HOST}:{page}/json/", [])
        start("master", "master.Master", "--port", port, "--webui-port", page)
        for name in ("one", "two"):
            size = ["--cores", 1, "--memory", "4g", "--webui-port", _free_port()]
            cluster.workers.append(start(name, "worker.Worker", *size, "--work-dir", folder / name, cluster.master))
        deadline = time.monotonic() + 120
        while True:
            with suppress(OSError, ValueError):
                if cluster.state()["aliveworkers"] == 2:
                    break
            assert time.monotonic() < deadline, (folder / "master.log").read_text()
            time.sleep(0.5)
        yield cluster
