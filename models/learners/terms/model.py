"""A fitted sum of terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftline.models.core.binning import bin_codes
from liftline.models.core.trial import CONTROL
from liftline.models.learners.terms.links import Link
from liftline.models.learners.terms.shapes import Products, Shapes, Term

BATCH_ROWS = 1000


@dataclass(frozen=True)
class TermModel:
    """Under each arm, the expected outcome is link(one sum of terms) + another.

    The first term is the constant. On the link's scale, it gives the most effect to those with the
    steepest baseline. In the second sum it multiplies `slope_correction`, which takes that back.
    """

    link: Link
    columns: list[int]
    cuts: list[np.ndarray]
    feature: np.ndarray
    """Of each factor, as a place in `columns`."""
    tables: np.ndarray
    terms: list[Term]
    coefficients: np.ndarray
    """Terms by arms by the two sums."""
    margins: tuple[float, float]
    """The range seen in training. A new mix of extremes is not taken beyond it."""
    mean_slope: float
    long_tail_is_luck: bool
    """Whether outliers were capped in fitting."""

    @classmethod
    def using(
        cls,
        link: Link,
        shapes: Shapes,
        coefficients: dict[Term, np.ndarray],
        margins: tuple[float, float],
        mean_slope: float,
        capped: bool,
    ) -> TermModel:
        """Keeps only the shapes that the terms use."""
        factors = sorted({factor for term in coefficients for factor in term})
        features, feature = np.unique(shapes.feature[factors], return_inverse=True)
        return cls(
            link,
            [shapes.columns[place] for place in features],
            [shapes.cuts[place] for place in features],
            feature,
            shapes.tables[factors],
            [tuple(map(factors.index, term)) for term in coefficients],
            np.array(list(coefficients.values())),
            margins,
            mean_slope,
            capped,
        )

    @cached_property
    def _products(self) -> Products:
        return Products(self.terms, self.tables, self.feature)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Rows by arms."""
        return self.of_bins(self.bins(features))

    def bins(self, features: np.ndarray) -> np.ndarray:
        """`columns` by rows."""
        codes = np.empty((len(self.columns), len(features)), np.uint8)
        for coded, column, cuts in zip(codes, self.columns, self.cuts, strict=True):
            coded[:] = bin_codes(np.ascontiguousarray(features[:, column]), cuts)
        return codes

    def of_bins(self, codes: np.ndarray) -> np.ndarray:
        sums = np.empty((codes.shape[1], *self.coefficients.shape[1:]))
        for start in range(0, len(sums), BATCH_ROWS):
            values = self._products(codes[:, start : start + BATCH_ROWS])
            sums[start : start + BATCH_ROWS] = np.tensordot(values.T.astype(float), self.coefficients, 1)
        linked = self.link.mean(sums[..., 0].clip(*self.margins))
        slope_correction = 1 - self.link.slope(linked[:, [CONTROL]]) / self.mean_slope
        return self.link.bounded(linked + sums[..., 1] + (slope_correction - 1) * self.coefficients[0, :, 1])
