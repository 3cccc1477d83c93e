"""Wall times on simulated logs. Run as `python -m benchmarks.timing cli|dag|score PEOPLE`, or with `parse 50`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

LIFTLINE = Path(sys.executable).with_name("liftline")


def write(people: int, folder: Path) -> int:
    import pandas as pd

    from benchmarks.coupons import UNLIMITED, write_logs
    from liftline.models.simulation import simulate_logs

    logs = simulate_logs(people, pd.Timestamp.now().normalize(), waves=1, seed=7)
    write_logs(logs, folder, UNLIMITED + f"policy: {{value: 40, costs: {{coupon: 1.5}}, budget: {0.4 * people}}}\n")
    return len(logs.events)


def cli(folder: Path) -> None:
    started = time.perf_counter()
    command = [LIFTLINE, "run", "campaign.yml", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        record = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    print(
        record["status"], f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 2**20:.2f} GiB", record["seconds"]
    )


def dag(folder: Path) -> None:
    from tests.airflow_api import Airflow, free_port

    command = [LIFTLINE, "airflow", folder, "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        airflow = Airflow.started_by(server)
        airflow.wait_for_dags("liftline_demo")
        run = airflow.finished(airflow.trigger("liftline_demo"))
        print(run["tasks"]["publish"]["state"], f"{run['duration']:.1f} s")
        server.terminate()


def score(folder: Path) -> None:
    import pandas as pd

    from liftline.pipelines.published import load_model
    from liftline.pipelines.runner import run_campaign

    run = run_campaign(folder / "campaign.yml")
    model, person = load_model(folder / "campaign.yml"), pd.read_parquet(run.dir / "training.parquet").iloc[0].to_dict()
    print(f"{timeit.timeit(lambda: model.score(person), number=1000):.2f} ms a person")


def parse(folder: Path, campaigns: int) -> None:
    for number in range(campaigns):
        (folder / f"{number}.yml").write_text((folder / "campaign.yml").read_text().replace("demo", f"c{number}"))
    os.environ["AIRFLOW_HOME"] = str(folder / ".airflow")
    from airflow.sdk import DAG  # noqa: F401

    started = time.perf_counter()
    from liftline.dags.discovery import campaign_dags

    print(len(campaign_dags(folder)), f"DAGs in {time.perf_counter() - started:.2f} s")


def main(what: str, size: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, or what is timed would inherit the simulation's imports and peak memory.
        with ProcessPoolExecutor(1) as pool:
            print(f"{pool.submit(write, int(size), Path(folder)).result():,} events")
        if what == "parse":
            parse(Path(folder), int(size) - 1)
        else:
            {"cli": cli, "dag": dag, "score": score}[what](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
