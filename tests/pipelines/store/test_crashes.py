"""Whatever happens to a run, latest/ stays whole and the next run succeeds."""

import itertools
import signal
import subprocess
import sys

import duckdb
import pandas as pd
import pytest

from liftline.pipelines.core.files import PARTIAL, sha256
from liftline.pipelines.runner import STEPS, run_campaign, run_step, start_run
from liftline.pipelines.store.history import list_runs, live_record
from liftline.pipelines.store.ledger import read_ledger
from liftline.pipelines.store.run import Run
from tests.campaigns import BIN, logs_campaign, make_table, snapshot, table_campaign, targets

pytestmark = pytest.mark.slow

# Dies with a file written but not yet in place: the worst moment.
KILLED_AT_RENAME = """
import itertools, os, pathlib, signal, sys
from liftline.pipelines.store.run import Run
from liftline.pipelines.runner import run_step

folder, step, fatal = sys.argv[1:]
rename, renames = pathlib.Path.replace, itertools.count(1)
def dying(source, target):
    if next(renames) == int(fatal):
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(source, target)
pathlib.Path.replace = dying
run_step(Run.open(pathlib.Path(folder)), step)
"""


def is_whole(out):
    latest, record = out / "latest", live_record(out)
    return (
        (record.status, record.targets_sha256) == ("published", sha256(latest / "targets.csv"))
        and len(targets(latest)) == record.targets
        and len(pd.read_parquet(latest / "scores.parquet")) == record.counts["audience"]
        and (latest / "report.html").read_text().endswith("</html>")
        and (out / "state" / "models" / record.model / "model.json").exists()
        and read_ledger(out)[-1].name == record.ledger_entry
    )


def liftline(*arguments):
    return subprocess.Popen([BIN / "liftline", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.long
def test_kill_9_in_every_step_and_at_every_write_of_publish(tmp_path):
    campaign = logs_campaign(tmp_path)
    out = run_campaign(campaign, "2026-03-17").out
    before, folder = snapshot(out), start_run(campaign).dir

    def killed(step, rename):
        status = subprocess.call([sys.executable, "-c", KILLED_AT_RENAME, folder, step, str(rename)])
        assert status in (0, -signal.SIGKILL)
        return status != 0

    for step in STEPS[:-1]:
        assert killed(step, 2)
        assert snapshot(out) == before
        run_step(Run.open(folder), step)
    for rename in itertools.takewhile(lambda rename: killed("publish", rename), itertools.count(2)):
        assert is_whole(out), rename
    assert (live_record(out).run_id, len(list(out.glob("state/ledger/*")))) == (folder.name, 2)
    assert not list(out.rglob(f"{PARTIAL}*"))
    assert (run_campaign(campaign).dir / "targets.csv").read_bytes() == (folder / "targets.csv").read_bytes()


def test_two_runs_at_once_leave_the_newer_list(tmp_path):
    campaign, out = logs_campaign(tmp_path), tmp_path / "out" / "demo"
    runs = [liftline("run", campaign, "--as-of", as_of) for as_of in ("2026-03-23T12:00", "2026-03-17")]
    assert [run.wait() for run in runs] == [0, 0]
    assert (is_whole(out), live_record(out).as_of.day, len(list_runs(out))) == (True, 23, 2)


def test_a_reader_of_the_warehouse_blocks_nothing(tmp_path):
    run = run_campaign(campaign := logs_campaign(tmp_path))
    with duckdb.connect(run.dir / "warehouse" / "warehouse.duckdb", read_only=True) as reader:
        assert liftline("run", campaign).wait() == 0
        subprocess.run([sys.executable, "-c", KILLED_AT_RENAME, run.dir, "build", "0"], check=True)
        assert reader.execute("select count(*) from experiment").fetchone() == (9000,)
    assert is_whole(run.out)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "out"
    disk.mkdir()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]):
        pytest.skip("mounting a small disk takes root")
    yield disk
    subprocess.check_call(["umount", "--lazy", disk])


def test_a_full_disk_at_any_step(tmp_path, small_disk):
    campaign, ballast = table_campaign(tmp_path, make_table()), small_disk / "ballast"
    out = run_campaign(campaign).out
    before, folder = snapshot(out), start_run(campaign).dir

    def fill(leaving):
        subprocess.call(["cp", "/dev/zero", ballast], stderr=subprocess.DEVNULL)
        subprocess.check_call(["truncate", f"--size=-{leaving}", ballast])

    for step in STEPS:
        # Room for the record, so that it is the step's own write that fails.
        fill(4096)
        with pytest.raises(Exception, match="No space left"):
            run_step(Run.open(folder), step)
        assert snapshot(out) == before
        ballast.unlink()
        if step != "publish":
            run_step(Run.open(folder), step)

    for leaving in (0, 400_000, 2_000_000):
        fill(leaving)
        run = liftline("run", campaign)
        complaint = run.communicate()[1]
        assert (run.returncode, "No space left" in complaint, "Traceback" in complaint) == (1, True, False), complaint
        assert snapshot(out) == before
        ballast.unlink()
    assert run_campaign(campaign).record.status == "published"
    assert is_whole(out)
