"""`liftline what-if`: the last run's gate, list design and forecast again, under other terms. It writes nothing."""

from dataclasses import asdict, astuple, dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from liftline.models.core.estimate import Interval
from liftline.models.core.parts import Parts
from liftline.models.evaluation.forecast import Choices, choices_of
from liftline.models.evaluation.gate import Gate, ModelTest, judge
from liftline.models.evaluation.looks import Standard
from liftline.models.evaluation.other_terms import Influence, budget_for, influence_of, paired_difference, spend_at_peak
from liftline.models.evaluation.selection import Selection
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.config.policy import Policy
from liftline.pipelines.config.section import from_options
from liftline.pipelines.errors import InputError
from liftline.pipelines.publishing.forecast import expected_total, share_picked, within_pool
from liftline.pipelines.report.outcome import outcome_noun
from liftline.pipelines.store.access import fetch, using_store
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.store.drawn import as_drawn, read_drawn, read_screened
from liftline.pipelines.store.evidence import read_evidence
from liftline.pipelines.store.folder import DRAWN_FROM, EXCLUDED, campaign_folder, read_details
from liftline.pipelines.store.history import is_backfill, list_runs, live_record
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.targeting.assignments import draw_assignments
from liftline.pipelines.targeting.forecast_pool import forecast_pool, spends_on_eligible
from liftline.pipelines.targeting.new_messages import rule_of_list
from liftline.pipelines.targeting.policy import list_terms, policy_of
from liftline.pipelines.training.proposing import propose

TERMS = ("budget", "max_targets", "value")
SCORED = ("published", "awaiting_approval", "held", "draft", "backfill")
UNFORECAST = ["always", "test"]
NOTHING = Interval(0, 0, 0)


@dataclass(frozen=True, kw_only=True)
class Figures:
    targets: int
    spend: float | None
    """None without policy.costs."""
    outcomes: Interval | None
    """Added, or with the goal of fewer, avoided. None for a random test, which has no forecast."""
    profit: Interval | None
    """None also without policy.value."""


@dataclass(frozen=True, kw_only=True)
class Scenario(Figures):
    terms: dict[str, float | None]
    rule: str
    targets_by_arm: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class WhatIf(Scenario):
    """Its own figures are those under the terms that were asked about."""

    campaign: str
    run_id: str
    outcome: str
    """What the outcomes are called."""
    today: Scenario
    difference: Figures
    unproven: Scenario | None
    """The model's list, if the gate would hold it back."""
    break_even_budget: Interval | None
    """Where the measured profit is highest. None without costs, and where control is a message."""
    highest_budget: float | None
    """The model would spend no more than this, whatever the budget."""
    notes: list[str] = field(default_factory=list)


@using_store()
def what_if(
    campaign_file: Path | str, budget: float | None = None, max_targets: int | None = None, value: float | None = None
) -> WhatIf:
    """A term that is not given stays as it was in the last run."""
    campaign = load_campaign(Path(campaign_file))
    out = campaign_folder(Path(campaign_file), campaign)
    folder, last = _last_scored(out)
    stored = _StoredRun(folder, as_drawn(out, last))
    today = _List(stored, stored.record, read_drawn(out, folder, stored.record))
    given = {name: term for name, term in zip(TERMS, (budget, max_targets, value), strict=True) if term is not None}
    asked = models_list = today.under(from_options(Policy, stored.record.policy.model_dump() | given))
    if asked.record.rule in ("hold", "test"):
        models_list = _List.draw(stored, asked.record.changed(rule="targeted"))
    break_even, highest = _break_even(models_list)
    return WhatIf(
        **vars(asked.scenario),
        campaign=campaign.name,
        run_id=last.run_id,
        outcome=outcome_noun(last),
        today=today.scenario,
        difference=_difference(asked, today),
        unproven=None if models_list is asked else models_list.scenario,
        break_even_budget=break_even,
        highest_budget=highest,
        notes=_notes(last, live_record(out), asked),
    )


def _last_scored(out: Path) -> tuple[Path, RunRecord]:
    """A backfill of an earlier week does not count."""
    live = live_record(out)
    for record in list_runs(out):
        if live and record.run_id == live.run_id:
            folder, record = (out / "latest").resolve(), live
        elif record.status in SCORED and not (live and is_backfill(record, live)):
            folder = out / "runs" / record.run_id
        else:
            continue
        if not all((folder / name).exists() for name in (*DRAWN_FROM, EXCLUDED)):
            raise InputError(
                f"Run {record.run_id} no longer has its scores and evidence, as it was pruned or made by an earlier "
                "release. Run the campaign again, with --no-publish to leave the latest list alone."
            )
        return fetch(folder, without=("work/*", "warehouse/*", "data_docs/*", "training.parquet")), record
    raise InputError("No run of this campaign has scored anybody yet. Run it first.")


class _StoredRun:
    def __init__(self, folder: Path, record: RunRecord) -> None:
        self.record, self.scores = record, folder / "scores.parquet"
        with reading_stored(folder, "run the campaign again"):
            self.people, self.evidence = read_screened(folder), read_evidence(folder, record.arms)
        self.evaluation = read_details(folder, "evaluation")
        self.standard, self.eligible = Standard(**self.evaluation["standard"]), self.evaluation["eligible"]
        self.clustered = not self.people["unit"].is_unique

    def test(self, record: RunRecord, held_out_only: bool) -> ModelTest:
        rows, held_out_only = self.evidence, held_out_only or bool(record.effect_moved_in)
        gate = Gate(rows.trial, policy_of(record), self.eligible, rows.adjustment, held_out_only)
        return gate.test(rows.held_out, **rows.predictions)


class _List:
    """A drawn list, and what the experiment says of it."""

    def __init__(
        self,
        stored: _StoredRun,
        record: RunRecord,
        drawn: pd.DataFrame | None,
        test: ModelTest | None = None,
        selection: Selection | None = None,
    ) -> None:
        self.stored, self.record, self._test, self._selection = stored, record, test, selection
        if drawn is None:
            drawn = pd.DataFrame({"reason": [], "arm": [], "cost": [], "is_listed": np.zeros(0, bool)})
        self.people: dict[str, int] = drawn["reason"].value_counts().to_dict()
        self.targets_by_arm: dict[str, int] = drawn["arm"][drawn["is_listed"]].value_counts().to_dict()
        self.spend = float(drawn["cost"].sum())
        self.fixed_spend = float(drawn["cost"][drawn["reason"].isin(UNFORECAST)].sum())

    @classmethod
    def draw(
        cls, stored: _StoredRun, record: RunRecord, test: ModelTest | None = None, selection: Selection | None = None
    ) -> _List:
        """As a run with this record would."""
        record = record.changed(rule=rule_of_list(record))
        if record.rule == "hold":
            return cls(stored, record, None, test)
        terms, scores, people = list_terms(record, stored.clustered), Parts([stored.scores]), Parts([stored.people])
        if not (assignments := draw_assignments(terms, scores, people)):
            return cls(stored, record, None, test)
        record = record.changed(forecast_pool=forecast_pool(terms, scores, people, assignments, record.counts))
        return cls(
            stored, record, assignments.whole.assign(is_listed=lambda rows: rows["gain"].notna()), test, selection
        )

    def under(self, settings: Policy) -> _List:
        """The gate judges anew, since which list pays depends on the terms."""
        if settings == self.record.policy:
            return self
        record = self.record.changed(policy=settings)
        # A programme shares out its budget only after the gate.
        is_shared = record.programme and record.programme.run_id
        judged = record.changed(policy=settings.model_copy(update={"budget": None})) if is_shared else record
        verdict = judge(test := self.stored.test(judged, held_out_only=False), self.stored.standard)
        record = record.changed(rule=verdict.rule, best_arm=verdict.best_arm)
        proposal, _ = propose(record, test, verdict, self.stored.eligible)
        return _List.draw(self.stored, record.changed(proposal=proposal), test, verdict.selection)

    @property
    def _in_pool(self) -> dict[str, int]:
        return within_pool(self.people, self.record.forecast_pool)

    @cached_property
    def test(self) -> ModelTest:
        return self._test or self.stored.test(self.record, held_out_only=self.record.rule == "targeted")

    @cached_property
    def choices(self) -> Choices:
        settings = self.record.policy
        return choices_of(self.test, self.record.arm_for_everyone, settings.holdout, settings.explore)

    @cached_property
    def scenario(self) -> Scenario:
        record, settings = self.record, self.record.policy
        totals = dict.fromkeys(("outcomes", "gain"), None if self.people else NOTHING)
        if self.people and record.rule != "test":
            forecast = (
                self.stored.evaluation
                if record is self.stored.record
                else asdict(self.choices.forecast(self._selection))
            )
            totals = {measure: expected_total(forecast, self._in_pool, measure) for measure in totals}
        return Scenario(
            terms={name: getattr(settings, name) for name in TERMS},
            rule=str(record.rule) if self.people else "hold",
            targets=sum(self.targets_by_arm.values()),
            targets_by_arm=self.targets_by_arm,
            spend=self.spend if settings.costs else None,
            outcomes=totals["outcomes"],
            profit=totals["gain"] if settings.value else None,
        )

    def influence(self, in_outcomes: bool) -> Influence:
        rows = self.stored.evidence.held_out
        if not self.people:
            return Influence.of_no_list(len(rows))
        if self.choices.evaluator is not self.test.held_out:
            rows = np.ones(len(rows), bool)
        return influence_of(self.choices, rows, self.people, share_picked(self._in_pool), in_outcomes)


def _difference(asked: _List, today: _List) -> Figures:
    new, old, unit = asked.scenario, today.scenario, today.stored.evidence.trial.unit

    def paired(one: Interval | None, other: Interval | None, in_outcomes: bool) -> Interval | None:
        if not (one and other):
            return None
        if asked is today:
            return NOTHING
        influences = asked.influence(in_outcomes), today.influence(in_outcomes)
        return paired_difference(one.estimate - other.estimate, *influences, unit)

    return Figures(
        targets=new.targets - old.targets,
        spend=None if new.spend is None else asked.spend - today.spend,
        outcomes=paired(new.outcomes, old.outcomes, in_outcomes=True),
        profit=paired(new.profit, old.profit, in_outcomes=False),
    )


def _break_even(limited: _List) -> tuple[Interval | None, float | None]:
    """The budget with the most profit, and the highest that the model would use. The other limits stay."""
    settings, stored = limited.record.policy, limited.stored
    if not settings.costs or limited.record.control_is_message:
        return None, None
    unlimited = limited
    if settings.budget:
        unlimited = _List.draw(stored, limited.record.changed(policy=settings.model_copy(update={"budget": None})))
    policy, test = policy_of(unlimited.record), unlimited.test
    stretch = policy.list_stretch(settings.holdout, settings.explore)
    per_person = spend_at_peak(test.held_out, test.predicted, unlimited.record.arm_for_everyone, stretch)
    terms = list_terms(unlimited.record, stored.clustered)
    by_model = spends_on_eligible(terms, stored.scores, stored.people, np.array(astuple(per_person)))
    spends = np.minimum(unlimited.fixed_spend + by_model, unlimited.spend).tolist()
    return Interval(*(budget_for(policy, spend) for spend in spends)), budget_for(policy, unlimited.spend)


def _notes(last: RunRecord, live: RunRecord | None, asked: _List) -> list[str]:
    notes = []
    if asked.record.rule != "test" and asked.people.keys() & set(UNFORECAST):
        notes.append("Tests of new messages and sources.always count in the targets and the spend, but in no forecast.")
    if last.status != "published":
        older = f" The live list, {live.wave}, is from an earlier run." if live else ""
        notes.append(f"The status of this run is {last.status}, so no list of it is live.{older}")
    if last.programme:
        notes.append(
            f"These figures are of the people whom the programme '{last.programme.name}' gave this campaign, and its "
            "budget is its share. Under other terms the programme would share both out afresh."
        )
    if last.restored_run or last.counts.get("withdrawn"):
        notes.append("These figures are of the list as it was drawn, with anybody who has been taken off since.")
    return notes
