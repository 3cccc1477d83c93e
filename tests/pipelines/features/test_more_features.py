"""Several event sources and outcomes, preferences, sequences, and users' own models."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.sequence import simulate
from liftline.pipelines.core.catalog import type_code
from liftline.pipelines.errors import InputError, ValidationFailed
from tests.campaigns import END, make_logs, make_table, run_to, table_campaign, training, write_campaign

pytestmark = pytest.mark.slow

DAY = pd.Timedelta(days=1)
VIEWS = {"path": "views.csv", "id": "user_id", "time": "ts", "type": "action", "attributes": "district"}
ORDERS = {"path": "orders.csv", "id": "user_id", "time": "ts", "event": "Purchase", "value": "amount"}
WEIGHTS = {"view": 2, "purchase": {"weight": 0.5, "measure": "sum"}}
BASKETS = "select snapshot_id, event_value from {{ ref('past_events') }} where event_type = 'purchase'"
SPENDING = """select snapshot_id, max(event_value) as "largest order", max(event_value) / max(age) as per_year,
    max(plan) = 'premium' as premium
from {{ ref('baskets') }} join {{ ref('people') }} using (snapshot_id) group by snapshot_id"""


@pytest.fixture(scope="module")
def logs():
    logs = make_logs(1500, waves=2)
    logs.events["district"] = np.random.default_rng(0).choice(["North", "South", None], len(logs.events))
    return logs


def campaign(folder, logs, models=None, orders_until=END, **features):
    logs.people.to_csv(folder / "people.csv", index=False)
    logs.exposures.to_csv(folder / "sends.csv", index=False)
    logs.events.query("action == 'view'").to_csv(folder / "views.csv", index=False)
    logs.events.query("action == 'purchase' and ts < @orders_until").to_csv(folder / "orders.csv", index=False)
    for name, sql in (models or {}).items():
        (folder / f"{name}.sql").write_text(sql)
    sources = {
        "people": {"path": "people.csv", "id": "user_id"},
        "exposures": {"path": "sends.csv", "id": "user_id", "time": "sent_at", "arm": "variant", "wave": "batch"},
        "events": [VIEWS, ORDERS | {"complete_until": str(END)} if orders_until == END else ORDERS],
    }
    return write_campaign(
        folder,
        sources=sources,
        experiment={"control": "holdout"},
        outcome={"events": list(WEIGHTS), "weights": WEIGHTS},
        features=features | ({"models": "*.sql"} if models else {}),
    )


@pytest.fixture(scope="module")
def run(logs, tmp_path_factory):
    return run_to(
        "evaluate", campaign(tmp_path_factory.mktemp("all"), logs, {"baskets": BASKETS, "spending": SPENDING})
    )


@pytest.fixture(scope="module")
def pairs(logs):
    joined = logs.exposures.merge(logs.events).rename(columns={"user_id": "person_id", "batch": "wave"})
    return joined.assign(ago=(joined["sent_at"] - joined["ts"]) / DAY).set_index(["person_id", "wave"])


def by_row(run, values, how, fill=0):
    rows = training(run).set_index(["person_id", "wave"])
    return values.groupby(level=[0, 1]).agg(how).reindex(rows.index, fill_value=fill).to_numpy(float)


def test_the_target_is_the_weighted_sum_and_each_part_is_reported(run, pairs):
    window, rows = pairs.query("-7 < ago <= 0"), training(run)
    viewed, spent = by_row(run, window["action"] == "view", "any", False), by_row(run, window["amount"], "sum")
    np.testing.assert_allclose(rows["outcome"], 2 * viewed + 0.5 * spent)
    means = pd.Series(spent).groupby([rows["wave"], rows["arm"]]).mean().unstack()
    parts = {name: part.effects["coupon"].estimate for name, part in run.record.outcomes.items()}
    assert parts["purchase"] == pytest.approx((means["coupon"] - means["holdout"]).mean())
    assert run.record.plain_effects["coupon"].estimate == pytest.approx(2 * parts["view"] + 0.5 * parts["purchase"])


def test_preferences_are_shares_of_earlier_events(run, pairs):
    earlier = pairs.query("ago > 0 and action == 'view'")["district"].dropna()
    np.testing.assert_allclose(training(run)["district_share=north"], by_row(run, earlier == "North", "mean"))


def test_own_models_add_features_as_of_the_exposure(run, pairs):
    rows, earlier = training(run), pairs.query("ago > 0 and action == 'purchase'")["amount"]
    np.testing.assert_allclose(rows["largest order"], by_row(run, earlier, "max", np.nan))
    np.testing.assert_allclose(rows["per_year"], rows["largest order"] / rows["age"])
    assert (rows["premium"].dropna() == rows["plan=premium"][rows["premium"].notna()]).all()
    assert "event_value" not in rows


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select exposure_id as snapshot_id, outcome from {{ ref('int_labels') }}", "reads 'int_labels'"),
        ("select snapshot_id, nonsense from {{ ref('snapshots') }}", "nonsense"),
        (
            "with a as (from {{ ref('snapshots') }}) select snapshot_id, 1 from a join raw.events on true limit 1",
            "reads 'raw.events'",
        ),
        (BASKETS, "several rows for one snapshot_id"),
    ],
)
def test_a_model_that_could_leak_or_cannot_be_joined_is_refused(logs, tmp_path, sql, message):
    with pytest.raises(InputError, match=message):
        run_to("build", campaign(tmp_path, logs, {"mine": sql}))


def test_a_sequence_is_the_events_before_the_exposure_newest_first(logs, pairs, tmp_path):
    run = run_to("build", campaign(tmp_path, logs, sequence="lstm", sequence_length=3))
    third = pairs.query("ago > 0").sort_values("ago").groupby(level=[0, 1]).nth(2)
    np.testing.assert_allclose(training(run)["recent_3_days"], by_row(run, third["ago"], "max", np.nan))
    np.testing.assert_array_equal(
        training(run)["recent_3_type"], by_row(run, third["action"].map(type_code), "max", np.nan)
    )
    assert "recent_4_days" not in training(run)


@pytest.mark.long
def test_the_lstm_finds_an_effect_that_only_the_order_of_events_shows(tmp_path):
    log, people = simulate(30_000, seed=3, exposed=END - 8 * DAY)
    random = np.random.default_rng(0)
    mailed = random.random(len(people)) < 0.5
    bought = random.random(len(people)) < people["baseline"] + mailed * people["uplift"]
    log.to_parquet(tmp_path / "events.parquet")
    sends = people[["user_id"]].assign(at=END - 8 * DAY, arm=np.where(mailed, "mail", "none"), bought=bought)
    sends.to_csv(tmp_path / "sends.csv", index=False)
    sources = {
        "exposures": {"path": "sends.csv", "id": "user_id", "time": "at", "arm": "arm"},
        "events": {
            "path": "events.parquet",
            "id": "user_id",
            "time": "ts",
            "type": "action",
            "complete_until": str(END - 7 * DAY),
        },
    }

    def correlation(**features):
        settings = {"experiment": {"control": "none"}, "outcome": {"column": "bought", "window_days": 1}}
        run = run_to("score", write_campaign(tmp_path, sources=sources, features=features, **settings))
        scores = pd.read_parquet(run.dir / "scores.parquet")
        return np.nan_to_num(np.corrcoef(scores["uplift"], people["uplift"][scores["person_id"].astype(int)])[0, 1])

    assert correlation() < 0.2 < 0.7 < correlation(sequence="lstm")


def test_the_cutoff_is_where_the_first_log_of_outcomes_ends(logs, tmp_path):
    assert run_to("ingest", campaign(tmp_path, logs, orders_until=END - 2 * DAY)).record.cutoff.day == 21
    with pytest.raises(ValidationFailed, match=r"events\[2\] is stale"):
        run_to("ingest", campaign(tmp_path, logs, orders_until=END - 9 * DAY))


@pytest.mark.parametrize(("days_silent", "holds_back"), [(8, False), (40, True)])
def test_a_sparse_source_of_features_may_pause_as_it_usually_does(logs, tmp_path, days_silent, holds_back):
    gifts = {"user_id": "000001", "ts": END - days_silent * DAY - pd.to_timedelta(range(0, 90, 10), unit="D") + DAY / 3}
    pd.DataFrame(gifts).to_csv(tmp_path / "gifts.csv", index=False)
    settings = json.loads(campaign(tmp_path, logs).read_text())
    settings["sources"]["events"].append({"path": "gifts.csv", "id": "user_id", "time": "ts", "event": "gift"})
    if holds_back:
        with pytest.raises(ValidationFailed, match=r"events\[3\] is stale"):
            run_to("ingest", write_campaign(tmp_path, **settings))
    else:
        assert run_to("ingest", write_campaign(tmp_path, **settings)).record.cutoff.day == 23


def test_several_outcome_columns(tmp_path):
    table = make_table(2000).assign(spend=lambda table: table["bought"] * table["age"])
    outcome = {"columns": ["bought", "spend"], "weights": {"bought": 0, "spend": 0.1}}
    run = run_to("evaluate", table_campaign(tmp_path, table, outcome=outcome))
    difference = table.groupby("arm")[["bought", "spend"]].mean().diff().loc["mail"]
    assert {name: part.effects["mail"].estimate for name, part in run.record.outcomes.items()} == pytest.approx(
        difference.to_dict()
    )
    assert run.record.effects["mail"].estimate == pytest.approx(0.1 * difference["spend"])
    assert not {"bought", "spend"} & set(training(run))
