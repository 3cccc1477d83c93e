"""How well scores rank people by their effect: Qini, AUUC, their curves and deciles."""

from dataclasses import dataclass

import numpy as np

from liftline.models.effects import EffectScores, list_weights
from liftline.models.estimate import Interval
from liftline.models.intervals import interval, mean_interval
from liftline.models.trial import Trial

CURVE_POINTS = 20


@dataclass(frozen=True)
class CurvePoint:
    """Extra outcomes per person in the population, from contacting the top `share`."""

    share: float
    gain: Interval
    qini: Interval
    """The gain beyond that of contacting as many people at random."""


@dataclass(frozen=True)
class Decile:
    decile: int
    predicted: float
    uplift: Interval


class Ranking:
    """Rows in order of `score`, judged by their `effect` scores. Tied rows share their places."""

    def __init__(self, score: np.ndarray, effect: np.ndarray, unit: np.ndarray, rows: np.ndarray | None = None) -> None:
        """`rows` marks these among all of a trial's."""
        self.score, self.effect, self.unit, self.rows = score, effect, unit, rows
        _, self._tie, ties = np.unique(-score, return_inverse=True, return_counts=True)
        self._tied = ties[self._tie]
        self._ahead = (np.cumsum(ties) - ties)[self._tie]

    @classmethod
    def by_best_arm(
        cls, uplift: np.ndarray, scores: EffectScores, trial: Trial, sign: int = 1, effects: np.ndarray | None = None
    ) -> "Ranking":
        """Rank rows by the best message that their wave tested, and judge them by that message's effect.

        With a `sign` of -1, fewer outcomes count as the gain. `effects` may put the scores in other units.
        """
        effects = scores.values if effects is None else effects
        best = np.arange(len(trial)), np.where(np.isnan(effects), -np.inf, sign * uplift).argmax(axis=1)
        tested = ~np.isnan(effects[best])
        weight, effect = list_weights(trial, np.nan_to_num(scores.noise[best]))[tested], sign * effects[best][tested]
        # Scaling each row's distance from the mean weighs it, and leaves every share of the ranking a share of rows.
        mean = np.average(effect, weights=weight)
        return cls(
            sign * uplift[best][tested], mean + weight / weight.mean() * (effect - mean), trial.unit[tested], tested
        )

    def qini(self) -> Interval:
        """The mean of q x TOC(q), which is the covariance of rank and effect."""
        return interval(*self.qini_and_influence(), self.unit)

    def auuc(self) -> Interval:
        """The mean height of the cumulative gain curve."""
        qini, influence = self.qini_and_influence()
        mean_share = (len(self.effect) + 1) / (2 * len(self.effect))
        return interval(qini + mean_share * self.effect.mean(), influence + mean_share * self.effect, self.unit)

    def curve(self) -> list[CurvePoint]:
        return [self.at(step / CURVE_POINTS) for step in range(1, CURVE_POINTS + 1)]

    def deciles(self) -> list[Decile]:
        deciles = []
        for decile in range(1, 11):
            member = self._between((decile - 1) / 10, decile / 10)
            predicted = float(np.average(self.score, weights=member))
            deciles.append(Decile(decile, predicted, mean_interval(self.effect, self.unit, member)))
        return deciles

    def qini_and_influence(self) -> tuple[float, np.ndarray]:
        rows = len(self.effect)
        centred_rank = 0.5 - (self._ahead + self._tied / 2) / rows
        excess = self.effect - self.effect.mean()
        # Ranks are estimates too: each row moves the rank of all those who score higher.
        by_tie = np.bincount(self._tie, excess)
        through_ranks = (np.cumsum(by_tie) - by_tie / 2)[self._tie] / rows
        if len(by_tie) == 1:
            return 0.0, np.zeros(rows)
        return float(np.mean(centred_rank * excess)), centred_rank * excess + through_ranks

    def at(self, share: float) -> CurvePoint:
        top = self._between(0, share)
        gain = float(np.mean(top * self.effect))
        # The cut is an estimate too, and moving it trades rows whose effect is that of the margin.
        marginal = np.average(self.effect, weights=self._between(share - 0.05, share + 0.05))
        influence = top * (self.effect - marginal)
        qini = interval(gain - share * self.effect.mean(), influence - share * self.effect, self.unit)
        return CurvePoint(share, interval(gain, influence, self.unit), qini)

    def _between(self, low: float, high: float) -> np.ndarray:
        """How much of each row lies between two shares of the ranking."""
        places = np.array([[low], [high]]) * len(self.effect)
        above_low, above_high = np.clip((places - self._ahead) / self._tied, 0, 1)
        return above_high - above_low
