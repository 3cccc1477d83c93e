"""The rows of a randomised experiment, coded for arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from liftline.models.core.ids import without_gaps

CONTROL = 0


@dataclass(frozen=True)
class Trial:
    """One row per person and wave. `arm` indexes `arms`, whose first label is control.

    `unit` is what was randomised, a person or a household, and keeps its code from wave to wave.
    `probability` is the chance that the row had of the arm that it got.
    Arms are compared only within a `wave`, so each stratum of a published list is a wave of its own.
    """

    arms: tuple[str, ...]
    arm: np.ndarray
    wave: np.ndarray
    unit: np.ndarray
    probability: np.ndarray
    outcome: np.ndarray
    list_number: np.ndarray | None = None
    """Which published list drew the row, from 1. It is 0 for the user's own experiments."""
    fade: np.ndarray | None = None
    """How much the row still counts in fitting."""
    orders: np.ndarray | None = None
    """Rows by the measures of their orders, where costs depend on those."""

    @classmethod
    def from_frame(cls, rows: pd.DataFrame, arms: Sequence[str]) -> Trial:
        """Code a frame with the columns arm, wave, unit, probability and outcome."""
        code, labels = pd.factorize(rows["arm"], use_na_sentinel=False)
        arm = pd.Index(arms).get_indexer(labels)[code]
        if (arm < 0).any():
            raise ValueError(f"Rows have arms other than {list(arms)}.")
        return cls(
            arms=tuple(arms),
            arm=arm,
            wave=pd.factorize(rows["wave"])[0],
            unit=pd.factorize(rows["unit"])[0],
            probability=rows["probability"].to_numpy(float),
            outcome=rows["outcome"].to_numpy(float),
            list_number=rows["list_number"].to_numpy() if "list_number" in rows else None,
        )

    def __len__(self) -> int:
        return len(self.arm)

    def take(self, rows: np.ndarray) -> Trial:
        return replace(
            self,
            arm=self.arm[rows],
            wave=without_gaps(self.wave[rows]),
            unit=self.unit[rows],
            probability=self.probability[rows],
            outcome=self.outcome[rows],
            list_number=None if self.list_number is None else self.list_number[rows],
            fade=None if self.fade is None else self.fade[rows],
            orders=None if self.orders is None else self.orders[rows],
        )

    @cached_property
    def is_binary(self) -> bool:
        return bool(((self.outcome == 0) | (self.outcome == 1)).all())

    def cell_sums(self, values: np.ndarray | None = None) -> np.ndarray:
        """Sum `values`, or count rows, into a table of waves by arms."""
        shape = (self.wave.max(initial=-1) + 1, len(self.arms))
        cell = self.wave * shape[1] + self.arm
        return np.bincount(cell, values, minlength=shape[0] * shape[1]).reshape(shape)

    def cell_units(self) -> np.ndarray:
        """The number of distinct units, as a table of waves by arms."""
        if np.bincount(self.unit).max(initial=0) <= 1:
            return self.cell_sums().astype(float)
        cells = (self.wave.max(initial=0) + 1) * len(self.arms)
        repeated = pd.Index(self.unit * cells + self.wave * len(self.arms) + self.arm).duplicated()
        return self.cell_sums(~repeated)

    def cell_means(self, values: np.ndarray) -> np.ndarray:
        """What each wave would average had everyone got each arm; 0 for an arm that it lacks."""
        return self.cell_sums(self.weight * values) / self.cell_sums().sum(axis=1, keepdims=True)

    @cached_property
    def weight(self) -> np.ndarray:
        """Inverse probabilities, scaled so that each arm stands for its whole wave."""
        inverse = 1 / self.probability
        wave_size = np.bincount(self.wave)[self.wave]
        return inverse * wave_size / self.cell_sums(inverse)[self.wave, self.arm]

    @cached_property
    def fitting_weight(self) -> np.ndarray:
        """Makes the arm independent of wave and features. In a plain experiment it is 1 throughout."""
        return self.weight * self._shares[self.arm] * self.importance

    @property
    def balanced_weight(self) -> np.ndarray:
        """As `fitting_weight`, but with each arm standing for all rows."""
        return self.fitting_weight * len(self) / np.bincount(self.arm, self.fitting_weight)[self.arm]

    @cached_property
    def importance(self) -> np.ndarray:
        """A wave with few rows in one arm tells little, and scaling those few up would only add noise.

        It is the wave's precision, against that of one with the usual shares: for the mean outcome or for the
        differences between arms, whichever is lower. With equal shares the two are the same.
        """
        inverse_probability, is_present, shares = self.cell_means(self.weight), self.cell_sums() > 0, self._shares
        for_the_mean = (is_present @ shares) / (inverse_probability @ shares**2)
        for_differences = (is_present @ (1 / shares.clip(1e-12))) / inverse_probability.sum(axis=1)
        return np.minimum(for_the_mean, for_differences)[self.wave] * (1 if self.fade is None else self.fade)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each arm's share of the waves that have it, above all of those that tell the most."""
        sizes = self.cell_sums()
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        counted = self.cell_sums(self.fade).sum(axis=1) * (shares[:, CONTROL] * (1 - shares[:, CONTROL]) + 1e-9)
        return counted @ shares / (counted @ (sizes > 0)).clip(1e-300)

    def against_control(self, arm: int) -> tuple[np.ndarray, Trial]:
        """The rows of `arm` and of control in the waves that have both, and those as a trial of two arms."""
        tested = self.cell_sums()[:, [CONTROL, arm]].min(axis=1) > 0
        rows = np.flatnonzero(tested[self.wave] & ((self.arm == CONTROL) | (self.arm == arm)))
        return rows, replace(self.take(rows), arms=(self.arms[CONTROL], self.arms[arm]), arm=self.arm[rows] // arm)


def arm_shares(wave: np.ndarray, arm: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
    """Each row's arm's share of its wave, which is its probability where none was logged. Both are codes from 0.

    If these are only some of the rows, `sizes` counts all of them, as a table of waves by arms.
    """
    if sizes is None:
        waves, arms = int(wave.max(initial=-1)) + 1, int(arm.max(initial=-1)) + 1
        sizes = np.bincount(wave.astype(np.int64) * arms + arm, minlength=waves * arms).reshape(waves, arms)
    return sizes[wave, arm] / sizes.sum(axis=1)[wave]


def control_first(labels: pd.Series, control: Any) -> list[Any]:
    return [control, *sorted(set(labels.unique()) - {control})]
