"""Coarse ranks of a feature, which heavy tails cannot distort."""

import numpy as np

BINS = 32
FOCUS_BINS = 4
EDGE_SAMPLE = 20_000


def quantile_bins(values: np.ndarray, focus: np.ndarray | None = None) -> np.ndarray:
    """Bin numbers, with 0 for blanks. The rows in `focus` add a few edges of their own, around their range."""
    blank = np.isnan(values)
    cuts = _edges(values[~blank], BINS)
    # A value that sits on an edge gets a bin of its own, so a rare flag never merges with the rest.
    bins = np.searchsorted(cuts, values, "left") + np.searchsorted(cuts, values, "right") + 1
    if focus is not None and len(inner := _edges(values[focus & ~blank], FOCUS_BINS)):
        bins += np.searchsorted(inner[:-1], values, "right") + (values > inner[-1])
    return np.where(blank, 0, bins)


def _edges(known: np.ndarray, bins: int) -> np.ndarray:
    if not len(known):
        return known
    sample = known[:: len(known) // EDGE_SAMPLE + 1]
    return np.unique(np.quantile(sample, np.linspace(0, 1, bins + 1), method="lower"))
