"""Damaged exports are told from unusual weeks, and only an approval makes a fault normal."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from benchmarks.export_checks import FAULTS, TABLES, Seen, Week
from benchmarks.export_weeks import DAY, FIRST_WAVE, Shop
from liftline.models.core.estimate import Interval
from liftline.models.diagnostics.recoding import find_recoding, summarise
from liftline.models.diagnostics.silences import find_silences
from liftline.pipelines.core.database import connect
from liftline.pipelines.store.anomalies import Anomaly, not_approved, to_remember
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.validation.forecast_anomalies import review_forecast
from liftline.pipelines.validation.people_anomalies import review_identical_rows, review_size

WEEK = FIRST_WAVE + 3


def hourly(rate, *missing, open_hours=range(24), closed_on=()):
    hours = pd.date_range("2026-06-01", periods=70 * 24, freq="h")
    is_open = hours.hour.isin(open_hours) & ~hours.day_of_week.isin(closed_on)
    counts = pd.Series(np.random.default_rng(0).poisson(rate / len(open_hours) * is_open), hours)
    for start, days in missing:
        counts[(hours >= start) & (hours < pd.Timestamp(start) + days * DAY)] = 0
    return counts


@pytest.mark.parametrize("open_hours", [range(24), range(9, 18), [0]])
@pytest.mark.parametrize(("start", "days"), [("2026-07-28", 2), ("2026-07-28 14:00", 2), ("2026-06-24", 31)])
def test_a_gap_is_found_with_its_days_and_what_it_lost(open_hours, start, days):
    (gap,) = find_silences(hourly(100, (start, days), open_hours=open_hours))
    assert pd.Timestamp(start) - DAY <= gap.start <= pd.Timestamp(start) <= gap.end - days * DAY
    assert (gap.seen, gap.is_ongoing) == (0, False)
    assert days > 2 or gap.expected == pytest.approx(200, rel=0.2)


def test_closing_days_holidays_and_rare_events_are_no_gaps():
    assert not find_silences(hourly(500, ("2026-07-27", 1), open_hours=range(9, 18), closed_on=[5, 6]))
    assert not find_silences(hourly(0.3))
    assert not find_silences(12 * hourly(2, ("2026-07-28", 2)))
    assert find_silences(hourly(1.5, ("2026-07-14", 30)))[0].is_ongoing


def recoding(before, after, days=7):
    kind = "number" if before.dtype.kind in "fi" else "category"
    found = find_recoding(summarise(before, kind), summarise(after, kind), days)
    return found and found.change


def test_a_new_unit_or_coding_is_told_from_drift():
    random = np.random.default_rng(0)
    spend, days = pd.Series(random.lognormal(4, 1, 5000)), pd.Series(random.integers(0, 14, 5000))
    flag, blanks = pd.Series((random.random(5000) < 0.2) * 1.0), random.random(5000) < 0.2
    assert recoding(spend, 100 * spend, None) == recoding(spend, 2.2 * spend) == "larger"
    assert recoding(spend / 5000, spend / 50) == "larger"
    assert recoding(spend, -spend) == "moved"
    assert recoding(flag, 1 - flag) == "swapped"
    assert recoding(spend.mask(blanks), spend.mask(blanks, -999)) == "replaced"

    assert not recoding(spend, 3 * spend, None)
    assert not recoding(spend, spend + blanks * 200)
    assert not recoding(days, days + 7) and not recoding(days, days + 300, None)
    assert not recoding(days + 30, days % 3 + 1)
    assert not recoding(flag, flag.mask(blanks, 1))
    assert not recoding(flag.mask(blanks), flag)
    assert not recoding(flag.map({0: "GB", 1: "other"}), flag.map({0: "GB", 1: "ES"}))
    assert not recoding(flag.map({0: "GB", 1: "IE"}), flag.map({0: "gb", 1: "ie"}).mask(blanks, "es"))


def test_copies_in_a_table_are_told_from_people_who_are_alike():
    def is_doubted(rows):
        times = np.bincount(np.unique(rows, return_counts=True)[1], minlength=4)
        return bool(list(review_identical_rows("table", *times[1:4])))

    for values in (50, 2000, 10_000, 10**9):
        rows = np.random.default_rng(0).integers(0, values, 5000)
        assert not is_doubted(rows)
        assert values == 50 or is_doubted(np.r_[rows, rows])
    assert is_doubted(np.r_[rows, rows[:1500]])


def test_people_whom_a_sale_took_out_of_a_segment_are_not_missing():
    assert list(review_size("people", 500, 1000))
    assert not list(review_size("people", 500, 1000, more_converts=450))
    assert not list(review_size("people", 3000, 1000)) and not list(review_size("people", 500, None))


def test_an_approval_covers_the_same_days_and_no_others():
    def gap(start, end):
        days = {"start": datetime(2026, 7, start), "end": end and datetime(2026, 7, end)}
        return Anomaly(kind="missing_events", subject="order", message="", **days)

    assert not not_approved([gap(7, 9)], [gap(7, 9)]) and not not_approved([gap(7, 12)], [gap(7, None)])
    assert not_approved([gap(14, 16), gap(7, 12), gap(7, None)], [gap(7, 9)]) == [gap(14, 16), gap(7, 12), gap(7, None)]
    assert to_remember([], [gap(7, 9), gap(20, None)]) == [gap(7, 9)]


def test_a_forecast_of_a_loss_is_doubted_in_the_measure_that_the_list_is_for():
    def doubts(**fields):
        return [each.subject for each in review_forecast(RunRecord.model_construct(targets=100, **fields))]

    loss, gain = Interval(-20, -50, 10), Interval(20, -10, 50)
    assert doubts(expected_outcomes=loss) == ["outcomes"]
    assert doubts(expected_outcomes=gain, expected_profit=loss) == ["profit"]
    assert not doubts(expected_outcomes=loss, expected_profit=gain) and not doubts()
    assert not doubts(expected_outcomes=loss, control_is_message=True, rule="everyone")


@pytest.fixture(scope="module")
def shop():
    return Shop(1, (40, 41))


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    with connect(threads=1) as con:
        yield lambda export: Week(con, tmp_path_factory.mktemp("work"), export)


@pytest.fixture(scope="module")
def live(shop, checks):
    return checks(shop.export(WEEK - 1)).published([], Seen())


def test_a_sound_week_passes(shop, checks, live):
    week = checks(shop.export(WEEK))
    assert not week.events(live) + week.people(live) + week.experiment(live)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_named_and_stops_only_until_it_is_approved(shop, checks, live, name):
    fault, kinds = FAULTS[name]
    damaged = fault(export := shop.export(WEEK), np.random.default_rng(0))
    (table,) = (table for table in TABLES if getattr(damaged, table) is not getattr(export, table))
    found = getattr(week := checks(damaged), table)(live)
    assert found and all(each.kind.startswith(kinds) for each in found)
    approved = week.published(found, live)
    assert not not_approved(getattr(week, table)(approved), approved.anomalies)


def test_a_day_that_the_last_export_had_is_missed_even_alone(shop, checks, live):
    events = (export := shop.export(WEEK)).events
    day = events["event_at"].dt.floor("D")
    lost = day[day.between(export.as_of - 14 * DAY, export.as_of - 8 * DAY)].mode()[0]
    week = checks(export.changed(events=events[day != lost]))
    assert not week.events(Seen())
    assert ("missing_events", "order", lost) in [(each.kind, each.subject, each.start) for each in week.events(live)]
