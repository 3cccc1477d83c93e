"""Intervals from influence values, clustered by the unit that was randomised."""

import numpy as np
from scipy.special import stdtrit

from liftline.models.core.estimate import Interval


def standard_error(influence: np.ndarray, unit: np.ndarray) -> float:
    """Standard error of an estimate whose error is, to first order, the mean of `influence`."""
    return _error(influence, unit, count_units(unit))


def count_units(unit: np.ndarray) -> int:
    present = np.zeros(unit.max(initial=0) + 1, bool)
    present[unit] = True
    return int(np.count_nonzero(present))


def interval(estimate: float, influence: np.ndarray, unit: np.ndarray, units: int | None = None) -> Interval:
    """`units` is their count, if that is already known."""
    units = units or count_units(unit)
    margin = stdtrit(max(units - 1, 1), 0.975) * _error(influence, unit, units)
    return Interval(float(estimate), float(estimate - margin), float(estimate + margin))


def _error(influence: np.ndarray, unit: np.ndarray, units: int) -> float:
    centred = influence - influence.mean()
    by_unit = centred if units == len(unit) else np.bincount(unit, centred)
    return float(np.sqrt(np.einsum("i,i", by_unit, by_unit) * units / max(units - 1, 1)) / len(influence))


def correlation(one: np.ndarray, unit: np.ndarray, other: np.ndarray, other_unit: np.ndarray) -> float:
    """Of two estimates, from their influence values. They may rest on different rows of the same trial."""
    size = max(unit.max(), other_unit.max()) + 1
    one, other = np.bincount(unit, one - one.mean(), size), np.bincount(other_unit, other - other.mean(), size)
    return float(one @ other / (np.sqrt((one @ one) * (other @ other)) or 1))


def mean_interval(values: np.ndarray, unit: np.ndarray, weight: np.ndarray | None = None) -> Interval:
    weight = np.ones(len(values)) if weight is None else weight / weight.mean()
    mean = float(np.mean(weight * values))
    return interval(mean, weight * (values - mean), unit)
