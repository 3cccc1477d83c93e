"""Late sends, people in two arms and the outcome's window, from the files to the effect."""

import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.report.findings import findings
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.tools.forget import forget
from tests.campaigns import files_that_mention, make_table, run_to, table_campaign, training, write_campaign

pytestmark = pytest.mark.slow

START, DAY, SIZE = pd.Timestamp("2026-03-02 09:00"), pd.Timedelta(days=1), 4000
PEOPLE = pd.DataFrame({"id": np.arange(SIZE), "arm": ["held", "mail"] * (SIZE // 2), "at": START, "batch": "spring"})
# The keenest customers are the ones who are sent late.
IS_KEEN = PEOPLE["id"] % 40 < 6


def campaign(folder, sends, orders, source=None, sources=None, **sections):
    sends.to_csv(folder / "sends.csv", index=False)
    orders.to_csv(folder / "orders.csv", index=False)
    events = {"path": "orders.csv", "id": "id", "time": "at", "event": "order", "complete_until": "2026-03-20"}
    exposures = {"path": "sends.csv", "id": "id", "time": "at", "arm": "arm"} | (source or {})
    settings = {"experiment": {"control": "held"}, "outcome": {"events": "order"}} | sections
    return write_campaign(folder, sources={"exposures": exposures, "events": events} | (sources or {}), **settings)


@pytest.mark.parametrize("form", ["days", "named", "holdout", "doubled"])
def test_late_sends_stay_in_their_wave_and_share_its_window(tmp_path, form):
    """The mail does nothing. The keen order at once, and everybody in a sale just after the window."""
    is_late = IS_KEEN & (PEOPLE["arm"] == "mail")
    sends = PEOPLE.assign(at=START + is_late * np.where(PEOPLE["id"] % 3, 1, 2) * DAY)
    # Sends also leave a queue over 20 minutes, where controls are logged at once.
    sends["at"] += pd.to_timedelta((sends["arm"] == "mail") * (sends["id"] // 2 % 1200), unit="s")
    orders = pd.concat(
        [PEOPLE[IS_KEEN].assign(at=START + pd.Timedelta(minutes=5)), PEOPLE.assign(at=START + 7.5 * DAY)]
    )
    sources = {}
    if form == "doubled":
        sends = pd.concat([sends, sends])
    if form == "holdout":
        sends.query("arm == 'held'").to_csv(tmp_path / "held.csv", index=False)
        sends, sources = sends.query("arm == 'mail'"), {"holdout": {"path": "held.csv", "id": "id"}}
    run = run_to("validate", campaign(tmp_path, sends, orders, {"wave": "batch"} if form == "named" else {}, sources))
    assert [(wave.people, wave.used) for wave in run.record.waves] == [({"held": 2000, "mail": 2000}, True)]
    assert list(training(run).groupby("arm")["outcome"].sum()) == [300, 300]
    assert run.record.counts["late_sends"] == 300


def test_people_in_two_arms_count_in_their_first_and_the_window_is_as_set(tmp_path):
    second_device = PEOPLE[:30].assign(arm=["mail", "held"] * 15, at=START + DAY)
    hours = pd.Series([5, 6, 41, 42] * (SIZE // 4)) * pd.Timedelta(hours=1)
    orders = pd.concat([PEOPLE.assign(at=START + hours), *[PEOPLE[:1].assign(at=START + DAY)] * 5])
    outcome = {"events": "order", "measure": "count", "delay_days": 0.25, "window_days": 1.5, "cap": 3}
    run = run_to("validate", campaign(tmp_path, pd.concat([PEOPLE, second_device]), orders, outcome=outcome))
    rows = training(run).astype({"person_id": int}).sort_values("person_id")
    assert list(rows["arm"]) == list(PEOPLE["arm"])
    assert list(rows["outcome"]) == [3, 1, 1, 0, *[0, 1, 1, 0] * (SIZE // 4 - 1)]
    said = " ".join(findings(run.record))
    assert "30 people are in two arms" in said and "1 outcomes were cut down" in said


def test_an_open_first_window_says_when_it_closes(tmp_path):
    path = campaign(
        tmp_path, PEOPLE, PEOPLE, timezone="America/New_York", outcome={"events": "order", "window_days": 20.5}
    )
    # The clocks go forward in between.
    with pytest.raises(ValidationFailed, match="closes on 2026-03-22 22:00 America/New_York"):
        run_to("validate", path)


def test_a_list_that_rests_on_a_few_orders_waits_and_names_them_until_they_are_forgotten(tmp_path):
    table = make_table(2000, effect=lambda table: 0).drop(columns=["age", "city"])
    table = table.assign(arm=["control", "mail", "call", "control"] * 500, bought=0.0)
    table["bought"] = np.random.default_rng(0).normal(50, 5, 2000) + table["arm"].map({"mail": 9, "call": 8}).fillna(0)
    table.loc[2, ["id", "bought"]] = "o'brien", 1000
    run = run_campaign(table_campaign(tmp_path, table))
    assert run.record.status == "awaiting_approval" and "the best message would be 'mail'" in run.record.reason
    assert "person 'o'brien', in call, has 1,000.00" in " ".join(findings(run.record))
    forget(run.out, ["o'brien"])
    assert not files_that_mention(run.out, "brien")
