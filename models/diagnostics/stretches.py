"""Unbroken stretches of a series."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage


def stretches(flags: ArrayLike) -> list[slice]:
    """The places of each run of true values."""
    labels, count = ndimage.label(np.asarray(flags, bool))
    return [span for (span,) in ndimage.find_objects(labels)] if count else []
