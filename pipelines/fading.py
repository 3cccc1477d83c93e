"""Finds the waves in which the effect moved, and fades those before them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from liftline.models.change import find_change
from liftline.models.learners import Learner
from liftline.models.trial import Trial
from liftline.pipelines.dataset import Dataset
from liftline.pipelines.ledger import earlier_entries, outcome_settings
from liftline.pipelines.run import Run


def known_fades(run: Run, data: Dataset) -> dict[str, float]:
    """Moves are remembered: in time a model explains one away, through features that grow from week to week."""
    entry = next(reversed(earlier_entries(run)), None)
    if not (run.campaign.model.fade and entry and entry.outcome == outcome_settings(run)):
        return {}
    return {wave: fade for wave, fade in entry.fades.items() if (data.rows["wave"] == wave).any()}


def since(data: Dataset, wave: str | None) -> np.ndarray:
    """The rows of `wave` and later ones, or all for None."""
    period = data.rows["period"]
    return (period >= (period[data.rows["wave"] == wave] if wave else period).min()).to_numpy()


def faded(data: Dataset, fades: dict[str, float]) -> Trial:
    weights = [np.where(since(data, wave), 1, fade) for wave, fade in fades.items()]
    return replace(data.trial, fade=np.prod(weights, axis=0)) if weights else data.trial


def with_new_fades(
    fades: dict[str, float],
    data: Dataset,
    features: np.ndarray,
    seen: np.ndarray,
    model: Learner,
    refit: Callable[[Trial], Learner],
) -> dict[str, float]:
    """Only the `seen` rows play a part, so the held-out ones can still judge what is learnt after a move."""
    period = data.rows["period"].to_numpy()
    while len(np.unique(period[rows := seen & since(data, next(reversed(fades), None))])) > 1:
        given = features[data.rows["training_row"][rows]]
        if not (change := find_change(given, data.trial.take(rows), period[rows], model.predict_outcomes(given))):
            break
        fades = fades | {data.rows["wave"][period == change.period].iloc[0]: change.fade}
        model = refit(faded(data, fades))
    return fades
