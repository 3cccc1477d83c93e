"""Events that no feature can use are left out, and leaving them out changes nothing."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pandas as pd
import pytest

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import connect
from liftline.pipelines.features import at_the_send
from liftline.pipelines.ingest.event_range import events_for_run
from tests.campaigns import logs_campaign, make_logs, raw, run_to, training

FIRST_SEND, YEAR = datetime(2026, 3, 1, tzinfo=UTC), timedelta(days=365)


def needed(lists=(), events=None, **sections):
    sources = {
        "exposures": {"path": "sends.csv", "id": "id", "time": "ts", "arm": "arm"},
        "events": {"path": "events.csv", "id": "id", "time": "ts", "event": "order"} | (events or {}),
    }
    settings = {"name": "test", "experiment": {"control": "control"}, "outcome": {"events": ["order"]}}
    campaign = Campaign.model_validate(settings | sections | {"sources": sources})
    with connect() as con:
        con.execute("create table sends as select timestamp '2026-03-01' as exposed_at, 'List-A' as wave")
        return events_for_run(con, campaign, SimpleNamespace(table="sends"), lists, FIRST_SEND + YEAR)


def listed(wave, days_before, valid_days):
    cutoff = FIRST_SEND - timedelta(days=days_before)
    return SimpleNamespace(wave=wave, cutoff=cutoff, valid_until=cutoff + timedelta(days=valid_days))


@pytest.mark.parametrize(
    ("settings", "days_before"),
    [
        ({}, 0),
        ({"lists": [listed("long-expired", 300, 7)]}, 0),
        ({"lists": [listed("sent-late", 30, 7)]}, 30),
        ({"lists": [listed("list-a", 300, 7)]}, 300),
        ({"events": {"complete_until": "2026-01-01"}}, 59),
        ({"max_staleness_days": 40}, 40),
    ],
)
def test_the_range_starts_a_year_before_the_first_features(settings, days_before):
    spare = FIRST_SEND - timedelta(days=days_before) - YEAR - needed(**settings).since
    assert timedelta(0) < spare < timedelta(days=14)


def test_own_models_get_every_event():
    assert needed(features={"models": ["features/*.sql"]}) is None


@pytest.mark.slow
def test_the_features_and_the_search_for_leaks_are_those_of_the_whole_log(tmp_path, monkeypatch):
    logs = make_logs(600)
    # Another type for each age, so that every one of them decides some recency.
    earlier = [
        logs.events.assign(ts=logs.events["ts"] - pd.Timedelta(days=days), action=f"{days} days ago")[::5]
        for days in (280, 360, 440)
    ]
    earlier.append(logs.events.assign(ts=logs.events["ts"] - pd.Timedelta(days=900)))
    file, searched = logs_campaign(tmp_path, logs), []
    monkeypatch.setattr(at_the_send, "find_leaks", lambda columns, outcome, logs: searched.append(logs[0]) or [])
    pd.concat([logs.events, *earlier]).to_parquet(tmp_path / "events.parquet")
    bounded = run_to("build", file)
    monkeypatch.setattr("liftline.pipelines.steps.ingest.events_for_run", lambda *_: None)
    whole = run_to("build", file)
    assert len(raw(bounded, "events")) < len(raw(whole, "events")) - len(earlier[-1])
    assert training(whole).filter(like="recency").max().max() > 364
    pd.testing.assert_frame_equal(training(bounded), training(whole))
    assert len(searched) == 2
    assert list(searched[0].before) == list(searched[1].before)
    assert searched[0].value_before == pytest.approx(searched[1].value_before)
