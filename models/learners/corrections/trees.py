"""Boosted trees for an effect that is strong, and too tangled for terms."""

from dataclasses import dataclass

import numpy as np
import xgboost

from liftline.models.core.binning import EDGE_SAMPLE
from liftline.models.core.sampling import unit_folds
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.learners.base import Function
from liftline.models.learners.corrections.residuals import Prediction
from liftline.models.learners.regressions import Boosted, Sum, boost_with_early_stopping
from liftline.models.learners.terms.links import Link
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

    def __call__(self, prediction: Prediction) -> np.ndarray:
        outcomes, link = prediction.outcomes.copy(), prediction.link
        uplift = outcomes[:, self.arm] - outcomes[:, CONTROL]
        by_trees = link.slope(outcomes[:, CONTROL] + self.treated * uplift) * self.trees(prediction.features)
        outcomes[:, self.arm] += self.share * (by_trees - uplift)
        return link.bounded(outcomes)


class _PairResiduals:
    """What the terms leave unexplained between one message and control."""

    def __init__(self, pair: Trial, outcomes: np.ndarray, link: Link, cap_outliers: bool) -> None:
        weight = pair.fitting_weight
        self.treated, self.uplift = float(np.average(pair.arm, weights=weight)), outcomes[:, 1] - outcomes[:, CONTROL]
        self.pooled, self.centred_arm = outcomes[:, CONTROL] + self.treated * self.uplift, pair.arm - self.treated
        measured = measure_noise(link, pair, weight, self.pooled + self.centred_arm * self.uplift, cap_outliers)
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


def fit_effect_trees(
    prediction: Prediction, trial: Trial, arm: int, cap_outliers: bool, seed: int
) -> EffectTrees | None:
    """Trees on the R-learner's loss. Their share of the blend is what they add, out of fold, to the prediction."""
    rows, pair = trial.against_control(arm)
    if not len(pair):
        return None
    sample = np.sort(np.random.default_rng(seed).permutation(len(pair))[:MOST_TREE_ROWS])
    rows, pair = rows[sample], pair.take(sample)
    residuals = _PairResiduals(pair, prediction.outcomes[rows][:, [CONTROL, arm]], prediction.link, cap_outliers)
    if residuals.evidence_for(residuals.uplift - residuals.uplift.mean())[1] <= STRONG_SIGNAL**2:
        return None
    slope, target, weight = residuals.r_learner_problem(prediction.link)
    fold = unit_folds(pair.unit, FOLDS, seed)
    if len(np.unique(fold)) < FOLDS or not weight.any():
        return None
    features, models, score, information = prediction.features[rows], [], 0.0, 1.0
    # With many rows, one fold does.
    for left_out in range(FOLDS if len(pair) < MOST_TREE_ROWS / 2 else 1):
        held_out, change = fold == left_out, np.zeros(len(pair))
        models.append(_boost(features, target, weight / weight.mean(), held_out, seed))
        change[held_out] = slope[held_out] * models[-1](features[held_out]) - residuals.uplift[held_out]
        score, information = np.add((score, information), residuals.evidence_for(change))
        if score <= SMALLEST_SHARE * information:
            return None
    trees = Sum(0, [(1 / len(models), model) for model in models])
    return EffectTrees(arm, residuals.treated, trees, min(float(score / information), 1))


def _boost(features: np.ndarray, target: np.ndarray, weight: np.ndarray, held_out: np.ndarray, seed: int) -> Function:
    def data(rows: np.ndarray, like: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        return xgboost.QuantileDMatrix(features[rows], target[rows], weight=weight[rows], max_bin=32, ref=like)

    # Finding bin edges takes longer than the trees do, and a sample gives much the same ones.
    sample = np.flatnonzero(~held_out)[:: len(held_out) // EDGE_SAMPLE + 1]
    train = data(~held_out, data(sample) if len(held_out) >= EDGE_SAMPLE else None)
    settings = BOOSTING | {"seed": seed}
    return Boosted(boost_with_early_stopping(settings, train, data(held_out, train), most_trees=300, patience=8))
