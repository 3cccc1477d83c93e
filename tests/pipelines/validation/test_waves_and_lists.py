"""The rules on splits, on lost evidence and on earlier lists, without a run."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from liftline.expectations.wave_statistics import Design, wave_statistics, wave_sums
from liftline.pipelines.config.campaign import Campaign, Experiment
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.features.sent_lists import shows_no_effect
from liftline.pipelines.store.ledger import outcome_settings
from liftline.pipelines.store.lists import SentList, UnsentList
from liftline.pipelines.store.record import Wave
from liftline.pipelines.validation.design import missing_split
from liftline.pipelines.validation.evidence import review_lost_waves
from liftline.pipelines.validation.lists import review_silent_log, why_not_learnt_from

NOW = datetime(2026, 3, 23, tzinfo=UTC)
ARMS = ["held", "coupon", "ship"]
COUPON, SHIP, THIRDS = {"held": 0.5, "coupon": 0.5}, {"held": 0.2, "ship": 0.8}, dict.fromkeys(ARMS, 1 / 3)


def ratio_p(splits, *waves):
    rows = pd.DataFrame(
        [(number, arm) for number, sizes in enumerate(waves) for arm, size in sizes.items() for _ in range(size)],
        columns=["wave_number", "arm"],
    )
    rows = rows.assign(drawn_in_wave=rows["wave_number"], unit=rows.index, stratum=0, list_number=0)
    rows, design = rows.assign(in_two_arms=False, probability=0.5, outcome=0.0), Design(ARMS, splits, False, False)
    return wave_statistics("waves", wave_sums(rows, np.zeros((len(rows), 0), np.float32), design), [], design)[
        "ratio_p"
    ]


def test_each_wave_is_checked_against_the_split_with_its_arms():
    first, second = {"held": 500, "coupon": 500}, {"held": 200, "ship": 800}
    assert ratio_p([THIRDS, COUPON, SHIP], first, second) == 1
    assert ratio_p([THIRDS, COUPON, SHIP], first, second | {"held": 120}) < 0.001
    assert ratio_p([THIRDS], {"held": 2, "coupon": 2}) > 0.001 > ratio_p([THIRDS], first)


def wave(name, size=0, used=True, **people):
    return Wave(wave=name, people=people, waiting=0, overlapping=0, standing=False, effective_size=size, used=used)


@pytest.mark.parametrize(
    ("splits", "arms", "failed", "stops"),
    [
        ([THIRDS], COUPON, ["w"], True),
        ([THIRDS], COUPON, [], False),
        ([COUPON, SHIP], THIRDS, [], True),
        ([COUPON, SHIP], COUPON, ["w"], False),
    ],
    ids=["an arm was added to the one split", "a tiny wave", "no split holds its arms", "an ordinary mismatch"],
)
def test_a_wave_is_never_left_out_for_want_of_a_split(splits, arms, failed, stops):
    refusal = missing_split(Design(ARMS, splits, False, False), [wave("w", **dict.fromkeys(arms, 9))], failed)
    assert ("Make experiment.split a list" in (refusal or "")) == stops


def test_two_splits_with_the_same_arms_are_refused():
    assert Experiment(control="held", split=COUPON).split == [COUPON]
    with pytest.raises(ValidationError, match="the same arms"):
        Experiment(control="held", split=[COUPON, {"Coupon": 0.9, "held": 0.1}])


PILOT, FAILED, LIST = wave("pilot", 5000), wave("pilot", 5000, used=False), wave("list", 500)


@pytest.mark.parametrize(
    ("now", "excluded", "before", "doubt"),
    [
        ([FAILED, LIST], [], [], "without 'pilot', and so without 91%"),
        ([FAILED, LIST], [], [PILOT], "without 'pilot'"),
        ([FAILED, LIST], [], [wave("pilot", 0, used=False)], "without 'pilot'"),
        ([LIST], [], [PILOT, LIST], "no longer in the data, above all 'pilot'"),
        ([FAILED, LIST], ["pilot"], [PILOT], ""),
        ([FAILED, LIST], [], [FAILED, LIST], ""),
        ([wave("renamed", 5000), LIST], [], [PILOT], ""),
        ([PILOT, wave("list", 500, used=False)], [], [PILOT], ""),
    ],
    ids=["first run", "later run", "was open", "gone", "excluded", "approved before", "renamed", "a small loss"],
)
def test_a_list_waits_when_most_of_the_evidence_is_lost(now, excluded, before, doubt):
    doubts = review_lost_waves(now, excluded, before)
    assert doubt in doubts[0] if doubt else not doubts


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"held_out_contacted": 60, "others_contacted": 900}, ""),
        ({"held_out_contacted": 303}, "303 of its 600 held-out people"),
        ({"others_contacted": 4000}, "those it explored"),
        ({"others_contacted": 4000, "explored": 0}, ""),
        ({"sent": 2000}, "Only 37%"),
    ],
)
def test_a_list_is_learnt_from_only_if_it_was_sent_and_its_controls_were_not(changes, why):
    sizes = {"listed": 5400, "sent": 5400, "explored": 270, "held_out": 600, "others": 9000}
    strays = {"late_or_repeated": 0, "held_out_contacted": 0, "others_contacted": 0}
    found = why_not_learnt_from(SentList(wave="list", entry="", first_send=NOW, **sizes | strays | changes))
    assert why in found if why else not found


def unsent(days_ago, **changes):
    fields = {"entry": "", "listed": 9, "sends": 0, "last_logged": NOW, "log_is_silent": True, "had_no_effect": False}
    return UnsentList(wave=f"list-{days_ago}", as_of=NOW - timedelta(days_ago), **fields | changes)


@pytest.mark.parametrize(
    ("cap_days", "lists", "waits"),
    [
        (10, [unsent(7)], True),
        (10, [unsent(14, had_no_effect=True), unsent(7, had_no_effect=True)], True),
        (10, [unsent(7, had_no_effect=True)], False),
        (10, [unsent(7, log_is_silent=False)], False),
        (10, [unsent(1)], False),
        (2, [unsent(7)], False),
        (None, [unsent(14), unsent(7)], False),
    ],
    ids=["stopped", "two weeks", "a week off", "the log goes on", "yesterday's", "beyond the cap", "no cap"],
)
def test_a_silent_log_holds_the_list_only_if_the_cap_may_be_blind(cap_days, lists, waits):
    campaign = Campaign(
        name="test",
        sources={"exposures": {"path": "sends.csv", "id": "id", "time": "at", "arm": "arm"}},
        experiment={"control": "held"},
        outcome={"column": "bought"},
        policy={"frequency_cap": {"contacts": 1, "days": cap_days}} if cap_days else {},
    )
    assert bool(review_silent_log(campaign, lists, NOW)) == waits


@pytest.mark.parametrize("predicted", [0.005, 0.05, 0.1, -0.1])
def test_a_list_that_was_sent_is_seldom_taken_for_a_week_off(predicted):
    noise = np.random.default_rng(0).normal(0, 0.02, 4000)
    assert np.mean([shows_no_effect(predicted, predicted + each, 0.02) for each in noise]) < 0.06
    if abs(predicted) == 0.1:
        assert np.mean([shows_no_effect(predicted, each, 0.02) for each in noise]) > 0.98


def test_the_text_of_an_outcome_changes_only_with_a_new_setting():
    released = '{"events": ["buy"], "column": null, "measure": "sum", "window_days": 7}'
    given = {"events": "buy", "measure": "sum", "window_days": "7"}
    assert outcome_settings(Outcome(**given)) == released
    changed = {outcome_settings(Outcome(**given | {key: 0.5})) for key in ("window_days", "delay_days", "cap")}
    assert len(changed - {released}) == 3


@pytest.mark.parametrize("given", [{"events": "buy", "cap": 5}, {"election": "2026-11-03", "delay_days": 1}])
def test_a_cap_or_a_delay_that_could_do_nothing_is_refused(given):
    with pytest.raises(ValidationError, match="Remove"):
        Outcome(**given)
