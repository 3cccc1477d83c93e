"""The experiment that would settle a held campaign, or why none would."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtri

from liftline.models.core.estimate import Interval
from liftline.models.core.trial import CONTROL
from liftline.models.evaluation.evaluator import POWER, Evidence, PolicyEvaluator
from liftline.models.evaluation.gate import ModelTest, Verdict
from liftline.models.evaluation.sizing import (
    FEWEST_UNITS,
    SHARE_SUITED,
    average_error,
    effect_to_seek,
    people_per_unit,
    people_to_show,
)
from liftline.models.targeting.aiming import Aim, Ranked
from liftline.models.targeting.allocation import surplus_at
from liftline.models.targeting.list_design import MOST_TESTED
from liftline.models.targeting.options import BUDGET, CAPS, NO_CONTACT, TARGETS, pick

# A learner finds a group among many candidates once its effect is about this many standard errors.
Z_TO_FIND = 4
# A prior's deviation, in material effects. Without it, scant evidence would promise a huge gain.
LIKELY_EFFECT = 3
SIZES_TRIED = 24

Obstacle = Literal["cannot_pay", "out_of_reach"]


@dataclass(frozen=True)
class Experiment:
    needed: int
    """Rows in all, which may take several lists."""
    most_rows: int
    """That the limits allow in one."""
    gain_sought: float
    """Per person contacted. If it is true, so many rows show it four times in five."""
    is_a_search: bool
    """Whether it is sized to find a group that pays, since the model's favourites show too little to prove."""


@dataclass(frozen=True)
class Candidate:
    """A list that a further experiment might prove."""

    is_listed: np.ndarray
    """For each row that measured it."""
    z: float
    z_if_it_pays: float
    """What as much evidence again should show."""
    is_shown_to_lose: bool
    gain_if_it_pays: float
    """Per person contacted."""
    information: float
    """The sum of p(1 - p) over its rows, where p is their chance of contact."""

    def growth_to_prove(self, verdict: Verdict) -> float:
        """How many times its information must be added, given that the evidence at hand stays as it is."""

        def shortfall(log_growth: float) -> float:
            growth = math.exp(log_growth)
            bar = verdict.next_bar(growth) * math.sqrt(1 + growth)
            return float(bar + ndtri(POWER) * math.sqrt(growth) - self.z - self.z_if_it_pays * growth)

        # Less than as much again would spend a look at the evidence on too little.
        if shortfall(0) <= 0:
            return 1
        return math.inf if shortfall(20) > 0 else math.exp(brentq(shortfall, 0, 20))


class Planner:
    """The held-out rows stand in for the `eligible` people."""

    def __init__(self, test: ModelTest, verdict: Verdict, eligible: int) -> None:
        self._test, self._verdict, self._trial, self._eligible = test, verdict, test.experiment.trial, eligible
        self._evaluator = evaluator = test.held_out
        self._policy, self._messages = evaluator.policy, max(int(evaluator.policy.in_use.sum()), 1)
        self._people_per_row = people_per_unit(self._trial) if self._policy.one_per_household else 1
        self.fewest_rows = FEWEST_UNITS * self._messages
        self._options = evaluator.options(test.predicted)
        self._ranked = Ranked.sample(evaluator.units(test.predicted), evaluator.limits, evaluator.share)

    def settle(self, most_lists: int, is_relevant: bool = True) -> Experiment | Obstacle:
        """The smallest experiment that does. Evidence of other people than the audience is not relevant."""
        candidates = list(self._candidates()) if is_relevant else []
        most, to_search = self._most_rows(), self._rows_to_search(is_relevant)
        if not to_search and candidates and all(candidate.is_shown_to_lose for candidate in candidates):
            return "cannot_pay"
        if not most:
            return "out_of_reach"
        needed, sought = min(self._rows_to_prove(candidates, most), default=(math.inf, 0))
        if needed <= most_lists * most:
            return Experiment(math.ceil(needed), most, sought, is_a_search=False)
        if 0 < to_search <= most_lists * most:
            sought = abs(self._policy.value) * (self._effect_to_find - self._break_even)
            return Experiment(to_search, most, sought, is_a_search=True)
        return "out_of_reach"

    def gain_per_row(self, rows: int, is_relevant: bool = True) -> Interval:
        """Of a test with that many. It is a posterior, so that scant evidence gives no impossible loss."""
        evaluator, aim = self._evaluator, self._aim(rows)
        tilt = aim.tilt[aim.band(self._options)][evaluator.unit]
        messages = self._policy.explore(np.full(len(tilt), NO_CONTACT), np.random.default_rng(0))[evaluator.unit]
        found = evaluator.evidence(messages, self._people_per_row * tilt / np.average(tilt, weights=evaluator.weight))
        worth = abs(self._policy.value) * self._people_per_row
        without_effect, prior = -worth * self._break_even, worth * max(self._likely_effect, self._break_even)
        trust = prior**2 / (prior**2 + found.error**2) if is_relevant and found.error else 0
        estimate = without_effect + trust * (found.gain.estimate - without_effect)
        margin = float(ndtri(0.975)) * prior * math.sqrt(1 - trust)
        return Interval(estimate, estimate - margin, estimate + margin)

    def _candidates(self) -> Iterator[Candidate]:
        """The model's list, its favourites even if it expects them to lose, and everyone."""
        held_out, experiment, favourites = self._evaluator, self._test.experiment, self._favourites()
        yield from self._candidate(held_out, held_out.by_model(self._test.predicted), self._verdict.targeted)
        yield from self._candidate(held_out, favourites, held_out.evidence(favourites))
        to_all = experiment.all_get(self._verdict.best_message)
        yield from self._candidate(experiment, to_all, experiment.evidence(to_all))

    def _candidate(self, evaluator: PolicyEvaluator, chosen: np.ndarray, found: Evidence) -> Iterator[Candidate]:
        """Nothing if the list is empty, or was never tested."""
        if not ((share := evaluator.share_contacted(chosen)) and found.error and math.isfinite(found.z)):
            return
        is_listed, error, plain_z = chosen != NO_CONTACT, found.error / share, found.gain.estimate / found.error
        prior = abs(self._policy.value) * self._likely_effect / error
        yield Candidate(
            is_listed,
            found.z,
            # The gate's test stresses the model's best picks. Where that raised z, it may have been luck.
            z_if_it_pays=_mean_if_positive(min(found.z, plain_z), prior),
            is_shown_to_lose=found.gain.high < 0,
            gain_if_it_pays=error * _mean_if_positive(plain_z, prior),
            information=float(np.nansum(1 / pick(evaluator.scores.noise, chosen)[is_listed])),
        )

    def _favourites(self) -> np.ndarray:
        surplus = np.where(self._policy.in_use, surplus_at(self._options, self._ranked.prices), -np.inf)
        best = surplus.argmax(axis=1)
        order = np.lexsort((np.random.default_rng(0).random(len(best)), -surplus.max(axis=1) / self._options.rows))
        best[order[math.ceil(SHARE_SUITED * len(best)) :]] = NO_CONTACT
        return np.asarray(best[self._evaluator.unit])

    def _most_rows(self) -> int:
        """That one list can test. As in any exploration, a message gets at most half of its cap."""
        limits, in_use = self._policy.plannable, self._policy.in_use
        cost = self._options.cost[:, in_use].sum() / self._options.rows.sum() / self._messages
        affordable = limits[BUDGET] / cost if cost else math.inf
        rows = MOST_TESTED * self._eligible / self._people_per_row
        return int(min(rows, affordable + 1e-6, limits[TARGETS], limits[CAPS].sum() / 2))

    def _aim(self, rows: float) -> Aim:
        return self._ranked.for_test(self._policy.gain_error, self._rate(rows))

    def _rate(self, rows: float) -> float:
        return rows * self._people_per_row / self._eligible

    def _rows_to_prove(self, candidates: list[Candidate], most: int) -> Iterator[tuple[float, float]]:
        """For each, the rows and the gain that they would prove. More than the `most` are lists of that size."""
        sizes = np.unique(np.geomspace(min(self.fewest_rows, most), most, SIZES_TRIED).round())
        sample = np.arange(len(self._evaluator.unit))[:: len(self._evaluator.unit) // 20_000 + 1]
        options = self._options.take(self._evaluator.unit[sample])
        contacted = np.array([self._rate(size) * (aim := self._aim(size)).tilt[aim.band(options)] for size in sizes])
        noise = self._messages / contacted + 1 / (1 - contacted)
        # Only some of the new rows will judge a model, as only some of these did.
        judged = self._eligible * len(self._evaluator.trial) / len(self._trial)
        for candidate in candidates:
            if candidate.is_listed.all():
                # Everyone's test gives each person the same weight, so the least tested count most against it.
                added = self._eligible / noise.mean(axis=1)
            else:
                added = judged * np.mean(candidate.is_listed[sample] / noise, axis=1)
            wanted = candidate.information * candidate.growth_to_prove(self._verdict)
            if added[-1]:
                rows = sizes[np.argmax(added >= wanted)] if added[-1] >= wanted else most * wanted / added[-1]
                yield float(rows), candidate.gain_if_it_pays

    @property
    def _break_even(self) -> float:
        """The effect per person that makes up for what the cheapest message loses if it has none."""
        unmoved = np.broadcast_to(self._test.predicted[:, [CONTROL]], self._test.predicted.shape)
        losses = -self._evaluator.net(unmoved).mean(axis=0)[self._policy.in_use]
        return max(float(min(losses, default=0)), 0) / abs(self._policy.value)

    @property
    def _likely_effect(self) -> float:
        return LIKELY_EFFECT * effect_to_seek(self._trial, 0)

    @property
    def _effect_to_find(self) -> float:
        """In a group that would be worth a list: it pays by a margin that is material."""
        return self._break_even + effect_to_seek(self._trial, 0)

    def _rows_to_search(self, is_relevant: bool) -> int:
        """Until there are that many more, such a group may exist and not have shown."""
        error_to_find = self._effect_to_find * math.sqrt(SHARE_SUITED) / Z_TO_FIND
        error = average_error(self._trial, self._policy.in_use) if is_relevant else math.inf
        if error <= error_to_find:
            return 0
        people = people_to_show(self._trial, (ndtri(0.975) + ndtri(POWER)) * error_to_find)
        return math.ceil(self._messages * people * (1 - (error_to_find / error) ** 2) / self._people_per_row)


def _mean_if_positive(z: float, prior: float) -> float:
    """Of the normal posterior above 0. The estimate, the `prior`'s deviation and the result are in standard errors."""
    deviation = prior / math.hypot(prior, 1)
    z *= deviation
    return float(deviation * (z + np.exp(-(z**2) / 2 - log_ndtr(z)) / math.sqrt(2 * math.pi)))
