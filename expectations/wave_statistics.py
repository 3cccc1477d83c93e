"""The figures that the randomisation suite judges, computed on randomised units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from liftline.expectations.randomisation import FALSE_ALARM_RATE
from liftline.models.balance import balance, logged_probability_p, planned_split_p
from liftline.models.matrices import rows_at
from liftline.models.trial import Trial

MOST_SUSPECTS = 6
# A published list was a fair draw for certain, so only a column that its sends changed should stop it.
LIST_ALLOWANCE = 1000


@dataclass(frozen=True)
class Design:
    arms: Sequence[str]
    split: Mapping[str, float] | None
    probabilities_logged: bool
    clustered: bool


def wave_statistics(
    subject: str, rows: pd.DataFrame, features: np.ndarray, names: Sequence[str], design: Design
) -> dict[str, Any]:
    """Test one wave, or several together.

    `rows` has wave_number, drawn_in_wave, list_number, stratum, unit, arm, in_two_arms, probability and outcome, and
    `features` a line for each of them whose outcome is known, or else that is `sampled`. `names` may repeat.
    """
    units = randomised_units(rows, design)
    drawn = units[units["probability"] < 1]
    ratio_p, missing_p, feature_p, joint_p = 1.0, 1.0, np.ones(len(names)), 1.0
    # A published list has its own shares, which were fixed and cannot be off.
    own = drawn[drawn["list_number"] == 0]
    counts = own["arm"].value_counts().sort_index()
    if len(own) and design.split and not design.probabilities_logged:
        ratio_p = planned_split_p(counts.to_dict(), design.split)
    if len(drawn):
        trial = as_trial(drawn, design)
        if design.probabilities_logged:
            ratio_p = logged_probability_p(trial)
        if drawn["missing"].any():
            missing_p = balance(trial, drawn[["missing"]].to_numpy(np.float32)).feature_p[0]
    trial, unit_features = measured_units(rows, features, design)
    if len(trial):
        tested = balance(trial, unit_features)
        feature_p, joint_p = tested.feature_p, tested.joint_p
    if rows["list_number"].all():
        feature_p, joint_p = LIST_ALLOWANCE * feature_p, LIST_ALLOWANCE * joint_p

    return {
        "subject": subject,
        "in_two_arms": int(units["in_two_arms"].sum()),
        "share_in_two_arms": float(units["in_two_arms"].mean()),
        "ratio_p": ratio_p,
        "shares": _percentages(counts / counts.sum()),
        "planned": "the logged probability of the arm that each person got"
        if design.probabilities_logged
        else f"the planned split of {_percentages(design.split or {})}",
        "missing_p": float(missing_p),
        "missing": _percentages(drawn.groupby("arm")["missing"].mean()),
        "feature_p": float(feature_p.min(initial=1)),
        "joint_p": joint_p,
        "suspects": _suspects(feature_p, names),
    }


def randomised_units(rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    """One row per unit and draw, indexed by the number of its group in `_by_unit`."""
    units = rows.assign(missing=rows["outcome"].isna()).reset_index(drop=True)
    if design.clustered:
        grouped = _by_unit(units.assign(code=pd.factorize(rows["arm"])[0]))
        units = grouped.agg(
            arm=("arm", "first"),
            drawn_in_wave=("drawn_in_wave", "min"),
            list_number=("list_number", "min"),
            stratum=("stratum", "min"),
            probability=("probability", "max"),
            missing=("missing", "mean"),
            in_two_arms=("in_two_arms", "any"),
        ).reset_index()
        units["in_two_arms"] |= (grouped["code"].min() != grouped["code"].max()).to_numpy()
    elif (units["drawn_in_wave"] == units["wave_number"]).all():
        return units
    # A standing holdout repeats one draw, which counts once. So may a household whose members
    # were reached in different waves.
    return units.drop_duplicates(["unit", "list_number" if design.clustered else "drawn_in_wave"])


def measured_units(rows: pd.DataFrame, features: np.ndarray, design: Design) -> tuple[Trial, np.ndarray]:
    """The drawn units whose outcome is known, each with its members' average features."""
    known = rows[rows.get("sampled", rows["outcome"].notna())]
    units = randomised_units(known, design)
    if design.clustered:
        features = pd.DataFrame(features).groupby(_by_unit(known).ngroup().to_numpy()).mean().to_numpy(np.float32)
    units = units[units["probability"] < 1]
    return as_trial(units, design), rows_at(features, units.index.to_numpy())


def as_trial(units: pd.DataFrame, design: Design) -> Trial:
    draw = units.groupby(["wave_number", "drawn_in_wave", "stratum"]).ngroup()
    trial = Trial.from_frame(units.assign(wave=draw, outcome=0.0), design.arms)
    if design.probabilities_logged:
        return trial
    sizes = trial.cell_sums()
    return replace(trial, probability=(sizes / sizes.sum(axis=1, keepdims=True))[trial.wave, trial.arm])


def _by_unit(rows: pd.DataFrame) -> Any:
    return rows.groupby(["wave_number", "unit"], sort=False)


def _percentages(shares: Mapping[str, float] | pd.Series) -> str:
    return ", ".join(f"{arm} {share:.1%}" for arm, share in shares.items())


def _suspects(feature_p: np.ndarray, names: Sequence[str]) -> str:
    """The features that failed, worst first; if none did, the three that came closest."""
    order = np.argsort(feature_p, kind="stable")
    failed = order[feature_p[order] < FALSE_ALARM_RATE]
    worst = list(dict.fromkeys(names[index] for index in (failed if len(failed) else order[:3])))
    more = f" and {len(worst) - MOST_SUSPECTS} more" if len(worst) > MOST_SUSPECTS else ""
    return ", ".join(f"'{name}'" for name in worst[:MOST_SUSPECTS]) + more
