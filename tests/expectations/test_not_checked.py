"""No check shows as passed unless it ran and could have failed."""

import numpy as np
import pandas as pd
import pytest

from liftline.expectations.checks import Check, Suite
from liftline.expectations.marts import experiment_batch, experiment_suite
from liftline.expectations.randomisation import randomisation
from liftline.expectations.suite import Validator, check_rows
from liftline.expectations.target_list import LIST_TOTALS, list_rows_suite, list_totals
from liftline.expectations.wave_statistics import Design, wave_statistics, wave_sums

ARMS = ["control", "mail"]
HALVES = dict.fromkeys(ARMS, 0.5)
SUITE = randomisation("waves")
COLUMNS = {check.description: check.column for check in SUITE.checks}


def figures(subject="wave", size=200, split=HALVES, logged=False, has_ids=True, width=1, blanks=4, list_number=0):
    unit = np.arange(size)
    rows = pd.DataFrame({"unit": unit, "arm": np.take(ARMS, unit % 2), "outcome": np.where(unit < blanks, np.nan, 0)})
    rows = rows.assign(wave_number=1, drawn_in_wave=1, stratum=0, in_two_arms=False, probability=0.5)
    features = np.repeat(unit[blanks:, None] // 2, width, axis=1).astype(np.float32)
    design = Design(ARMS, [split] if split else [], logged, False, has_ids)
    sums = wave_sums(rows.assign(list_number=list_number), features, design)
    return wave_statistics(subject, sums, ["age"] * width, design)


def not_checked(validator):
    return {verdict.check: verdict.why_not for verdict in validator.verdicts if verdict.status == "not checked"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {}),
        ({"split": None, "logged": True}, {}),
        ({"split": None}, {"ratio_p": "Set experiment.split"}),
        ({"list_number": 1}, {"ratio_p": "published list", "share_in_two_arms": "published list"}),
        ({"width": 0}, {"feature_p": "No feature", "joint_p": "No feature"}),
        ({"blanks": 0}, {"missing_p": "No outcome is missing"}),
        ({"has_ids": False}, {"share_in_two_arms": "Name the 'id' column"}),
        ({"size": 10}, dict.fromkeys(["ratio_p", "missing_p", "feature_p", "joint_p"], "too few")),
    ],
)
def test_a_wave_passes_only_the_checks_that_it_could_fail(options, expected):
    validator = Validator()
    assert validator.validate(SUITE, pd.DataFrame([figures(**options)])) == []
    reasons = {COLUMNS[check]: why_not for check, why_not in not_checked(validator).items()}
    assert reasons.keys() == expected.keys()
    assert all(expected[column] in reasons[column] for column in expected)


def test_a_few_units_still_fail_a_very_uneven_plan():
    wave = figures(size=8, split={"control": 0.001, "mail": 0.999})
    assert [failure.column for failure in Validator().validate(SUITE, pd.DataFrame([wave]))] == ["ratio_p"]


def test_many_slight_imbalances_fail_only_the_joint_test():
    arm, random = np.arange(2000) % 2, np.random.default_rng(0)
    rows = pd.DataFrame({"unit": np.arange(2000), "arm": np.take(ARMS, arm), "outcome": 0.0, "probability": 0.5})
    rows = rows.assign(wave_number=1, drawn_in_wave=1, list_number=0, stratum=0, in_two_arms=False)
    # Each pair shares its noise, so the arms differ only by the shift.
    features = (random.normal(size=(1000, 40)).repeat(2, axis=0) + 0.12 * arm[:, None]).astype(np.float32)
    design = Design(ARMS, [HALVES], False, False)
    wave = wave_statistics("wave", wave_sums(rows, features, design), list(map(str, range(40))), design)
    assert [failure.column for failure in Validator().validate(SUITE, pd.DataFrame([wave]))] == ["joint_p"]


def test_a_log_that_was_not_randomised_passes_no_test_of_randomisation():
    validator = Validator()
    validator.validate(randomisation("waves", randomised=False), pd.DataFrame([figures()]))
    assert [COLUMNS[check] for check in not_checked(validator)] == ["ratio_p", "feature_p", "joint_p"]


def test_data_docs_show_no_result_for_what_was_not_checked(tmp_path):
    validator = Validator()
    validator.validate(SUITE, pd.DataFrame([figures("own", split=None), figures("list", list_number=1, blanks=0)]))
    validator.save_data_docs(tmp_path)
    (results,), (notes,) = (list(tmp_path.glob(f"{kind}/**/*.html")) for kind in ("validations", "expectations"))
    assert "sizes match the planned split" not in results.read_text()
    assert "equally often in each arm. Checked for 1 of 2" in results.read_text()
    assert "4-checked-1-not-checked" in (tmp_path / "index.html").read_text()
    assert "Not checked for 1 of 2" in notes.read_text() and "Set experiment.split" in notes.read_text()


def test_a_row_check_with_no_rows_to_apply_to_is_not_checked():
    rows = pd.DataFrame({"exposure_id": [1], "arm": "mail", "probability": 0.5, "outcome": 1.0, "is_open": False})
    validator, suite = Validator(), experiment_suite([])
    validator.judge_rows(suite, check_rows(suite, experiment_batch(rows)))
    assert list(not_checked(validator)) == ["Each arm was planned.", "A row whose window is still open has no outcome."]


def test_an_empty_list_with_no_limits_passes_only_its_row_count():
    validator = Validator()
    validator.judge_rows(list_rows_suite(["mail"], any_suppressed=False, any_held_out=False), {})
    validator.validate(LIST_TOTALS, list_totals({}, 0, 0, ["mail"], np.full(3, np.inf)))
    passed = [verdict.check for verdict in validator.verdicts if verdict.status != "not checked"]
    assert passed == ["The file has a row for each person who was chosen."]
    assert not_checked(validator)["Nobody is held out."] == "This list has no holdout."


@pytest.mark.parametrize("values", [[], [None], ["text"]])
def test_a_check_that_cannot_be_judged_does_not_pass(values):
    frame = pd.DataFrame({"value": pd.Series(values, dtype=object), "subject": "row"})
    with pytest.raises(RuntimeError, match="could not be judged"):
        Validator().validate(Suite("any", [Check("value", "Positive.", str, low=0)]), frame)
