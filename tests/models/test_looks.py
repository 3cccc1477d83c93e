from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtri

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import Trial
from liftline.models.evaluation.bars import bars_for
from liftline.models.evaluation.looks import FIRST_LOOK, LATER_LIST, Looks, Question, sketch_of
from liftline.models.evaluation.selection import Selection

WEEK = 500


def experiment(seed, size=60 * WEEK):
    random = np.random.default_rng(seed)
    arm, outcome = random.integers(2, size=size), (random.random(size) < 0.1).astype(float)
    return Trial(("control", "a"), arm, 0 * arm, np.arange(size), np.full(size, 0.5), outcome)


LOG = experiment(0)


def look(looks, first, end, settings="settings", claim="claim", log=LOG):
    rows = np.arange(round(first * WEEK), round(end * WEEK))
    question = Question(claim, f"{first} {end} {log.arm[:64]}", settings)
    return looks.standard_for(question, sketch_of(log.take(rows), rows))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9), st.sampled_from("ab"), st.sampled_from("xy"))))
def test_any_runs_spend_less_than_5_percent_and_leave_the_next_something(runs):
    looks, rates = Looks(), {}
    for first, weeks, chosen, claim in runs:
        standard, looks = look(looks, first, first + weeks, chosen, claim)
        # Other settings with the same predictions are other terms, and get the same rate.
        rates[first, weeks, claim, standard.error_rate] = standard.error_rate
        assert standard.error_rate > 0
    assert sum(rates.values()) + looks.left == pytest.approx(0.05) and looks.left > 0


def test_a_run_with_no_new_data_pays_nothing_even_under_other_terms_or_after_later_looks():
    first, looks = look(Looks(), 0, 4)
    assert first.error_rate == pytest.approx(0.035)
    assert look(looks, 0, 4) == look(looks, 0, 4, "a lower budget") == (replace(first, unused=pytest.approx(0)), looks)
    _, looks = look(looks, 0, 8)
    again, after = look(looks, 0, 4)
    assert (again.error_rate, after) == (first.error_rate, looks)


@pytest.mark.parametrize("growth", [0.5, 1, 4])
def test_the_next_look_gets_the_rate_that_was_foretold(growth):
    first, looks = look(Looks(), 0, 10)
    foretold = first.after(growth).error_rate
    assert foretold == pytest.approx(0.015 * (1 - (1 + growth) ** -0.5))
    assert look(looks, 0, 10 * (1 + growth))[0].error_rate == pytest.approx(foretold, rel=0.15)


def test_a_little_new_data_waits_for_more_unless_the_settings_changed():
    _, looks = look(Looks(), 0, 20)
    interim, after = look(looks, 0, 21)
    assert interim.is_interim and 0 < interim.error_rate < 2e-6
    assert look(after, 0, 30)[0].error_rate == pytest.approx(look(looks, 0, 30)[0].error_rate, rel=1e-3)
    assert look(looks, 0, 21, "another learner")[0].error_rate > 1e-3


@pytest.mark.parametrize("kind", ["replaced table", "last 8 weeks"])
def test_evidence_that_is_new_but_no_larger_is_looked_at_and_can_pass_after_a_year(kind):
    looks, full = Looks(), []
    for week in range(52):
        span = (0, 2, "s", "c", experiment(week, 2 * WEEK)) if kind == "replaced table" else (week, week + 8)
        standard, looks = look(looks, *span)
        full += [] if standard.is_interim else [standard]
    assert len(full) >= 26 and bars_for(full[-1], [0.5]).targeted < 4.6


def test_once_a_draft_has_passed_asking_again_is_free_but_not_for_another_claim():
    standard, looks = look(Looks(), 0, 20)
    looks = looks.with_pass(looks.taken[0].question, standard)
    again, after = look(looks, 0, 21)
    assert (again.error_rate, after) == (standard.error_rate, looks)
    assert look(looks, 0, 20, claim="another outcome")[0].error_rate < 0.002


@pytest.mark.parametrize(("runs", "left"), [(0, 0.05), (3, 0.0375), (40, 0.015)])
def test_looks_with_no_record_count_but_never_use_everything_up(runs, left):
    assert Looks.after_unrecorded(runs).left == pytest.approx(left)


@pytest.mark.parametrize("correlations", [[0], [0.7], [0.6, 0.3]])
def test_the_bars_spend_the_looks_error_rate_and_no_more(correlations):
    noise = np.random.default_rng(0).normal(size=(1 + len(correlations), 400_000))
    everyone = [rho * noise[0] + (1 - rho**2) ** 0.5 * own for rho, own in zip(correlations, noise[1:], strict=True)]
    bars = bars_for(FIRST_LOOK, correlations)
    passed = (noise[0] > bars.targeted) | (np.max(everyone, axis=0) > bars.everyone)
    assert passed.mean() == pytest.approx(0.035, abs=0.001)


def test_no_first_list_faces_a_lower_bar_than_a_later_one():
    assert bars_for(FIRST_LOOK, [0.99]) == bars_for(LATER_LIST, [0.2])
    assert bars_for(LATER_LIST, [0.2]).targeted == pytest.approx(1.96, abs=1e-3)


@pytest.mark.parametrize(("true", "least_covered"), [(1, 0.93), (2.3, 0.95), (6, 0.94)])
def test_a_test_that_passed_is_adjusted_for_its_luck(true, least_covered):
    z = true + ndtri((np.arange(1000) + 0.5) / 1000)
    passed = z[z > 2]
    found = [Selection(each, 2, np.zeros(1)).adjusted(Interval(each, each - 1.96, each + 1.96), 1) for each in passed]
    assert np.mean([each.low <= true <= each.high for each in found]) >= least_covered
    # Where the true z is far below the bar, about half of the bias stays.
    assert abs(np.mean([each.estimate for each in found]) - true) < max(0.55 * (passed.mean() - true), 0.05)
