import json
import os
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from liftline.dags.text import NOTE_LENGTH, as_markdown, run_note
from liftline.pipelines.runner import STEPS
from tests.campaigns import table_campaign

DESCRIBE = """
import json, sys
import airflow.sdk
before = set(sys.modules)
from liftline.dags.discovery import campaign_dags
dags = campaign_dags(sys.argv[1], command=["parsing-never-runs-this"])
described = {
    dag.dag_display_name: [dag.description, dag.task_ids, getattr(dag.timetable, "expression", None)]
    for dag in dags.values()
}
print(json.dumps([described, sorted(set(sys.modules) - before)]))
"""


def test_each_campaign_file_gets_a_dag_and_a_broken_one_hides_no_other(tmp_path):
    for number in range(50):
        table_campaign(tmp_path / f"{number}", name=f"c{number}", schedule="0 6 * * 1")
    table_campaign(tmp_path / "typo", name="typo", shedule="@weekly")
    table_campaign(tmp_path / "cron", name="cron", schedule="mondays")
    table_campaign(tmp_path / "twin", name="c49")
    table_campaign(tmp_path / "blank", name=" ")
    table_campaign(tmp_path / "long", name="n" * 250)
    table_campaign(tmp_path / "zone", name="zone", timezone="Europe")
    table_campaign(tmp_path / "never", name="never", schedule="0 0 31 2 *")
    (tmp_path / "folder.yml").mkdir()
    (tmp_path / "torn.yml").write_text("name: [")
    (tmp_path / "deep.yml").write_text("name: " + "[" * 100_000)
    (tmp_path / "other.yml").write_text("services: {}")
    (tmp_path / "flow.yml").write_text("{name: flow, sources: {table: {path: sends/?.csv}, suppress: {path: a.csv}}}")
    table_campaign(tmp_path / "crm", name="member", schedule="@daily", policy={"value": 1})
    (tmp_path / "crm" / "crm.yml").write_text("{name: crm, campaigns: [campaign.yml, gone.yml], schedule: 0 7 * * 1}")

    printed = subprocess.check_output(
        [sys.executable, "-c", DESCRIBE, tmp_path], env=os.environ | {"AIRFLOW_HOME": str(tmp_path / ".airflow")}
    )
    dags, imported = json.loads(printed.splitlines()[-1])
    steps = list(STEPS)
    assert dags.pop("liftline_flow")[1] == [*steps, "announce_removals"]
    assert [dags.pop(f"liftline_c{number}")[1:] for number in range(49)] == [[steps, "0 6 * * 1"]] * 49
    _, tasks, schedule = dags.pop("liftline_crm")
    assert ({"start", "allot", *(f"member.{step}" for step in steps)} < set(tasks), schedule) == (True, "0 7 * * 1")
    problems = {
        "typo/campaign.yml": "Did you mean 'schedule'?",
        "cron/campaign.yml": "Write a cron expression",
        "twin/campaign.yml": "also named 'c49'",
        "49/campaign.yml": "also named 'c49'",
        "blank/campaign.yml": "'name' is missing",
        "long/campaign.yml": "names a folder and a DAG",
        "zone/campaign.yml": "no time zone",
        "never/campaign.yml": "Write a cron expression",
        "folder.yml": "Cannot read the campaign file",
        "torn.yml": "not valid YAML",
        "deep.yml": "depth",
    }
    assert set(dags) == {f"BROKEN: {file}" for file in problems}
    assert all(problem in dags[f"BROKEN: {file}"][0] for file, problem in problems.items())
    assert not {"liftline.pipelines", "liftline.models", "numpy", "pandas", "ruamel"} & set(imported)


@settings(derandomize=True)
@given(st.integers(0, 3000), st.integers(0, NOTE_LENGTH))
def test_a_note_fits_its_column_and_keeps_what_people_wrote(ours, theirs):
    note = run_note(["y" * ours], run_note(["an earlier ending"], "x" * theirs))
    assert len(note) <= NOTE_LENGTH
    assert (note.count("x" * theirs) > 0, "earlier" in note) == (True, False)


@settings(derandomize=True, max_examples=30)
@given(st.integers(0, 940))
def test_a_note_is_cut_between_sentences(length):
    sentence = "Expect about 1,510 extra purchases (95% range 1,020 to 2,000). "
    ours = run_note(["x" * length + ".", sentence * 30]).partition("…")[0]
    assert ours.replace(sentence, "").strip() == "x" * length + "."


def test_users_text_is_not_markup_in_a_note():
    assert as_markdown(["![a](b) <i>"]) == "!\\[a\\](b) \\<i\\>\n"
