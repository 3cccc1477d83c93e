"""Who may be contacted at all."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from liftline.models.ids import is_among
from liftline.pipelines.database import Connection, connect, literal, read_parquet
from liftline.pipelines.dataset import read_frame
from liftline.pipelines.opt_outs import read_opt_outs, suppressed_among
from liftline.pipelines.run import Run
from liftline.pipelines.sources.times import timestamp


def screened_audience(run: Run) -> pd.DataFrame:
    """person_id, unit, suppressed and eligible, in the order of the scores. Counts each step in the record."""
    audience = pq.ParquetFile(run.work / "audience.parquet").read(["person_id", "unit"]).to_pandas()
    suppressed = suppressed_rows(run, audience)
    assert run.record.as_of
    with connect() as con:
        sends = f"(from {read_parquet(run.work / 'raw' / 'exposures.parquet')} where list_number is null)"
        capped = at_frequency_cap(run, audience, con, sends, run.record.as_of) & ~suppressed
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


def at_frequency_cap(run: Run, people: pd.DataFrame, con: Connection, sends: str, at: datetime) -> np.ndarray:
    """By the `sends` in the log, so a list that was never sent uses up nobody's contacts."""
    if not (cap := run.record.policy.frequency_cap):
        return np.zeros(len(people), bool)
    capped = con.execute(f"""
        select person_id from {sends}
        where lower(arm) is distinct from lower({literal(run.record.unsent_arm)})
            and exposed_at >= {timestamp(at - timedelta(days=cap.days))}
        group by person_id having count(distinct (exposed_at, lower(arm))) >= {cap.contacts}""").df()
    return _with_housemates(run, people, is_among(people["person_id"], capped["person_id"].astype(str)))
