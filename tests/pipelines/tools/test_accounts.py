"""The books: what a wave keeps, what restates it, and what may be added up."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from benchmarks.accounts import SCENARIOS, coverage
from benchmarks.closed_loop import START, WEEK, World
from benchmarks.loop_people import COST, VALUE
from liftline.models.core.estimate import Interval
from liftline.models.core.parts import Parts
from liftline.pipelines.cli.main import main
from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.config.policy import Policy
from liftline.pipelines.report.accounts import add_up, statement
from liftline.pipelines.store.accounts import Account
from liftline.pipelines.store.adjustment import adjustment_column
from liftline.pipelines.store.books import terms_of
from liftline.pipelines.store.ledger import Entry, outcome_settings
from liftline.pipelines.store.record import RunRecord, SentList, Wave
from liftline.pipelines.tools.accounts import campaign_accounts
from liftline.pipelines.tools.rollback import rollback
from liftline.pipelines.validation.accounts import measure_waves
from liftline.pipelines.validation.bookkeeping import WINDOW_CHANGED, Export, update_books
from tests.campaigns import ROOT, table_campaign

DAY_0 = datetime(2026, 3, 2, tzinfo=UTC)
PURCHASES, REVENUE = Outcome(events=["purchase"]), Outcome(events=["purchase"], measure="sum")
TERMS = {"value": 40, "costs": {"mail": 2}}


def day(number):
    return DAY_0 + timedelta(days=number)


def wave_rows(wave, bought=150, **columns):
    """500 of 1,000 are mailed, and 100 of the others buy."""
    outcome = 1.0 * np.r_[np.arange(500) < bought, np.arange(500) < 100]
    rows = pd.DataFrame({"wave": wave, "draw": 0, "unit": np.arange(1000), "arm": np.repeat(["mail", "none"], 500)})
    rows = rows.assign(probability=0.5, outcome=outcome, was_sent=rows["arm"] == "mail", is_open=False)
    return rows.assign(**columns).assign(uncapped_outcome=lambda rows: rows["outcome"])


def record_of(number, policy=TERMS, outcome=PURCHASES, **fields):
    given = {"campaign": "test", "run_id": str(number), "dir": "", "started_at": day(number), "as_of": day(number)}
    known = {"control": "none", "outcome": outcome, "status": "published", "outcomes_since": day(-30)}
    return RunRecord(**given | known | fields, policy=Policy(**policy))


def save(record, folder, text=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").write_text(text or record.to_json())


class Campaign:
    """Runs that only keep the books. Each wave is sent on the day that its name ends with."""

    def __init__(self, home):
        self.file, self.out, self.entries = table_campaign(home), home / "out" / "test", []

    def publish(self, number, policy=TERMS, forecast=452, **fields):
        announced = {"targets": 500, "spend": 1000, "expected_outcomes": Interval(forecast, 0, 2 * forecast)}
        save(record_of(number, policy, **announced | fields), self.out / "lists" / (name := f"e{len(self.entries)}"))
        times = dict.fromkeys(("as_of", "cutoff", "valid_until"), day(number))
        blank = {"rule": "targeted", "model": "", "trained_on": [], "fades": {}, "assignments_sha256": ""}
        wave = {"name": name, "number": len(self.entries), "wave": f"list-{number}"}
        self.entries.append(entry := Entry(**wave, outcome=outcome_settings(PURCHASES), **times, **blank))
        (folder := self.out / "state" / "ledger" / name).mkdir(parents=True)
        (folder / "entry.json").write_text(entry.model_dump_json())
        pd.DataFrame({"person_id": ["a"]}).to_parquet(folder / "assignments.parquet")

    def sent_lists(self, names):
        entries = {entry.wave: entry for entry in self.entries if entry.wave in names}
        counts = {"listed": 500, "sent": 500, "late_or_repeated": 0, "held_out_contacted": 0, "others_contacted": 0}
        return [SentList(wave=wave, entry=each.name, first_send=each.as_of, **counts) for wave, each in entries.items()]

    def run(self, number, *waves, households=False, **settings):
        rows = pd.concat(waves, ignore_index=True)
        names = list(rows["wave"].unique())
        used = [
            Wave(wave=name, people={"mail": 1}, waiting=0, overlapping=0, standing=False, used=True) for name in names
        ]
        record = record_of(number, waves=used, sent_lists=self.sent_lists(names), **settings)
        export = Export(Parts([rows]), {name: day(int(name.split("-")[1])) for name in names}, [], households)
        earlier = [entry for entry in self.entries if entry.as_of < day(number)]
        save(record.changed(accounts=update_books(self.out, record, earlier, export)), self.out / "runs" / str(number))
        return self.books

    @property
    def books(self):
        return {line.wave: line for line in campaign_accounts(self.file).waves}


@pytest.fixture
def campaign(tmp_path):
    """With a pilot and one list, both closed."""
    campaign = Campaign(tmp_path)
    campaign.run(7, wave_rows("pilot-0"))
    campaign.publish(7)
    campaign.run(14, wave_rows("pilot-0"), wave_rows("list-7"), policy={"value": 90, "costs": {"mail": 5}})
    return campaign


def figures(line):
    return line.contacted, line.spend, round(line.incremental_outcomes.estimate), round(line.profit.estimate)


def test_waves_keep_their_forecast_and_terms_and_late_events_count(campaign):
    assert [figures(line) for line in campaign.books.values()] == [(500, 1000, 50, 1000)] * 2
    books = campaign.run(21, wave_rows("pilot-0", 160), wave_rows("list-7", 170), policy={})
    assert [figures(line) for line in books.values()] == [(500, 1000, 60, 1400), (500, 1000, 70, 1800)]
    assert books["list-7"].predicted_outcomes == 452


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (wave_rows("later-14"), {}),
        (wave_rows("list-7", outcome=0.0), {"outcomes_since": day(10)}),
        (wave_rows("list-7", 400), {"outcome": REVENUE}),
        (wave_rows("list-7", 400), {"outcome": Outcome(events=["purchase"], window_days=14)}),
        (wave_rows("list-7", 400), {"doubts": ["The export looks doubled."], "status": "awaiting_approval"}),
        (wave_rows("list-7", 400), {"status": "draft"}),
        (wave_rows("list-7", 400), {"as_of": day(13), "status": "backfill"}),
    ],
    ids=["sends rolled out", "events rolled out", "other outcome", "other window", "in doubt", "draft", "backfill"],
)
def test_a_closed_wave_stands_when_a_run_cannot_speak_for_it(campaign, rows, settings):
    before = campaign.books
    books = campaign.run(21, rows, **settings)
    assert {wave: books[wave] for wave in before} == before


def adjusted_rows(wave, by, bought=150):
    rows = wave_rows(wave, bought)
    return rows.assign(**{adjustment_column("none"): by * (rows["arm"] == "mail")})


def test_a_new_regression_moves_no_closed_wave_but_late_events_do(campaign):
    campaign.publish(14)
    for number, by, bought, expected in [(21, 0.02, 150, 40), (28, 0.04, 150, 40), (35, 0.04, 170, 50)]:
        books = campaign.run(number, adjusted_rows("list-7", by), adjusted_rows("list-14", by, bought))
        assert figures(books["list-7"]) == (500, 1000, 50, 1000)
        assert figures(line := books["list-14"]) == (500, 1000, expected, 40 * expected - 1000)
        assert (line.plain_outcomes.estimate, line.plain_profit.estimate) == pytest.approx(
            (bought - 100, 40 * (bought - 100) - 1000)
        )
    assert campaign_accounts(campaign.file).lists.plain_outcomes.estimate == pytest.approx(120)


def test_profit_is_adjusted_at_what_an_outcome_earns_in_control():
    policy = {"value": 40, "costs": {arm: {"redemption": 36} for arm in ("mail", "none")}}
    terms = terms_of(record_of(0, policy, control_is_message=True), PURCHASES)
    (account,) = measure_waves(Parts([adjusted_rows("a", 0.02).assign(was_sent=True)]), {"a": terms}).values()
    assert (account.profit.estimate, account.plain_profit.estimate) == pytest.approx((4 * 40, 4 * 50))


def test_a_list_whose_window_was_changed_while_it_was_open_says_so(campaign):
    campaign.publish(14)
    longer = Outcome(events=["purchase"], window_days=PURCHASES.window_days + 3)
    for number in (28, 35):
        books = campaign.run(number, wave_rows("list-7", 200), wave_rows("list-14", 200), outcome=longer)
        assert (books["list-7"].note, books["list-14"].note) == ("", WINDOW_CHANGED)


def test_approved_data_counts_and_a_renamed_experiment_counts_once(campaign):
    books = campaign.run(21, wave_rows("week-0"), wave_rows("list-7", 200), doubts=["Odd."], approved_by="somebody")
    assert (list(books), books["list-7"].incremental_outcomes.estimate) == (["week-0", "list-7"], pytest.approx(100))


def test_an_open_list_whose_redemptions_are_to_come_has_its_announced_spend(campaign):
    campaign.publish(14, policy={"value": 40, "costs": {"mail": {"contact": 0.1, "redemption": 6}}})
    books = campaign.run(21, wave_rows("list-7"), wave_rows("list-14", outcome=np.nan, is_open=True))
    assert (books["list-14"].spend, "announced" in books["list-14"].note) == (1000, True)


def test_open_and_unsent_lists_are_in_no_result(campaign):
    for number in (14, 21, 28):
        campaign.publish(number)
    books = campaign.run(28, wave_rows("list-7"), wave_rows("list-21", outcome=np.nan, is_open=True))
    statuses = [books[f"list-{number}"].status for number in (7, 14, 21, 28)]
    assert statuses == ["closed", "unsent", "open", "published"]
    lists = campaign_accounts(campaign.file).lists
    assert (lists.contacted, lists.spend, lists.spend_not_measured, lists.roi) == pytest.approx((1000, 2000, 1000, 1))
    assert (lists.outcomes.estimate, lists.by_outcome[0].predicted) == pytest.approx((50, 452))


def test_a_list_keeps_its_households_when_the_campaign_drops_them(campaign):
    campaign.publish(14, TERMS | {"unit": "household"}, targets=250, spend=500)
    rows = wave_rows("list-14", unit=np.arange(1000) // 2)
    assert figures(campaign.run(21, rows, households=True)["list-14"]) == (250, 500, 50, 1500)
    assert figures(campaign.run(28, wave_rows("list-14"))["list-14"]) == (250, 500, 50, 1500)


def test_unlike_outcomes_are_not_added_up_but_their_profits_are(campaign):
    campaign.publish(14, {"value": 0.5, "costs": {"mail": 1}}, outcome=REVENUE)
    campaign.run(21, wave_rows("list-14", outcome=lambda rows: 100 * rows["outcome"]), outcome=REVENUE)
    lists = campaign_accounts(campaign.file).lists
    totals = {each.outcome: round(each.outcomes.estimate) for each in lists.by_outcome}
    assert (lists.outcomes, totals) == (None, {"purchases": 50, "units of 'purchase' value": 5000})
    assert lists.profit.estimate == pytest.approx(1000 + 2000)


def test_people_whose_outcome_is_unknown_were_still_contacted():
    rows = wave_rows("survey", outcome=lambda rows: rows["outcome"].where(rows.index % 2 == 0))
    terms = terms_of(record_of(0, {"value": 40, "costs": {"mail": {"contact": 2, "redemption": 1}}}), PURCHASES)
    whole, split = (measure_waves(Parts(parts), {"survey": terms}) for parts in ([rows], [rows[::2], rows[1::2]]))
    assert figures(whole["survey"]) == figures(split["survey"]) == (500, 1150, 50, 850)


def test_against_another_message_only_the_extra_cost_is_taken_from_profit():
    costs = {"mail": {"contact": 2, "per_order": 4}, "none": {"contact": 0.5, "per_order": 1}}
    terms = terms_of(record_of(0, {"value": 40, "costs": costs}, control_is_message=True), PURCHASES)
    rows = wave_rows("versus", was_sent=True, orders=lambda rows: rows["outcome"])
    account = measure_waves(Parts([rows]), {"versus": terms})["versus"]
    assert figures(account) == (1000, 1600 + 350, 50, 40 * 50 - (1600 - 350))


def test_ranges_of_fresh_draws_add_in_squares_and_those_of_a_standing_holdout_end_to_end():
    terms = terms_of(record_of(0), PURCHASES)
    waves = [
        Account(wave="", contacted=1, incremental_outcomes=Interval(10, 10 - margin, 10 + margin), terms=terms)
        for margin in (3, 4)
    ]
    assert add_up([waves[0], waves[1].changed(standing=True)]).outcomes == Interval(20, 13, 27)
    found = statement("test", None, [wave.changed(is_list=True) for wave in waves])
    assert found.lists.outcomes == found.waves[-1].running_outcomes == Interval(20, 15, 25)


def test_the_totals_ranges_hold_the_truth():
    """Only a gross fault shows in so few campaigns. benchmarks/accounts.py has enough to tell 93% from 95%."""
    assert (coverage(SCENARIOS["revenue, with a cost per order"], 20) >= 0.85).all()


@pytest.mark.long
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_totals_ranges_hold_the_truth_95_times_in_100(scenario):
    assert coverage(SCENARIOS[scenario], 1000) == pytest.approx([0.95] * 4, abs=0.02)


def test_the_first_releases_folder_has_accounts(tmp_path, capsys):
    shutil.copytree(ROOT / "tests/stored_campaigns/version_2", tmp_path / "out" / "test", symlinks=True)
    assert main(["accounts", str(table_campaign(tmp_path, outcome={"column": "other"})), "--json"]) == 0
    experiment, listed = json.loads(capsys.readouterr().out)["waves"]
    assert (experiment["contacted"], experiment["outcome"]) == (1218, "cases of 'bought'")
    assert (listed["status"], round(listed["forecast"]["outcomes"]["estimate"])) == ("untracked", 105)


def test_a_list_that_the_first_release_priced_at_later_costs_gets_its_own(tmp_path):
    campaign = Campaign(tmp_path)
    campaign.publish(7, outcome=None, schema_version=2)
    stored = {"wave": "list-7", "contacted": 400, "incremental_outcomes": Interval(50, 0, 100), "spend": 2000}
    later = {"value": 90, "costs": {"mail": 5}}
    accounts = [Account(**stored, predicted_outcomes=380)]
    record = record_of(14, later, None, schema_version=2, accounts=accounts, sent_lists=campaign.sent_lists(["list-7"]))
    save(record, folder := campaign.out / "runs" / "14")
    (folder / "campaign.json").write_text(json.dumps({"outcome": {"events": ["purchase"]}}))
    assert (figures(line := campaign.books["list-7"]), line.predicted_outcomes) == ((400, 800, 50, 1200), 452)
    assert figures(campaign.run(21, wave_rows("list-7"), policy=later)["list-7"]) == (500, 1000, 50, 1000)


@pytest.mark.slow
def test_a_rolled_back_list_is_booked_on_the_terms_that_it_was_announced_with(tmp_path, capsys):
    world = World(tmp_path, size=6000, strength=2)
    file, first = tmp_path / "campaign.yml", world.run(1).record
    world.configure(policy={"value": 100, "costs": {"coupon": 3}, "budget": world.budget})
    world.run(1)
    rollback(file)
    listed = world.published(1)
    world.log(listed[["id", "arm"]], 1)
    world.live(1, listed["id"])
    run = world.run(2)

    found = campaign_accounts(file)
    pilot, closed, newest = found.waves
    assert (closed.wave, closed.status, newest.status) == (f"list-{(START + WEEK).date()}", "closed", "published")
    assert (closed.forecast.outcomes, closed.forecast.profit) == (first.expected_outcomes, first.expected_profit)
    assert (pilot.spend, closed.spend) == (COST * pilot.contacted, COST * len(listed))
    true_outcomes = world.uplift(1)[listed["id"]].sum()
    assert found.lists.profit.low < VALUE * true_outcomes - closed.spend < found.lists.profit.high
    main(["accounts", str(file)])
    (sentence,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("Published lists"))
    assert sentence in (run.dir / "report.html").read_text()
