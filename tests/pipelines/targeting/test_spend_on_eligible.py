"""Where a cap has taken the best people, less of a budget is worth spending."""

import numpy as np
import pandas as pd
import pytest

from liftline.pipelines.config.policy import Policy
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.targeting.forecast_pool import spends_on_eligible
from liftline.pipelines.targeting.policy import list_terms


@pytest.mark.parametrize(
    ("exclusion", "expected"), [("at_frequency_cap", [0, 40, 160]), ("suppressed", [16, 64, np.inf])]
)
def test_the_spend_that_pays_lacks_what_went_to_the_capped(tmp_path, exclusion, expected):
    """100 people at a cost of 2, of whom the best 20 are not eligible."""
    ids, policy = list(map(str, range(100))), Policy(value=10, costs={"mail": 2})
    pd.DataFrame({"uplift": np.linspace(1, 0, 100), "baseline": 0.0}).to_parquet(tmp_path / "scores.parquet")
    people = pd.DataFrame({"person_id": ids, "unit": ids, "exclusion": [exclusion] * 20 + [None] * 80})
    record = RunRecord(campaign="c", run_id="r", dir="", started_at=0, arms=["control", "mail"], policy=policy)
    given = list_terms(record, False), tmp_path / "scores.parquet", people.assign(eligible=people["exclusion"].isna())
    assert spends_on_eligible(*given, np.array([0.2, 0.8, np.inf])) == pytest.approx(expected)
