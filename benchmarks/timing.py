"""Wall time and peak memory of `liftline run` on simulated logs. Run as `python -m benchmarks.timing PEOPLE`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from liftline.models.simulation import simulate_logs
from liftline.pipelines.demo import write_logs


def write(people: int, folder: Path) -> int:
    logs = simulate_logs(people, pd.Timestamp("2026-03-24"), waves=1, seed=7)
    write_logs(logs, folder)
    return len(logs.events)


def main(people: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, or the run would inherit the simulation's peak memory.
        with ProcessPoolExecutor(1) as pool:
            events = pool.submit(write, int(people), Path(folder)).result()
        command = [Path(sys.executable).with_name("liftline"), "run", "campaign.yml", "--json"]
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            record = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
        took = time.perf_counter() - started
    print(f"{int(people):,} people, {events:,} events: {record['status']}")
    print(f"{took:.1f} s, {usage.ru_maxrss / 2**20:.2f} GiB", record["seconds"])


if __name__ == "__main__":
    main(*sys.argv[1:])
