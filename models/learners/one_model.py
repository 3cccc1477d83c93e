"""The default learner: one model of the outcome given features and arm, scored once per arm."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from liftline.models.core.matrices import rows_at
from liftline.models.core.trial import Trial
from liftline.models.learners.base import Function
from liftline.models.learners.corrections.levels import fit_level_effects, possible_codes
from liftline.models.learners.corrections.residuals import Prediction, Residuals
from liftline.models.learners.corrections.smooth import fit_smooth_effects
from liftline.models.learners.corrections.trees import fit_effect_trees
from liftline.models.learners.joint import Joint
from liftline.models.learners.terms.fitting import fit_terms
from liftline.models.learners.terms.model import TermModel

# An amount is fitted in two parts if this share of it is 0, and each arm has enough rows that are not.
MOSTLY_ZERO, FEWEST_NONZERO = 0.5, 20

Correction = Callable[[Prediction], np.ndarray]
"""Gives better outcomes than the prediction's."""


@dataclass(frozen=True)
class TermsAndTrees:
    terms: TermModel
    second_opinions: list[Correction]
    """Applied in order."""

    def __call__(self, features: np.ndarray) -> np.ndarray:
        prediction = Prediction.by(self.terms, features)
        for correction in self.second_opinions:
            prediction = replace(prediction, outcomes=correction(prediction))
        return prediction.outcomes


@dataclass(frozen=True)
class Hurdle:
    """The chance of any amount, times the amount if there is one."""

    chance: Function
    amount: Function

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.chance(features) * self.amount(features)


class OneModel(Joint):
    """Sparse Bayesian terms, corrected by boosted trees, a smooth effect and the levels of large categories."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _fit_arms(self, features: np.ndarray, trial: Trial) -> Function:
        rows = np.flatnonzero(trial.outcome)
        fewest = np.bincount(trial.arm[rows], minlength=len(trial.arms)).min()
        if trial.is_binary or len(rows) > (1 - MOSTLY_ZERO) * len(trial) or fewest < FEWEST_NONZERO:
            return self._fit_outcome(features, trial)
        # Who buys at all is far less noisy than what they spend, and is where most of an effect lies.
        chance = self._fit_outcome(features, replace(trial, outcome=(trial.outcome != 0) * 1.0))
        return Hurdle(chance, self._fit_outcome(rows_at(features, rows), trial.take(rows)))

    def _fit_outcome(self, features: np.ndarray, trial: Trial) -> Function:
        terms = fit_terms(features, trial, trial.fitting_weight, self.seed)
        residuals, corrections = Residuals(Prediction.by(terms, features), trial, terms.long_tail_is_luck), []

        def add(correction: Correction | None) -> None:
            nonlocal residuals
            if correction:
                corrections.append(correction)
                corrected = replace(residuals.prediction, outcomes=correction(residuals.prediction))
                residuals = Residuals(corrected, trial, terms.long_tail_is_luck)

        for arm in range(1, len(trial.arms)):
            add(fit_effect_trees(residuals.prediction, trial, arm, terms.long_tail_is_luck, self.seed))
        add(fit_smooth_effects(residuals, self.seed))
        for column in possible_codes(features):
            add(fit_level_effects(residuals, column))
        return TermsAndTrees(terms, corrections)
