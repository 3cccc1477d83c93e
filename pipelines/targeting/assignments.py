"""Decides and draws what each eligible person gets. The result is the list's entry in the ledger."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from liftline.models.core.ids import labels_at, without_gaps
from liftline.models.core.parts import Parts
from liftline.models.core.sampling import uniform_draw
from liftline.models.core.trial import CONTROL
from liftline.models.metrics.effects import uplift_of
from liftline.models.targeting.apportioning import Units, all_units
from liftline.models.targeting.list_design import Assignment, Design, Tests, design_test
from liftline.models.targeting.options import NO_CONTACT, TARGETS, Options, pick
from liftline.pipelines.core.frames import load_frame
from liftline.pipelines.store import always
from liftline.pipelines.store.scores import expected_orders, order_columns
from liftline.pipelines.targeting.always import choose_messages, with_limits_left
from liftline.pipelines.targeting.policy import ListTerms

REASONS = ("explore", "model", "holdout", "not targeted", "test")


@dataclass(frozen=True)
class Candidates:
    """A partition's eligible people, and their outcome under each arm."""

    people: pd.DataFrame
    predicted: np.ndarray
    orders: np.ndarray
    """People by arms by the measures that costs depend on."""
    unit: np.ndarray
    """Each person's position in `unit_names`."""
    unit_names: pd.Index

    def uniforms(self, terms: ListTerms, purpose: str) -> np.ndarray:
        return uniform_draw(pd.Series(self.unit_names), f"{terms.seed}/{purpose}")

    def of_units(self, selected: np.ndarray) -> Candidates:
        rows = selected[self.unit]
        people = self.people[rows].reset_index(drop=True)
        unit, names = without_gaps(self.unit[rows]), self.unit_names[selected]
        return Candidates(people, self.predicted[rows], self.orders[rows], unit, names)


@dataclass(frozen=True)
class Strata:
    """What every partition needs of the design, which itself stays on the driver."""

    planned: np.ndarray
    band: np.ndarray
    chances: np.ndarray
    """Strata by arms, control first."""
    is_tested: np.ndarray
    """For each message, whether those who get it at random are its test."""

    @property
    def label(self) -> np.ndarray:
        """Households of different sizes are drawn apart, but are compared together if they could get the same arms."""
        return np.unique(np.column_stack([self.planned, self.band, self.chances > 0]), axis=0, return_inverse=True)[1]


def draw_assignments(
    terms: ListTerms, scores: Parts[Path], audience: Parts[pd.DataFrame]
) -> Parts[pd.DataFrame] | None:
    """A row per eligible person, and per person of sources.always, who come first and take from the limits first.

    Those with a `gain` are the list, and stand for all who are `listed_as` them.
    """
    if not audience.sum(lambda rows: int((rows["exclusion"] == always.REASON).sum())):
        return drawn[0] if (drawn := _draw(terms, scores, audience)) else None
    added = scores.zip(audience).map(lambda part: _read_always(terms, *part), keep=True)
    messages, usage = _choose_for_always(terms, added)
    if not (drawn := _draw(with_limits_left(terms, usage), scores, audience)):
        return None
    rows, mean_baseline = drawn
    return rows.zip(added.zip(messages)).map(lambda part: _with_always(terms, mean_baseline, part[0], *part[1]))


def _draw(
    terms: ListTerms, scores: Parts[Path], audience: Parts[pd.DataFrame]
) -> tuple[Parts[pd.DataFrame], float] | None:
    """The eligible people's rows, and their mean outcome under control."""
    if not (eligible := audience.sum(lambda rows: int(rows["eligible"].sum()))):
        return None
    candidates = scores.zip(audience).map(lambda part: read_candidates(terms, *part), keep=True)
    tests = terms.tests(eligible)
    if not (designed := _design(terms, candidates, tests)):
        return None
    covered, design = designed
    if not design.usage[TARGETS]:
        return None
    order = candidates.zip(covered).map(lambda part: part[0].uniforms(terms, "list")[part[1]], keep=True)
    mean_baseline = candidates.sum(lambda part: part.predicted[:, CONTROL].sum()) / eligible
    strata = Strata(design.plan.planned, design.plan.band, design.chances, tests.rows > 0)
    drawn = candidates.zip(covered).zip(design.draw(order))
    rows = drawn.map(lambda part: _rows(terms, strata, mean_baseline, *_participants(terms, strata, *part[0], part[1])))
    return rows, mean_baseline


def _read_always(terms: ListTerms, file: Path, audience: pd.DataFrame) -> Candidates:
    """Those who were named come before their housemates, so that a household is listed as one of them."""
    is_added = audience["exclusion"] == always.REASON
    found = read_candidates(terms, file, audience.assign(eligible=is_added))
    order = np.argsort(audience["through_housemate"][is_added].to_numpy(), kind="stable")
    people = found.people.iloc[order].reset_index(drop=True)
    return Candidates(people, found.predicted[order], found.orders[order], found.unit[order], found.unit_names)


def _choose_for_always(terms: ListTerms, added: Parts[Candidates]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each partition's messages by unit, and what they all take from the limits. They are few enough to collect."""
    parts = added.collect(
        lambda part: (terms.policy.options(part.predicted, part.unit, part.orders), part.uniforms(terms, "ties"))
    )
    options = Options(*map(np.concatenate, zip(*((each.net, each.cost, each.rows) for each, _ in parts), strict=True)))
    messages = choose_messages(terms, options, np.concatenate([ties for _, ties in parts]))
    return np.split(messages, np.cumsum([len(ties) for _, ties in parts])[:-1]), options.total_usage(messages)


def _with_always(
    terms: ListTerms, mean_baseline: float, drawn: pd.DataFrame, added: Candidates, by_unit: np.ndarray
) -> pd.DataFrame:
    if not len(by_unit):
        return drawn
    count, message = len(terms.policy.in_use), by_unit[added.unit]
    certain = Strata(np.arange(count), np.zeros(count, int), np.eye(count, 1 + count, 1), np.zeros(count, bool))
    rows = _rows(terms, certain, mean_baseline, added, Assignment(message, message, np.zeros(len(message), bool)))
    first = rows["gain"].where(rows["gain"].isna(), np.inf)
    rows = rows.assign(reason=always.REASON, stratum=always.STRATUM, gain=first)
    return pd.concat([drawn, rows.astype(drawn.dtypes)], ignore_index=True)


def read_candidates(terms: ListTerms, file: Path, audience: pd.DataFrame) -> Candidates:
    scores = load_frame(file, ["uplift", "baseline", *order_columns(terms.order_measures)])
    uplift, baseline = (scores[name].to_numpy().reshape(len(audience), -1) for name in ("uplift", "baseline"))
    predicted = np.column_stack([baseline[:, 0], baseline + uplift])[audience["eligible"]]
    orders = expected_orders(scores, terms.order_measures, len(audience))[audience["eligible"]]
    # A message that has no scores yet is taken to change nothing. Only its test draws people for it.
    arms = np.r_[np.arange(terms.scored_arms), np.full(len(terms.arms) - terms.scored_arms, CONTROL)]
    predicted, orders = predicted[:, arms], orders[:, arms]
    people = audience.loc[audience["eligible"], ["person_id", "unit"]]
    if terms.clustered:
        return Candidates(people, predicted, orders, *pd.factorize(people["unit"]))
    return Candidates(people, predicted, orders, np.arange(len(people)), pd.Index(people["unit"]))


def _design(terms: ListTerms, candidates: Parts[Candidates], tests: Tests) -> tuple[Parts[np.ndarray], Design] | None:
    """Which units it covers, and the design."""
    policy, settings = terms.policy, terms.settings
    units = candidates.map(
        lambda part: Units(policy.options(part.predicted, part.unit, part.orders), part.uniforms(terms, "ties")),
        keep=True,
    )
    if terms.rule == "test":
        return all_units(units), design_test(units, policy.plannable, terms.test_rows, tests, policy.gain_error)

    def uniforms(purpose: str) -> Parts[np.ndarray]:
        return candidates.map(lambda part: part.uniforms(terms, purpose), keep=True)

    return policy.design(units, terms.arm_for_everyone, settings.holdout, settings.explore, uniforms, tests)


def _participants(
    terms: ListTerms, strata: Strata, candidates: Candidates, covered: np.ndarray, drawn: Assignment
) -> tuple[Candidates, Assignment]:
    """Those who get an arm, and the assignment of each person. `drawn` has that of each `covered` unit."""
    takes_part = covered.copy()
    takes_part[covered] = terms.policy.takes_part(strata.planned[drawn.stratum])
    position = (covered.cumsum() - 1)[candidates.unit[takes_part[candidates.unit]]]
    by_person = Assignment(drawn.stratum[position], drawn.message[position], drawn.explored[position])
    return candidates.of_units(takes_part), by_person


def _rows(
    terms: ListTerms, strata: Strata, mean_baseline: float, candidates: Candidates, drawn: Assignment
) -> pd.DataFrame:
    policy, predicted, planned = terms.policy, candidates.predicted, strata.planned[drawn.stratum]
    arm, contacted = drawn.message + policy.first_message, drawn.message != NO_CONTACT
    # A held-out person's uplift is that of the message that they would have got.
    intended = np.where(contacted, drawn.message, planned)
    explored = policy.is_explored(drawn.explored, drawn.message, planned)
    listed_as, net = _list_rows(terms, candidates)
    reasons = [explored & strata.is_tested[drawn.message], explored, contacted, planned != NO_CONTACT]
    chances = strata.chances[drawn.stratum, -len(terms.arms) :]
    return candidates.people.assign(
        listed_as=listed_as,
        arm=labels_at(terms.arms, arm),
        reason=labels_at(REASONS, np.select(reasons, [4, 0, 1, 2], 3)),
        gain=np.where(contacted & (listed_as == candidates.people["person_id"]), policy.gain(net, intended), np.nan),
        uplift=pick(policy.with_control(uplift_of(predicted)), intended),
        cost=pick(policy.cost(predicted.clip(0), candidates.unit, candidates.orders), drawn.message),
        segment=policy.segments(
            predicted[:, : terms.scored_arms], terms.arms, mean_baseline, terms.binary_outcome, terms.segments
        ),
        stratum=strata.label[drawn.stratum],
        probability=chances[np.arange(len(arm)), arm],
        **{f"probability_{label}": chance for label, chance in zip(terms.arms, chances.T, strict=True)},
    )


def _list_rows(terms: ListTerms, candidates: Candidates) -> tuple[pd.Series, np.ndarray]:
    """For each person, the id on their row of the list, and that row's net gain from each message."""
    policy, people, unit = terms.policy, candidates.people, candidates.unit
    if policy.one_per_household:
        first_member = people.groupby(unit)["person_id"].transform("first")
        return first_member, policy.options(candidates.predicted, unit, candidates.orders).net[unit]
    return people["person_id"], policy.net(candidates.predicted, unit, candidates.orders)
