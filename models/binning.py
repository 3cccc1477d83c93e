"""Coarse ranks of a feature, which heavy tails cannot distort."""

import numpy as np

BINS = 32
EDGE_SAMPLE = 20_000


def quantile_bins(values: np.ndarray, *also_split: np.ndarray) -> np.ndarray:
    """Bin numbers from 1, and 0 for blanks. Each mask in `also_split` adds its own rows' quantiles."""
    blank = np.isnan(values)
    edges = [_edges(values[rows & ~blank]) for rows in (~blank, *also_split)]
    cuts = np.unique(np.concatenate(edges))
    # A value that sits on an edge gets a bin of its own, so a rare flag never merges with the rest.
    bins = np.searchsorted(cuts, values, "left") + np.searchsorted(cuts, values, "right") + 1
    return np.where(blank, 0, bins)


def _edges(known: np.ndarray) -> np.ndarray:
    if not len(known):
        return known
    sample = known[:: len(known) // EDGE_SAMPLE + 1]
    return np.quantile(sample, np.linspace(0, 1, BINS + 1), method="lower")
