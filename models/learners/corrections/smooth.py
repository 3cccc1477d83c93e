"""A smooth effect of all the features at once, which takes the place of the sparse one as far as the data favour it.

Where many noisy features stand in for a trait, the terms pick a few of them by chance. Fitting only what they leave
would keep that noise, so the smooth effect is also fitted with part or all of the terms' effect taken back.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from liftline.models.learners.corrections.basis import KERNEL_PRIORS, OF_BASELINE, Basis, make_basis
from liftline.models.learners.corrections.gaussian_process import estimate_posterior
from liftline.models.learners.corrections.residuals import Prediction, Residuals
from liftline.models.metrics.effects import uplift_of

TAKEN_BACK = np.linspace(0, 1, 5)
# The terms were chosen on these rows, so their fit is worth less than it seems.
TERMS_DISCOUNT = 0.8
# Neither model is the truth, and a blend beats a narrow winner.
TEMPERATURE = 3
# How much a baseline varies, as a squared z-score, once it is more than noise.
CLEAR_BASELINE = 100
BATCH_ROWS = 2000


@dataclass(frozen=True)
class SmoothEffects:
    basis: Basis
    shares: np.ndarray
    """Of the arms. The outcome pooled by these stays as it was."""
    taken_back: float
    """The share of the terms' uplift."""
    coefficients: np.ndarray
    """Functions by messages, on the margin's scale."""
    on_margin: np.ndarray
    additive: np.ndarray
    """These two are each message's constants."""

    def __call__(self, prediction: Prediction) -> np.ndarray:
        pooled = prediction.outcomes @ self.shares
        smooth = np.empty((len(pooled), len(self.additive)))
        for rows, functions in _batches(self.basis, prediction, pooled):
            smooth[rows] = functions.T @ self.coefficients
        change = prediction.slope(pooled)[:, None] * (smooth + self.on_margin) + self.additive
        change = np.insert(change - self.taken_back * uplift_of(prediction.outcomes), 0, 0, axis=1)
        return prediction.link.bounded(prediction.outcomes + change - (change @ self.shares)[:, None])


def fit_smooth_effects(residuals: Residuals, seed: int) -> SmoothEffects | None:
    prediction, information = residuals.prediction, residuals.information
    if not (len(prediction.bins) and information.any()):
        return None
    information, weight = information.clip(1e-6 * information.max()), residuals.curvature / information.sum()
    noise = np.diag(1 / information[1:]) + 1 / information[0]
    # Both are rows by messages, on the margin's scale.
    unexplained = uplift_of(np.eye(len(information))[residuals.trial.arm] / information) * residuals.gradient[:, None]
    on_margin, additive, of_terms = _split_uplift(residuals, weight)

    basis, kernels = make_basis(prediction.bins, prediction.link.margin(residuals.pooled), seed)
    mean, gram, scores = _moments(basis, residuals, weight, np.hstack([unexplained, weight[:, None] * of_terms]))
    of_residuals, of_taken_back = np.hsplit(scores, 2)
    targets = of_residuals + TAKEN_BACK[:, None, None] * of_taken_back
    terms_fit = np.trace(np.linalg.solve(noise, (weight * of_terms.T) @ of_terms)) / 2
    priors = _kernel_priors(basis.baseline_spread**2 * information.sum())
    posterior = estimate_posterior(gram, targets, noise, kernels, priors)

    chances = softmax((posterior.log_evidence - TERMS_DISCOUNT * TAKEN_BACK**2 * terms_fit) / TEMPERATURE)
    taken_back, coefficients = float(chances @ TAKEN_BACK), np.tensordot(chances, posterior.coefficients, 1)
    on_margin = taken_back * on_margin - mean @ coefficients
    return SmoothEffects(basis, residuals.shares, taken_back, coefficients, on_margin, taken_back * additive)


def _kernel_priors(baseline_size: float) -> np.ndarray:
    """A baseline that hardly varies is mostly the noise that the effect's terms took up, and must not explain it."""
    priors = KERNEL_PRIORS.copy()
    priors[OF_BASELINE] *= baseline_size**2 / (baseline_size**2 + CLEAR_BASELINE**2) + 1e-9
    return np.array(list(priors.values())) / sum(priors.values())


def _split_uplift(residuals: Residuals, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms' uplift as a constant on the margin, an additive one, and the rest, which alone may be taken back."""
    on_margin, inverse = uplift_of(residuals.prediction.outcomes) / residuals.slope[:, None], 1 / residuals.slope
    centred = inverse - weight @ inverse
    additive = (weight * centred) @ on_margin / (weight @ centred**2 + (0.05 * weight @ inverse) ** 2)
    rest = on_margin - np.outer(inverse, additive)
    return weight @ rest, additive, rest - weight @ rest


def _moments(basis: Basis, residuals: Residuals, weight: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """The functions' weighted mean and covariance, and their products with `columns`, each of which sums to 0."""
    columns, root = np.column_stack([weight, columns]).astype(np.float32), np.sqrt(weight).astype(np.float32)
    size = len(basis.curves) + 2 + len(basis.phases)
    products, gram = np.zeros((size, columns.shape[1])), np.zeros((size, size))
    for rows, functions in _batches(basis, residuals.prediction, residuals.pooled):
        products += functions @ columns[rows]
        functions *= root[rows]
        gram += functions @ functions.T
    mean = products[:, 0]
    # The ridge is above the rounding error of single precision.
    return mean, gram - np.outer(mean, mean) + 1e-5 * np.eye(size), products[:, 1:]


def _batches(basis: Basis, prediction: Prediction, pooled: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    baseline = prediction.link.margin(pooled)
    for start in range(0, len(pooled), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        yield rows, basis(prediction.bins[:, rows], baseline[rows])
