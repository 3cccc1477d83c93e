"""People's columns as they were at the send: from a dated history, from what runs kept, or else without the leaks."""

import json
import shutil
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.core.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.publishing.contacts import save_contacts
from liftline.pipelines.runner import finish
from liftline.pipelines.store.people import people_folder, read_people_records
from liftline.pipelines.tools.forget import forget
from tests.campaigns import files_that_mention, raw, run_to, staged_exposures, training, write_campaign

START, WEEK, HOUR = pd.Timestamp("2026-03-02"), pd.Timedelta(days=7), pd.Timedelta(hours=1)


class Store:
    """Sends to everybody at 10:00 each Monday from week 0 on. It has logged orders since week -8."""

    def __init__(self, folder, size=300):
        random = np.random.default_rng(0)
        self.folder, self.ids = folder, pd.Index([f"p{number:04}" for number in range(size)], name="id")
        self.age = pd.Series(random.integers(18, 80, size), self.ids)
        rate = random.beta(1.5, 8, size)
        bought = [(week, self.ids[random.random(size) < rate]) for week in range(-8, 4)]
        self.orders = pd.concat(
            pd.DataFrame({"id": ids, "at": START + week * WEEK + random.uniform(11, 150, len(ids)) * HOUR})
            for week, ids in bought
        )
        self.sends = pd.concat(
            pd.DataFrame(
                {"id": self.ids, "at": START + week * WEEK + 10 * HOUR, "arm": random.choice(["none", "mail"], size)}
            )
            for week in range(4)
        )

    def people(self, week):
        orders = self.orders[self.orders["at"] < START + week * WEEK]["id"].value_counts()
        orders = orders.reindex(self.ids, fill_value=0)
        tier = np.where(orders > 2, "gold", "plain")
        return pd.DataFrame({"age": self.age, "n": orders, "tier": tier, "email": self.ids + "@example.com"})

    def export(self, week, people=None, time=None, **sections):
        self.folder.mkdir(exist_ok=True)
        (self.people(week) if people is None else people).to_csv(self.folder / "people.csv")
        for name, log in {"orders": self.orders, "sends": self.sends}.items():
            log[log["at"] < START + week * WEEK].to_csv(self.folder / f"{name}.csv", index=False)
        events = {"path": "orders.csv", "id": "id", "time": "at", "event": "order", "complete_until": "2030-01-01"}
        sources = {
            "people": {"path": "people.csv", "id": "id"} | ({"time": time} if time else {}),
            "exposures": {"path": "sends.csv", "id": "id", "time": "at", "arm": "arm"},
            "events": events,
        }
        defaults = {"experiment": {"control": "none"}, "outcome": {"events": ["order"], "window_days": 6}}
        return write_campaign(self.folder, sources=sources, **defaults | sections)

    def run(self, week, people=None, step="ingest", as_of=None, **sections):
        return run_to(step, self.export(week, people, **sections), monday(week if as_of is None else as_of))

    def keep(self, week, people=None, **options):
        return end(self.run(week, people, **options))

    def history(self, weeks):
        """A row for each week in which a person's values changed, written on Sunday night."""
        rows = pd.concat(self.people(week).assign(since=START + week * WEEK - HOUR) for week in weeks).reset_index()
        return rows.drop_duplicates(["id", "n"]).set_index("id")


def monday(week):
    return str((START + week * WEEK).date())


def end(run, status="held", **fields):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("liftline.pipelines.runner.write_report", lambda *_: None)
        finish(run, run.record.changed(status=status, **fields))
    return run


def known_at(run, week, name):
    """By id, the column's value in the record that holds at that week's send."""
    spans, sent = raw(run, "record_spans"), START + week * WEEK + 10 * HOUR
    spans = spans[(spans["valid_from"] < sent) & ~(spans["valid_until"] < sent)].dropna(subset="record_id")
    number = raw(run, "attributes").set_index("name")["attribute_id"][name]
    rows = spans.merge(raw(run, "records"), on=["person_key", "record_id"]).merge(raw(run, "people"))
    return rows.set_index("person_id")[f"attribute_{number}"].sort_index()


def of_wave(run, week):
    return training(run).set_index("person_id").query(f"wave == '{monday(week)}'").sort_index()


def changes(run, number):
    return pd.read_parquet(people_folder(run.out) / f"{number:06}" / "changes.parquet")


def test_each_record_holds_only_what_changed_and_gives_back_each_week(tmp_path):
    store = Store(tmp_path)
    second = store.people(2).drop("p0001").astype({"age": float})
    second.loc["p0002", "age"], second.loc["new"] = np.nan, [30, 0, "plain", "new@example.com"]
    first = store.keep(1)
    store.keep(2, second)
    run = store.run(3, store.people(3).drop("p0003"))

    assert known_at(run, 0, "n").empty
    assert known_at(run, 1, "n").to_dict() == store.people(1)["n"].to_dict()
    # Somebody who left keeps their last values.
    expected = store.people(1)["n"].to_dict() | second["n"].drop("new").to_dict()
    assert known_at(run, 2, "n").to_dict() == expected
    assert np.isnan(known_at(run, 2, "age")["p0002"]) and known_at(run, 1, "age")["p0002"] == store.age["p0002"]

    ordered = store.ids[store.people(2)["n"] > store.people(1)["n"]].drop("p0001", errors="ignore")
    assert set(changes(run, 2)["person_id"]) == {*ordered, "p0002", "new"}
    assert changes(run, 2)["attribute_1"].count() == 1
    assert not files_that_mention(people_folder(run.out), "example.com")

    forget(first.out, ["p0002"])
    assert not files_that_mention(first.out, "p0002")
    assert "p0002" not in known_at(store.run(3), 1, "n")


def test_only_a_run_that_ended_well_is_kept_and_only_once(tmp_path):
    store = Store(tmp_path)
    run, rival = store.run(1), store.run(1, store.people(1).assign(age=5))
    for status in ("checked", "rejected", "failed", "draft", "backfill", "awaiting_approval"):
        end(run, status)
    end(run, doubts=["Half of the people are missing."])
    end(run, intent="draft", doubts=[])
    assert not read_people_records(run.out)

    for each in (run, run, rival):
        end(each, "published")
    assert len(read_people_records(run.out)) == 1 and changes(run, 1)["attribute_1"].min() >= 18
    # A rerun sees what the first attempt saw, and what it corrects holds for the wave that follows.
    assert raw(store.keep(1, store.people(1).assign(age=store.age + 1)), "record_spans").empty
    assert (known_at(store.run(2), 1, "age") == store.age + 1).all()


def test_an_export_read_under_an_old_as_of_describes_no_wave_that_it_has_seen(tmp_path):
    store = Store(tmp_path)
    store.keep(3, as_of=1)
    run = store.keep(4)
    assert known_at(run, 1, "n").empty and known_at(run, 2, "n").empty
    assert (known_at(run, 3, "n") == store.people(3)["n"]).all()
    store.keep(4, store.people(4).assign(age=store.age + 1), as_of=2)
    assert len(read_people_records(run.out)) == 2


def test_a_column_that_is_new_or_recoded_starts_its_record_afresh(tmp_path):
    store = Store(tmp_path)
    store.keep(1, store.people(1).assign(code=store.age % 3, secret=store.age))
    changed = {"age": store.age * 12, "code": "c" + (store.age % 3).astype(str), "added": 1, "secret": store.age}
    second = store.keep(2, store.people(2).assign(**changed), features={"sensitive": ["secret"]})
    assert second.folder.details("people")["recoded"] == ["code", "age"]
    assert (known_at(second, 1, "age") == store.age * 12).all()
    assert "secret" not in read_people_records(second.out)[0].columns and changes(second, 1).shape[1] == 5

    third = store.run(3, store.people(3).assign(**changed), features={"sensitive": ["secret"]})
    since = {name: time[:10] for name, time in third.folder.details("people")["recorded_since"].items()}
    assert since == dict.fromkeys(["n", "tier"], "2026-03-08") | dict.fromkeys(["added", "age", "code"], "2026-03-15")
    assert (known_at(third, 1, "age") == store.age * 12).all()


@pytest.mark.parametrize("damage", ["cut short", "a gap", "newer"])
def test_a_record_that_cannot_be_read_is_refused_with_the_way_on(tmp_path, damage):
    store = Store(tmp_path)
    first = people_folder(store.keep(1).out) / "000001"
    if damage == "cut short":
        (first / "changes.parquet").write_bytes(b"PAR1")
    elif damage == "a gap":
        shutil.move(first, first.with_name("000002"))
    else:
        (first / "record.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="newer Liftline" if damage == "newer" else r"or delete .*state/people\."):
        store.run(2)


def test_a_history_gives_contacts_from_the_last_row_before_as_of(tmp_path):
    rows = {"email": ["now@example.com", "old@example.com", "later@example.com"]}
    history = pd.DataFrame(rows | {"since": [monday(1), monday(0), monday(2)]}, pd.Index(["a"] * 3, name="id"))
    publish = {"formats": ["mailchimp"], "contacts": {"email": "email"}}
    campaign = load_campaign(Store(tmp_path).export(2, history, "since", publish=publish))
    with connect() as con:
        save_contacts(
            con, campaign, tmp_path, datetime.fromisoformat(monday(2)).replace(tzinfo=UTC), tmp_path / "saved"
        )
    assert pd.read_parquet(tmp_path / "saved").to_dict("records") == [{"person_id": "a", "email": "now@example.com"}]


def test_a_change_with_only_the_sends_date_is_not_known_at_the_send(tmp_path):
    store = Store(tmp_path)
    history = pd.concat(store.people(week + 1).assign(since=monday(week)) for week in (-1, 0))
    assert (known_at(store.run(1, history, time="since"), 0, "n") == store.people(0)["n"]).all()
    with pytest.raises(InputError, match="one row per person and time"):
        store.run(1, history.assign(since=monday(0)), time="since")


@pytest.mark.slow
def test_a_history_gives_features_households_and_strata_as_they_were_at_each_send(tmp_path):
    store = Store(tmp_path)
    history = store.history(range(5)).drop("p0000")
    history = pd.concat([history, store.people(1).loc[["p0000"]].assign(since=START + WEEK - HOUR)])
    history = history.assign(home=history.index + "/" + history["n"].astype(str), group=history["n"] % 2)
    history["valid_to"] = history.groupby("id")["since"].shift(-1)
    (tmp_path / "doubled.sql").write_text("select snapshot_id, 2 * n as doubled from {{ ref('people') }}")
    run = store.run(
        4,
        history.sample(frac=1, random_state=0),
        "build",
        as_of=3,
        time="since",
        experiment={"control": "none", "cluster": "home", "strata": ["group"]},
        features={"sensitive": ["tier"], "models": ["doubled.sql"]},
    )

    rows, exposures = pd.read_parquet(run.work / "experiment/0/rows.parquet"), staged_exposures(run)
    for week in range(3):
        then, wave = store.people(week)["n"].drop("p0000"), of_wave(run, week).drop("p0000")
        assert (wave["n"] == then).all() and (wave["doubled"] == 2 * then).all()
        homes = set(rows["unit_name"][rows["wave"] == monday(week)])
        assert homes >= set("household " + then.index + "/" + then.astype(str))
        strata = exposures[exposures["wave"] == monday(week)].set_index("person_id")["stratum"]
        assert (strata[then.index] == 1 + then % 2).all()
    assert np.isnan(of_wave(run, 0)["age"]["p0000"]) and of_wave(run, 1)["age"]["p0000"] == store.age["p0000"]
    assert "valid_to" not in training(run)
    today = store.people(3).drop("p0000")
    audience = pd.read_parquet(run.work / "audience/0/audience.parquet").set_index("person_id")
    assert len(audience) == 300 and (audience["n"][today.index] == today["n"]).all()
    sensitive = pd.read_parquet(run.work / "sensitive.parquet").set_index("person_id")["level"]
    assert (sensitive[today.index] == today["tier"]).all()


@pytest.mark.slow
def test_a_running_total_is_left_out_until_enough_rows_have_it_from_before_their_send(tmp_path, monkeypatch):
    store = Store(tmp_path, 3000)
    (tmp_path / "doubled.sql").write_text("select snapshot_id, 2 * n as doubled from {{ ref('people') }}")
    first = store.keep(1, step="build", features={"models": ["doubled.sql"]})
    assert first.folder.details("leaks")["left_out"] == ["n", "tier"] and "'n', 'tier'" in " ".join(first.record.notes)
    assert "age" in training(first) and "n" not in training(first) and training(first)["doubled"].isna().all()

    store.keep(2)
    monkeypatch.setattr("liftline.pipelines.features.at_the_send.MIN_SHARE_RECORDED", 0.6)
    third = store.run(3, step="build", features={"allow": ["tier"]})
    assert of_wave(third, 0)["n"].isna().all() and (of_wave(third, 0)["age"] == store.age).all()
    assert (of_wave(third, 0)["tier=gold"] == (store.people(3)["tier"] == "gold")).all()
    for week in (1, 2):
        assert (of_wave(third, week)["n"] == store.people(week)["n"]).all()
    audience = pd.read_parquet(third.work / "audience/0/audience.parquet").set_index("person_id")
    assert (audience["n"] == store.people(3)["n"]).all()


@pytest.mark.slow
def test_a_record_that_is_newer_than_its_logs_suggest_is_found_out(tmp_path):
    store = Store(tmp_path, 3000)
    store.keep(1, store.people(3))
    assert "n" in store.run(3, step="build").folder.details("leaks")["left_out"]
