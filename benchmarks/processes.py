"""The wall time and peak memory of a command, with all the processes that it starts."""

import itertools
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

LIFTLINE = Path(sys.executable).with_name("liftline")


@dataclass(frozen=True)
class Measured:
    seconds: float
    gib: float
    own_gib: float
    """Without the processes that it starts."""
    status: int
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gib:.2f} GiB ({self.own_gib:.2f} its own), exit status {self.status}"


def measure(*command: object, cwd: Path) -> Measured:
    started, peak, own = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(list(map(str, command)), cwd=cwd, stdout=output, stderr=subprocess.DEVNULL)
        family = [process]
        for turn in itertools.count():
            with suppress(psutil.TimeoutExpired):
                process.wait(0.05)
                break
            with suppress(psutil.Error):
                # Looking for children costs enough to slow down what is measured.
                family = [process, *process.children(recursive=True)] if turn % 10 == 0 else family
                peak = max(peak, sum(each.memory_info().rss for each in family if each.is_running()))
                own = max(own, process.memory_info().rss)
        seconds = time.perf_counter() - started
        output.seek(0)
        return Measured(seconds, peak / 2**30, own / 2**30, process.returncode, output.read())
