"""How a model's margin becomes an expected outcome, and how noisy outcomes are around that."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit

# Of all money. A few refunds do not stop an amount from being multiplicative.
MOST_REFUNDED = 0.1


@dataclass(frozen=True)
class Link:
    kind: Literal["logit", "log", "identity"]
    average: float
    """Of the outcome."""
    step: float
    """The furthest that a straight-line approximation is trusted, on the margin's scale."""

    @classmethod
    def suiting(cls, outcome: np.ndarray, weight: np.ndarray) -> Link:
        average = float(np.average(outcome, weights=weight))
        if -outcome.clip(max=0).sum() >= MOST_REFUNDED * outcome.clip(0).sum() or average <= 0 or not np.ptp(outcome):
            return cls("identity", average, 3 * float(outcome.std() or 1))
        return cls("logit" if np.isin(outcome, (0, 1)).all() else "log", average, 1.5)

    def start(self) -> float:
        return float({"logit": logit, "log": np.log, "identity": float}[self.kind](self.average))

    def mean(self, margin: np.ndarray) -> np.ndarray:
        return expit(margin) if self.kind == "logit" else np.exp(margin) if self.kind == "log" else margin

    def margin(self, mean: np.ndarray) -> np.ndarray:
        """The inverse of `mean`, kept finite."""
        if self.kind == "identity":
            return mean
        mean = np.maximum(mean, 0.01 * self.average)
        return np.log(mean) if self.kind == "log" else logit(np.minimum(mean, 1 - 0.01 * (1 - self.average)))

    def shifted(self, mean: np.ndarray, by: np.ndarray) -> np.ndarray:
        """The mean after its margin has moved `by` so much."""
        if self.kind == "identity":
            return mean + by
        scaled = mean * np.exp(by)
        return scaled if self.kind == "log" else scaled / (1 - mean + scaled)

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean) if self.kind == "logit" else mean if self.kind == "log" else np.ones_like(mean)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        """Up to a constant. The floors keep rows that seem certain from outweighing all others."""
        if self.kind == "logit":
            return np.maximum(mean * (1 - mean), 0.1 * self.average * (1 - self.average))
        return np.maximum(mean / self.average, 0.2) ** 1.5 if self.kind == "log" else np.ones_like(mean)

    def bounded(self, mean: np.ndarray) -> np.ndarray:
        return mean.clip(-np.inf if self.kind == "identity" else 0, 1 if self.kind == "logit" else np.inf)
