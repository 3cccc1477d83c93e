"""Intervals from influence values, clustered by the unit that was randomised."""

import numpy as np
from scipy.special import stdtrit

from liftline.models.estimate import Interval


def standard_error(influence: np.ndarray, unit: np.ndarray) -> float:
    """Standard error of an estimate whose error is, to first order, the mean of `influence`."""
    by_unit = np.bincount(unit, influence - influence.mean())
    units = count_units(unit)
    return float(np.sqrt(by_unit @ by_unit * units / max(units - 1, 1)) / len(influence))


def count_units(unit: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(unit)))


def interval(estimate: float, influence: np.ndarray, unit: np.ndarray) -> Interval:
    margin = stdtrit(max(count_units(unit) - 1, 1), 0.975) * standard_error(influence, unit)
    return Interval(float(estimate), float(estimate - margin), float(estimate + margin))


def mean_interval(values: np.ndarray, unit: np.ndarray, weight: np.ndarray | None = None) -> Interval:
    weight = np.ones(len(values)) if weight is None else weight / weight.mean()
    mean = float(np.mean(weight * values))
    return interval(mean, weight * (values - mean), unit)
