import numpy as np
import pandas as pd
import pytest

from liftline.expectations.wave_statistics import Design
from liftline.models.core.parts import Parts
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.validation.wave_column import doubt_wave_column
from tests.campaigns import make_table, table_campaign


def is_doubted(column, wave, share, logged=False, seed=0, parts=1):
    """`wave` and `share` give each person's wave from their arm, and their chance of mail from their wave."""
    random = np.random.default_rng(seed)
    planned = random.integers(0, 10, 3000)
    mailed = random.random(3000) < share(planned)
    waves = wave(planned, mailed)
    rows = pd.DataFrame({"wave": waves.astype(str), "wave_number": waves, "drawn_in_wave": waves}).assign(
        arm=np.where(mailed, "mail", "control"),
        probability=np.where(mailed, share(planned), 1 - share(planned)),
        unit=range(3000),
        list_number=0,
        stratum=0,
        outcome=0.0,
    )
    design = Design(["control", "mail"], [], logged, clustered=False)
    return bool(doubt_wave_column(column, Parts([rows[first::parts] for first in range(parts)]), design))


def as_planned(planned, mailed):
    return planned


def half(planned):
    return 0.5 + 0 * planned


def ramp(planned):
    return 0.1 + 0.08 * planned


@pytest.mark.parametrize("parts", [1, 3])
def test_a_count_that_the_arm_changed_is_doubted(parts):
    assert is_doubted("visits", lambda planned, mailed: planned + mailed, half, parts=parts)


def test_real_waves_are_not():
    assert not any(is_doubted("mail_run", as_planned, half, seed=seed) for seed in range(20))
    assert not is_doubted("Batch No", as_planned, ramp)
    assert not is_doubted("mail_run", as_planned, ramp, logged=True)
    assert not is_doubted("mail_run", lambda planned, mailed: 202601 + planned, ramp)


@pytest.mark.slow
def test_such_a_run_waits_for_a_person(tmp_path):
    table = make_table()
    table["visits"] = table.index % 10 + 2 * (table["arm"] == "mail")
    record = run_campaign(table_campaign(tmp_path, table, {"wave": "visits"})).record
    assert record.status == "awaiting_approval" and "wave column 'visits'" in record.reason
