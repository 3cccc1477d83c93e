"""The functions of the features that a smooth effect is made of, and the priors on their coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtri

from liftline.models.core.binning import BLANK, CODES

SAMPLE_ROWS = 8000
# A rare flag is scaled up no further than this, so that it is expected to explain less.
SMALLEST_SPREAD = 0.3
# A principal component with this variance is as likely to be noise as a trait that many features share.
FACTOR_VARIANCE = 3
MOST_BENDS = 30
MOST_FOURIER, ROWS_PER_FOURIER, FREQUENCY = 20, 500, 1.5

OF_BASELINE = "a function of the baseline"
# The kinds of effect, in the order of `make_basis`'s kernels, and how likely each is.
KERNEL_PRIORS = {
    "linear in all features": 0.25,
    "linear in those that measure a shared trait best": 0.12,
    "linear in the shared traits": 0.18,
    "linear in those that drive the baseline": 0.1,
    "bends in single features": 0.07,
    OF_BASELINE: 0.18,
    "any smooth function": 0.1,
}


@dataclass(frozen=True)
class Basis:
    """Curves of single features, the baseline and its square, and random Fourier features."""

    feature: np.ndarray
    """Of each curve, as a row of the bins."""
    curves: np.ndarray
    """Each one's value on each bin. The lines come first, and then the bends."""
    baseline_mean: float
    baseline_spread: float
    frequencies: np.ndarray
    """Fourier features by lines."""
    phases: np.ndarray

    def __call__(self, bins: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Functions by rows. `baseline` is on the margin's scale."""
        curves = _on_bins(self.curves, bins[self.feature])
        standard = ((baseline - self.baseline_mean) / self.baseline_spread).clip(-3, 3)
        # In single precision, a product's rounding would depend on the row's place in its batch.
        angles = np.matmul(self.frequencies, curves[: self.frequencies.shape[1]], dtype=float).astype(np.float32)
        fourier = np.cos(angles + self.phases[:, None])
        return np.vstack([curves, standard, standard**2, fourier], dtype=np.float32)


def make_basis(bins: np.ndarray, baseline: np.ndarray, seed: int) -> tuple[Basis, np.ndarray]:
    """Also a kernel for each of `KERNEL_PRIORS`: the covariance of the coefficients, up to a constant."""
    random, step = np.random.default_rng(seed), len(baseline) // SAMPLE_ROWS + 1
    sample = bins[:, ::step]
    feature, lines, is_graded = _lines(sample)
    values = _on_bins(lines, sample[feature]).astype(float)
    covariance = values @ values.T / values.shape[1] + 1e-6 * np.eye(len(lines))
    ridge = covariance + 0.3 * np.eye(len(lines))
    relevance = np.abs(np.linalg.solve(ridge, values @ (baseline[::step] - baseline.mean()))) + 1e-9
    everything, reliable, traits, relevant = (
        root / np.sqrt(np.sum(root * (covariance @ root)))
        for root in (np.eye(len(lines)), *_shared_traits(covariance, is_graded), np.diag(relevance))
    )

    bent = np.flatnonzero(is_graded)[np.argsort(-relevance[is_graded], kind="stable")[:MOST_BENDS]]
    size = min(MOST_FOURIER, len(baseline) // ROWS_PER_FOURIER + 1), len(lines)
    frequencies = np.vstack([FREQUENCY * random.normal(size=size) @ root.T for root in (everything, traits, relevant)])
    basis = Basis(
        np.append(feature, feature[bent]),
        np.vstack([lines, np.abs(lines[bent])]),
        float(baseline.mean()),
        float(baseline.std()) + 1e-6,
        frequencies.astype(np.float32),
        random.uniform(0, 2 * np.pi, len(frequencies)).astype(np.float32),
    )
    others = [np.eye(len(bent)), np.diag([1, 0.1]), np.eye(len(frequencies))]
    absent = [0 * block for block in others]
    kernels = [block_diag(root @ root.T, *absent) for root in (everything, reliable, traits, relevant)]
    kernels += [block_diag(0 * covariance, *absent[:n], block, *absent[n + 1 :]) for n, block in enumerate(others)]
    return basis, np.array(kernels)


def _shared_traits(covariance: np.ndarray, is_graded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Square roots of two kernels. As in factor analysis, a feature counts for more the better the others predict it.

    That favours a count over 90 days above one over 7. Flags are exempt: one-hots predict each other exactly.
    """
    weight = np.where(is_graded, np.linalg.inv(covariance + 0.05 * np.eye(len(covariance))).diagonal(), 0.7)
    weight /= np.sqrt(np.mean(weight**2))
    variance, components = np.linalg.eigh(covariance * np.outer(weight, weight))
    return np.diag(weight), weight[:, None] * components * variance / np.sqrt(variance**3 + FACTOR_VARIANCE**3)


def _lines(bins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's normal scores, which no long tail distorts, and a flag for its blanks.

    Returns each line's feature, its values on the bins, and whether it has more than a few values.
    """
    lines = []
    for feature, values in enumerate(bins):
        share = np.bincount(values, minlength=CODES) / len(values)
        known = share * (np.arange(CODES) != BLANK)
        known /= known.sum() or 1
        if np.count_nonzero(known) == 2:
            score = np.interp(np.arange(CODES), np.flatnonzero(known), [0, 1])
        else:
            score = ndtri((np.cumsum(known) - known / 2).clip(0.005, 0.995)) * (np.count_nonzero(known) > 1)
        score[BLANK] = score @ known
        lines.append((feature, _standard(score, share), bool(np.count_nonzero(known) > 3)))
        if share[BLANK]:
            lines.append((feature, _standard(np.eye(CODES)[BLANK], share), False))
    features, curves, is_graded = zip(*lines, strict=True)
    return np.array(features), np.array(curves, np.float32), np.array(is_graded)


def _standard(curve: np.ndarray, share: np.ndarray) -> np.ndarray:
    centred = curve - curve @ share
    return centred / max(np.sqrt(centred**2 @ share), SMALLEST_SPREAD)


def _on_bins(curves: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return curves.take(bins + CODES * np.arange(len(curves))[:, None], mode="wrap")
