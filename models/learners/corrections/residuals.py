"""The outcomes predicted so far, and what they leave unexplained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftline.models.core.trial import Trial
from liftline.models.learners.terms.links import Link
from liftline.models.learners.terms.model import TermModel
from liftline.models.learners.terms.noise import measure_noise


@dataclass(frozen=True)
class Prediction:
    link: Link
    features: np.ndarray
    bins: np.ndarray
    """The terms' features by rows."""
    outcomes: np.ndarray
    """Rows by arms."""

    @classmethod
    def by(cls, terms: TermModel, features: np.ndarray) -> Prediction:
        bins = terms.bins(features)
        return cls(terms.link, features, bins, terms.of_bins(bins))

    def slope(self, mean: np.ndarray) -> np.ndarray:
        """The link's, kept off 0."""
        return np.maximum(self.link.slope(mean), 1e-3 * self.link.slope(np.array(self.link.average)))


class Residuals:
    """A weighted least squares problem for changes on the margin's scale, around the outcome pooled over arms."""

    def __init__(self, prediction: Prediction, trial: Trial, cap_outliers: bool) -> None:
        self.prediction, self.trial = prediction, trial
        weight, own_arm = trial.fitting_weight, prediction.outcomes[np.arange(len(trial)), trial.arm]
        self.shares = np.bincount(trial.arm, weight, len(trial.arms)) / weight.sum()
        self.pooled = prediction.outcomes @ self.shares
        self.slope = prediction.slope(self.pooled)
        noise = measure_noise(prediction.link, trial, weight, own_arm, cap_outliers)
        gradient, curvature = (weight / noise.variance * self.slope * each for each in (noise.residual, self.slope))
        # Each arm's level in each wave is no matter of the features.
        level = trial.cell_sums(gradient) / trial.cell_sums(curvature).clip(1e-300)
        gradient -= curvature * level[trial.wave, trial.arm]
        # The dispersion is clustered by unit. A perfect fit has none, and nothing left to explain.
        dispersion = np.sum(np.bincount(trial.unit * len(trial.arms) + trial.arm, gradient) ** 2)
        is_perfect = dispersion <= 1e-12 * prediction.link.step**2 * (curvature @ curvature)
        precision = 0 if is_perfect else curvature.sum() / dispersion
        self.gradient, self.curvature = precision * gradient, precision * curvature

    @cached_property
    def information(self) -> np.ndarray:
        """Of each arm."""
        return np.bincount(self.trial.arm, self.curvature, len(self.trial.arms))
