"""Who may be contacted at all."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from liftline.expectations.target_list import is_among
from liftline.pipelines.database import connect, literal, read_parquet
from liftline.pipelines.dataset import read_frame
from liftline.pipelines.run import Run
from liftline.pipelines.sources.history import timestamp
from liftline.pipelines.target_file import read_opt_outs, suppressed_among


def screened_audience(run: Run) -> pd.DataFrame:
    """person_id, unit, suppressed and eligible, in the order of the scores. Counts each step in the record."""
    audience = pq.ParquetFile(run.work / "audience.parquet").read(["person_id", "unit"]).to_pandas()
    suppressed = suppressed_rows(run, audience)
    capped = _with_housemates(run, audience, is_among(audience["person_id"], _at_frequency_cap(run))) & ~suppressed
    eligible = ~suppressed & ~capped
    steps = {"suppressed": suppressed, "at_frequency_cap": capped}
    if (run.work / "overlap.parquet").exists():
        # The log says nothing of people like those who were never, or always, contacted.
        steps["without_overlap"] = eligible & _with_housemates(
            run, audience, ~read_frame(run, "overlap")["overlaps"].to_numpy()
        )
        eligible = eligible & ~steps["without_overlap"]
    steps["eligible"] = eligible
    run.record.counts |= {"audience": len(audience)} | {step: int(rows.sum()) for step, rows in steps.items()}
    return audience.assign(suppressed=suppressed, eligible=eligible)


def suppressed_rows(run: Run, people: pd.DataFrame) -> np.ndarray:
    opted_out = suppressed_among(people["person_id"], read_opt_outs(run))
    return _with_housemates(run, people, is_among(people["person_id"], opted_out))


def _with_housemates(run: Run, people: pd.DataFrame, barred: np.ndarray) -> np.ndarray:
    """What goes to a household reaches everybody in it."""
    return is_among(people["unit"], people["unit"][barred]) if run.record.policy.unit == "household" else barred


def _at_frequency_cap(run: Run) -> pd.Series:
    """By the sends in the log, so a list that was never sent uses up nobody's contacts."""
    cap, record = run.record.policy.frequency_cap, run.record
    if not cap or not record.as_of:
        return pd.Series([], dtype=str)
    with connect() as con:
        return (
            con.execute(f"""
            select person_id from {read_parquet(run.work / "raw" / "exposures.parquet")}
            where list_number is null and arm <> {literal(record.control)}
                and exposed_at >= {timestamp(record.as_of - timedelta(days=cap.days))}
            group by person_id having count(distinct (exposed_at, arm)) >= {cap.contacts}""")
            .df()["person_id"]
            .astype(str)
        )
