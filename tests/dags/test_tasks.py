"""What `liftline task` makes of reruns, and of answers that come too late."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from liftline.dags.protocol import Request
from liftline.pipelines.cli.task.serving import perform
from liftline.pipelines.cli.task.state import Task
from liftline.pipelines.runner import STEPS, approve
from liftline.pipelines.store.history import list_runs, live_record
from liftline.pipelines.store.run import Run
from tests.campaigns import END, make_table, snapshot, table_campaign
from tests.pipelines.programme.test_programme import NAMES, edit, write_programme
from tests.pipelines.steps.test_proposal import POLICY, unproven_table

pytestmark = pytest.mark.slow
YESTERDAY = datetime.now(UTC) - timedelta(days=1)


class DagRun:
    """Passes addresses from task to task, as XComs do."""

    def __init__(self, file, run_id="monday", as_of=YESTERDAY, intent="publish"):
        self.request = Request(file=str(file), action="", run_id=run_id, as_of=as_of.isoformat(), intent=intent)
        self.address = None

    def do(self, *actions, **fields):
        for action in actions:
            request = replace(self.request, action=action, run=self.address, **fields)
            result = perform(Task(request, lambda address: setattr(self, "address", address)))
        return result

    def answer(self, question, by="ann", approved=True):
        return self.do("publish", answer={"key": question["key"], "approved": approved, "by": by})


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    file = table_campaign(tmp_path_factory.mktemp("asks"), make_table(3000), publish={"approval": True})
    return file.parent, DagRun(file).do(*STEPS).question


@pytest.fixture
def waiting(first, tmp_path):
    home = shutil.copytree(first[0], tmp_path / "copy")
    dag_run = DagRun(home / "campaign.yml")
    dag_run.address = str(home / "out/test/runs/monday")
    return dag_run, first[1], home / "out/test"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_request_gives_its_as_of_and_ends_when_the_list_expires(waiting):
    dag_run, question, out = waiting
    assert f"{YESTERDAY:%Y-%m-%d %H:%M}" in question["subject"]
    run = Run.open(Path(dag_run.address))
    (run.dir / "run.json").write_text(run.record.changed(valid_until=datetime.now(UTC) + timedelta(hours=1)).to_json())
    assert 3000 < dag_run.do("publish").question["seconds"] <= 3600
    (run.dir / "run.json").write_text(run.record.changed(valid_until=datetime.now(UTC)).to_json())
    late = dag_run.answer(question)
    assert (late.ending, late.note[0][:19], live_record(out)) == ("skipped", "The list expired on", None)


def test_an_answer_holds_only_for_the_list_that_was_shown(waiting):
    dag_run, question, out = waiting
    again = dag_run.answer(question | {"key": "of another list"})
    assert (again.question["key"], live_record(out)) == (question["key"], None)
    silence = dag_run.answer(question, by=None, approved=False)
    assert (silence.ending, "Nobody approved the list in time" in silence.reason) == ("skipped", True)


def test_a_list_approved_on_the_command_line_says_so_and_is_announced(waiting):
    dag_run, question, _ = waiting
    approve(Run.open(Path(dag_run.address)), "bo")
    result = dag_run.answer(question, approved=False)
    assert (result.event["run_id"], result.note[0][:33]) == ("monday", "bo had already approved this list")


def test_a_superseded_list_says_so(waiting):
    dag_run, question, out = waiting
    newer = DagRun(dag_run.request.file, "tuesday", datetime.now(UTC))
    assert newer.answer(newer.do(*STEPS).question).event
    late = dag_run.answer(question)
    assert (late.ending, late.note[0][:12], live_record(out).run_id) == ("skipped", "A newer list", "tuesday")


def test_a_rerun_of_a_run_that_published_is_a_new_attempt(waiting):
    dag_run, question, out = waiting
    dag_run.answer(question)
    published, sent = contents(out / "runs/monday"), live_record(out)
    assert dag_run.do("publish").event["run_id"] == "monday"

    cleared = dag_run.answer(dag_run.do("score", "publish").question)
    assert (cleared.event["run_id"], cleared.note[0][:17]) == ("monday-attempt-2", "This is attempt 2")
    # So the CRM example does not send it twice.
    assert live_record(out).ledger_entry == sent.ledger_entry

    live, backfill = snapshot(out), DagRun(dag_run.request.file, intent="backfill")
    assert (backfill.do(*STEPS).ending, snapshot(out)) == ("skipped", live)
    statuses = {record.run_id: record.status for record in list_runs(out)}
    assert statuses == {"monday": "published", "monday-attempt-2": "published", "monday-attempt-3": "backfill"}
    assert contents(out / "runs/monday") == published


def test_a_draft_and_an_expired_list_ask_nobody_and_update_no_asset(waiting):
    dag_run, _, _ = waiting
    for changes, start in [({"intent": "draft"}, "Draft"), ({"as_of": YESTERDAY - timedelta(days=90)}, "Backfill")]:
        result = DagRun(dag_run.request.file, start, **changes).do(*STEPS)
        assert (result.ending, result.event, result.note[0].startswith(start)) == ("skipped", None, True)


def test_a_held_runs_experiment_is_offered_and_silence_is_no_failure(tmp_path):
    dag_run = DagRun(table_campaign(tmp_path, unproven_table(), policy=POLICY))
    question = dag_run.do(*STEPS).question
    assert "is held: send an experiment" in question["subject"]
    assert dag_run.answer(question, by=None, approved=False).ending == "skipped"
    assert dag_run.answer(dag_run.do("publish").question).event["targets"] == live_record(tmp_path / "out/test").targets


def test_a_programme_goes_on_without_a_broken_campaign_and_leaves_lists_that_are_out(tmp_path):
    file = write_programme(tmp_path)
    edit(tmp_path / "mail.yml", publish={"valid_days": 3650, "approval": True})
    programme = DagRun(file, as_of=END)
    programme.do("start")
    members = {name: DagRun(file, as_of=END) for name in ("torn.yml", "promo.yml", "mail.yml")}
    for name, member in members.items():
        member.request = replace(member.request, member=name, programme_run=programme.address)
    torn, promo, mail = members.values()
    assert [member.do(*STEPS[:-1]).ending for member in (torn, promo, mail)] == ["refused", "done", "done"]
    programme.do("allot", programme_run=programme.address)
    results = [promo.do("publish"), mail.answer(mail.do("publish").question)]
    assert [result.event["targets"] for result in results] == [live_record(tmp_path / "out" / n).targets for n in NAMES]
    assert "mail: Published" in results[1].report

    published = contents(tmp_path / "out/demo")
    assert promo.do(*STEPS).event == results[0].event
    programme.do("start")
    assert (Path(programme.address).name, contents(tmp_path / "out/demo")) == ("monday-attempt-2", published)
