"""Random draws that depend on who is drawn and never on row order, so a retry repeats them."""

import hashlib

import numpy as np
import pandas as pd

from liftline.models.core.trial import CONTROL

# Units from this position on play no part in choosing a learner, or in finding that the effect has moved.
HELD_OUT_FROM = 0.6
KEYS_AT_ONCE = 20_000


def uniform_draw(keys: pd.Series, salt: str) -> np.ndarray:
    """A number in [0, 1) for each key: the same for equal keys, independent between salts."""
    hash_key = hashlib.sha256(salt.encode()).hexdigest()[:16]
    draws = np.empty(len(keys))
    for start in range(0, len(keys), KEYS_AT_ONCE):
        part = keys.iloc[start : start + KEYS_AT_ONCE].astype(str).to_numpy(object)
        hashes = pd.util.hash_array(part, hash_key=hash_key, categorize=False)
        # A double holds 53 of the 64 bits.
        draws[start : start + KEYS_AT_ONCE] = hashes >> np.uint64(11)
    return draws / 2.0**53


def position_of(units: pd.Series, campaign: str) -> np.ndarray:
    """Each unit's place, from 0 to 1, in the order in which folds are taken.

    It is the same in every run: a new split each week would be a new chance of a lucky one.
    """
    return 1 - uniform_draw(units, f"{campaign}/held-out")


def fold_of(units: pd.Series, campaign: str, folds: int) -> np.ndarray:
    return (uniform_draw(units, f"{campaign}/fold") * folds).astype(int)


def unit_folds(unit: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Folds inside a learner, which sees units only as numbers."""
    return np.random.default_rng(seed).integers(folds, size=unit.max() + 1)[unit]


def downsample_control(arm: np.ndarray, draw: np.ndarray, ratio: float) -> np.ndarray:
    """Keep every treated row and at most `ratio` control rows for each, lowest `draw` first."""
    control = np.flatnonzero(arm == CONTROL)
    allowed = round(ratio * (len(arm) - len(control)))
    keep = np.ones(len(arm), bool)
    keep[control[np.argsort(draw[control], kind="stable")[allowed:]]] = False
    return keep


def thin_to(most: int, arm: np.ndarray, draw: np.ndarray) -> np.ndarray:
    """Keep about `most` rows. The largest arms lose theirs first, so a small one stays whole."""
    return draw < even_rates(most, np.bincount(arm))[arm]


def even_rates(most: float, sizes: np.ndarray) -> np.ndarray:
    """The share of each arm to keep, for `most` rows that are split as evenly as the arms' sizes allow."""
    rising = np.sort(sizes)
    per_arm = ((most - (rising.cumsum() - rising)) / np.arange(len(sizes), 0, -1)).max()
    return (per_arm / sizes.clip(1)).clip(max=1)


def blocked_arms(stratum: np.ndarray, order: np.ndarray, offset: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each unit's arm, with every stratum split as evenly as its size allows.

    `order` is a draw per unit. `offset`, a draw per stratum, keeps each chance exact in strata of any size.
    """
    place = pd.Series(order).groupby(stratum).rank(method="first").to_numpy() - 1
    return np.searchsorted(np.cumsum(shares)[:-1], (place + offset[stratum]) / np.bincount(stratum)[stratum], "right")
