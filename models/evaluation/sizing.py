"""How many people it takes to settle whether a message is worth using, and how much is known so far."""

import math

import numpy as np
import pandas as pd
from scipy.special import ndtri

from liftline.models.core.trial import CONTROL, Trial
from liftline.models.evaluation.evaluator import POWER
from liftline.models.metrics.effects import average_effects
from liftline.models.targeting.segments import MATERIAL_SHARE

# A message may suit only some. A test is sized for one that works on this share of people, and on nobody else.
SHARE_SUITED = 0.2
# Twice or more what an arm needs to be judged at all.
FEWEST_OUTCOMES, FEWEST_UNITS = 30, 100
# A group of a fifth is measured 2.2 times less precisely than everybody, and the group had to be found as well.
PERSONAL_ERROR = 3


def effect_to_seek(trial: Trial, worthwhile: float) -> float:
    """The average effect of a message that has the `worthwhile` effect on those whom it suits.

    It is never so small that a segment would count it as none, which no test could afford to show.
    """
    rate = abs(trial.outcome[trial.arm == CONTROL].mean())
    material = MATERIAL_SHARE * (min(rate, 1 - rate) if trial.is_binary else rate)
    return float(max(SHARE_SUITED * worthwhile, material or MATERIAL_SHARE * trial.outcome.std()))


def people_to_show(trial: Trial, effect: float) -> int:
    """With as many in control, at a two-sided 5%. The variance is the trial's own, clustered by household."""
    cell = trial.wave * len(trial.arms) + trial.arm
    residual = trial.outcome - (np.bincount(cell, trial.outcome) / np.bincount(cell).clip(1))[cell]
    variance = np.sum(np.bincount(_units_by_wave(trial), residual) ** 2) / len(trial)
    for_power = 2 * variance * ((ndtri(0.975) + ndtri(POWER)) / effect) ** 2
    rate = np.mean(trial.outcome != 0)
    for_outcomes = FEWEST_OUTCOMES / (min(rate, 1 - rate) if trial.is_binary else rate)
    return math.ceil(max(for_power, for_outcomes, FEWEST_UNITS * people_per_unit(trial)))


def average_error(trial: Trial, in_use: np.ndarray) -> float:
    """The standard error of a message's average effect, for the least known of those `in_use`."""
    effects = average_effects(trial)
    found = [effects.get(arm) for arm, is_used in zip(trial.arms[1:], in_use, strict=True) if is_used]
    margins = [effect.high - effect.estimate if effect else math.inf for effect in found]
    return float(max(margins, default=math.inf) / ndtri(0.975))


def uplift_error(trial: Trial) -> float | None:
    """Roughly how far one person's predicted uplift is from the truth. None if nothing was measured on everybody."""
    margins = [effect.high - effect.estimate for effect in average_effects(trial).values()]
    return float(PERSONAL_ERROR * np.median(margins) / ndtri(0.975)) if margins else None


def people_per_unit(trial: Trial) -> float:
    return float(len(trial) / (_units_by_wave(trial).max() + 1))


def arm_means(trial: Trial, values: np.ndarray) -> np.ndarray:
    """For a table of rows by measures: arms by measures, with the rows weighed as a learner weighs them."""
    weights = trial.fitting_weight * (trial.arm == np.arange(len(trial.arms))[:, None])
    return np.asarray(weights @ values / weights.sum(axis=1, keepdims=True).clip(1e-300))


def _units_by_wave(trial: Trial) -> np.ndarray:
    return np.asarray(pd.factorize(trial.unit * (trial.wave.max() + 1) + trial.wave)[0])
