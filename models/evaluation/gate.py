"""The gate: which list, if any, the evidence supports."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import CONTROL, Trial
from liftline.models.evaluation.bars import bars_for
from liftline.models.evaluation.evaluator import Evidence, PolicyEvaluator
from liftline.models.evaluation.looks import FIRST_LOOK, Standard
from liftline.models.evaluation.selection import Selection
from liftline.models.metrics.effects import orders_in_proportion, uplift_of
from liftline.models.metrics.intervals import correlation
from liftline.models.metrics.ranking import Ranking
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.policy import Policy
from liftline.models.targeting.versus import MessageAgainstMessage

Rule = Literal["targeted", "everyone", "hold"]


@dataclass(frozen=True)
class Verdict:
    rule: Rule
    targeted: Evidence
    """For giving each person their best arm, where the model expects that to pay and the limits allow."""
    everyone: Evidence
    """For giving `best_arm` to everybody, or to as many as the limits allow."""
    best_message: int
    best_arm: str
    """The name of `best_message`."""
    qini: Interval
    standard: Standard
    alternatives: dict[str, Interval]
    """The gain per person of the rule's list and of simpler ones, all on the held-out rows."""
    correlations: tuple[float, ...] = ()
    """Of the model's test with that of each message in use. Empty where no list needs proof."""

    @property
    def bar(self) -> float:
        """The z that `evidence` had to exceed."""
        bars = bars_for(self.standard, self.correlations)
        return bars.everyone if self.rule == "everyone" else bars.targeted

    def next_bar(self, growth: float) -> float:
        """The z that the model's list must exceed at the next look, with new evidence `growth` times that at hand."""
        return bars_for(self.standard.after(growth), self.correlations).targeted

    @property
    def selection(self) -> Selection | None:
        """The test that the rule's list passed, if it had to."""
        if self.rule == "hold" or not self.correlations:
            return None
        return Selection(self.evidence.z, self.bar, self.evidence.influence_on_z)

    @property
    def ranking_proven(self) -> bool:
        return self.qini.low > 0

    @property
    def evidence(self) -> Evidence:
        """For the rule's list. If the rule is to hold, for the model's."""
        return self.everyone if self.rule == "everyone" else self.targeted

    @property
    def for_everyone(self) -> int | None:
        return self.best_message if self.rule == "everyone" else None


@dataclass(frozen=True)
class ModelTest:
    """A model's predictions, and the rows on which lists are tested."""

    predicted: np.ndarray
    """The outcome of each held-out row under each arm."""
    held_out: PolicyEvaluator
    experiment: PolicyEvaluator
    """For lists that involve no model, whose evidence may come from all rows."""
    ranking: Ranking


class Gate:
    """Tests models on one experiment. Raises NothingToCompare where no wave has both arms among the rows."""

    def __init__(
        self,
        trial: Trial,
        policy: Policy,
        audience: int | None = None,
        adjustment: np.ndarray | None = None,
        held_out_only: bool = False,
    ) -> None:
        """`adjustment` has cross-fitted outcomes: from dated features, or from all in a log that was not randomised."""
        self._trial, self._policy, self._audience = trial, policy, audience
        orders = orders_in_proportion(trial, adjustment)
        self._experiment = None if held_out_only else PolicyEvaluator(trial, adjustment, policy, audience, orders)

    def evaluator(
        self,
        rows: np.ndarray,
        predicted: np.ndarray,
        orders: np.ndarray | None = None,
        learnt_from: np.ndarray | None = None,
    ) -> PolicyEvaluator:
        return PolicyEvaluator(self._trial.take(rows), predicted, self._policy, self._audience, orders, learnt_from)

    def test(
        self,
        rows: np.ndarray,
        predicted: np.ndarray,
        orders: np.ndarray | None = None,
        learnt_from: np.ndarray | None = None,
    ) -> ModelTest:
        """The rest are for those `rows` of the trial, from one model that saw none of them, or folds in sequence."""
        held_out = self.evaluator(rows, predicted, orders, learnt_from)
        ranking = held_out.ranking(uplift_of(predicted), self._policy.sign)
        return ModelTest(predicted, held_out, self._experiment or held_out, ranking)


def judge(test: ModelTest, standard: Standard = FIRST_LOOK) -> Verdict:
    """Weighs the model's list and the best single message, by the standard of proof that the policy calls for."""
    return STANDARDS[type(test.held_out.policy)](test, standard)


def _must_beat_no_contact(test: ModelTest, standard: Standard) -> Verdict:
    """Either list needs proof that it beats sending nothing."""
    held_out, experiment, qini = test.held_out, test.experiment, test.ranking.qini()
    chosen = held_out.by_model(test.predicted)
    targeted, messages = held_out.tested(chosen, test.predicted), range(len(experiment.trial.arms) - 1)
    to_all = [experiment.evidence(experiment.all_get(each), experiment.affordable_share(each)) for each in messages]
    correlations = tuple(
        correlation(targeted.influence_on_z, held_out.trial.unit, to_all[each].influence, experiment.trial.unit)
        for each in np.flatnonzero(experiment.policy.in_use)
    )
    bars = bars_for(standard, correlations)
    best = max(messages, key=lambda each: (to_all[each].is_proven(bars.everyone), to_all[each].gain.estimate))
    everyone_is_proven = to_all[best].is_proven(bars.everyone)
    advantage = held_out.advantage(
        targeted, held_out.evidence(held_out.all_get(best), experiment.affordable_share(best))
    )
    rule: Rule = "hold"
    if targeted.is_proven(bars.targeted) and (_targeting_pays(advantage, qini) or not everyone_is_proven):
        rule = "targeted"
    elif everyone_is_proven:
        rule, chosen = "everyone", held_out.by_model(test.predicted, best)
    alternatives = {"list": held_out.evidence(chosen).gain} | held_out.alternatives(chosen, test.predicted, best)
    best_arm = held_out.trial.arms[1 + best]
    return Verdict(rule, targeted, to_all[best], best, best_arm, qini, standard, alternatives, correlations)


def _must_beat_the_best_message(test: ModelTest, standard: Standard) -> Verdict:
    """Something goes out either way, so the best single message needs no proof. Choosing per person does."""
    held_out, experiment, qini = test.held_out, test.experiment, test.ranking.qini()
    in_use = np.flatnonzero(held_out.policy.in_use).tolist() or [CONTROL]
    to_all = {message: experiment.evidence(experiment.all_get(message)) for message in in_use}
    best = max(to_all, key=lambda message: to_all[message].gain.estimate)
    share = held_out.share_reached(test.predicted, best)
    targeted = held_out.evidence(held_out.by_model(test.predicted), share)
    everyone = held_out.evidence(held_out.by_model(test.predicted, best), share)
    advantage = held_out.advantage(targeted, everyone)
    rule: Rule = "targeted" if advantage.estimate > 0 and _targeting_pays(advantage, qini) else "everyone"
    alternatives = {"list": (targeted if rule == "targeted" else everyone).gain, "everyone": everyone.gain}
    return Verdict(rule, targeted, to_all[best], best, held_out.trial.arms[best], qini, standard, alternatives)


def _targeting_pays(over_everyone: Interval, qini: Interval) -> bool:
    # Matching messages to people can pay even when everybody gains as much from their own best one.
    return over_everyone.low > 0 or (qini.low > 0 and over_everyone.high >= 0)


STANDARDS = {AgainstNoContact: _must_beat_no_contact, MessageAgainstMessage: _must_beat_the_best_message}
