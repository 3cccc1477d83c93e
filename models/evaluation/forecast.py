"""What one contact of a list can be expected to bring, as measured on an experiment's rows."""

from dataclasses import dataclass

import numpy as np

from liftline.models.core.estimate import Interval
from liftline.models.evaluation.evaluator import PolicyEvaluator
from liftline.models.evaluation.gate import ModelTest, Verdict
from liftline.models.evaluation.selection import Selection
from liftline.models.metrics.intervals import correlation
from liftline.models.targeting.options import NO_CONTACT

STEPS = 100


@dataclass(frozen=True)
class PerContact:
    outcomes: Interval
    """Good ones added, or bad ones avoided."""
    gain: Interval


@dataclass(frozen=True)
class ByShare:
    """Per person in the population, from contacting nobody to contacting all, best first, in even steps."""

    rehearsed: float
    """The share of the held-out rows that the evaluated list contacted. Stored lists have it under this name."""
    outcomes: list[float]
    gain: list[float]

    def per_contact(self, measure: str, evaluated: Interval, share: float) -> Interval:
        """For a list of another length. The people that it adds or drops are worth less than its average."""
        if not (share and self.rehearsed):
            return evaluated
        curve = getattr(self, measure)
        at_evaluated, at_share = np.interp([self.rehearsed, share], np.linspace(0, 1, len(curve)), curve)
        # The curve and the evaluated list differ a little. A short list bears only its share of that.
        offset = (evaluated.estimate * self.rehearsed - at_evaluated) * min(share / self.rehearsed, 1)
        estimate = float(at_share + offset) / share
        below, above = (
            (limit - evaluated.estimate) * (self.rehearsed / share) ** 0.5 for limit in (evaluated.low, evaluated.high)
        )
        return Interval(estimate, estimate + below, estimate + above)


@dataclass(frozen=True)
class Forecast:
    per_contact: dict[str, PerContact]
    """By the `reason` that a row of the list will have."""
    by_share: ByShare | None
    """None where a contact is forecast at the same gain whatever the list's length."""


@dataclass(frozen=True)
class Choices:
    """What a list would send to the rows on which it is forecast."""

    evaluator: PolicyEvaluator
    by_reason: dict[str, np.ndarray]
    """Each row's message, were it picked by the model, and were it explored."""
    ranked_by: np.ndarray | None
    """The rows' predicted outcomes, if a shorter list keeps those who gain most."""

    def forecast(self, selection: Selection | None = None) -> Forecast:
        """`selection` is the test that the list passed on these rows."""
        per_contact = {
            reason: _per_contact(self.evaluator, chosen, selection) for reason, chosen in self.by_reason.items()
        }
        if self.ranked_by is None:
            return Forecast(per_contact, None)
        return Forecast(per_contact, _gains_by_share(self.evaluator, self.by_reason["model"], self.ranked_by))


def forecast(test: ModelTest, verdict: Verdict, holdout: float, explore: float) -> Forecast:
    return choices_of(test, verdict.for_everyone, holdout, explore).forecast(verdict.selection)


def choices_of(test: ModelTest, for_everyone: int | None, holdout: float, explore: float) -> Choices:
    policy, ranked_by = test.held_out.policy, None
    if (message := policy.sole_message(for_everyone)) is not None:
        evaluator, chosen = test.experiment, test.experiment.all_get(message)
    else:
        evaluator = test.held_out
        chosen = evaluator.by_model(test.predicted, for_everyone, policy.list_stretch(holdout, explore))
        if policy.cuts_by_rank:
            ranked_by = test.predicted
    random = np.random.default_rng(0)
    explored = policy.explore(chosen, random)
    if for_everyone is None:
        explored[~_as_aimed(test, chosen, holdout, explore, random)] = NO_CONTACT
    return Choices(evaluator, {"model": chosen, "explore": explored}, ranked_by)


def _as_aimed(
    test: ModelTest, chosen: np.ndarray, holdout: float, explore: float, random: np.random.Generator
) -> np.ndarray:
    """Marks held-out rows in the proportions in which the model's list would explore them."""
    evaluator, units = test.held_out, test.held_out.units(test.predicted)
    limits = evaluator.policy.list_stretch(holdout, explore) * evaluator.limits
    aim, is_listed = (
        evaluator.policy.aim(units, limits, explore, evaluator.share),
        np.zeros(len(units.whole.ties), bool),
    )
    is_listed[evaluator.unit] = chosen != NO_CONTACT
    return aim.thinned(units.whole.options, random, is_listed)[evaluator.unit]


def _gains_by_share(evaluator: PolicyEvaluator, chosen: np.ndarray, predicted: np.ndarray) -> ByShare:
    curves = (evaluator.gain_ranking(predicted, in_outcomes).heights(STEPS) for in_outcomes in (True, False))
    return ByShare(evaluator.share_contacted(chosen), *curves)


def _per_contact(evaluator: PolicyEvaluator, chosen: np.ndarray, selection: Selection | None) -> PerContact:
    def measured(in_outcomes: bool) -> Interval:
        found, unit = evaluator.evidence(chosen, 1 / contacted, in_outcomes), evaluator.trial.unit
        if not selection:
            return found.gain
        return selection.adjusted(found.gain, correlation(found.influence, unit, selection.influence, unit))

    contacted = evaluator.share_contacted(chosen) or 1
    return PerContact(measured(in_outcomes=True), measured(in_outcomes=False))
