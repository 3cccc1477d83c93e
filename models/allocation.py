"""Who gets which arm."""

import numpy as np

NO_CONTACT = -1


def best_arm(uplift: np.ndarray) -> np.ndarray:
    """For each row, the column with the highest uplift, or NO_CONTACT if none is positive."""
    return np.where(uplift.max(axis=1) > 0, uplift.argmax(axis=1), NO_CONTACT)


def chosen_arms(uplift: np.ndarray, arm_for_everyone: int | None) -> np.ndarray:
    return best_arm(uplift) if arm_for_everyone is None else np.full(len(uplift), arm_for_everyone)
