"""Finds the waves in which the effect moved, and fades those before them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from liftline.models.core.trial import Trial
from liftline.models.evaluation.change import find_change, find_collapse
from liftline.models.learners import OneModel
from liftline.pipelines.store.dataset import Dataset
from liftline.pipelines.training.claims import Precedents
from liftline.pipelines.training.samples import Sample


def find_fades(
    data: Dataset, sample: Sample, seen: np.ndarray, remembered: dict[str, float], sign: int
) -> dict[str, float]:
    """Only the `seen` rows can find any move, so the held-out ones can still judge what is learnt after it.

    A model explains a move away through features that grow from week to week. So the one that looks
    for moves does not learn from the newest wave, and those that earlier runs found are `remembered`.
    """
    fades = {wave: fade for wave, fade in remembered.items() if (data.rows["wave"] == wave).any()}
    period = data.rows["period"].to_numpy()
    while len(pd.unique(period[recent := seen & since(data, last_move(fades))])) > 1:
        before_newest = seen & (period < period[recent].max())
        model = OneModel().fit_trial(sample.features_of(before_newest), faded(data, fades).take(before_newest))
        rows = sample.kept & since(data, last_move(fades))
        predicted = model.predict_outcomes(sample.features_of(rows))
        # On the rows that it learnt from, even a model's mistakes look right, and any new wave would seem a fall.
        unseen = rows & ~before_newest
        change = find_collapse(data.trial.take(unseen), period[unseen], predicted[unseen[rows]], sign) or find_change(
            sample.features_of(recent), data.trial.take(recent), period[recent], predicted[recent[rows]]
        )
        if not change:
            break
        fades[data.rows["wave"][period == change.period].iloc[0]] = change.fade
    return fades


def last_move(fades: dict[str, float]) -> str | None:
    """The wave in which the effect last moved."""
    return next(reversed(fades), None)


def since(data: Dataset, wave: str | None) -> np.ndarray:
    """The rows of `wave` and later ones, or all for None."""
    period = data.rows["period"]
    return (period >= (period[data.rows["wave"] == wave] if wave else period).min()).to_numpy()


def rows_that_found(data: Dataset, move: str | None, precedents: Precedents) -> np.ndarray:
    """Those that played a part in finding the `move`. Waves that came after it was found played none."""
    if not move:
        return np.zeros(len(data.rows), bool)
    waves = precedents.waves_that_showed(move)
    return ~data.held_out if waves is None else ~data.held_out & data.rows["wave"].isin(waves).to_numpy()


def faded(data: Dataset, fades: dict[str, float]) -> Trial:
    weights = [np.where(since(data, wave), 1, fade) for wave, fade in fades.items()]
    return replace(data.trial, fade=np.prod(weights, axis=0)) if weights else data.trial
