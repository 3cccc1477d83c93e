"""The figures that the randomisation suite judges, computed on randomised units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from liftline.expectations.randomisation import MIN_UNITS_TO_FAIL
from liftline.models.core.matrices import rows_at
from liftline.models.core.parts import add
from liftline.models.core.trial import Trial, arm_shares
from liftline.models.diagnostics.balance import (
    FALSE_ALARM_RATE,
    assignment_p,
    assignment_sums,
    balance_of,
    balance_sums,
    cell_totals,
    planned_split_p,
)

# A block is a group that was randomised together: a wave, one intake of a standing holdout, or a stratum.
BLOCK_KEYS = ["wave_number", "drawn_in_wave", "stratum"]
MOST_SUSPECTS = 6
# A published list was randomised for certain, so only a column that its sends changed should stop it.
LIST_P_FACTOR = 1000

Totals = dict[tuple[int, ...], np.ndarray]


@dataclass(frozen=True)
class Design:
    arms: Sequence[str]
    splits: Sequence[Mapping[str, float]]
    probabilities_logged: bool
    clustered: bool
    has_ids: bool = True

    def split_for(self, sizes: Mapping[str, int]) -> Mapping[str, float] | None:
        """The one with just these arms. A small wave may lack an arm by chance, and then gets its best fit."""
        wider = [split for split in self.splits if sizes.keys() <= split.keys()]
        return max(wider, key=lambda split: (len(split) == len(sizes), planned_split_p(sizes, split)), default=None)


def block_totals(rows: pd.DataFrame, design: Design) -> tuple[Totals, Totals]:
    """Each block's `cell_totals`, of its randomised units and of those measured. `wave_sums` needs all partitions'."""
    return _totals_by_block(rows, design), _totals_by_block(_measured_rows(rows), design)


def wave_sums(
    rows: pd.DataFrame, features: np.ndarray, design: Design, totals: tuple[Totals | None, ...] = (None, None)
) -> dict[str, Any]:
    """Of one wave, or several together. Those of partitions that share no unit add up.

    `rows` has wave_number, drawn_in_wave, list_number, stratum, unit, arm, in_two_arms, probability and outcome, and
    `features` a line for each of them whose outcome is known, or else that is `sampled`.
    """
    units = randomised_units(rows, design)
    randomised = units[units["probability"] < 1]
    own = randomised.loc[randomised["list_number"] == 0, ["wave_number", "arm"]]
    trial, cells = as_trial(randomised, design, totals[0])
    missing_by_arm, is_missing = randomised.groupby("arm")["missing"], randomised[["missing"]].to_numpy(np.float32)
    measured, unit_features, measured_cells = measured_units(rows, features, design, totals[1])
    return {
        "units": len(units),
        "measured_units": len(measured),
        "in_two_arms": int(units["in_two_arms"].sum()),
        "own_rows": int((rows["list_number"] == 0).sum()),
        # A published list has its own shares, which were fixed and cannot be off.
        "own_by_wave": {wave: arms.value_counts().to_dict() for wave, arms in own.groupby("wave_number")["arm"]},
        "randomised_by_arm": missing_by_arm.size().to_dict(),
        "missing_by_arm": missing_by_arm.sum().to_dict(),
        "assignment": assignment_sums(trial, cells) if design.probabilities_logged else {},
        "missingness": balance_sums(trial, is_missing, cells) if is_missing.any() else {},
        "features": balance_sums(measured, unit_features, measured_cells),
    }


def wave_statistics(subject: str, sums: Mapping[str, Any], names: Sequence[str], design: Design) -> dict[str, Any]:
    """A row of figures for the randomisation suite. `names` are those of the features, and may repeat."""
    return {
        "subject": subject,
        "own_rows": sums["own_rows"],
        "in_two_arms": sums["in_two_arms"],
        "share_in_two_arms": sums["in_two_arms"] / sums["units"],
        "units_can_repeat": design.clustered or (design.has_ids and sums["own_rows"] > 0),
        **_ratio_figures(sums, design),
        **_missing_figures(sums),
        **_balance_figures(sums, names),
    }


def _ratio_figures(sums: Mapping[str, Any], design: Design) -> dict[str, Any]:
    """`lowest_ratio_p` is the least that the test could have given on this many units."""
    by_wave = list(sums["own_by_wave"].values())
    sizes: dict[str, int] = reduce(add, by_wave, {})
    ratio_p, lowest_p = 1.0, 1.0
    split: Mapping[str, float] = {}
    if design.probabilities_logged:
        ratio_p = assignment_p(sums["assignment"])
        lowest_p = 0 if sum(sums["randomised_by_arm"].values()) >= MIN_UNITS_TO_FAIL else 1
    elif tested := _pooled_by_split(by_wave, design):
        sizes, split = min(tested, key=lambda pair: planned_split_p(*pair))
        ratio_p = min(1, len(tested) * planned_split_p(sizes, split))
        lowest_p = planned_split_p({min(split, key=split.__getitem__): sum(sizes.values())}, split)
    return {
        "ratio_p": ratio_p,
        "lowest_ratio_p": lowest_p,
        "has_plan": design.probabilities_logged or bool(design.splits),
        "shares": _percentages({arm: sizes[arm] / sum(sizes.values()) for arm in sorted(sizes)}),
        "planned": "the logged probability of the arm that each person got"
        if design.probabilities_logged
        else f"the planned split of {_percentages(split)}",
    }


def _pooled_by_split(waves: list[dict[str, int]], design: Design) -> list[tuple[dict[str, int], Mapping[str, float]]]:
    """Each split that has waves, after the arms' sizes in all of those."""
    splits = [design.split_for(sizes) for sizes in waves]
    return [
        (reduce(add, compress(waves, (each is split for each in splits))), split)
        for split in design.splits
        if split in splits
    ]


def _missing_figures(sums: Mapping[str, Any]) -> dict[str, Any]:
    sizes = sums["randomised_by_arm"]
    return {
        "missing_p": float(balance_of(sums["missingness"], 1).feature_p[0]),
        "missingness_varies": bool(sums["missingness"]),
        "randomised_units": sum(sizes.values()),
        "missing": _percentages({arm: sums["missing_by_arm"][arm] / sizes[arm] for arm in sorted(sizes)}),
    }


def _balance_figures(sums: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    balance = balance_of(sums["features"], len(names))
    factor = 1 if sums["own_rows"] else LIST_P_FACTOR
    feature_p = factor * balance.feature_p
    return {
        "feature_p": float(feature_p.min(initial=1)),
        "joint_p": factor * balance.joint_p,
        "features_vary": bool(sums["features"]),
        "measured_units": sums["measured_units"],
        "suspects": _suspects(feature_p, names),
    }


def randomised_units(rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    """One row per unit and randomisation, indexed by the number of its group in `_by_unit`."""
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
    # A standing holdout repeats one randomisation, which counts once. So may a household whose members
    # were reached in different waves.
    return units.drop_duplicates(["unit", "list_number" if design.clustered else "drawn_in_wave"])


def measured_units(
    rows: pd.DataFrame, features: np.ndarray, design: Design, totals: Totals | None = None
) -> tuple[Trial, np.ndarray, np.ndarray]:
    """The randomised units whose outcome is known, each with its members' average features, and their `cell_totals`."""
    known = _measured_rows(rows)
    units = randomised_units(known, design)
    if design.clustered:
        features = pd.DataFrame(features).groupby(_by_unit(known).ngroup().to_numpy()).mean().to_numpy(np.float32)
    units = units[units["probability"] < 1]
    trial, cells = as_trial(units, design, totals)
    return trial, rows_at(features, units.index.to_numpy()), cells


def as_trial(units: pd.DataFrame, design: Design, totals: Totals | None) -> tuple[Trial, np.ndarray]:
    """With its `cell_totals`, which are its own unless those of all partitions are given."""
    trial, blocks = _coded(units, design)
    cells = np.array([totals[block] for block in blocks]) if totals and blocks else cell_totals(trial)
    if design.probabilities_logged:
        return trial, cells
    sizes = cells[:, 0]
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    inverse = np.divide(sizes, shares**2, out=np.zeros(sizes.shape), where=sizes > 0)
    return replace(trial, probability=arm_shares(trial.wave, trial.arm, sizes)), np.stack([sizes, inverse], axis=1)


def _totals_by_block(rows: pd.DataFrame, design: Design) -> Totals:
    trial, blocks = _coded(randomised_units(rows, design).query("probability < 1"), design)
    return dict(zip(blocks, cell_totals(trial), strict=True))


def _coded(units: pd.DataFrame, design: Design) -> tuple[Trial, list[tuple[int, ...]]]:
    """A trial whose waves are the blocks, and each block's keys."""
    grouped = units.groupby(BLOCK_KEYS, sort=False)
    return Trial.from_frame(units.assign(wave=grouped.ngroup(), outcome=0.0), design.arms), list(grouped.size().index)


def _measured_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.get("sampled", rows["outcome"].notna())]


def _by_unit(rows: pd.DataFrame) -> Any:
    return rows.groupby(["wave_number", "unit"], sort=False)


def _percentages(shares: Mapping[str, float]) -> str:
    return ", ".join(f"{arm} {share:.1%}" for arm, share in shares.items())


def _suspects(feature_p: np.ndarray, names: Sequence[str]) -> str:
    """The features that failed, worst first; if none did, the three that came closest."""
    order = np.argsort(feature_p, kind="stable")
    failed = order[feature_p[order] < FALSE_ALARM_RATE]
    worst = list(dict.fromkeys(names[index] for index in (failed if len(failed) else order[:3])))
    more = f" and {len(worst) - MOST_SUSPECTS} more" if len(worst) > MOST_SUSPECTS else ""
    return ", ".join(f"'{name}'" for name in worst[:MOST_SUSPECTS]) + more
