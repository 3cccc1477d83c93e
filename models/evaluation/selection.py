"""The winner's curse: a list is published because its test came out high, so its measured gain is too high."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri

from liftline.models.core.estimate import Interval

# The lower limit falls no further than that of a 99.5% interval, as in Andrews, Kitagawa and McCloskey's hybrid.
FURTHEST = float(-ndtri(0.0025))
PLAIN = float(-ndtri(0.025))
# So many standard errors past the bar, a list would have passed whatever its luck.
CERTAIN = 8


@dataclass(frozen=True)
class Selection:
    """A test that passed."""

    z: float
    bar: float
    influence: np.ndarray
    """Of each row on `z`."""

    def adjusted(self, plain: Interval, correlation: float) -> Interval:
        """For a figure that has this `correlation` with the test. Selection never lowers one, so its top stays."""
        if self.z > self.bar + CERTAIN:
            return plain
        error = max(correlation, 0) * (plain.high - plain.estimate) / PLAIN
        estimate = plain.estimate - error * (self.z - self._mean())
        return Interval(estimate, min(plain.low - error * (self.z - PLAIN - self._lowest()), estimate), plain.high)

    def _mean(self) -> float:
        """Of the true z's likelihood given a pass, over values above 0 (Ghosh, Zou and Wright)."""
        true = np.linspace(0, self.z + CERTAIN, 2001)
        likelihood = np.exp(-((self.z - true) ** 2) / 2 - log_ndtr(true - self.bar))
        return float(np.trapezoid(true * likelihood) / np.trapezoid(likelihood))

    def _lowest(self) -> float:
        """The true z at which 2.5% of the tests that pass would come out this high."""
        true = np.linspace(self.z - FURTHEST, self.z - PLAIN, 101)
        return float(np.interp(np.log(0.025), log_ndtr(true - self.z) - log_ndtr(true - self.bar), true))
