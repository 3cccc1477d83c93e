"""What a programme added, against people who were held out of all of it.

People are hashed into buckets, which are independent of each other. A bucket's totals can be kept and added up over
the weeks with no ids, and their spread still allows for the same people being in every week.
"""

import numpy as np
from scipy import stats

from liftline.models.core.estimate import Interval


def contrast(reachable: np.ndarray, held_out: np.ndarray, share: float) -> np.ndarray:
    """By bucket: the outcomes of people who could be contacted, less those of the holdout scaled to stand for them."""
    return reachable - held_out * (1 - share) / share


def added_outcomes(during: np.ndarray, before: np.ndarray) -> Interval:
    """From each bucket's `contrast`. That from before the programme is 0 but for chance, and takes the chance out."""
    buckets = len(during)
    if np.ptp(before):
        fit = stats.linregress(before, during)
        mean, error = fit.intercept, fit.intercept_stderr
    else:
        mean, error = during.mean(), stats.sem(during)
    margin = stats.t.ppf(0.975, buckets - 2) * error
    return Interval(*(float(buckets * value) for value in (mean, mean - margin, mean + margin)))
