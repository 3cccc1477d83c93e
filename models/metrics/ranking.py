"""How well scores rank people by their effect: Qini, AUUC, their curves and deciles."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import Trial
from liftline.models.metrics.effects import EffectScores, message_weights
from liftline.models.metrics.intervals import count_units, interval, mean_interval

CURVE_POINTS = 20


@dataclass(frozen=True)
class CurvePoint:
    """Incremental outcomes per person in the population, from contacting the top `share`."""

    share: float
    gain: Interval
    qini: Interval
    """The gain beyond that of contacting as many people at random."""


@dataclass(frozen=True)
class Decile:
    decile: int
    predicted: float
    uplift: Interval


def rank_within(score: np.ndarray, fold: np.ndarray | None) -> np.ndarray:
    """What orders rows that several models scored. Later models saw earlier folds, so scores do not compare."""
    if fold is None or not np.ptp(fold):
        return score
    by_fold = pd.Series(score).groupby(fold)
    return ((by_fold.rank() - 0.5) / by_fold.transform("size")).to_numpy()


class Ranking:
    """Rows in order of `score`, judged by their `effect` scores. Tied rows share their places.

    A row's `weight` is how many rows it stands for, in every share and every mean.
    """

    def __init__(
        self,
        score: np.ndarray,
        effect: np.ndarray,
        unit: np.ndarray,
        rows: np.ndarray | None = None,
        weight: np.ndarray | None = None,
        fold: np.ndarray | None = None,
    ) -> None:
        """`rows` marks these among all of a trial's."""
        self.score, self.effect, self.unit, self.rows = score, effect, unit, rows
        self.weight = np.ones(len(score)) if weight is None else weight / weight.mean()
        rank = rank_within(score, fold)
        self._order = np.argsort(-rank)
        self._effect, self._weight, ranked = effect[self._order], self.weight[self._order], rank[self._order]
        self._unit, self._units = unit[self._order], count_units(unit)
        self._mean = float(np.mean(self._weight * self._effect))
        # Where each run of tied rows starts, and where the last one ends: as a row, and as a share of the weight.
        self._edges = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1], True])
        running = np.append(0, self._weight.cumsum())
        self._shares = running[self._edges] / running[-1]

    @classmethod
    def by_best_arm(
        cls,
        uplift: np.ndarray,
        scores: EffectScores,
        trial: Trial,
        sign: int = 1,
        effects: np.ndarray | None = None,
        fold: np.ndarray | None = None,
        fold_weight: np.ndarray | float = 1,
    ) -> Ranking:
        """Rank rows by their best message, and judge them by that message's effect in the waves that tested it.

        With a `sign` of -1, fewer outcomes count as the gain. `effects` may put the scores in other units.
        """
        effects = scores.values if effects is None else effects
        message = np.where(np.isnan(effects).all(axis=0), -np.inf, sign * uplift).argmax(axis=1)
        best = np.arange(len(trial)), message
        weight = message_weights(trial, message, scores.noise[best])
        if not weight.any():
            # There are only lists that tested a part of their audience. The ranking is then of that part.
            weight = message_weights(trial, message, np.nan_to_num(scores.noise[best])) * ~np.isnan(effects[best])
        rows = weight > 0
        ranked = sign * uplift[best][rows], sign * effects[best][rows], trial.unit[rows]
        return cls(*ranked, rows, (weight * fold_weight)[rows], None if fold is None else fold[rows])

    def qini(self) -> Interval:
        """The mean of q x TOC(q), which is the covariance of rank and effect."""
        return self._interval(*self._ranked_qini())

    def auuc(self) -> Interval:
        """The mean height of the cumulative gain curve."""
        qini, influence = self._ranked_qini()
        mean_share = (len(self.effect) + 1) / (2 * len(self.effect))
        return self._interval(qini + mean_share * self._mean, influence + mean_share * self._effect)

    def curve(self) -> list[CurvePoint]:
        return [self.at(step / CURVE_POINTS) for step in range(1, CURVE_POINTS + 1)]

    def heights(self, steps: int) -> list[float]:
        """The curve's gains alone, from a share of 0."""
        gains = np.append(0, (self._weight * self._effect).cumsum()) / len(self.effect)
        return list(np.interp(np.linspace(0, 1, steps + 1), self._shares, gains[self._edges]).tolist())

    def deciles(self) -> list[Decile]:
        deciles = []
        for decile in range(1, 11):
            rows, member = self._between((decile - 1) / 10, decile / 10)
            weight = member * self._weight[rows]
            predicted = float(np.average(self.score[self._order[rows]], weights=weight))
            deciles.append(Decile(decile, predicted, mean_interval(self._effect[rows], self._unit[rows], weight)))
        return deciles

    def at(self, share: float) -> CurvePoint:
        (top, within), (near, nearness) = self._between(0, share), self._between(share - 0.05, share + 0.05)
        gain = float(np.sum(within * self._weight[top] * self._effect[top])) / len(self.effect)
        # The cut is an estimate too, and moving it trades rows whose effect is that of the margin.
        at_the_margin = np.average(self._effect[near], weights=nearness * self._weight[near])
        influence = np.zeros(len(self.effect))
        influence[top] = within * (self._effect[top] - at_the_margin)
        qini = self._interval(gain - share * self._mean, influence - share * self._effect)
        return CurvePoint(share, self._interval(gain, influence), qini)

    def qini_and_influence(self) -> tuple[float, np.ndarray]:
        """With the influence in the order of the rows, for combining several rankings of them."""
        qini, influence = self._ranked_qini()
        return qini, self._weighted(influence)[np.argsort(self._order)]

    def _ranked_qini(self) -> tuple[float, np.ndarray]:
        tied = np.diff(self._edges)
        if len(tied) == 1:
            return 0.0, np.zeros(len(self.effect))
        excess = self._effect - self._mean
        by_rank = np.repeat(0.5 - (self._shares[:-1] + self._shares[1:]) / 2, tied) * excess
        # Ranks are estimates too: each row moves the rank of all those who score higher.
        by_tie = np.add.reduceat(self._weight * excess, self._edges[:-1])
        influence = by_rank + np.repeat((np.cumsum(by_tie) - by_tie / 2) / len(self.effect), tied)
        return float(np.mean(self._weight * by_rank)), influence

    def _interval(self, estimate: float, influence: np.ndarray) -> Interval:
        return interval(estimate, self._weighted(influence), self._unit, self._units)

    def _weighted(self, influence: np.ndarray) -> np.ndarray:
        """`influence` is in the ranking's order."""
        return np.asarray(self._weight * (influence - np.mean(self._weight * influence)))

    def _between(self, low: float, high: float) -> tuple[slice, np.ndarray]:
        """The ranked rows that lie between two shares, and how much of each does."""
        low, high = max(low, 0), min(high, 1)
        ties = slice(np.searchsorted(self._shares, low, "right") - 1, np.searchsorted(self._shares, high) + 1)
        edges, shares = self._edges[ties], self._shares[ties]
        return slice(edges[0], edges[-1]), np.repeat(np.diff(shares.clip(low, high)) / np.diff(shares), np.diff(edges))
