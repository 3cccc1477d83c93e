import json

import pytest

from liftline.models.evaluation.looks import Looks
from liftline.pipelines.errors import InputError
from liftline.pipelines.runner import STEPS, run_campaign, run_step, run_steps, start_run
from liftline.pipelines.training.looks import read_looks, save_looks
from tests.campaigns import make_table, run_to, table_campaign


def rate(run):
    return run.folder.details("evaluation")["standard"]["error_rate"]


def no_effect(seed):
    return make_table(2000, lambda table: -0.02, seed)


@pytest.mark.slow
def test_a_campaign_pays_for_new_evidence_and_new_models_and_for_nothing_else(tmp_path):
    first = run_to("evaluate", table_campaign(tmp_path, no_effect(1)))
    assert (first.record.rule, rate(first)) == ("hold", pytest.approx(0.035))
    looks = read_looks(first.out)

    run_step(first, "evaluate")
    shuffled = no_effect(1).sample(frac=1, random_state=0)
    again = run_to("evaluate", table_campaign(tmp_path, shuffled, policy={"max_targets": 500}))
    assert rate(again) == rate(first) and read_looks(first.out) == looks

    campaign = table_campaign(tmp_path, no_effect(2))
    run_steps(start_run(campaign, intent="backfill"), STEPS[: STEPS.index("evaluate") + 1])
    assert read_looks(first.out) == looks

    other = run_to("evaluate", table_campaign(tmp_path, no_effect(1), model={"learner": "two_model"}))
    assert rate(other) == pytest.approx(0.015 * (1 - 1.2**-0.5))

    # A new experiment of the same size, on the same people.
    proven = run_campaign(table_campaign(tmp_path, make_table(2000, seed=3)))
    assert proven.record.status == "published" and 0.002 < rate(proven) < 0.005
    repeated = run_campaign(tmp_path / "campaign.yml")
    assert (rate(repeated), repeated.record.expected_outcomes) == (rate(proven), proven.record.expected_outcomes)


def test_looks_that_are_damaged_or_from_a_newer_release_are_refused(tmp_path):
    save_looks(tmp_path, Looks(left=0.01))
    assert read_looks(tmp_path) == Looks(left=0.01)
    path = tmp_path / "state" / "looks.json"
    for text, complaint in ((json.dumps({"format_version": 2}), "newer Liftline"), ("{", "damaged")):
        path.write_text(text)
        with pytest.raises(InputError, match=complaint):
            read_looks(tmp_path)
