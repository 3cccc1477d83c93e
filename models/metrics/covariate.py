"""Condenses the features into one covariate: the outcome as a ridge regression on the other folds predicts it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from liftline.models.core.parts import Parts
from liftline.models.metrics.terms import Terms, cap_of, count_by_size

FOLDS = 5
PENALTIES = np.geomspace(0.1, 1e6, 15)
# A term whose own squared t statistic is below this gets no coefficient.
LEAST_T_SQUARED = 2
ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class FittingRows:
    features: np.ndarray
    outcome: np.ndarray
    group: np.ndarray
    """Each has an intercept of its own. From 0."""
    fold: np.ndarray
    """The same for all rows of a unit."""


@dataclass(frozen=True)
class Covariate:
    terms: Terms
    coefficients: np.ndarray
    """Folds by terms."""
    means: np.ndarray
    """Of the terms."""
    cap: float

    def predict(self, features: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """As a distance from the mean outcome."""
        predicted = np.empty(len(features))
        for start in range(0, len(features), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            predicted[rows] = np.choose(fold[rows], self.coefficients @ self.terms(features[rows]))
        return (predicted - (self.coefficients @ self.means)[fold]).clip(-self.cap, self.cap)


def fit_covariate(parts: Parts[FittingRows], groups: int) -> Covariate:
    terms = Terms.of(parts.map(lambda part: part.features))
    cap = float(cap_of(parts.sum(lambda part: count_by_size(part.outcome))))
    products, sums, counts = parts.sum(partial(_moments, terms, cap, groups))
    rows = max(counts.sum(), 1)
    means = sums.sum(axis=(0, 1)) / rows
    squares = np.einsum("fii->i", products) / rows
    # Rounding leaves a constant term a little variance.
    deviations = np.sqrt(np.where(squares - means**2 > 1e-10 * squares, squares - means**2, np.inf))
    for fold in range(FOLDS):
        products[fold] -= sums[fold].T @ (sums[fold] / counts[fold].clip(1)[:, None])
    return Covariate(terms, _cross_fitted(products, counts.sum(axis=1), deviations), means[:-1], cap)


def _moments(terms: Terms, cap: float, groups: int, part: FittingRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each fold: the products of the terms and the outcome, which comes last, and each group's sums and rows."""
    width = len(terms(part.features[:0])) + 1
    products, sums = np.zeros((FOLDS, width, width)), np.zeros((FOLDS, groups, width))
    for fold in range(FOLDS):
        places = np.flatnonzero(part.fold == fold)
        for rows in np.split(places, range(ROWS_AT_ONCE, len(places), ROWS_AT_ONCE)):
            values = np.vstack([terms(part.features[rows]), part.outcome[rows].clip(-cap, cap)])
            members = csr_array((np.ones(len(rows)), (part.group[rows], np.arange(len(rows)))), (groups, len(rows)))
            products[fold] += values @ values.T
            sums[fold] += members @ values.T
    return products, sums, np.bincount(part.fold * groups + part.group, minlength=FOLDS * groups).reshape(FOLDS, -1)


def _cross_fitted(products: np.ndarray, rows: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Each fold's coefficients, at the penalty with the least squared error over all folds."""
    paths, errors, together = [], np.zeros(len(PENALTIES)), products.sum(axis=0)
    for own, own_rows in zip(products, rows, strict=True):
        paths.append(path := _ridge_path(together - own, max(rows.sum() - own_rows, 1), deviations))
        errors += np.sum((path @ own[:-1, :-1] - 2 * own[-1, :-1]) * path, axis=1)
    return np.array(paths)[:, errors.argmin()]


def _ridge_path(products: np.ndarray, rows: int, deviations: np.ndarray) -> np.ndarray:
    """Penalties by terms. Those that say little alone are penalised more, so that hundreds do not drown a few."""
    correlation = products[-1, :-1] / (rows * deviations[:-1] * deviations[-1])
    scale = np.sqrt((correlation**2 - LEAST_T_SQUARED / rows).clip(0)) / deviations[:-1]
    kept = np.flatnonzero(scale)
    scale = scale[kept]
    eigenvalues, vectors = np.linalg.eigh(products[np.ix_(kept, kept)] * np.outer(scale, scale))
    rotated = (scale * products[-1, kept]) @ vectors / (eigenvalues.clip(0) + PENALTIES[:, None])
    path = np.zeros((len(PENALTIES), len(correlation)))
    path[:, kept] = rotated @ vectors.T * scale
    return path
