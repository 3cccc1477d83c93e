"""Several learners, judged on the same folds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import auc, roc_curve

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.evaluation.evaluator import NothingToCompare
from liftline.models.learners import Learner
from liftline.models.learners.parallel import parallel_map
from liftline.models.metrics.effects import EffectScores, best_tested, effect_scores, uplift_of
from liftline.models.metrics.lift import lift_areas
from liftline.models.metrics.ranking import CURVE_POINTS, Ranking


@dataclass(frozen=True)
class CrossValidated:
    by_fold: pd.DataFrame
    """Qini, AUU and each group's AUL."""
    curve: np.ndarray
    """The Qini curve, averaged over the folds."""
    score: np.ndarray
    """Each row's highest uplift."""


def cross_validate(
    learners: Mapping[str, Learner],
    features: np.ndarray,
    trial: Trial,
    fold: np.ndarray,
    may_train: np.ndarray,
    sign: int = 1,
    starting: Callable[[str], None] = lambda name: None,
) -> dict[str, CrossValidated]:
    """The first learner's outcome model gives the effect scores on which all are judged."""
    folds = [fold == number for number in np.unique(fold)]
    tests = [trial.take(rows) for rows in folds]
    if len(folds) < 2 or any(np.isnan(effect_scores(test).values).all() for test in tests):
        raise NothingToCompare
    results: dict[str, CrossValidated] = {}
    for name, learner in learners.items():
        starting(name)
        predicted = parallel_map(partial(_predict_fold, learner, features, trial, may_train), folds)
        if not results:
            effects = [effect_scores(test, outcomes) for test, outcomes in zip(tests, predicted, strict=True)]
        results[name] = _score_folds(folds, tests, effects, predicted, sign)
    return results


def _predict_fold(
    learner: Learner, features: np.ndarray, trial: Trial, may_train: np.ndarray, fold: np.ndarray
) -> np.ndarray:
    training = may_train & ~fold
    return clone(learner).fit_trial(features[training], trial.take(training)).predict_outcomes(features[fold])


def _score_folds(
    folds: list[np.ndarray], tests: list[Trial], effects: list[EffectScores], predicted: list[np.ndarray], sign: int
) -> CrossValidated:
    score, metrics, curves = np.empty(len(folds[0])), [], []
    for rows, test, effect, outcomes in zip(folds, tests, effects, predicted, strict=True):
        ranking = Ranking.by_best_arm(uplift_of(outcomes), effect, test, sign)
        score[rows] = (sign * uplift_of(outcomes)).max(axis=1)
        as_tested = best_tested(sign * uplift_of(outcomes), test)
        areas = lift_areas(as_tested, test.arm != CONTROL, sign * test.outcome, test.fitting_weight)
        metrics.append({"qini": ranking.qini().estimate} | areas)
        curves.append([point.qini.estimate for point in ranking.curve()])
    return CrossValidated(pd.DataFrame(metrics), np.mean(curves, axis=0), score)


def fold_error(values: pd.Series) -> float:
    """Folds share training rows, so their spread alone is too small (Nadeau and Bengio, 2003)."""
    return float(values.std() * np.sqrt(1 / len(values) + 1 / (len(values) - 1)))


def fold_interval(values: pd.Series) -> Interval:
    mean, margin = float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1)) * fold_error(values)
    return Interval(mean, mean - margin, mean + margin)


def clear_winner(results: Mapping[str, CrossValidated]) -> str:
    """The first learner, unless another's Qini is higher by more than the standard error of the difference."""
    first = next(iter(results.values())).by_fold["qini"]
    leads = {name: result.by_fold["qini"] - first for name, result in results.items()}
    return max(leads, key=lambda name: leads[name].mean() - fold_error(leads[name]))


def persuadable_roc(score: np.ndarray, true_uplift: np.ndarray) -> tuple[float, np.ndarray] | None:
    """The area, and the curve at even steps. A person is persuadable with the chance of their true uplift."""
    chance = true_uplift.clip(0, 1)
    if not 0 < chance.sum() < len(chance):
        return None
    false_positives, true_positives, _ = roc_curve(
        np.repeat([1, 0], len(score)), np.tile(score, 2), sample_weight=np.r_[chance, 1 - chance]
    )
    steps = np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS
    return float(auc(false_positives, true_positives)), np.interp(steps, false_positives, true_positives)
