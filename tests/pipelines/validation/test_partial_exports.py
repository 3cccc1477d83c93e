"""Exports that lack some of their rows, and so look like a list that stayed unsent or an effect that moved."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.config.policy import FrequencyCap, Policy
from liftline.pipelines.store.lists import SentList
from liftline.pipelines.validation.lists import review_partly_logged
from liftline.pipelines.validation.moved_effect import review_move
from tests.campaigns import ROOT

AS_OF = datetime(2026, 9, 21, tzinfo=UTC)


@pytest.mark.parametrize(
    ("sent", "days_ago", "cap_days", "waits"),
    [(198, 6, 7, True), (1500, 6, 7, False), (198, 13, 7, False), (198, 6, 0, False)],
)
def test_a_list_that_the_log_mostly_lacks_stops_the_next_if_the_cap_would_count_it(sent, days_ago, cap_days, waits):
    policy = Policy(frequency_cap=FrequencyCap(contacts=1, days=cap_days) if cap_days else None)
    campaign = load_campaign(ROOT / "examples" / "coupon.yml").model_copy(update={"policy": policy})
    counts = {"listed": 1600, "sent": sent, "late_or_repeated": 0, "held_out_contacted": 0, "others_contacted": 0}
    last = SentList(wave="list", entry="", first_send=AS_OF - timedelta(days=days_ago), **counts)
    assert bool(list(review_partly_logged(campaign, [last], AS_OF))) == waits


@pytest.mark.parametrize(
    ("last_week", "waits"), [([200] * 6 + [90], False), ([200, 200, 110, 110, 110, 110, 50], True)]
)
def test_a_move_waits_only_if_outcomes_fell_with_it(last_week, waits):
    days = list(pd.date_range("2026-08-24", periods=28).strftime("%Y-%m-%d"))
    with_a_sale = [200] * 6 + [90] + [400] * 7 + [200] * 6 + [90]
    assert bool(review_move("list", {"order": {"day": days, "events": with_a_sale + last_week}}, ["Order"])) == waits
