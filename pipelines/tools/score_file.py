"""Metrics for anyone's scores, from a file with a score, an arm and an outcome per row."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftline.models.core.trial import CONTROL, Trial, arm_shares, control_first
from liftline.models.diagnostics.balance import logged_probability_p
from liftline.models.metrics.effects import MIN_UNITS_PER_ARM, average_effects, effect_scores
from liftline.models.metrics.normalised import auuc_normalised, qini_normalised
from liftline.models.metrics.ranking import Ranking
from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.labels import find_control, refuse_many_arms
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource
from liftline.pipelines.readers.where import refuse_doubtful

IMPOSSIBLE_P = 1e-6
# The commonest spelling wins, as in the dbt model stg_arms.
WITH_ARMS_SPELT_ALIKE = """
    select scored.* replace (spelling as arm) from scored join (
        select arm, first(arm) over (partition by lower(arm) order by count(*) desc, arm) as spelling
        from scored group by arm
    ) using (arm)"""


def evaluate_file(
    source: Source,
    score: str,
    arm: str,
    control: str,
    outcome: str,
    probability: str | None = None,
    cluster: str | None = None,
) -> dict[str, Any]:
    """With several messages, the ranking is judged on them together, and `effects` on each."""
    fields = {
        "score": Field(score, "--score", casts.number, "double"),
        "arm": Field(arm, "--arm", casts.required(casts.label)),
        "outcome": Field(outcome, "--outcome", casts.outcome, "double"),
        "probability": Field(probability, "--probability", casts.required(casts.probability), "double"),
        "cluster": Field(cluster, "--cluster", casts.text),
    }
    given, control = _read_scores(source, fields, control)
    if missing := int(given["score"].isna().sum()):
        raise InputError(f"Column '{score}' has {missing:,} missing scores. Score those rows, or remove them.")
    return _metrics(given, control)


def _read_scores(source: Source, fields: dict[str, Field], control: str) -> tuple[pd.DataFrame, str]:
    """The rows, and control as they spell it."""
    column = str(fields["arm"].column)
    with connect() as con:
        (scores := OpenSource(con, Path(), "the scores", source, fields)).load("scored")
        refuse_doubtful(scores.unmatched)
        refuse_many_arms(con, "scored", column)
        # Sorted, so that not even rounding depends on the order of the file.
        given = con.execute(f"{WITH_ARMS_SPELT_ALIKE} order by all").df()
        return given, find_control(con, sorted(given["arm"].unique()), column, control, "--control")


def _metrics(given: pd.DataFrame, control: str) -> dict[str, Any]:
    rows = given[given["outcome"].notna() & (given["probability"] != 1)]
    trial = _as_trial(rows, control_first(given["arm"], control))
    scores = rows["score"].to_numpy()
    sizes = np.bincount(trial.arm)[1:]
    ranking = Ranking(scores, effect_scores(trial).values @ (sizes / sizes.sum()), trial.unit)
    normalised = (scores, trial.arm != CONTROL, trial.outcome)
    return {
        "rows": len(rows),
        "rows_left_out": len(given) - len(rows),
        "binary_outcome": trial.is_binary,
        "effects": {arm: asdict(effect) for arm, effect in average_effects(trial).items()},
        "qini": asdict(ranking.qini()),
        "auuc": asdict(ranking.auuc()),
        "qini_normalised": qini_normalised(*normalised) if trial.is_binary else None,
        "auuc_normalised": auuc_normalised(*normalised) if trial.is_binary else None,
        "curve": [asdict(point) for point in ranking.curve()],
        "deciles": [asdict(decile) for decile in ranking.deciles()],
    }


def _as_trial(rows: pd.DataFrame, arms: list[str]) -> Trial:
    household = pd.factorize(rows["cluster"])[0]
    rows = rows.assign(wave=0, unit=np.where(household < 0, -1 - np.arange(len(rows)), household))
    for arm in arms:
        if rows["unit"][rows["arm"] == arm].nunique() < MIN_UNITS_PER_ARM:
            raise InputError(
                f"Arm '{arm}' has fewer than {MIN_UNITS_PER_ARM} people or clusters with an outcome and a chance "
                "of another arm. Add rows, or remove the arm."
            )
    if rows["outcome"].nunique() < 2:
        raise InputError("The outcome never occurs, or never varies. Name another column with --outcome.")
    share = pd.Series(arm_shares(rows["wave"].to_numpy(), pd.factorize(rows["arm"])[0]), rows.index)
    trial = Trial.from_frame(rows.assign(probability=rows["probability"].fillna(share)), arms)
    if rows["probability"].notna().all() and logged_probability_p(trial) < IMPOSSIBLE_P:
        raise InputError(
            "The arms' sizes do not fit --probability. It must be the chance of the arm that each row got: "
            "for a control row, the chance of control."
        )
    return trial
