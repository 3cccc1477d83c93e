"""Each row's chance of each arm, where assignment was not random."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from liftline.models.parallel import side_by_side
from liftline.models.terms.fitting import fit_terms
from liftline.models.trial import Trial

# A row lacks overlap when its chance of some arm is below this fraction of that arm's share of the wave.
LEAST_RELATIVE_CHANCE = 0.05


def estimate_chances(features: np.ndarray, trial: Trial, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From models that did not see the row's fold: the chance of the arm that it got, and whether it has overlap."""
    sizes = trial.cell_sums()
    shares = (sizes / sizes.sum(axis=1, keepdims=True))[trial.wave]
    chances = np.zeros(shares.shape)

    def fill(job: tuple[int, int]) -> None:
        arm, left_out = job
        given = np.column_stack([features, logit(shares[:, arm].clip(1e-6, 1 - 1e-6))]).astype(np.float32)
        one_arm = np.zeros(len(trial), int)
        got = replace(trial, arms=("all",), arm=one_arm, wave=one_arm, outcome=(trial.arm == arm).astype(float))
        seen, unseen = (shares[:, arm] > 0) & (fold != left_out), (shares[:, arm] > 0) & (fold == left_out)
        if seen.any():
            chances[unseen, arm] = fit_terms(given[seen], got.take(seen), np.ones(seen.sum()))(given[unseen])[:, 0]

    two_arms = len(trial.arms) == 2
    side_by_side(fill, [(arm, left_out) for arm in range(two_arms, len(trial.arms)) for left_out in np.unique(fold)])
    if two_arms:
        chances[:, 0] = 1 - chances[:, 1]
    chances /= chances.sum(axis=1, keepdims=True).clip(1e-12)
    return chances[np.arange(len(trial)), trial.arm], (chances >= LEAST_RELATIVE_CHANCE * shares).all(axis=1)
