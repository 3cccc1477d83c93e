"""The default learner: one model of the outcome given features and arm, scored once per arm."""

from dataclasses import dataclass

import numpy as np
import xgboost

from liftline.models.core.binning import EDGE_SAMPLE
from liftline.models.core.sampling import unit_folds
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.learners.base import Function
from liftline.models.learners.joint import Joint
from liftline.models.learners.regressions import Boosted, Sum, boost_with_early_stopping
from liftline.models.learners.terms.fitting import fit_terms
from liftline.models.learners.terms.links import Link
from liftline.models.learners.terms.model import TermModel
from liftline.models.learners.terms.noise import measure_noise

# Trees need an effect that varies by this many standard errors before they find anything that terms do not.
STRONG_SIGNAL = 15
SMALLEST_SHARE = 0.05
MOST_TREE_ROWS, FOLDS = 200_000, 3
BOOSTING = {
    "max_depth": 5,
    "learning_rate": 0.15,
    "max_bin": 32,
    "subsample": 0.7,
    "colsample_bynode": 0.7,
    "min_child_weight": 100,
    "reg_lambda": 100,
}


@dataclass(frozen=True)
class EffectTrees:
    """Boosted trees' estimate of one message's effect, on the margin's scale."""

    arm: int
    treated: float
    trees: Function
    share: float


@dataclass(frozen=True)
class TermsAndTrees:
    terms: TermModel
    second_opinions: list[EffectTrees]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        outcomes, link = self.terms(features), self.terms.link
        for trees in self.second_opinions:
            uplift = outcomes[:, trees.arm] - outcomes[:, CONTROL]
            by_trees = link.slope(outcomes[:, CONTROL] + trees.treated * uplift) * trees.trees(features)
            outcomes[:, trees.arm] += trees.share * (by_trees - uplift)
        return link.bounded(outcomes)


class _Residuals:
    """What the terms leave unexplained between one message and control."""

    def __init__(self, pair: Trial, outcomes: np.ndarray, terms: TermModel) -> None:
        link, weight = terms.link, pair.fitting_weight
        self.treated, self.uplift = float(np.average(pair.arm, weights=weight)), outcomes[:, 1] - outcomes[:, CONTROL]
        self.pooled, self.centred_arm = outcomes[:, CONTROL] + self.treated * self.uplift, pair.arm - self.treated
        measured = measure_noise(
            link, pair, weight, self.pooled + self.centred_arm * self.uplift, terms.long_tail_is_luck
        )
        by_wave = np.bincount(pair.wave, weight * measured.residual) / np.bincount(pair.wave, weight)
        self.residual = measured.residual - by_wave[pair.wave]
        precision = weight / (link.variance(self.pooled) if link.kind == "logit" else measured.variance)
        by_unit = np.bincount(pair.unit, precision * self.centred_arm * self.residual)
        self.precision = precision * (precision @ self.centred_arm**2) / max(by_unit @ by_unit, 1e-12)

    def evidence_for(self, change: np.ndarray) -> tuple[float, float]:
        """The score and the information for adding some multiple of `change` to the uplift."""
        along = self.centred_arm * change
        return float(self.precision @ (self.residual * along)), float(self.precision @ along**2)

    def r_learner_problem(self, link: Link) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The link's slope, and the target and weight of a regression for the effect on the margin's scale."""
        slope = link.slope(link.bounded(self.pooled))
        slope = np.maximum(slope, 1e-3 * slope.mean())
        target = (self.residual / self.centred_arm + self.uplift) / slope
        return slope, target, self.precision * (self.centred_arm * slope) ** 2


class OneModel(Joint):
    """A sparse Bayesian baseline with effect terms on top, blended with boosted trees where those do better."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _fit_arms(self, features: np.ndarray, trial: Trial) -> Function:
        terms, by_arm = fit_terms(features, trial, trial.fitting_weight, self.seed), []
        for arm in range(1, len(trial.arms)):
            rows, pair = trial.against_control(arm)
            sample = np.sort(np.random.default_rng(self.seed).permutation(len(pair))[:MOST_TREE_ROWS])
            if len(pair) and (trees := self._effect_trees(arm, features[rows[sample]], pair.take(sample), terms)):
                by_arm.append(trees)
        return TermsAndTrees(terms, by_arm)

    def _effect_trees(self, arm: int, features: np.ndarray, pair: Trial, terms: TermModel) -> EffectTrees | None:
        """Trees on the R-learner's loss. Their share of the blend is what they add, out of fold, to the terms."""
        residuals = _Residuals(pair, terms(features)[:, [CONTROL, arm]], terms)
        if residuals.evidence_for(residuals.uplift - residuals.uplift.mean())[1] <= STRONG_SIGNAL**2:
            return None
        slope, target, weight = residuals.r_learner_problem(terms.link)
        fold = unit_folds(pair.unit, FOLDS, self.seed)
        if len(np.unique(fold)) < FOLDS or not weight.any():
            return None
        trees, out_of_fold = self._cross_fit(features, target, weight / weight.mean(), fold)
        score, information = residuals.evidence_for(np.nan_to_num(slope * out_of_fold - residuals.uplift))
        share = min(score / (information + 1), 1)
        return EffectTrees(arm, residuals.treated, trees, share) if share > SMALLEST_SHARE else None

    def _cross_fit(
        self, features: np.ndarray, target: np.ndarray, weight: np.ndarray, fold: np.ndarray
    ) -> tuple[Function, np.ndarray]:
        """The folds' average model, and out-of-fold predictions. With many rows one fold does, and the rest get NaN."""
        models, out_of_fold = [], np.full(len(target), np.nan)
        for left_out in range(FOLDS if len(target) < MOST_TREE_ROWS / 2 else 1):
            models.append(self._boost(features, target, weight, fold == left_out))
            out_of_fold[fold == left_out] = models[-1](features[fold == left_out])
        return Sum(0, [(1 / len(models), model) for model in models]), out_of_fold

    def _boost(self, features: np.ndarray, target: np.ndarray, weight: np.ndarray, held_out: np.ndarray) -> Function:
        def data(rows: np.ndarray, like: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
            return xgboost.QuantileDMatrix(features[rows], target[rows], weight=weight[rows], max_bin=32, ref=like)

        # Finding bin edges takes longer than the trees do, and a sample gives much the same ones.
        sample = np.flatnonzero(~held_out)[:: len(held_out) // EDGE_SAMPLE + 1]
        train = data(~held_out, data(sample) if len(held_out) >= EDGE_SAMPLE else None)
        settings = BOOSTING | {"seed": self.seed}
        return Boosted(boost_with_early_stopping(settings, train, data(held_out, train), most_trees=300, patience=8))
