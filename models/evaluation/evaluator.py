"""Off-policy evaluation: what a list would have gained, measured on an experiment's rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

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
# In the test of a model's list, a pick counts in proportion to its expected gain, up to this many times the mean.
MOST_EMPHASIS = 1.5
# That test could pass on the best picks alone, so the whole list must gain too, at a one-sided 10%.
LEAST_PLAIN_Z = 1.28


class NothingToCompare(ValueError):
    """No wave keeps both arms once its rows are held out."""


@dataclass(frozen=True)
class Evidence:
    """What one way of choosing people gained over control, per person in the population."""

    gain: Interval
    error: float
    """The standard error of the gain, or the one that it would have with no effect if that is larger."""
    influence: np.ndarray
    z: float
    """What the gate tests."""
    influence_on_z: np.ndarray
    gains_as_a_whole: bool = True

    def is_proven(self, bar: float) -> bool:
        return self.z > bar and self.gains_as_a_whole

    @property
    def chance_by_luck(self) -> float:
        """The one-sided p-value."""
        return float(ndtr(-self.z))


class PolicyEvaluator:
    """Tries lists on rows that stand in for the audience. The limits are scaled to the number of rows."""

    def __init__(
        self,
        trial: Trial,
        predicted: np.ndarray | None,
        policy: Policy,
        audience: int | None,
        orders: np.ndarray | None = None,
        learnt_from: np.ndarray | None = None,
    ) -> None:
        """`orders` are the expected ones. Lists are chosen by them, and charged for those of the trial.

        For folds in sequence, `learnt_from` has the share of the units that each row's model saw.
        """
        self.trial, self.policy, self.scores = trial, policy, effect_scores(trial, predicted)
        if np.isnan(self.scores.values).all():
            raise NothingToCompare
        self.share = len(trial) / (audience or len(trial))
        self.limits = policy.plannable * self.share
        # A household gets one arm in each wave.
        self.unit = pd.factorize(trial.unit * (trial.wave.max() + 1) + trial.wave)[0]
        self._ties = np.random.default_rng(0).random(self.unit.max() + 1)
        self.fold = np.ones(len(trial)) if learnt_from is None else learnt_from
        # Later models are better, and more like the one that will make the list.
        self.weight = np.sqrt(self.fold) / np.sqrt(self.fold).mean()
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
        options, chosen, fold = self.options(predicted), np.empty(len(self._ties), int), np.empty(len(self._ties))
        fold[self.unit] = self.fold
        # Each fold has its own share of the limits, or later models would have a say in an earlier fold's list.
        for start in pd.unique(fold):
            units, limits = np.flatnonzero(fold == start), stretch * self.limits * np.mean(self.fold == start)
            chosen[units] = self.policy.choose(options.take(units), limits, self._ties[units], for_everyone)
        return chosen[self.unit]

    def share_contacted(self, chosen: np.ndarray) -> float:
        return float(np.average(chosen != NO_CONTACT, weights=self.weight))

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

    def evidence(self, chosen: np.ndarray, share: np.ndarray | float = 1, in_outcomes: bool = False) -> Evidence:
        """For giving a random `share` of the rows their `chosen` message."""
        values = self.policy.sign * self.policy.with_control(self.scores.values) if in_outcomes else self._net
        return self._measured(values, chosen, message_weights(self.trial, chosen, pick(self._noise, chosen)), share)

    def tested(self, chosen: np.ndarray, predicted: np.ndarray) -> Evidence:
        """The `evidence` for a model's list, with a more powerful test. No weight depends on a row's own outcome.

        Picks at the margin add noise and next to no gain, and so do those who had little chance of contact.
        """
        found, noise = self.evidence(chosen), pick(self._noise, chosen)
        weight = _precision_weights(chosen, noise)
        plain = self._measured(self._net, chosen, weight, 1)
        emphasis = _emphasis(pick(self.net(predicted), chosen).clip(0), chosen != NO_CONTACT, self.fold)
        test = self._measured(self._net, chosen, weight, emphasis)
        gains = plain.z > LEAST_PLAIN_Z and found.gain.estimate > 0
        return replace(found, z=test.z, influence_on_z=test.influence, gains_as_a_whole=gains)

    def _measured(
        self, values: np.ndarray, chosen: np.ndarray, weight: np.ndarray, share: np.ndarray | float
    ) -> Evidence:
        weight, gains = weight * self.weight, share * np.nan_to_num(pick(values, chosen))
        gain = float(np.mean(weight * gains))
        influence = weight * (gains - gain)
        # A small arm that happens to have few outcomes also shows little variance, which would make
        # luck look certain. The variance under no effect does not have that flaw.
        null_variance = pick(self._null_variance, chosen) * (pick(self._noise, chosen) > 0)
        null_error = math.sqrt((share * weight) ** 2 @ null_variance) / len(gains)
        error = max(standard_error(influence, self.trial.unit), null_error)
        z = gain / error if error else -math.inf
        return Evidence(interval(gain, influence, self.trial.unit), error, influence, z, influence)

    def gain_ranking(self, predicted: np.ndarray, in_outcomes: bool = False) -> Ranking:
        """By what the best message other than control is expected to gain, after its cost."""
        others = slice(1 - len(self.trial.arms), None)
        expected = self.net(predicted)
        if self.policy.in_use[others].any():
            expected = np.where(self.policy.in_use, expected, -np.inf)
        effects = self.policy.sign * self.scores.values if in_outcomes else self._net[:, others]
        return self.ranking(expected[:, others], effects=effects)

    def ranking(self, uplift: np.ndarray, sign: int = 1, effects: np.ndarray | None = None) -> Ranking:
        return Ranking.by_best_arm(uplift, self.scores, self.trial, sign, effects, self.fold, self.weight)

    def advantage(self, one: Evidence, other: Evidence) -> Interval:
        return interval(one.gain.estimate - other.gain.estimate, one.influence - other.influence, self.trial.unit)

    def alternatives(self, chosen: np.ndarray, predicted: np.ndarray, message: int) -> dict[str, Interval]:
        """Simpler lists with `message`. The last two spend what `chosen` does, or list as many if contact is free."""
        to_all = self.usage(self.all_get(message))
        measure = BUDGET if to_all[:, BUDGET].any() else TARGETS
        to_all *= self.weight[:, None]
        spend = self.weight @ self.usage(chosen)[:, measure]
        likeliest = np.argsort(-predicted[:, 1 + message], kind="stable")
        by_response = self.all_get(NO_CONTACT)
        by_response[likeliest[to_all[likeliest, measure].cumsum() <= spend * (1 + 1e-9)]] = message
        return {
            "everyone": self.evidence(self.all_get(message)).gain,
            "random": self.evidence(self.all_get(message), min(spend / to_all[:, measure].sum(), 1)).gain,
            "response": self.evidence(by_response).gain,
        }


def _precision_weights(chosen: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """By the design of each row's wave or stratum. A message's rows weigh as much in all as they number."""
    precision = np.divide(1, noise, out=np.zeros(len(noise)), where=noise > 0)
    mean = np.bincount(chosen + 1, precision) / np.bincount(chosen + 1).clip(1)
    return np.where(noise == 0, 1, precision / mean.clip(1e-300)[chosen + 1])


def _emphasis(expected: np.ndarray, is_picked: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Against the mean pick of the row's own fold. In a household, a member who is expected to lose counts for 0."""
    fold = pd.factorize(fold)[0]
    mean = np.bincount(fold, expected) / np.bincount(fold, is_picked).clip(1)
    return np.minimum(expected / mean.clip(1e-300)[fold], MOST_EMPHASIS)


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
