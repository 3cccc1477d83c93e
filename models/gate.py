"""The gate: which list, if any, is proven to beat sending nothing."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from liftline.models.allocation import NO_CONTACT, best_arm
from liftline.models.effects import EffectScores, effect_scores
from liftline.models.estimate import Interval
from liftline.models.intervals import mean_interval, standard_error
from liftline.models.ranking import Ranking
from liftline.models.trial import CONTROL, Trial

# With no effect, at most 5% of campaigns may publish in any of 12 runs, and each run has two ways
# to pass. Dividing the 5% holds however the runs' data overlap.
ERROR_PER_TEST = 0.05 / 12 / 2
POWER = 0.8


class NothingToCompare(ValueError):
    """No wave keeps both arms once its rows are held out."""


@dataclass(frozen=True)
class Evidence:
    """What one way of choosing people gained over sending nothing, per person in the population."""

    gain: Interval
    error: float
    needed: float
    """The number of standard errors that the gain must exceed."""

    @property
    def proven(self) -> bool:
        return self.gain.estimate > self.needed * self.error

    @property
    def effect_to_settle(self) -> float:
        return max(self.gain.estimate, self.error)

    @property
    def growth_to_settle(self) -> float:
        """How many times larger an experiment would prove `effect_to_settle`, four times in five."""
        return float(((self.needed + ndtri(POWER)) * self.error / self.effect_to_settle) ** 2)


@dataclass(frozen=True)
class Verdict:
    rule: Literal["targeted", "everyone", "hold"]
    targeted: Evidence
    """For giving each person their best arm, where the model expects that to help."""
    everyone: Evidence
    """For giving everybody `best_arm`."""
    best_arm: str
    qini: Interval

    @property
    def ranking_proven(self) -> bool:
        return self.qini.low > 0


def judge(
    trial: Trial, held_out: np.ndarray, predicted: np.ndarray, adjustment: np.ndarray | None = None
) -> tuple[Verdict, Ranking]:
    """Weigh both lists. `predicted` has each held-out row's outcome under each arm.

    Contacting everyone involves no choosing, so all rows are evidence for it. Where assignment was
    not random, `adjustment` has all rows' outcomes under each arm, from models that did not see them.
    """
    single_arm, everyone = _best_single_arm(trial, adjustment)

    test = trial.take(held_out)
    scores = effect_scores(test, predicted)
    if np.isnan(scores.values).all():
        raise NothingToCompare
    uplift = predicted[:, 1:] - predicted[:, [CONTROL]]
    chosen = best_arm(uplift)
    targeted = _evidence(scores, chosen, test.unit, ERROR_PER_TEST)
    ranking = Ranking.by_best_arm(uplift, scores.values, test.unit)
    qini = ranking.qini()

    # Matching messages to people can pay even when everybody gains as much from their own best one.
    advantage = _gains(scores.values, chosen) - _gains(scores.values, np.full(len(test), single_arm))
    over_everyone = mean_interval(advantage, test.unit)
    targeting_pays = over_everyone.low > 0 or (qini.low > 0 and over_everyone.high >= 0)

    rule: Literal["targeted", "everyone", "hold"] = "everyone" if everyone.proven else "hold"
    if targeted.proven and (targeting_pays or not everyone.proven):
        rule = "targeted"
    return Verdict(rule, targeted, everyone, trial.arms[1 + single_arm], qini), ranking


def _best_single_arm(trial: Trial, adjustment: np.ndarray | None) -> tuple[int, Evidence]:
    scores, messages = effect_scores(trial, adjustment), len(trial.arms) - 1
    evidence = [
        _evidence(scores, np.full(len(trial), arm), trial.unit, ERROR_PER_TEST / messages) for arm in range(messages)
    ]
    best = max(range(messages), key=lambda arm: (evidence[arm].proven, evidence[arm].gain.estimate))
    return best, evidence[best]


def _evidence(scores: EffectScores, chosen: np.ndarray, unit: np.ndarray, error_rate: float) -> Evidence:
    weight = _stand_in_weight(scores.values, chosen)
    gains = _pick(scores.values, chosen)
    gain = mean_interval(gains, unit, weight)
    # A small arm that happens to have few outcomes also shows little variance, which would make
    # luck look certain. The variance under no effect does not have that flaw.
    null_error = math.sqrt(np.sum(weight**2 * _pick(scores.null_variance, chosen))) / len(gains)
    error = max(standard_error(weight * (gains - gain.estimate), unit), null_error)
    return Evidence(gain, error, float(-ndtri(error_rate)))


def _gains(effects: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return _stand_in_weight(effects, chosen) * _pick(effects, chosen)


def _pick(by_arm: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.where(chosen == NO_CONTACT, 0, np.nan_to_num(by_arm[np.arange(len(chosen)), chosen]))


def _stand_in_weight(effects: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Let rows whose wave tested their chosen arm stand in for those whose wave did not."""
    weight = np.ones(len(chosen))
    for arm in range(effects.shape[1]):
        given = chosen == arm
        tested = ~np.isnan(effects[given, arm])
        if tested.any():
            weight[given] = tested / tested.mean()
    return weight
