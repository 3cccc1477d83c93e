"""Drives a running Airflow through its REST API."""

import re
import socket
import time
from urllib.parse import quote

import httpx


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, seconds=400, every=1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(every)
    return found


class Airflow:
    def __init__(self, address, password):
        self.address, self.password = address, password
        self.http = httpx.Client(base_url=address, trust_env=False, timeout=120)
        token = self.http.post("/auth/token", json={"username": "admin", "password": password}).json()["access_token"]
        self.http.headers["Authorization"] = f"Bearer {token}"

    @classmethod
    def started_by(cls, server):
        """Logs in with what `liftline airflow` prints."""
        printed = "".join(server.stdout.readline() for _ in range(3))
        return cls(*re.search(r"(http://\S+)\nUser: admin\nPassword: (\S+)", printed).groups())

    def call(self, method, path, **body):
        # SQLite answers 503 while another process writes.
        while (answer := self.http.request(method, f"/api/v2/{path}", json=body or None)).status_code == 503:
            time.sleep(1)
        assert answer.is_success, answer.text
        return answer.json()

    def wait_for_dags(self, *dags):
        eventually(lambda: set(dags) <= {dag["dag_id"] for dag in self.call("GET", "dags")["dags"]})

    def trigger(self, dag, **params):
        """Returns the run's path in the API."""
        return self.path(self.call("POST", f"dags/{dag}/dagRuns", logical_date=None, conf=params))

    def runs(self, dag):
        return [self.path(run) for run in self.call("GET", f"dags/{dag}/dagRuns")["dag_runs"]]

    def finished(self, run):
        """The run, with its tasks by name."""
        eventually(lambda: self.call("GET", run)["state"] in ("success", "failed"))
        tasks = self.call("GET", f"{run}/taskInstances")["task_instances"]
        return self.call("GET", run) | {"tasks": {task["task_id"]: task for task in tasks}}

    def states(self, run):
        return {task["task_id"]: task["state"] for task in self.call("GET", f"{run}/taskInstances")["task_instances"]}

    def clear(self, run, task):
        """With the tasks after it."""
        dag, run_id = (self.call("GET", run)[key] for key in ("dag_id", "dag_run_id"))
        options = {"include_downstream": True, "only_failed": False, "dry_run": False}
        self.call("POST", f"dags/{dag}/clearTaskInstances", dag_run_id=run_id, task_ids=[task], **options)

    def question(self, run, task="publish"):
        eventually(lambda: self.states(run)[task] in ("awaiting_input", "deferred", "failed", "upstream_failed"))
        # Resumed before its executor has reported the pause, a task is taken for dead and retried.
        time.sleep(12)
        return self.call("GET", f"{run}/taskInstances/{task}/-1/hitlDetails")

    def answer(self, run, option, task="publish"):
        self.call("PATCH", f"{run}/taskInstances/{task}/-1/hitlDetails", chosen_options=[option])

    def report(self, run):
        _, dag, _, run_id = run.split("/")
        return self.http.get(f"/liftline/report/{dag}/{run_id}").text

    def announcements(self, dag):
        return [event["extra"] for event in self.call("GET", f"assets/events?source_dag_id={dag}")["asset_events"]]

    @staticmethod
    def path(run):
        return f"dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'], safe='')}"
