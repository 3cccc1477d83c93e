"""The figures behind report.html."""

import html
import itertools
import re

import numpy as np
import pytest

from liftline.models.core.estimate import Interval
from liftline.models.evaluation.forecast import ByShare
from liftline.models.explain.shapley import shap_values
from liftline.pipelines.cli.summary import of_run
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.core.wording import rough_range
from liftline.pipelines.report.decision import decision
from liftline.pipelines.report.outcome import outcome_noun
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.record import RunRecord
from tests.campaigns import make_table, table_campaign, targets

TABLE = make_table(12_000)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    policy = {"value": 20, "costs": {"mail": 1}, "budget": 3000}
    return run_campaign(table_campaign(tmp_path_factory.mktemp("report"), TABLE, policy=policy))


def test_shap_values_agree_with_their_definition():
    def model(x):
        return (2 * x[:, 0] + x[:, 1] * x[:, 2])[:, None]

    def worth(known, person):
        return model(np.where(np.isin(range(4), known), person, features)).mean()

    features = np.random.default_rng(0).integers(0, 2, (400, 4)).astype(float)
    rows, values = shap_values(model, features, [[0], [1], [2], [3]])
    person = np.ones(4)
    orders = list(itertools.permutations(range(4)))
    exact = [
        np.mean(
            [worth(order[: order.index(n) + 1], person) - worth(order[: order.index(n)], person) for order in orders]
        )
        for n in range(4)
    ]
    assert values[:, features[rows, :3].all(axis=1), 0].mean(axis=1) == pytest.approx(exact, abs=0.08)


def test_the_forecast_holds_what_the_list_truly_brings(run):
    ages = TABLE.set_index("id")["age"][targets(run.dir)["person_id"]]
    truth, record = np.where(ages < 45, 0.25, -0.15).sum(), run.record
    assert record.expected_outcomes.low < truth < record.expected_outcomes.high < 1.3 * truth
    assert record.expected_profit.estimate == pytest.approx(20 * record.expected_outcomes.estimate - record.spend)


def test_drivers_and_rules_name_what_was_planted(run):
    first, *others = run.folder.details("drivers")["mail"]
    assert (first["name"], first["trend"]) == ("age", "more goes with less uplift")
    assert all(other["size"] < first["size"] / 5 for other in others)
    best, *_, worst = run.folder.details("evaluation")["rules"]
    assert re.fullmatch(r"age is up to 4[345]", best["conditions"][0])
    assert best["measured"]["low"] < 0.25 < best["measured"]["high"] and worst["measured"]["high"] < 0


def test_the_page_and_the_terminal_open_with_the_same_decision(run):
    page, lines = html.unescape((run.dir / "report.html").read_text()), of_run(run).splitlines()
    assert re.match(rf"Expect about [\d,]+ extra cases of '{run.campaign.outcome.column}' ", lines[2])
    assert page.index(lines[0]) < page.index(lines[2]) < page.index("Qini curve")
    assert not re.search(r"https?://|<script|\bnan\b", page)


@pytest.mark.parametrize(("rival", "doubted"), [(0.11, True), (0.02, False)])
def test_a_winner_by_a_hair_is_not_called_clear(run, rival, doubted):
    effects = {"mail": Interval(0.12, 0.09, 0.15), "call": Interval(rival, rival - 0.03, rival + 0.03)}
    who = decision(run.record.model_copy(update={"rule": "everyone", "best_arm": "mail", "effects": effects}))[0]
    assert "The winning message is 'mail'" in who
    assert ("not clearly different from that of 'call'" in who) == doubted


@pytest.mark.parametrize(
    ("outcome", "is_binary", "noun"),
    [
        ({"events": "purchase"}, True, "purchases"),
        ({"events": "order", "measure": "count"}, False, "orders"),
        ({"events": "order", "measure": "sum"}, False, "units of 'order' value"),
        ({"events": "churned"}, True, "'churned' events"),
        ({"events": "search"}, True, "'search' events"),
        ({"events": "Placed Order"}, True, "'Placed Order' events"),
        ({"events": ["order", "visit"]}, True, "outcomes"),
        ({"columns": ["visit", "spend"], "weights": {"visit": 1, "spend": 2}}, False, "units of the outcome"),
        ({"column": "spend"}, False, "units of 'spend'"),
        ({"election": "2026-11-03"}, True, "votes"),
        ({"survey": {"scale": ["No", "Yes"]}}, True, "people moved up the scale"),
        (None, True, "outcomes"),
    ],
)
def test_the_outcome_is_called_by_its_name_in_a_stored_record(run, outcome, is_binary, noun):
    record = run.record.changed(outcome=outcome and Outcome.model_validate(outcome), binary_outcome=is_binary)
    assert outcome_noun(RunRecord.model_validate_json(record.to_json())) == noun


def test_a_rough_figure_is_never_minus_zero():
    assert rough_range(Interval(600, -0.3, 1234)) == "0 to 1,230"


def test_a_longer_list_is_forecast_at_what_its_extra_people_gain():
    only_the_top_half_gains = [0, 0.05, 0.1, 0.1, 0.1]
    curve = ByShare(rehearsed=0.5, outcomes=only_the_top_half_gains, gain=[])
    per_contact = [curve.per_contact("outcomes", Interval(0.2, 0.1, 0.3), share).estimate for share in (0.25, 0.5, 1)]
    assert per_contact == pytest.approx([0.2, 0.2, 0.1])


@pytest.mark.parametrize("status", ["awaiting_approval", "backfill", "draft"])
def test_a_list_that_is_not_out_says_why_first(run, status):
    first, who, *_ = decision(run.record.model_copy(update={"status": status, "reason": "The list doubled."}))
    assert (first, who.startswith("Send 'mail' to ")) == ("The list doubled.", True)
