"""People's columns as they were at the send are the same on Spark as on DuckDB."""

import pandas as pd
import pytest

from liftline.pipelines.engines.spark.session import holding_spark
from liftline.pipelines.tools.forget import forget
from tests.campaigns import training
from tests.pipelines.features.test_at_the_send import Store, monday

pytestmark = pytest.mark.long


def with_kept_columns(folder, engine):
    store = Store(folder, 1500)
    forget(store.keep(1, engine=engine).out, ["p0007"])
    store.keep(2, store.people(2).assign(age=store.age.where(store.age < 75)), engine=engine)
    (folder / "gold.sql").write_text("select snapshot_id, tier = 'gold' as gold, n as copy from {{ ref('people') }}")
    return store.run(3, step="build", engine=engine, features={"models": ["gold.sql"]})


def with_a_history(folder, engine):
    store = Store(folder, 1500)
    history = pd.concat(store.people(week + 1).assign(since=monday(week)) for week in range(-1, 4))
    history = history.assign(home=history.index + history["tier"], group=history["n"] % 2)
    experiment = {"control": "none", "cluster": "home", "strata": ["group"]}
    return store.run(3, history[5:], "build", time="since", engine=engine, experiment=experiment)


@pytest.mark.parametrize("build", [with_kept_columns, with_a_history])
def test_both_engines_build_the_same_features(tmp_path, monkeypatch, build):
    monkeypatch.setattr("liftline.pipelines.features.at_the_send.MIN_SHARE_RECORDED", 0.6)
    with holding_spark():
        runs = [build(tmp_path / engine, engine) for engine in ("duckdb", "spark")]
    pd.testing.assert_frame_equal(
        *(training(run).sort_values(["person_id", "wave"], ignore_index=True) for run in runs)
    )
    assert runs[0].folder.details("leaks") == runs[1].folder.details("leaks")
    assert runs[1].folder.details("people")["recorded_since"]
