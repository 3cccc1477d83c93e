from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.core.catalog import level_code
from liftline.pipelines.errors import InputError
from tests.campaigns import (
    END,
    logs_campaign,
    make_logs,
    make_table,
    run_to,
    staged_exposures,
    table_campaign,
    training,
)

pytestmark = pytest.mark.slow

DAY = pd.Timedelta(days=1)


@pytest.fixture(scope="module")
def logs():
    return make_logs(600, waves=2)


@pytest.fixture(scope="module")
def built(logs, tmp_path_factory):
    return run_to("build", logs_campaign(tmp_path_factory.mktemp("built"), logs))


def test_features_and_labels_agree_with_pandas(logs, built):
    rows = training(built).set_index(["person_id", "wave"])
    pairs = logs.exposures.merge(logs.events).rename(columns={"user_id": "person_id", "batch": "wave"})
    pairs = pairs.assign(ago=(pairs["sent_at"] - pairs["ts"]) / DAY).set_index(["person_id", "wave"])

    def expected(action, low, high, column, how, fill=0):
        chosen = pairs[(pairs["action"] == action) & (pairs["ago"] > low) & (pairs["ago"] <= high)]
        return chosen.groupby(level=[0, 1])[column].agg(how).reindex(rows.index, fill_value=fill).to_numpy()

    assert len(rows) == len(logs.exposures)
    assert list(rows.columns[:3]) == ["arm", "probability", "outcome"]
    np.testing.assert_array_equal(rows["outcome"], expected("purchase", -7, 0, "ago", "size") > 0)
    np.testing.assert_array_equal(rows["view_count_30d"], expected("view", 0, 30, "ago", "size"))
    np.testing.assert_allclose(rows["purchase_value_90d"], expected("purchase", 0, 90, "amount", "sum"))
    np.testing.assert_allclose(rows["view_recency_days"], expected("view", 0, 365, "ago", "min", np.nan))
    np.testing.assert_allclose(rows["probability"], rows.groupby(["wave", "arm"])["arm"].transform("size") / 600)
    assert (rows.xs("w2", level=1)["sent_coupon_count_7d"] == (rows.xs("w1", level=1)["arm"] == "coupon")).all()


def test_events_at_or_after_an_exposure_change_none_of_its_features(logs, built, tmp_path):
    last = logs.exposures[logs.exposures["batch"] == "w2"]
    added = [
        pd.DataFrame({"user_id": last["user_id"], "ts": last["sent_at"] + delay, "action": action, "amount": 9.0})
        for action in ("view", "purchase", "brand new")
        for delay in (0 * DAY, 2 * DAY)
    ]
    after = training(run_to("build", logs_campaign(tmp_path, replace(logs, events=pd.concat([logs.events, *added])))))
    pd.testing.assert_frame_equal(after.drop(columns="outcome"), training(built).drop(columns="outcome"))
    assert after[after["wave"] == "w2"]["outcome"].all()


def test_behaviour_windows_include_their_start_and_not_the_exposure(logs, tmp_path):
    who, sent_at = logs.exposures.query("batch == 'w2'").iloc[0][["user_id", "sent_at"]]
    second = pd.Timedelta(seconds=1)
    ages = [0 * DAY, DAY / 2, *(days * DAY + extra for days in (7, 30, 90) for extra in (0 * second, second))]
    added = [(sent_at - age, "edge", 2.0**place) for place, age in enumerate(ages)]
    added += [(sent_at - 365 * DAY, "year old", None), (sent_at - 365 * DAY - second, "too old", None)]
    added = pd.DataFrame(added, columns=["ts", "action", "amount"]).assign(user_id=who)
    rows = training(run_to("build", logs_campaign(tmp_path, replace(logs, events=pd.concat([logs.events, added])))))
    row = rows.set_index(["person_id", "wave"]).loc[who, "w2"]
    assert [row[f"edge_{measure}_{days}d"] for measure in ("count", "value") for days in (7, 30, 90)] == [
        2,
        4,
        6,
        6,
        30,
        126,
    ]
    assert (row["edge_recency_days"], row["year old_recency_days"], row["year old_count_90d"]) == (0.5, 365, 0)
    assert np.isnan(row["too old_recency_days"])


def test_an_open_window_waits(logs, tmp_path):
    run = run_to("validate", logs_campaign(tmp_path, logs), as_of=str(END - 3 * DAY))
    assert set(training(run)["wave"]) == {"w1"}
    assert [(wave.waiting, wave.used) for wave in run.record.waves] == [(0, True), (600, False)]


def test_votes_days_as_waves_and_summed_outcomes(logs, tmp_path):
    campaign = logs_campaign(tmp_path, logs)
    (tmp_path / "votes.csv").write_text(
        "id,on,kind\n000001,2022-11-08,General\n000002,2024-11-05,General\n000001,2024-03-05,Primary\n"
    )
    text = campaign.read_text().replace(", wave: batch", "").replace("window_days: 7", "measure: sum")
    campaign.write_text(
        text.replace("experiment:", "  votes: {path: votes.csv, id: id, time: on, type: kind}\nexperiment:")
    )
    rows = training(run_to("build", campaign))
    assert set(rows["wave"]) == {"2026-03-09", "2026-03-16"}
    assert list(rows.loc[0, ["general_turnout", "primary_turnout", "all_elections_since_last_vote"]]) == [0.5, 1, 1]
    in_windows = logs.events[logs.events["ts"].between(END - 15 * DAY, END - DAY, inclusive="left")]
    assert rows["outcome"].sum() == pytest.approx(in_windows["amount"].sum())


def test_kinds_of_column_and_the_commonest_levels(tmp_path):
    table = make_table(300).assign(
        city=["Leeds"] * 150 + ["York"] * 100 + ["Derby"] * 40 + [None] * 10,
        zip=["01234", "90210"] * 150,
        member=["yes", "No", ""] * 100,
        joined="1970-01-11",
        Outcome=3,
    )
    table.loc[0, "bought"] = None
    rows = training(run_to("build", table_campaign(tmp_path, table, features={"max_levels": 2})))
    totals = rows.drop(columns=["person_id", "wave", "arm", "probability", "outcome", "age"]).sum().to_dict()
    codes = rows["city#code"]
    assert codes[rows["city=York"] == 1].eq(level_code("york")).all()
    assert codes[rows["city=other"] == 1].dropna().nunique() == 1 and "zip#code" not in rows
    del totals["city#code"]
    assert totals == {
        **{"city=Leeds": 149, "city=York": 100, "city=other": 40},
        **{"zip=01234": 149, "zip=90210": 150, "zip=other": 0},
        **{"member": 99, "joined": 2990, "Outcome_": 897},
    }


def test_exclude_takes_event_types_and_refuses_a_misspelling(logs, tmp_path):
    campaign = logs_campaign(tmp_path, logs)
    campaign.write_text(campaign.read_text() + "features: {exclude: [view, city, purchase_count_7d]}")
    names = set(training(run_to("build", campaign)))
    assert {"age", "purchase_count_30d"} <= names
    assert not any(name.startswith(("view", "city", "purchase_count_7d")) for name in names)
    campaign.write_text(campaign.read_text().replace("city", "ctiy"))
    with pytest.raises(InputError, match="Did you mean 'city'"):
        run_to("build", campaign)


def test_controls_with_no_time_share_the_clock_of_the_sends(logs, tmp_path):
    sends = logs.exposures.assign(sent_at=logs.exposures["sent_at"] - logs.exposures.index % 5 * DAY)
    sends["sent_at"] = sends["sent_at"].mask(sends["variant"] == "holdout")
    exposures = staged_exposures(run_to("build", logs_campaign(tmp_path, replace(logs, exposures=sends))))
    mean_time = exposures[exposures["wave"] == "w1"].groupby("arm")["exposed_at"].mean()
    assert abs(mean_time["coupon"] - mean_time["holdout"]) < DAY / 4


def test_a_level_is_rare_by_its_people_and_not_by_its_rows(tmp_path):
    people = make_table(100).assign(club=["chess"] * 5 + ["bridge"] * 4 + [f"club {n}" for n in range(91)])
    table = pd.concat([people.assign(wave=wave) for wave in range(6)])
    rows = training(run_to("build", table_campaign(tmp_path, table, {"wave": "wave"})))
    assert list(rows.filter(like="club")) == ["club=chess", "club=other"]
