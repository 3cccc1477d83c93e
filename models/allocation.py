"""Who gets which arm."""

import numpy as np

NO_CONTACT = -1

# The part of a person's own score that is kept when only the average effect is proven.
UNPROVEN_SPREAD = 0.1


def best_arm(uplift: np.ndarray) -> np.ndarray:
    """For each row, the column with the highest uplift, or NO_CONTACT if none is positive."""
    return np.where(uplift.max(axis=1) > 0, uplift.argmax(axis=1), NO_CONTACT)


def towards_average(uplift: np.ndarray, average_effects: np.ndarray) -> np.ndarray:
    """Keep the model's order, but promise nobody much more or less than their arm's average."""
    return average_effects + UNPROVEN_SPREAD * (uplift - average_effects)
