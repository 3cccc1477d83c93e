"""The posterior mean of a Gaussian process for the messages' effects, averaged over its kernels and their scale."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import logsumexp, softmax

# How much the effect varies, as a squared z-score, and the prior probability of that. It may well not vary.
SIZES = np.append(0, 2.0 ** np.arange(1, 14))
SIZE_PRIORS = np.append(0.3, 0.7 * softmax(-0.25 * np.arange(13)))
# Between the effects of two messages, which often move the same people.
CORRELATION = 0.6
# Each kernel in turn has this share of the variance, and all of them have the rest.
LEADING_SHARE = 0.65


@dataclass(frozen=True)
class Posterior:
    """For each of several targets."""

    log_evidence: np.ndarray
    """Against an effect that does not vary."""
    coefficients: np.ndarray
    """Targets by functions by messages."""


def estimate_posterior(
    gram: np.ndarray, scores: np.ndarray, noise: np.ndarray, kernels: np.ndarray, priors: np.ndarray
) -> Posterior:
    """`gram` is the functions' covariance, and `scores` their covariance with each target's effect of each message.

    `noise` is the sampling covariance of the messages' average effects. Functions and messages are both rotated so that
    noise and prior are diagonal, which makes every scale and target a matter of sums.
    """
    variance, axes = np.linalg.eigh(gram)
    kept = variance > 1e-5 * variance[-1]
    root, whitening = axes[:, kept] * np.sqrt(variance[kept]), axes[:, kept] / np.sqrt(variance[kept])
    of_messages, messages = eigh(CORRELATION + (1 - CORRELATION) * np.eye(len(noise)), noise)
    sizes = SIZES[:, None, None] * of_messages / of_messages.max()
    whitened = whitening.T @ scores @ messages
    kernels = kernels / np.tensordot(kernels, gram).clip(1e-6)[:, None, None]

    evidence, coefficients = [], []
    for mix in LEADING_SHARE * np.eye(len(priors)) + (1 - LEADING_SHARE) * priors:
        loadings = np.tensordot(mix, kernels, 1) @ root
        of_functions, functions = np.linalg.eigh(root.T @ loadings)
        z, signal = functions.T @ whitened, sizes * of_functions.clip(0)[:, None]
        by_size = np.einsum("tfm,sfm->ts", z**2, signal / (1 + signal)) - np.log1p(signal).sum(axis=(1, 2))
        by_size = by_size / 2 + np.log(SIZE_PRIORS)
        shrunk = z * np.tensordot(softmax(by_size, axis=1), sizes / (1 + signal), 1)
        evidence.append(logsumexp(by_size, axis=1))
        coefficients.append(loadings @ (functions @ shrunk))
    by_kernel = np.array(evidence) + np.log(priors)[:, None]
    average = np.einsum("kt,ktfm->tfm", softmax(by_kernel, axis=0), np.array(coefficients))
    return Posterior(logsumexp(by_kernel, axis=0), average @ np.linalg.inv(messages))
