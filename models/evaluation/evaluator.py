"""Off-policy evaluation: what a list would have gained, measured on an experiment's rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from liftline.models.core.estimate import Interval
from liftline.models.core.parts import Parts
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.metrics.effects import effect_scores, message_weights
from liftline.models.metrics.intervals import interval, standard_error
from liftline.models.metrics.ranking import Ranking
from liftline.models.targeting.apportioning import Units
from liftline.models.targeting.options import BUDGET, NO_CONTACT, TARGETS, Options, pick
from liftline.models.targeting.policy import Policy

POWER = 0.8


class NothingToCompare(ValueError):
    """No wave keeps both arms once its rows are held out."""


@dataclass(frozen=True)
class Evidence:
    """What one way of choosing people gained over control, per person in the population."""

    gain: Interval
    error: float
    """The standard error that the gate tests with."""
    influence: np.ndarray

    def is_proven(self, error_rate: float) -> bool:
        return bool(self.gain.estimate > -ndtri(error_rate) * self.error)

    @property
    def chance_by_luck(self) -> float:
        """The one-sided p-value."""
        return float(ndtr(-self.gain.estimate / self.error)) if self.error else 1.0


class PolicyEvaluator:
    """Tries lists on rows that stand in for the audience. The limits are scaled to the number of rows."""

    def __init__(
        self,
        trial: Trial,
        predicted: np.ndarray | None,
        policy: Policy,
        audience: int | None,
        orders: np.ndarray | None = None,
    ) -> None:
        """`orders` are the expected ones. Lists are chosen by them, and charged for those of the trial."""
        self.trial, self.policy, self.scores = trial, policy, effect_scores(trial, predicted)
        if np.isnan(self.scores.values).all():
            raise NothingToCompare
        self.share = len(trial) / (audience or len(trial))
        self.limits = policy.plannable * self.share
        # A household gets one arm in each wave.
        self.unit = pd.factorize(trial.unit * (trial.wave.max() + 1) + trial.wave)[0]
        self._ties = np.random.default_rng(0).random(self.unit.max() + 1)
        self._expected_orders, self._order_scores = orders, _order_scores(trial, orders)
        self._net = policy.net(self.scores.outcomes, self.unit, self._order_scores)
        self._noise = policy.with_control(self.scores.noise)
        scaled = self.scores.inverse_probability * self._spread_of_earnings(predicted)
        self._null_variance = policy.with_control(scaled[:, 1:] + scaled[:, [CONTROL]])

    def _spread_of_earnings(self, predicted: np.ndarray | None) -> np.ndarray:
        """Rows by arms: the `spread` of what each row's outcome and orders would earn at that arm's costs."""
        trial, policy, expected_orders = self.trial, self.policy, self._expected_orders
        worth = (policy.value - np.append(0, policy.redemption_cost))[-len(trial.arms) :]
        if trial.orders is None:
            return self.scores.spread[:, None] * worth**2
        charged = np.pad(policy.order_costs.charged(policy.value), ((1, 0), (0, 0)))[-len(trial.arms) :]
        spreads = []
        for per_outcome, rates in zip(worth, charged, strict=True):
            earnings = replace(trial, outcome=per_outcome * trial.outcome - trial.orders @ rates)
            expected = None if predicted is None else per_outcome * predicted
            if expected is not None and expected_orders is not None:
                expected -= expected_orders @ rates
            spreads.append(effect_scores(earnings, expected).spread)
        return np.column_stack(spreads)

    def options(self, predicted: np.ndarray) -> Options:
        return self.policy.options(predicted, self.unit, self._expected_orders)

    def units(self, predicted: np.ndarray) -> Parts[Units]:
        return Parts([Units(self.options(predicted), self._ties)])

    def net(self, predicted: np.ndarray) -> np.ndarray:
        """Each row's expected gain from each message."""
        return self.policy.net(predicted, self.unit, self._expected_orders)

    def by_model(self, predicted: np.ndarray, for_everyone: int | None = None, stretch: float = 1) -> np.ndarray:
        """Each row's message, as the policy would choose it within `stretch` times the limits."""
        return self.policy.choose(self.options(predicted), stretch * self.limits, self._ties, for_everyone)[self.unit]

    def share_reached(self, predicted: np.ndarray, for_everyone: int | None) -> float:
        return self.policy.share_reached(self.options(predicted), self.limits, for_everyone)

    def all_get(self, message: int) -> np.ndarray:
        return np.full(len(self.trial), message)

    def usage(self, chosen: np.ndarray) -> np.ndarray:
        """What each row takes from each limit, with each message's average redemptions and orders."""
        cost = self.policy.cost(_averaged(self.scores.outcomes), self.unit, _averaged(self._order_scores))
        return Options(self._net, cost, self.policy.row_share(self.unit)).usage(chosen)

    def affordable_share(self, message: int) -> float:
        usage = self.usage(self.all_get(message)).sum(axis=0)
        return float(np.min(self.limits[usage > 0] / usage[usage > 0], initial=1))

    def evidence(self, chosen: np.ndarray, share: float = 1, in_outcomes: bool = False) -> Evidence:
        """For giving a random `share` of the rows their `chosen` message."""
        values = self.policy.sign * self.policy.with_control(self.scores.values) if in_outcomes else self._net
        noise = pick(self._noise, chosen)
        weight = message_weights(self.trial, chosen, noise)
        gains = share * np.nan_to_num(pick(values, chosen))
        gain = float(np.mean(weight * gains))
        influence = weight * (gains - gain)
        # A small arm that happens to have few outcomes also shows little variance, which would make
        # luck look certain. The variance under no effect does not have that flaw.
        null_error = share * math.sqrt(weight**2 @ (pick(self._null_variance, chosen) * (noise > 0))) / len(gains)
        error = max(standard_error(influence, self.trial.unit), null_error)
        return Evidence(interval(gain, influence, self.trial.unit), error, influence)

    def gain_ranking(self, predicted: np.ndarray, in_outcomes: bool = False) -> Ranking:
        """By what the best message other than control is expected to gain, after its cost."""
        others = slice(1 - len(self.trial.arms), None)
        expected = self.net(predicted)
        if self.policy.in_use[others].any():
            expected = np.where(self.policy.in_use, expected, -np.inf)
        effects = self.policy.sign * self.scores.values if in_outcomes else self._net[:, others]
        return Ranking.by_best_arm(expected[:, others], self.scores, self.trial, effects=effects)

    def advantage(self, one: Evidence, other: Evidence) -> Interval:
        return interval(one.gain.estimate - other.gain.estimate, one.influence - other.influence, self.trial.unit)

    def alternatives(self, chosen: np.ndarray, predicted: np.ndarray, message: int) -> dict[str, Interval]:
        """Simpler lists with `message`. The last two spend what `chosen` does, or list as many if contact is free."""
        to_all = self.usage(self.all_get(message))
        measure = BUDGET if to_all[:, BUDGET].any() else TARGETS
        spend = self.usage(chosen)[:, measure].sum()
        likeliest = np.argsort(-predicted[:, 1 + message], kind="stable")
        by_response = self.all_get(NO_CONTACT)
        by_response[likeliest[to_all[likeliest, measure].cumsum() <= spend * (1 + 1e-9)]] = message
        return {
            "everyone": self.evidence(self.all_get(message)).gain,
            "random": self.evidence(self.all_get(message), min(spend / to_all[:, measure].sum(), 1)).gain,
            "response": self.evidence(by_response).gain,
        }


def _order_scores(trial: Trial, expected: np.ndarray | None) -> np.ndarray:
    """Rows by arms by measures: noisy but unbiased, like the scores of the outcome."""
    scores = np.empty((len(trial), len(trial.arms), 0 if trial.orders is None else trial.orders.shape[1]))
    for measure, values in enumerate(() if trial.orders is None else trial.orders.T):
        predicted = None if expected is None else expected[:, :, measure]
        scores[:, :, measure] = effect_scores(replace(trial, outcome=values), predicted).outcomes
    return scores


def _averaged(scores: np.ndarray) -> np.ndarray:
    """Every row gets the mean of the rows that have a score."""
    mean = np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0).clip(1)
    return np.broadcast_to(mean.clip(0), scores.shape)
