"""Whole runs on damaged exports: what waits, what it says, and what an approval changes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.cli.summary import of_run
from liftline.pipelines.runner import approve, run_campaign
from tests.campaigns import END, logs_campaign, make_logs, make_table, run_to, table_campaign

pytestmark = pytest.mark.slow
DAY, AS_OF = pd.Timedelta(days=1), str(END.date())


def kinds(run):
    return {(anomaly.kind, anomaly.subject) for anomaly in run.record.anomalies}


def test_a_damaged_week_waits_until_a_person_approves_it(tmp_path):
    logs = make_logs()
    first = run_campaign(logs_campaign(tmp_path, logs), AS_OF)
    assert (first.record.status, first.record.anomalies) == ("published", [])

    events = logs.events[~logs.events["ts"].between(END - 6 * DAY, END - 4 * DAY)]
    events = events[(events["action"] != "view") | (events["ts"] < END - 3 * DAY)]
    people = logs.people.assign(age=12 * logs.people["age"])[:1800]
    events = pd.concat([events, events]).assign(amount=lambda rows: 100 * rows["amount"])
    campaign = logs_campaign(tmp_path, replace(logs, events=events, people=people))
    waiting = run_campaign(campaign, AS_OF)
    assert waiting.record.status == "awaiting_approval"
    assert kinds(waiting) >= {
        *(("missing_events", "purchase"), ("missing_events", "view"), ("copied_events", "purchase")),
        *(("event_amounts", "purchase"), ("unknown_people", "people"), ("column_changed_larger", "age")),
    }
    for shown in (of_run(waiting), (waiting.dir / "report.html").read_text()):
        assert "has 1,800 people, and had 3,000" in shown and "looks appended twice" in shown

    again = run_to("validate", campaign, AS_OF)
    assert "has 1,800 people, and had 3,000" in of_run(again) and "ready to run" not in of_run(again)
    approve(waiting, "somebody")
    assert run_campaign(campaign, AS_OF).record.status == "published"


def test_only_a_column_that_the_scores_rely_on_stops_the_list(tmp_path):
    table = make_table(effect=lambda rows: np.where(rows["age"] < 32, 0.35, -0.2))
    table = table.assign(height=np.random.default_rng(1).uniform(1.5, 2, 6000))
    audience = table.drop(columns=["arm", "bought"])
    audience.assign(age=audience["age"] / 12, height=100 * audience["height"]).to_csv(tmp_path / "all.csv", index=False)
    record = run_campaign(table_campaign(tmp_path, table, sources={"audience": {"path": "all.csv", "id": "id"}})).record
    assert record.status == "awaiting_approval"
    assert {(each.kind, each.subject) for each in record.anomalies} == {
        ("column_differs_smaller", "age"),
        ("forecast_loss", "outcomes"),
    }
    assert any("'height'" in note for note in record.notes)


def test_the_design_is_read_from_columns_that_are_no_features(tmp_path):
    table, random = make_table(), np.random.default_rng(1)
    village = random.integers(0, 60, 6000)
    table = table.assign(
        address=[f"{number} Mill Lane" for number in village],
        arm=np.where(village % 2, "mail", "control"),
        experiment_id=random.choice(["spring", "checkout"], 6000),
    )
    run = run_to("build", table_campaign(tmp_path, table, features={"exclude": ["experiment_id"]}))
    said = " ".join(run.record.doubts)
    assert "experiment.cluster: address" in said and "where: {experiment_id: " in said and "Mill Lane" not in said

    settings = {"experiment": {"control": "control", "cluster": "address"}}
    campaign = table_campaign(tmp_path, source={"where": {"experiment_id": "spring"}}, **settings)
    assert not run_to("build", campaign).record.doubts
