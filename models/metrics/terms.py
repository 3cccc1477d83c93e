"""Turns features into the terms of a regression that long tails and blanks do not upset."""

from dataclasses import dataclass

import numpy as np

from liftline.models.core.parts import Parts

# Values are capped at the power of 2 that at most this share of the rows exceed, or this many.
CAPPED_SHARE, CAPPED_ROWS = 0.001, 5
POWERS = np.arange(-40, 65)


@dataclass(frozen=True)
class Terms:
    """Each feature capped, with its mean where it is blank. Then its logarithm, and whether it was blank."""

    cap: np.ndarray
    mean: np.ndarray
    has_blanks: np.ndarray

    @classmethod
    def of(cls, features: Parts[np.ndarray]) -> Terms:
        rows, blanks, total, sizes = features.sum(_column_sums)
        return cls(cap_of(sizes), (total / (rows - blanks).clip(1)).astype(np.float32), blanks > 0)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Terms by rows."""
        values, cap = features.T, self.cap[:, None]
        is_blank = np.isnan(values)
        values = np.where(is_blank, self.mean[:, None], values).clip(-cap, cap)
        # Up to 1, a logarithm is all but a straight line.
        large = values[self.cap > 1]
        logarithms = np.copysign(np.log1p(np.abs(large)), large)
        return np.concatenate([values, logarithms, is_blank[self.has_blanks]], dtype=float)


def count_by_size(values: np.ndarray) -> np.ndarray:
    """How many there are up to each of `POWERS`, and above the one before. Blanks count as 0."""
    power = np.ceil(np.log2(np.fmax(np.abs(values), 2.0 ** POWERS[0]))).clip(max=POWERS[-1])
    return np.bincount((power - POWERS[0]).astype(int), minlength=len(POWERS))


def cap_of(sizes: np.ndarray) -> np.ndarray:
    """From `count_by_size`, along the last axis. A quantile itself could not be added up from parts."""
    rows = sizes.sum(axis=-1, keepdims=True)
    is_enough = rows - sizes.cumsum(axis=-1) <= np.maximum(CAPPED_SHARE * rows, CAPPED_ROWS)
    return np.asarray(2.0 ** POWERS[is_enough.argmax(axis=-1)], np.float32)


def _column_sums(features: np.ndarray) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    blanks = np.array([np.isnan(column).sum() for column in features.T])
    total = np.array([np.nansum(column, dtype=float) for column in features.T])
    return len(features), blanks, total, np.array([count_by_size(column) for column in features.T])
