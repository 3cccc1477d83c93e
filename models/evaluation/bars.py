"""The z that a list must exceed, where the model's list and each message for everyone share one error rate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from scipy.stats import multivariate_normal

from liftline.models.evaluation.looks import LATER_LIST_ERROR, Standard

# Each round's rate is within the bound, and closer to it.
ROUNDS = 4


@dataclass(frozen=True)
class Bars:
    targeted: float
    everyone: float


def bars_for(standard: Standard, correlations: Sequence[float]) -> Bars:
    """`correlations` are of the model's test with that of each message in use, which divide one test's rate.

    Luck that passes both tests is one error, and not the two that Bonferroni's rule would count.
    """
    rate, messages = standard.error_rate, max(len(correlations), 1)
    if standard.is_first_list and rate:
        rate /= 2
        for _ in range(ROUNDS):
            both = sum(_chance_of_both(rate, rate / messages, correlation) for correlation in correlations)
            rate = standard.error_rate / (2 - both / rate)
    # Or a first list could pass where the next would not.
    rate = min(rate, LATER_LIST_ERROR)
    return Bars(float(-ndtri(rate)), float(-ndtri(rate / messages)))


def _chance_of_both(one: float, other: float, correlation: float) -> float:
    correlation = float(np.clip(correlation, 0, 0.99))
    both = multivariate_normal.cdf(ndtri([one, other]), cov=[[1, correlation], [correlation, 1]])
    return float(np.clip(both, 0, other))
