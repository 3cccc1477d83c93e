"""policy.new_messages, on the functions. tests/pipelines/steps/test_new_offer.py has whole runs."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from liftline.models.core.estimate import Interval
from liftline.models.core.parts import Parts
from liftline.models.core.trial import Trial
from liftline.models.evaluation.sizing import people_to_show
from liftline.models.metrics.effects import average_effects
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.config.policy import Policy
from liftline.pipelines.core.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.labels import resolve_policy
from liftline.pipelines.report.new_messages import new_message_lines
from liftline.pipelines.store.ledger import Entry
from liftline.pipelines.store.message_test import MessageTest
from liftline.pipelines.store.proposal import Proposal
from liftline.pipelines.store.record import RunRecord, Wave
from liftline.pipelines.targeting.always import with_limits_left
from liftline.pipelines.targeting.assignments import draw_assignments
from liftline.pipelines.targeting.new_messages import Needs, needs_of_tests, rule_of_list, with_this_list
from liftline.pipelines.targeting.policy import list_terms
from liftline.pipelines.training.claims import Precedents
from liftline.pipelines.training.new_messages import plan_tests
from liftline.pipelines.validation.list_arms import Sends
from tests.campaigns import table_campaign, write_campaign

AS_OF, WEEK, PEOPLE = datetime(2026, 3, 2, tzinfo=UTC), timedelta(days=7), 2400
COSTS = {"value": 20, "costs": {"old": 1, "new": 2}}
DUE = MessageTest(needed=5000, effect_sought=0.03, cost_per_contact=2)


def record_with(policy=None, test=DUE, **fields):
    record = RunRecord(campaign="c", run_id="r", dir="", started_at=AS_OF, as_of=AS_OF, control="none")
    defaults = {
        "arms": ["none", "old"],
        "rule": "targeted",
        "outcome": Outcome(events=["buy"], window_days=6),
        "policy": Policy(**COSTS | (policy or {})),
        "new_messages": {"new": test},
        "counts": {"known_outcomes": 1, "blank_outcomes": 0},
    }
    return record.changed(**defaults | fields)


@pytest.fixture
def draw(tmp_path):
    """Each message gains for the even people, a new one most. Households have one to three, and a tenth opted out."""
    number = np.arange(PEOPLE)
    ids, households = (
        [f"{each:04}" for each in number],
        [f"home {each}" for each in number // 6 * 3 + [0, 1, 1, 2, 2, 2] * 400],
    )

    def drawn(record, clustered=False):
        uplift = np.outer(np.where(number % 2, -0.05, 0.2), 1 + np.arange(len(record.arms) - 1))
        pd.DataFrame({"uplift": uplift.ravel(), "baseline": 0.1}).to_parquet(scores := tmp_path / "scores.parquet")
        audience = pd.DataFrame({"person_id": ids, "unit": households if clustered else ids, "eligible": number >= 240})
        audience["exclusion"] = np.where(audience["eligible"], None, "suppressed")
        terms = list_terms(record.changed(rule=rule_of_list(record)), clustered)
        return draw_assignments(terms, Parts([scores]), Parts([audience])).whole

    return drawn


@pytest.mark.parametrize(
    ("policy", "needed", "tested"),
    [
        ({}, 300, 300),
        ({}, 5000, 2160 // 4),
        ({"budget": 900}, 5000, 150),
        ({"max_targets": 600}, 5000, 200),
        ({"max_per_arm": {"new": 70}}, 5000, 70),
        ({"holdout": 0, "explore": 0}, 300, 300),
    ],
)
def test_a_test_takes_what_it_needs_within_the_limits_from_every_stratum(draw, policy, needed, tested):
    rows = draw(record_with(policy, DUE.changed(needed=needed)))
    new, listed = rows[rows["arm"] == "new"], rows[rows["arm"] != "none"]
    assert (len(new), set(new["reason"]), set(new["uplift"])) == (tested, {"test"}, {0})
    assert rows["person_id"].min() == "0240"
    assert rows["cost"].sum() == pytest.approx(policy.get("budget", rows["cost"].sum()), abs=1)
    assert rows["cost"].sum() <= policy.get("budget", np.inf) and len(listed) <= policy.get("max_targets", np.inf)
    for _, stratum in rows.groupby("stratum"):
        shares = stratum["arm"].value_counts(normalize=True)
        assert stratum["probability"].tolist() == pytest.approx(shares[stratum["arm"]].tolist())
        assert shares["none"] >= shares["new"] == pytest.approx(tested / 2160, abs=0.003)


def test_a_test_takes_its_third_of_what_those_always_listed_leave():
    terms = list_terms(record_with({"budget": 900}), clustered=False)
    assert with_limits_left(terms, np.array([600, 600, 600, 0])).tests(2160).rows.tolist() == [0, 50]


def test_a_test_leaves_the_segments_as_they_were(draw):
    assert draw(record_with())["segment"].equals(draw(record_with(new_messages={}))["segment"])


@pytest.mark.parametrize("unit", ["person", "household"])
def test_households_are_tested_whole_and_within_the_cap(draw, unit):
    test = DUE.changed(people_per_contact=2 if unit == "household" else 1)
    rows = draw(record_with({"unit": unit, "max_per_arm": {"new": 101}}, test), clustered=True)
    assert rows.groupby("unit")["arm"].nunique().max() == 1
    assert 99 <= rows["gain"][rows["arm"] == "new"].count() <= 101


def test_a_held_campaign_sends_only_the_test_and_then_nothing(draw):
    record = record_with({"budget": 900}, rule="hold")
    assert draw(record)["arm"].value_counts().to_dict() == {"none": 1710, "new": 450}
    assert rule_of_list(record_with(test=DUE.changed(status="waiting"), rule="hold")) == "hold"
    proposal = Proposal(needed=300, most_targets=300, gain_sought=1, gain_per_target=Interval(0, 0, 0))
    both = draw(record_with({"budget": 900, "test_if_held": 300}, rule="hold", proposal=proposal))
    assert set(both["reason"]) == {"test", "explore", "not targeted"} and both["cost"].sum() <= 900


@pytest.mark.parametrize(("withheld", "planned"), [([], True), (["new"], False)])
def test_the_model_chooses_a_judged_message_unless_it_is_withheld(draw, withheld, planned):
    ended = DUE.changed(status="complete")
    rows = draw(record_with(test=ended, arms=["none", "old", "new"], withheld_messages=withheld))
    assert set(rows["reason"][rows["arm"] == "new"]) == ({"model", "explore"} if planned else {"explore"})


@pytest.mark.parametrize("limits", [{}, {"budget": 3000}, {"max_per_arm": {"none": 700, "old": 700}}])
def test_against_a_message_a_cheap_newcomer_is_only_tested_and_has_controls(draw, limits):
    policy = {"costs": {"none": 3, "old": 3, "new": 0.1}} | limits
    rows = draw(record_with(policy, DUE.changed(needed=200, cost_per_contact=0.1), control_is_message=True))
    new = rows[rows["arm"] == "new"]
    assert 180 <= len(new) <= 200 and set(new["reason"]) == {"test"}
    assert (rows["probability_none"] >= rows["probability_new"] - 0.002).all() and rows["probability_new"].min() > 0
    assert rows["cost"].sum() <= limits.get("budget", np.inf)
    assert all((rows["arm"] == arm).sum() <= cap for arm, cap in limits.get("max_per_arm", {}).items())


def test_the_run_says_when_the_test_will_be_settled(draw):
    record = record_with({"budget": 900}, DUE.changed(needed=1000, measured=150, waiting=150), targets=750)
    tests = with_this_list(record, Parts([draw(record)]), WEEK)
    assert (tests["new"].contacts, tests["new"].spend, tests["new"].lists_to_go) == (150, 300, 4)
    (line,) = new_message_lines(record.changed(new_messages=tests))
    assert "has reached 300" in line and line.endswith("With 4 more lists, it should be settled by 2026-04-05.")


def test_a_programme_is_told_what_the_tests_need_and_its_grant_is_used(draw):
    record = record_with(test=DUE.changed(needed=400))
    assert needs_of_tests(record) == Needs(400, 1600, 800)
    assert needs_of_tests(record, budget=1200) == Needs(200, 800, 400)
    assert needs_of_tests(record_with(test=DUE.changed(status="waiting"))) == Needs(0, 0, 0)
    rows = draw(record_with({"budget": 400}, DUE.changed(needed=400), budget_for_tests=400))
    assert rows["arm"].value_counts().to_dict() == {"none": 1960, "new": 200}


def pilot(size=4000, household=1, effect=0.1, seed=0):
    """Control's rate is 10%. Housemates have the same outcome."""
    random, unit = np.random.default_rng(seed), np.arange(size) // household
    arm = unit % 2
    outcome = (random.random(size)[unit] < 0.1 + effect * arm).astype(float)
    return Trial(("none", "old"), arm, 0 * arm, unit, np.full(size, 0.5), outcome)


@pytest.mark.slow
@pytest.mark.parametrize("household", [1, 3])
def test_a_test_of_the_planned_size_shows_the_effect_four_times_in_five(household):
    size = people_to_show(pilot(60_000, household, 0.04), 0.04)
    shown = [average_effects(pilot(2 * size, household, 0.04, seed))["old"].low > 0 for seed in range(400)]
    assert np.mean(shown) == pytest.approx(0.8, abs=0.06)


def test_an_unknown_rate_of_redemption_is_budgeted_at_twice_the_highest():
    record = record_with({"costs": {"old": 1, "new": {"contact": 0.5, "redemption": 10}}}, MessageTest())
    test = plan_tests(record, pilot(40_000), 0, {})["new"]
    assert test.cost_per_contact == pytest.approx(0.5 + 10 * 2 * 0.2, abs=0.15)
    assert test.effect_sought == pytest.approx((0.5 + 10 * 0.1) / 20 / 5, abs=0.001)


JUDGED = {"arms": ["none", "old", "new"]}


@pytest.mark.parametrize(
    ("progress", "fields", "before", "status", "needed"),
    [
        ({"measured": 2000, "waiting": 2000}, {}, "testing", "testing", 5000),
        ({"measured": 2000, "waiting": 2900}, {}, "testing", "waiting", 5000),
        ({"measured": 5000}, JUDGED, "waiting", "complete", 5000),
        ({"measured": 5000}, {}, "waiting", "testing", 10_000),
        ({"measured": 900}, JUDGED | {"effects": {"new": Interval(0, -0.02, 0.02)}}, "testing", "ended early", 5000),
        ({"measured": 900}, JUDGED | {"effects": {"new": Interval(0, -0.04, 0.04)}}, "testing", "testing", 5000),
        (
            {"measured": 900},
            JUDGED | {"effects": {"new": Interval(-0.1, -0.12, -0.08)}, "goal": "decrease"},
            "testing",
            "testing",
            5000,
        ),
        ({}, {"policy": {"max_per_arm": {"new": 0}}}, "testing", "paused", 5000),
        ({}, {}, "complete", "complete", 5000),
    ],
    ids=["short", "open", "done", "too few outcomes", "futile", "unclear", "fewer is good", "retired", "stays ended"],
)
def test_when_a_test_goes_on(progress, fields, before, status, needed):
    record = record_with(test=MessageTest(**progress), **fields)
    test = plan_tests(record, pilot(), 0.1, {"new": DUE.changed(status=before)})["new"]
    assert (test.status, test.needed) == (status, needed)


def test_a_message_that_the_crm_did_not_send_is_neither_counted_nor_learnt_from():
    cells = [
        ("a", "new", False, False),
        ("a", "old", True, False),
        ("a", "none", False, False),
        ("b", "new", True, True),
    ]
    rows = pd.DataFrame(cells * 50, columns=["wave", "arm", "was_sent", "is_open"])
    rows["exposed_at"] = pd.to_datetime(rows["wave"].map({"a": "2026-03-02", "b": "2026-03-09"}))
    waves = [
        Wave(wave="a", people={"none": 150}, waiting=0, overlapping=0, standing=False, used=True),
        Wave(wave="b", people={"new": 50}, waiting=50, overlapping=0, standing=False),
    ]
    sends = Sends.count(Parts([rows[:99], rows[99:]]), waves, (), "none")
    assert sends.progress("new", WEEK) == MessageTest(waiting=50, settled_by=AS_OF + 2 * WEEK)
    assert set(sends.without_unsent(Parts([rows])).whole.query("wave == 'a'")["arm"]) == {"old", "none"}
    assert sends.notes() == []
    (note,) = Sends.count(Parts([rows]), waves, ["b"], "none").notes()
    assert note.startswith("Of the 50 people who were to get 'new' in a, the log shows 0")


@pytest.mark.parametrize(
    ("last_rule", "messages", "is_first_list"),
    [
        ("targeted", ["old", "new"], False),
        ("targeted", ["new"], True),
        ("test", ["old", "new"], True),
        ("test", ["old"], False),
    ],
)
def test_a_new_message_alone_cannot_pass_on_an_old_ones_proof(last_rule, messages, is_first_list):
    entries = [Entry.model_construct(rule=rule) for rule in ("targeted", last_rule)]
    precedents = Precedents(entries, None if last_rule == "test" else entries[-1], [record_with()] * 2)
    assert precedents.is_first_list(messages) == is_first_list
    assert precedents.newcomers(record_with(**JUDGED)) == ["new"]


def resolved(folder, policy, **sections):
    sources = {
        "exposures": {"path": "sends.csv", "id": "id", "time": "at", "arm": "arm"},
        "events": {"path": "events.csv", "id": "id", "time": "at", "type": "type"},
        "people": {"path": "people.csv", "id": "id"},
    }
    settings = {"sources": sources, "experiment": {"control": "none"}, "outcome": {"events": ["buy"]}}
    campaign = load_campaign(write_campaign(folder, **settings, policy={"value": 20} | policy, **sections))
    with connect() as con:
        return resolve_policy(con, campaign, ["none", "Old"], "none", False)[0]


def test_names_are_spelt_as_in_the_data_or_as_given(tmp_path):
    policy = resolved(tmp_path, {"costs": {"old": 1, "new": 2}, "new_messages": [" New", "NEW", "OLD"]})
    assert (policy.new_messages, list(policy.costs)) == (["New", "Old"], ["Old", "New"])


@pytest.mark.parametrize(
    ("policy", "refusal"),
    [
        ({"costs": {"old": 1, "new": 2}}, "no such arm.*name it in policy.new_messages"),
        ({"costs": {"old": 1, "freship": 2}, "new_messages": ["freeship"]}, "Did you mean 'freeship'"),
        ({"costs": {"old": 1}, "new_messages": ["new"]}, "policy.costs has nothing for 'new'"),
        ({"new_messages": ["None"]}, "blank or the control"),
    ],
)
def test_a_typo_or_a_missing_cost_is_refused(tmp_path, policy, refusal):
    with pytest.raises(InputError, match=refusal):
        resolved(tmp_path, policy)


def test_a_campaign_that_cannot_learn_from_its_lists_is_refused(tmp_path):
    with pytest.raises(InputError, match="liftline assign"):
        load_campaign(table_campaign(tmp_path, policy={"new_messages": ["new"]}))
