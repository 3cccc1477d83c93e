"""Lists as next week's experiment. benchmarks/closed_loop.py is the full version."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks.closed_loop import START, WEEK, World
from liftline.models.core.trial import Trial
from liftline.models.evaluation.change import find_change
from liftline.models.learners import OneModel
from liftline.models.metrics.accounts import incremental_outcomes, stratum_sums
from liftline.models.metrics.effects import average_effects
from liftline.pipelines.cli.summary import of_run
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.runner import approve
from liftline.pipelines.store.ledger import ledger_folder, read_assignments, read_ledger
from liftline.pipelines.tools.rollback import rollback
from tests.campaigns import run_to, snapshot, targets, training

pytestmark = pytest.mark.slow

FIRST = "list-2026-01-12"


@pytest.fixture(scope="module")
def after_one_list(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("loop") / "world", size=6000, strength=2)
    return world, world.run(1)


@pytest.fixture
def world(after_one_list, tmp_path):
    world, _ = after_one_list
    home, world.folder = world.folder, shutil.copytree(world.folder, tmp_path / "world", symlinks=True)
    world.random = np.random.default_rng(1)
    yield world
    world.folder = home


def ledger(world, number=0):
    out = world.folder / "out" / "loop"
    return read_assignments(ledger_folder(out) / read_ledger(out)[number].name)


def send(world, rows, week=1):
    world.log(rows, week)
    world.live(week, rows["id"])


def checked(world):
    return run_to("validate", world.folder / "campaign.yml", str(START + 2 * WEEK))


def test_the_ledger_has_everybody_eligible_and_a_retry_adds_nothing(world):
    drawn, listed = ledger(world), world.published(1)
    assert set(drawn["person_id"]) == set(world.people.index) - set(world.opted_out)
    assert set(drawn["person_id"][drawn["arm"] == "coupon"]) == set(listed["id"])
    assert list(drawn["probability_coupon"] + drawn["probability_holdout"]) == pytest.approx([1] * len(drawn))
    assert (drawn["probability_coupon"].sum(), set(drawn["wave"])) == (pytest.approx(len(listed)), {FIRST})
    again = world.run(1)
    assert (len(read_ledger(again.out)), list(targets(again.dir)["person_id"])) == (1, list(listed["id"]))


@pytest.mark.parametrize("name", [FIRST, "the CRM's own name", "pilot", None])
def test_sends_find_their_list_which_supplies_controls_and_probabilities(world, name):
    drawn, listed = ledger(world).set_index("person_id"), world.published(1)
    leaked = pd.DataFrame({"id": drawn.index[drawn["reason"] == "holdout"][:7], "arm": "COUPON"})
    rows = pd.concat([listed[["id", "arm"]][:960], leaked])
    send(world, rows.assign(batch=name) if name else rows)
    run = checked(world)
    (sent,), rows = run.record.sent_lists, training(run).query("wave == @FIRST").set_index("person_id")
    assert (sent.wave, sent.share_sent, sent.held_out_contacted) == (FIRST, 960 / len(listed), 7)
    assert rows[["arm", "probability"]].equals(drawn[["arm", "probability"]])
    assert [(wave.wave, wave.used) for wave in run.record.waves] == [("pilot", True), (FIRST, True)]
    assert (run.record.accounts[-1].contacted, run.record.accounts[-1].spend) == (960, 1440)

    events = pd.read_parquet(world.folder / "events")
    views = events[(events["type"] == "view") & events["at"].between(START, START + WEEK, "left")]
    assert rows["view_count_7d"].sum() == views["id"].isin(rows.index).sum()


def test_a_list_that_was_never_sent_teaches_nothing_and_harms_nothing(world):
    world.live(1, [])
    world.configure(policy={"frequency_cap": {"contacts": 1, "days": 10}})
    run = world.run(2)
    assert (run.record.status, run.record.sent_lists, set(training(run)["wave"])) == ("published", [], {"pilot"})
    assert run.record.counts["at_frequency_cap"] == 0
    for said in (of_run(run), (run.dir / "report.html").read_text()):
        assert f"{FIRST} counts as not sent" in said


def test_a_log_that_stopped_under_a_frequency_cap_holds_the_next_list(world):
    world.live(1, world.published(1)["id"])
    world.configure(policy={"frequency_cap": {"contacts": 1, "days": 10}})
    record = run_to("build", world.folder / "campaign.yml", str(START + 2 * WEEK)).record
    assert [(each.wave, each.had_no_effect) for each in record.unsent_lists] == [(FIRST, False)]
    assert "the frequency cap may miss people" in record.doubts[0]


def test_a_side_experiment_on_the_holdout_is_counted_and_leaves_the_list_unmeasured(world):
    drawn, listed = ledger(world), world.published(1)[["id", "arm"]]
    side = pd.DataFrame({"id": drawn["person_id"], "arm": world.random.choice(["coupon", "holdout"], len(drawn))})
    late = listed[::7].assign(at=START + WEEK + pd.Timedelta(days=2))
    late.to_csv(world.folder / "sends/late.csv", index=False)
    side.assign(batch="side", at=START + WEEK + pd.Timedelta(hours=10)).to_csv(
        world.folder / "sends/side.csv", index=False
    )
    world.log(listed.drop(late.index), 1)
    world.live(1, [*listed["id"], *side["id"][side["arm"] == "coupon"]])
    record = checked(world).record
    (sent,), (account,) = record.sent_lists, [each for each in record.accounts if each.wave == FIRST]
    assert sent.held_out_contacted == ((drawn["reason"] == "holdout") & (side["arm"] == "coupon")).sum()
    assert (sent.sent, sent.late, sent.late_or_repeated) == (len(listed), len(late), len(late))
    assert {wave.wave: wave.used for wave in record.waves} == {"pilot": True, FIRST: False, "side": True}
    assert (account.contacted, account.incremental_outcomes, account.profit) == (len(listed), None, None)


@pytest.mark.parametrize("is_sent", [True, False])
def test_an_unnamed_experiment_on_a_lists_day_keeps_exactly_its_own_rows(world, is_sent):
    sources = json.loads((world.folder / "campaign.yml").read_text())["sources"]
    del sources["exposures"]["wave"]
    world.configure(sources=sources)
    drawn, listed = ledger(world), world.published(1)[["id", "arm"]]
    side = pd.DataFrame({"id": drawn["person_id"], "arm": world.random.choice(["coupon", "holdout"], len(drawn))})
    side.assign(at=START + WEEK + pd.Timedelta(hours=10)).to_csv(world.folder / "sends/side.csv", index=False)
    if is_sent:
        late = listed[::7].assign(at=START + WEEK + pd.Timedelta(days=2))
        late.to_csv(world.folder / "sends/late.csv", index=False)
        world.log(listed.drop(late.index), 1)
    world.live(1, side["id"][side["arm"] == "coupon"])
    run = checked(world)
    assert [sent.sent for sent in run.record.sent_lists] == ([len(listed)] if is_sent else [])
    rows = training(run).query("wave == '2026-01-12'")
    assert sorted(zip(rows["person_id"], rows["arm"], strict=True)) == sorted(side.itertuples(index=False, name=None))


def test_the_next_list_knows_the_cap_the_result_and_whom_to_remove(world):
    listed = world.published(1)
    send(world, listed[["id", "arm"]])
    world.configure(policy={"frequency_cap": {"contacts": 1, "days": 10}})
    run = world.run(2)
    assert (
        run.record.counts["at_frequency_cap"] == len(listed) and not listed["id"].isin(world.published(2)["id"]).any()
    )
    assert set(pd.read_csv(run.out / "latest" / "removals.csv", dtype=str)["person_id"]) == set(listed["id"])
    found = run.record.accounts[-1].incremental_outcomes
    assert found.low < world.uplift(1)[listed["id"]].sum() < found.high
    assert "Results of closed waves" in (run.dir / "report.html").read_text()


def test_a_new_version_joins_the_ledger_but_a_sent_list_is_never_replaced(world):
    first = world.published(1)
    world.configure(policy={"max_targets": 700})
    out = world.run(1).out
    assert ([entry.wave for entry in read_ledger(out)], len(world.published(1))) == ([FIRST, FIRST], 700)
    send(world, first[["id", "arm"]])
    before = snapshot(out)
    world.configure(policy={"max_targets": 500})
    assert (world.run(1).record.status, snapshot(out), len(read_ledger(out))) == ("backfill", before, 2)
    assert checked(world).record.sent_lists[0].entry == read_ledger(out)[0].name


def test_a_list_that_went_out_while_another_waited_is_not_replaced(world):
    world.configure(policy={"max_targets": 700}, publish={"approval": True, "valid_days": 3650})
    waiting = world.run(1)
    send(world, world.published(1)[["id", "arm"]])
    approve(waiting, "somebody")
    assert (waiting.record.status, len(read_ledger(waiting.out))) == ("backfill", 1)


def test_a_proof_does_not_open_the_window_and_late_sends_are_counted(world):
    listed = world.published(1)[["id", "arm"]]
    send(world, listed[:1])
    send(world, listed, week=2)
    world.log(listed[:700], 3)
    run = run_to("build", world.folder / "campaign.yml", str(START + 3.1 * WEEK))
    (sent,) = run.record.sent_lists
    assert (sent.first_send.day, sent.share_sent, sent.late_or_repeated) == (19, 1, 701)


def test_a_copied_folder_goes_on_and_a_rollback_keeps_todays_limits(world):
    latest = world.folder / "out" / "loop" / "latest"
    edition = latest.resolve()
    latest.unlink()
    shutil.copytree(edition, latest)
    world.live(1, [])
    world.configure(policy={"max_targets": 700})
    assert (world.run(2).record.status, latest.is_symlink()) == ("published", True)
    with pytest.raises(ValidationFailed, match=r"it exceeds policy\.max_targets"):
        rollback(world.folder / "campaign.yml")


def test_a_clearly_worse_model_does_not_replace_the_one_in_use(world, after_one_list, monkeypatch):
    treated = world.random.random(world.size) < 0.5
    world.log(pd.DataFrame({"id": world.people.index, "arm": np.where(treated, "coupon", "holdout"), "batch": "b"}), 1)
    world.live(1, world.people.index[treated])
    fit = OneModel.fit_trial
    monkeypatch.setattr(OneModel, "fit_trial", lambda model, features, trial: fit(model, 0 * features, trial))
    run = world.run(2)
    assert run.record.kept_model == run.record.model == after_one_list[1].record.model
    assert world.uplift(2)[world.published(2)["id"]].mean() > 0.15


def test_a_campaign_that_stops_working_is_held_and_the_move_is_remembered(world, monkeypatch):
    monkeypatch.setattr(world, "uplift", lambda week: 0 * world.baseline)
    send(world, world.published(1)[["id", "arm"]])
    world.configure(policy={"test_if_held": 1000})
    assert world.run(2).record.rule == "test" and 500 < len(world.published(2)) <= 1000
    send(world, world.published(2)[["id", "arm"]], week=2)
    for finder in ("find_change", "find_collapse"):
        monkeypatch.setattr(f"liftline.pipelines.training.fading.{finder}", lambda *given: None)
    record = world.run(3).record
    assert (record.rule, record.effect_moved_in) == ("test", FIRST)


def targeted_wave(random, effect, size=10_000):
    """The likeliest fifth are targets. Returns the trial, their feature, and the outcomes that contact added."""
    x = random.random(size)
    target = (x > 0.8).astype(int)
    arm = (random.random(size) < np.where(target, 0.9, 0.02)).astype(int)
    outcome = (random.random(size) < 0.05 + 0.4 * x + arm * effect(x)).astype(float)
    chance = np.where(arm, np.where(target, 0.9, 0.02), np.where(target, 0.1, 0.98))
    return Trial(("c", "m"), arm, target, np.arange(size), chance, outcome, np.ones(size, int)), x, arm @ effect(x)


@pytest.mark.parametrize("effect", [lambda x: 0 * x, lambda x: 0.2 * x], ids=["none", "real"])
def test_reported_results_cover_the_truth_however_the_list_was_targeted(effect):
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        trial, x, added = targeted_wave(random, effect)
        found, average = incremental_outcomes(stratum_sums(trial)), average_effects(trial)["m"]
        covered.append([found.low <= added <= found.high, average.low <= effect(x).mean() <= average.high])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)


def test_results_are_those_of_the_contacted_when_chances_differ_within_a_wave():
    random = np.random.default_rng(0)
    keen = random.random(60_000) < 0.5
    chance = np.where(keen, 0.8, 0.2)
    arm = (random.random(60_000) < chance) * random.integers(1, 3, 60_000)
    outcome = (random.random(60_000) < 0.1 + keen * (0.1 + 0.3 * (arm > 0))).astype(float)
    wave = Trial(("c", "a", "b"), arm, 0 * arm, np.arange(60_000), np.where(arm, chance / 2, 1 - chance), outcome)
    assert incremental_outcomes(stratum_sums(wave)).estimate == pytest.approx(0.3 * np.sum(keen & (arm > 0)), rel=0.05)


def test_a_list_that_tested_only_its_targets_says_nothing_of_everyone():
    trial, _, _ = targeted_wave(np.random.default_rng(0), lambda x: 0.2 * x)
    assert average_effects(trial.take((trial.wave == 1) | (trial.arm == 0))) == {}


@pytest.mark.parametrize(("last_sign", "expected"), [(1, None), (-1, 4)])
def test_a_moved_effect_is_dated_and_a_steady_one_left_alone(last_sign, expected):
    for seed in range(5):
        random, period = np.random.default_rng(seed), np.repeat(np.arange(6), 3000)
        features, arm = random.normal(size=(18_000, 5)).astype(np.float32), random.integers(0, 2, 18_000)
        effect = 0.12 * np.sign(features[:, 0]) * np.where(period >= 4, last_sign, 1)
        outcome = (random.random(18_000) < 0.2 + 0.03 * period + arm * effect).astype(float)
        trial = Trial(("c", "m"), arm, period, np.arange(18_000), np.full(18_000, 0.5), outcome)
        change = find_change(features, trial, period, OneModel().fit_trial(features, trial).predict_outcomes(features))
        assert (change and change.period) == expected
