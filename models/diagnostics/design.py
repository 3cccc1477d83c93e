"""Signs that an experiment was not drawn as the campaign file says: whole groups at once, or two tests in one log."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

# A column that the arm sets, such as a coupon code, also never spans two arms, but it has few values in some arm.
MIN_CLUSTERS_PER_ARM = 4
MIN_CROSSINGS_BY_CHANCE = 15
# A few people move house, or are logged under the wrong arm.
MAX_CROSSING_SHARE = 0.1
MAX_EXPERIMENTS, MIN_ROWS_PER_ARM = 50, 30
MIN_SHARE_CONCURRENT = 0.2
CLEAR_Z = 3.5


@dataclass(frozen=True)
class Clustering:
    groups: int
    units: int
    crossings: float
    """The units beyond each group's first, times the chance that two of that group have different arms."""
    crossings_by_chance: float


def find_clustering(group: pd.Series, arm: pd.Series) -> Clustering | None:
    """Whether those who share a `group` share their arm. Give one wave, with a row for each unit."""
    rows = pd.DataFrame({"group": group, "arm": arm}).dropna()
    groups_by_arm = rows.groupby("arm")["group"].nunique()
    if len(groups_by_arm) < max(arm.nunique(), 2) or groups_by_arm.min() < MIN_CLUSTERS_PER_ARM:
        return None
    cells = rows.groupby(["group", "arm"]).size()
    sizes = cells.groupby("group").sum()
    crossings = (sizes - (cells**2).groupby("group").sum() / sizes).sum()
    by_chance = (sizes - 1).sum() * (1 - (rows["arm"].value_counts(normalize=True) ** 2).sum())
    if by_chance < MIN_CROSSINGS_BY_CHANCE or crossings > MAX_CROSSING_SHARE * (by_chance - MIN_CROSSINGS_BY_CHANCE):
        return None
    return Clustering(len(sizes), len(rows), float(crossings), float(by_chance))


@dataclass(frozen=True)
class Experiments:
    """The values of a column that each have controls and messages of their own."""

    units: dict[object, int]
    concurrent: bool
    """Whether they share waves."""
    effects: dict[object, float]
    """Of any message against control. Empty unless two of them have enough known outcomes."""
    same_effect_p: float = 1
    opposed: bool = False
    """Whether one clearly helps and another clearly harms."""


def find_experiments(
    label: pd.Series, treated: pd.Series, wave: pd.Series | None = None, outcome: pd.Series | None = None
) -> Experiments | None:
    """Whether `label` parts the rows into several experiments. So does any trait, so weigh its name and effects too."""
    rows = pd.DataFrame({"label": label, "treated": treated, "wave": 0 if wave is None else wave, "outcome": outcome})
    sizes = rows.groupby(["label", "treated"]).size().unstack(fill_value=0).reindex(columns=[False, True], fill_value=0)
    sizes = sizes[sizes.min(axis=1) >= MIN_ROWS_PER_ARM].sum(axis=1).sort_values(ascending=False, kind="stable")
    if not 2 <= len(sizes) <= MAX_EXPERIMENTS:
        return None
    rows = rows[rows["label"].isin(sizes.index)]
    by_wave = rows.groupby(["wave", "label"]).size().unstack(fill_value=0)
    in_shared_waves = by_wave[(by_wave >= 2 * MIN_ROWS_PER_ARM).sum(axis=1) > 1].to_numpy().sum()
    concurrent = bool(in_shared_waves >= MIN_SHARE_CONCURRENT * len(rows))
    effect, variance = _effects(rows.dropna(subset="outcome").astype({"outcome": float}))
    if len(effect) < 2:
        return Experiments(sizes.to_dict(), concurrent, {})
    cochran_q = ((effect - np.average(effect, weights=1 / variance)) ** 2 / variance).sum()
    z = effect / np.sqrt(variance)
    opposed = bool(z.min() < -CLEAR_Z and z.max() > CLEAR_Z)
    return Experiments(
        sizes.to_dict(), concurrent, effect.to_dict(), float(stats.chi2.sf(cochran_q, len(effect) - 1)), opposed
    )


def _effects(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each label's effect and its variance, by regression with a fixed effect for each wave."""
    columns = ["treated", "outcome"]
    centred = rows[columns].astype(float) - rows.groupby(["label", "wave"])[columns].transform("mean")
    treated, outcome, label = centred["treated"], centred["outcome"], rows["label"]
    information = (treated**2).groupby(label).sum()
    effect = (treated * outcome).groupby(label).sum() / information
    residual = outcome - treated * effect.reindex(label).to_numpy()
    variance = ((treated * residual) ** 2).groupby(label).sum() / information**2
    known = (information >= MIN_ROWS_PER_ARM / 2) & (variance > 0)
    return effect[known], variance[known]
