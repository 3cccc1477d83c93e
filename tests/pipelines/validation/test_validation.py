from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup
from scipy.stats import rankdata

from liftline.expectations.randomisation import NO_PLAN
from liftline.models.diagnostics.leaks import outcome_explained
from liftline.pipelines.cli.summary import of_run
from liftline.pipelines.errors import InputError, ValidationFailed
from liftline.pipelines.report import write_report
from liftline.pipelines.store.record import read_record
from tests.campaigns import END, logs_campaign, make_logs, make_table, run_to, table_campaign, training

pytestmark = pytest.mark.slow

TABLE = make_table()
RANDOM = np.random.default_rng(1).random(len(TABLE))
MAILED = TABLE["arm"] == "mail"
SAMPLE_RATIO = "The arms' sizes match the planned split or the logged probabilities."
HALVES = {"control": "control", "split": {"control": 0.5, "mail": 0.5}}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE[~MAILED | (RANDOM > 0.2)], {"experiment": HALVES}, "Sample ratio mismatch"),
        (TABLE.assign(opened=MAILED & (RANDOM < 0.1)), {}, "balance on 'opened'.*after the send.*hides the bias"),
        (TABLE[~MAILED | (RANDOM > 0.4) | TABLE["age"].between(32, 58)], {}, "balance on 'age'"),
        (
            make_table(effect=lambda table: 0).pipe(lambda table: table.assign(paid=table["bought"] * RANDOM)),
            {},
            "'paid' nearly determines the outcome",
        ),
        (TABLE.assign(bought=TABLE["bought"].mask(MAILED & (RANDOM < 0.1))), {}, "missing more often"),
        (pd.concat([TABLE, TABLE[MAILED][:90].assign(arm="control")]), {}, "90 people or households are in two arms"),
        (TABLE.assign(bought=0), {}, "The outcome never occurs"),
        (TABLE.assign(bought=(TABLE.index < 6).astype(int)), {}, "too few outcomes.*10,000 people"),
        (TABLE[MAILED | (RANDOM > 0.75)].assign(p=0.8), {"source": {"probability": "p"}}, "logged probability"),
    ],
    ids=["ratio", "arm leak", "age", "outcome leak", "missing", "two arms", "never", "rare", "wrong probability"],
)
def test_a_broken_experiment_is_stopped_with_its_cause(tmp_path, table, options, message):
    with pytest.raises(ValidationFailed, match=message):
        run_to("validate", table_campaign(tmp_path, table, **options))
    (folder,) = tmp_path.glob("out/test/runs/*")
    assert "Rejected" in (folder / "report.html").read_text()
    assert "failed" in {verdict.status for verdict in read_record(folder).checks}
    assert (folder / "data_docs" / "experiment" / "index.html").exists()


def test_allow_overrides_a_suspected_leak_and_a_stray_arm_is_left_out(tmp_path):
    table = TABLE.assign(paid=TABLE["bought"], arm=TABLE["arm"].mask(TABLE.index < 3, "test send"))
    record = run_to("validate", table_campaign(tmp_path, table, features={"allow": ["paid"]})).record
    assert (record.arms, list(record.arms_left_out)) == (["control", "mail"], ["test send"])


def test_logged_probabilities_make_uneven_assignment_sound(tmp_path):
    chance = np.select([TABLE["age"] < 22, TABLE["age"] < 45], [1, 0.9], 0.1)
    mailed = chance > RANDOM
    table = TABLE.assign(
        arm=np.where(mailed, "mail", "control"),
        p=np.where(mailed, chance, 1 - chance),
        bought=(np.random.default_rng(2).random(len(TABLE)) < 0.1 + 0.5 * (TABLE["age"] < 45)).astype(int),
    )
    record = run_to("evaluate", table_campaign(tmp_path, table, source={"probability": "p"})).record
    assert record.counts["rows_used"] == (chance < 1).sum()
    assert record.effects["mail"].low < 0 < record.effects["mail"].high


def with_lost_rows(logs, wave):
    sends = logs.exposures
    return replace(
        logs, exposures=sends[(sends["batch"] != wave) | (sends["variant"] == "coupon") | (sends.index % 2 == 0)]
    )


def test_an_older_failed_wave_is_left_out(tmp_path):
    record = run_to("validate", logs_campaign(tmp_path, with_lost_rows(make_logs(), "w1"))).record
    assert [wave.used for wave in record.waves] == [False, True, True]
    assert "Sample ratio mismatch in wave 'w1'" in record.waves[0].note
    ratio = {verdict.status: verdict.subjects for verdict in record.checks if verdict.check == SAMPLE_RATIO}
    assert ratio == {"failed": ["wave 'w1'"], "passed": ["wave 'w2'", "wave 'w3'", "all waves together"]}


def test_the_newest_failed_wave_rejects_the_run_until_it_is_excluded(tmp_path):
    campaign = logs_campaign(tmp_path, with_lost_rows(make_logs(), "w3"))
    with pytest.raises(ValidationFailed, match=r"wave 'w3'.*exclude_waves"):
        run_to("validate", campaign)
    (folder,) = tmp_path.glob("out/*/runs/*")
    assert [wave.used for wave in read_record(folder).waves] == [True, True, False]
    assert "Left out. Sample ratio mismatch" in (folder / "report.html").read_text()
    campaign.write_text(campaign.read_text().replace("experiment:", "experiment:\n  exclude_waves: [w3]"))
    assert [wave.used for wave in run_to("validate", campaign).record.waves] == [True, True, False]


def test_a_flaw_spread_over_small_waves_is_found(tmp_path):
    table = TABLE.assign(week=TABLE.index % 30, opened=(RANDOM < 0.2 + 0.1 * MAILED).astype(int))
    with pytest.raises(ValidationFailed, match=r"all waves together.*'opened'"):
        run_to("validate", table_campaign(tmp_path, table, source={"wave": "week"}))


def test_a_standing_holdout_that_works_is_not_a_leak(tmp_path):
    logs = make_logs(6000, standing=True)
    sends = logs.exposures
    # People who join later and are all contacted have no controls of their own.
    joined_late = (sends["batch"] == "w1") & (sends["user_id"] > "005800")
    sends = sends[~joined_late].assign(variant=sends["variant"].mask(sends["user_id"] > "005800", "coupon"))
    run = run_to("validate", logs_campaign(tmp_path, replace(logs, exposures=sends)))
    assert [(wave.standing, wave.used) for wave in run.record.waves] == [(False, True), (True, True), (True, True)]
    assert run.record.counts["rows_used"] == 3 * 5800
    assert (training(run).groupby("person_id")["purchase_count_7d"].nunique() == 1).all()


def test_a_stale_log_fails(tmp_path):
    with pytest.raises(ValidationFailed, match=r"stale: it ends 5\.0 days before as-of"):
        run_to("validate", logs_campaign(tmp_path), as_of=str(END + pd.Timedelta(days=5)))


def test_a_table_with_no_plan_is_not_said_to_pass_what_was_not_checked(tmp_path):
    run = run_to("validate", table_campaign(tmp_path, TABLE))
    assert [verdict.check for verdict in read_record(run.dir).checks if verdict.status != "passed"] == [
        "Each arm was planned.",
        "A row whose window is still open has no outcome.",
        "The event log reaches almost to as-of.",
        "Exposed people are found among the people.",
        SAMPLE_RATIO,
        "Outcomes are unknown equally often in each arm.",
    ]
    assert f'Not checked for the experiment: "{SAMPLE_RATIO}" {NO_PLAN.reason}' in of_run(run)
    assert "Checks that do not apply to this campaign: 4." in of_run(run)
    assert f"{SAMPLE_RATIO} Not checked (the experiment). {NO_PLAN.reason}" in report_text(run.dir)
    assert "do not predict the arm. Passed (the experiment)." in report_text(run.dir)
    assert "Set experiment.split" in (run.dir / "data_docs/experiment/expectations/randomisation.html").read_text()


def test_a_stored_run_with_no_verdicts_renders_and_claims_none(tmp_path):
    stored = min((Path(__file__).parents[2] / "stored_campaigns" / "version_2").rglob("run.json")).parent
    write_report(read_record(stored), stored, tmp_path)
    assert "Used." in report_text(tmp_path) and "Passed" not in report_text(tmp_path)


def report_text(folder):
    return Markup((folder / "report.html").read_text()).striptags()


def test_an_arm_outside_the_plan_is_refused(tmp_path):
    with pytest.raises(InputError, match="no share for 'post'"):
        table = TABLE.assign(arm=TABLE["arm"].mask(TABLE.index < 50, "post"))
        run_to("validate", table_campaign(tmp_path, table, experiment=HALVES))


def test_a_reminder_to_one_side_is_left_out_and_bends_nothing(tmp_path):
    logs = make_logs(standing=True)
    first = logs.exposures.query("batch == 'w1' and variant == 'coupon'")
    reminder = first[::2].assign(batch="reminder", sent_at=first["sent_at"] + pd.Timedelta(days=3))
    logs = replace(logs, exposures=pd.concat([logs.exposures, reminder]))
    run = run_to("validate", logs_campaign(tmp_path, logs))
    assert [wave.used for wave in run.record.waves] == [True, False, True, True]
    assert training(run).query("wave != 'reminder'").groupby("arm")["probability"].nunique().max() == 1


@pytest.mark.parametrize("buyers", [25, 60, 200])
def test_noise_is_no_leak_however_few_the_outcomes(buyers):
    random = np.random.default_rng(buyers)
    spend = np.where(np.arange(5000) < buyers, random.lognormal(0, 1.5, 5000), 0)
    for outcome in (rankdata(spend), rankdata(spend > 0)):
        assert outcome_explained(random.normal(size=(5000, 1)), outcome) < 0.1
        assert outcome_explained(spend[:, None], outcome) > 0.9


def test_a_new_arm_gets_a_split_of_its_own_and_a_large_lost_wave_holds_the_list(tmp_path):
    later = TABLE.index >= 5000
    table = TABLE.assign(wave=np.where(later, "w2", "w1"), arm=TABLE["arm"].mask(later & MAILED, "call"))

    def checked(split):
        experiment = {"control": "control", "split": split}
        return run_to("validate", table_campaign(tmp_path, table, {"wave": "wave"}, experiment=experiment)).record

    with pytest.raises(ValidationFailed, match=r"Wave 'w1' has the arms.*Make experiment\.split a list"):
        checked({"control": 0.5, "mail": 0.25, "call": 0.25})
    record = checked([{"control": 0.3, "mail": 0.7}, {"control": 0.5, "call": 0.5}])
    assert [wave.used for wave in record.waves] == [False, True]
    assert "without 'w1', and so without 83% of the evidence" in record.doubts[0]
