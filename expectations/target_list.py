"""The list's own checks, on the file as it was written."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from liftline.expectations.suite import Check, Suite

FAULTS = {
    "missing_rows": "rows lost or added in writing",
    "repeated_people": "people listed twice",
    "unknown_people": "people who are not in the audience, or not eligible",
    "suppressed_people": "suppressed people",
    "held_out_people": "people who are held out",
    "limits_exceeded": "limits exceeded, of budget, size and caps",
    "untested_arms": "rows with control or an untested arm",
    "unusable_scores": "rows whose uplift is not a number",
    "misplaced_ranks": "ranks out of order",
}


def _none_of(column: str, fault: str) -> Check:
    return Check(
        column,
        f"The list has no {fault}.",
        lambda row: f"The list was not published, because it has {fault}: {getattr(row, column):,}.",
        high=0,
    )


TARGET_LIST = Suite("target_list", [_none_of(column, fault) for column, fault in FAULTS.items()])


def count_faults(
    con: DuckDBPyConnection,
    written: DuckDBPyRelation,
    drawn: DuckDBPyRelation,
    suppressed: DuckDBPyRelation,
    arms: Sequence[str],
    limits: np.ndarray,
    spend: float,
) -> pd.DataFrame:
    """`drawn` has each eligible person's person_id, reason and is_listed. `limits` are a `Policy`'s."""
    for name, rows in (("written_rows", written), ("drawn_rows", drawn), ("suppressed_rows", suppressed)):
        rows.create_view(name)
    faults = con.execute(
        r"""
        create temp table checked as select person_id, arm,
            try_cast(rank as bigint) is distinct from row_number() over () as is_misplaced,
            regexp_full_match(uplift, '-?\d+(\.\d+)?(e[+-]\d+)?') is not true as is_unusable
        from written_rows;
        select abs(count(*) - (select count(*) from drawn_rows where is_listed)) as missing_rows,
            count(*) - count(distinct person_id) as repeated_people,
            (select count(*) from checked anti join drawn_rows using (person_id)) as unknown_people,
            (select count(*) from checked semi join suppressed_rows using (person_id)) as suppressed_people,
            (select count(*) from checked semi join (from drawn_rows where reason = 'holdout') using (person_id))
                as held_out_people,
            count(*) filter (list_contains(?, arm) is not true) as untested_arms,
            count(*) filter (is_unusable) as unusable_scores,
            count(*) filter (is_misplaced) as misplaced_ranks
        from checked""",
        [arms],
    ).df()
    sizes = dict(con.execute("select arm, count(*) from checked group by arm").fetchall())
    usage = np.array([spend, sum(sizes.values()), *(sizes.get(arm, 0) for arm in arms)])
    return faults.assign(subject="targets.csv", limits_exceeded=(usage > limits * (1 + 1e-9)).sum())
