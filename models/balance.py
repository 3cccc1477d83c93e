"""Tests that arms were assigned as claimed. Each row of the trial is one randomised unit.

Every statistic is a sum of x times (arm minus probability). It is divided by the larger of the
variance that the design implies and the one observed: either alone stops too many sound
experiments when an arm is small or a feature is rare.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from liftline.models.binning import BLANK, quantile_bins
from liftline.models.trial import CONTROL, Trial

# A run can be stopped by four tests of its newest wave and four of all waves together, so chance
# stops at most 0.8% of sound experiments.
FALSE_ALARM_RATE = 0.001
# Directions with less variance than this merely tell near-copies of a feature apart.
MIN_EIGENVALUE = 0.01
ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Balance:
    joint_p: float
    feature_p: np.ndarray
    """Per feature, times the number of tests. Not capped at 1, so that features can be ordered by it."""


def planned_split_p(counts: Mapping[str, int], split: Mapping[str, float]) -> float:
    """Exact binomial test of each arm's count against its planned share, corrected over arms."""
    units = sum(counts.values())
    p = [stats.binomtest(counts.get(arm, 0), units, share).pvalue for arm, share in split.items()]
    return _corrected(min(p), len(p) if len(p) > 2 else 1)


def logged_probability_p(trial: Trial) -> float:
    """Whether each arm came up as often as its logged probabilities say."""
    p = [
        _two_sided(residual.sum(), np.maximum(np.sum(np.bincount(trial.unit, residual) ** 2), variance.sum()))
        for residual, variance in _assignment_residuals(trial)
    ]
    return _corrected(min(p, default=1), len(p))


def balance(units: Trial, features: np.ndarray) -> Balance:
    """Whether any feature, or all of them together, predicts the arm."""
    terms = _Terms(features, units.wave)
    feature_p, joint_p, arms, owner = np.ones(features.shape[1]), 1.0, 0, terms.owner
    for residual, variance in _assignment_residuals(units) if len(owner) else ():
        total, by_design, observed = terms.moments(residual, variance)
        np.minimum.at(feature_p, owner, _two_sided(total, np.maximum(by_design.diagonal(), observed.diagonal())))
        joint_p = min(joint_p, _joint_p(total, by_design, observed))
        arms += 1
    return Balance(_corrected(joint_p, arms), feature_p * max(len(owner) * arms, 1))


def standardised_differences(units: Trial, features: np.ndarray) -> np.ndarray:
    """Per feature, the largest gap between an arm and control in standard deviations. For display."""
    gaps = np.zeros(features.shape[1])
    size = units.cell_sums()
    compared = size.sum(axis=1, keepdims=True) * (size[:, 1:] > 0) * (size[:, [CONTROL]] > 0)
    cell, weight = units.wave * len(units.arms) + units.arm, units.weight / size.sum(axis=1)[units.wave]
    for index, values in enumerate(features.T):
        blank = np.isnan(values)
        known = values[~blank] if blank.any() else values
        if len(known) and known.min() < known.max():
            centred = np.nan_to_num(values - known.mean(), copy=False) if blank.any() else values - known.mean()
            means = np.bincount(cell, weight * centred, size.size).reshape(size.shape) / known.std()
            gap = ((means[:, 1:] - means[:, [CONTROL]]) * compared).sum(axis=0) / compared.sum(axis=0).clip(1)
            gaps[index] = gap[np.abs(gap).argmax()]
    return gaps


def _assignment_residuals(units: Trial) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each arm: a value per unit with mean zero under sound assignment, and its variance."""
    size = units.cell_sums()
    arms_in_wave = np.count_nonzero(size, axis=1)[units.wave]
    # The mean of 1/p over the whole wave, estimated from those who got the arm.
    typical_inverse = units.cell_sums(units.probability**-2) / size.sum(axis=1, keepdims=True).clip(1)
    present = np.flatnonzero(size.sum(axis=0))
    # The second of two arms would only mirror the first.
    for arm in present[1:] if len(present) <= 2 else present:
        got = units.arm == arm
        tested = (size[units.wave, arm] > 0) & (arms_in_wave > 1)
        chance = np.where(got, units.probability, 1 - units.probability)
        # With three arms or more, a unit's chance of an arm that it did not get is unknown.
        known = arms_in_wave == 2
        residual = np.where(known, got - chance, (got / units.probability - 1) / arms_in_wave)
        variance = np.where(known, chance * (1 - chance), (typical_inverse[units.wave, arm] - 1) / arms_in_wave**2)
        yield residual * tested, variance * tested


class _Terms:
    """Each feature's rank, distance from the middle rank and blankness, centred within waves.

    They are kept as a table by bin, and spelt out for a few rows at a time.
    """

    def __init__(self, features: np.ndarray, wave: np.ndarray) -> None:
        self.wave, self.bins, self.tables, means, owner = wave, [], [], [], []
        wave_size = np.bincount(wave)
        for index, values in enumerate(features.T):
            bins = quantile_bins(values)
            width = int(bins.max()) + 1
            by_wave = np.bincount(
                bins if len(wave_size) == 1 else wave * width + bins, minlength=len(wave_size) * width
            )
            by_wave, blank = by_wave.reshape(-1, width), np.arange(width) == BLANK
            size = by_wave.sum(axis=0) * ~blank
            rank = ((np.cumsum(size) - size / 2) / max(size.sum(), 1) - 0.5) * ~blank
            for term in [rank, blank, *([rank**2] if np.count_nonzero(size) > 2 else [])]:
                mean = by_wave @ term / wave_size
                if np.abs(term - mean[:, None])[by_wave > 0].max() > 1e-9:
                    self.bins.append(bins)
                    self.tables.append(term.astype(np.float32))
                    means.append(mean)
                    owner.append(index)
        self.means, self.owner = np.array(means, np.float32), np.array(owner, int)

    def moments(self, residual: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The terms' sum times `residual`, and its covariance by design and as observed."""
        scales = np.array([np.sqrt(variance), residual], np.float32)
        total, covariances = np.zeros(len(self.owner)), np.zeros((2, len(self.owner), len(self.owner)))
        for start in range(0, len(residual), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            terms = np.empty((len(self.owner), len(self.wave[rows])), np.float32)
            for term, table, bins in zip(terms, self.tables, self.bins, strict=True):
                table.take(bins[rows], out=term, mode="clip")
            terms -= self.means if self.means.shape[1] == 1 else self.means.take(self.wave[rows], axis=1)
            for covariance, scale in zip(covariances, scales, strict=True):
                scaled = terms * scale[rows]
                covariance += scaled @ scaled.T
            total += scaled.sum(axis=1)
        return total, covariances[0], covariances[1]


def _joint_p(total: np.ndarray, by_design: np.ndarray, observed: np.ndarray) -> float:
    scale = np.sqrt(by_design.diagonal()).clip(1e-12)
    spread, directions = np.linalg.eigh(by_design / np.outer(scale, scale))
    kept = spread > MIN_EIGENVALUE
    if not kept.any():
        return 1.0
    whiten = directions[:, kept] / np.sqrt(spread[kept]) / scale[:, None]
    observed_spread, rotate = np.linalg.eigh(whiten.T @ observed @ whiten)
    statistic = np.sum((total @ whiten @ rotate) ** 2 / np.maximum(observed_spread, 1))
    return float(special.chdtrc(kept.sum(), statistic))


def _two_sided(total: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return 2 * special.ndtr(-np.abs(total) / np.sqrt(np.maximum(variance, 1e-12)))


def _corrected(p: float | np.ndarray, tests: int) -> float:
    return min(float(p) * max(tests, 1), 1.0)
