"""Measures the effects and the ranking, and asks the gate which list the evidence supports."""

from dataclasses import asdict, astuple, dataclass
from typing import Any

import numpy as np

from liftline.models.core.estimate import Interval, SegmentEvidence
from liftline.models.evaluation.evaluator import NothingToCompare
from liftline.models.evaluation.forecast import forecast
from liftline.models.evaluation.gate import Rule, Verdict
from liftline.models.evaluation.normalised import normalised_areas
from liftline.models.metrics.effects import average_effects
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.report.verdict import explain_verdict
from liftline.pipelines.steps.audience import count_eligible
from liftline.pipelines.steps.audience_rule import EvidenceRows, evidence_for_audience
from liftline.pipelines.steps.judging import Judging
from liftline.pipelines.steps.outliers import review_outliers
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.adjustment import read_adjustment
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.dataset import Dataset, read_catalog, read_dataset, read_features, read_names
from liftline.pipelines.store.evidence import GateRows, save_evidence
from liftline.pipelines.store.memory import most_feature_rows
from liftline.pipelines.store.message_test import MessageTest
from liftline.pipelines.store.proposal import OpenExperiments, Proposal, WhyNoProposal
from liftline.pipelines.store.record import OutcomePart
from liftline.pipelines.store.run import Run
from liftline.pipelines.training.claims import find_precedents
from liftline.pipelines.training.fading import since
from liftline.pipelines.training.incumbent import Judged
from liftline.pipelines.training.learning import fold_models
from liftline.pipelines.training.new_messages import plan_tests
from liftline.pipelines.training.outcome_parts import effects_by_part
from liftline.pipelines.training.proposing import open_experiments, propose
from liftline.pipelines.training.rules import describe_rules
from liftline.pipelines.training.segments import supported_segments

TOO_SMALL = "The waves are too small to hold rows out. Use larger ones, through 'wave' or experiment.wave_every."


@dataclass(frozen=True, kw_only=True)
class EvaluateResult(StepResult):
    effects: dict[str, Interval]
    plain_effects: dict[str, Interval]
    outcomes: dict[str, OutcomePart]
    learner: str
    kept_model: str | None
    qini: Interval
    auuc: Interval
    qini_normalised: float | None
    auuc_normalised: float | None
    ranking_proven: bool
    segments: dict[str, SegmentEvidence]
    rule: Rule
    best_arm: str
    gain: Interval
    chance_by_luck: float
    alternatives: dict[str, Interval]
    withheld_messages: list[str]


@dataclass(frozen=True, kw_only=True)
class TestsPlanned(StepResult):
    new_messages: dict[str, MessageTest]
    proposal: Proposal | None
    why_no_proposal: WhyNoProposal | None
    open_experiments: OpenExperiments


def evaluate(run: Run, engine: Engine) -> list[StepResult]:
    data, audience = read_dataset(run.folder, run.record.arms), count_eligible(run, engine)
    randomised = run.record.randomised
    adjustment = read_adjustment(data.rows, run.record.arms) if randomised else _cross_fitted_outcomes(run, data)
    evidence = evidence_for_audience(run, data, adjustment, since(data, run.record.effect_moved_in))
    precedents = find_precedents(run.folder, run.campaign, run.record.arms)
    judging = Judging(run, precedents, evidence, audience["eligible"])
    try:
        standard, judged, withheld = judging.look()
    except NothingToCompare:
        error = ValidationFailed(TOO_SMALL)
        error.found = StepResult(counts=audience)
        raise error from None
    run.folder.write_details("evaluation", details := _details(run, evidence, judged, audience["eligible"]))
    gate_rows = GateRows(evidence.data.trial, evidence.adjustment, judged.model.rows, judged.model.predictions)
    save_evidence(run.dir, gate_rows, read_names(run.folder, evidence.data.rows, "person_id"))

    verdict, (qini_normalised, auuc_normalised) = judged.verdict, _normalised_areas(run, judged)
    found = EvaluateResult(
        effects=average_effects(data.trial, adjustment),
        plain_effects=average_effects(data.trial) if randomised else {},
        outcomes=effects_by_part(run.folder, data, run.campaign.outcome.parts),
        learner=judged.model.learner,
        kept_model=judged.model.stored_as,
        qini=verdict.qini,
        auuc=judged.test.ranking.auuc(),
        qini_normalised=qini_normalised,
        auuc_normalised=auuc_normalised,
        ranking_proven=verdict.ranking_proven,
        segments=supported_segments(judged.test, judged.model.learner, run.record),
        rule=verdict.rule,
        best_arm=verdict.best_arm,
        gain=verdict.evidence.gain,
        chance_by_luck=verdict.evidence.chance_by_luck,
        alternatives={name: _total(gain, audience["eligible"]) for name, gain in verdict.alternatives.items()},
        counts=audience | evidence.counts | Counts(rows_held_out=int(judged.model.rows.sum())),
        notes=evidence.notes,
        withheld_messages=withheld,
    )
    effect_of_list = 0 if verdict.rule == "hold" else details["per_contact"]["model"]["outcomes"]["estimate"]
    tests = plan_tests(found.added_to(run.record), evidence.data.trial, effect_of_list, precedents.message_tests)

    def judge(rows: Dataset) -> Verdict:
        return judging.judge(standard, rows)[0].verdict

    outliers = review_outliers(run.folder, evidence.data, evidence.adjustment, verdict, judge)
    pending = open_experiments(run.record, precedents.records)
    record = found.added_to(run.record).changed(new_messages=tests, open_experiments=pending)
    proposal, why_none = propose(record, judged.test, verdict, audience["eligible"])
    planned = TestsPlanned(new_messages=tests, proposal=proposal, why_no_proposal=why_none, open_experiments=pending)
    return [found, planned, outliers]


def _cross_fitted_outcomes(run: Run, data: Dataset) -> np.ndarray:
    """Each row's outcome under each arm, by which a log that was not randomised is adjusted."""
    features = read_features(run.folder, data.rows["training_row"])
    return fold_models(run.folder, run.campaign.name).predict_outcomes(read_names(run.folder, data.rows), features)


def _details(run: Run, evidence: EvidenceRows, judged: Judged, eligible: int) -> dict[str, Any]:
    """Stored lists are rolled back and their reports rewritten from these keys, so they must not change."""
    test, verdict, settings = judged.test, judged.verdict, run.record.policy
    most_rows = most_feature_rows(run.campaign, len(read_catalog(run.folder)))
    return {
        "verdict": evidence.shortfall or explain_verdict(verdict, run.record),
        "rule": verdict.rule,
        "standard": asdict(verdict.standard),
        "eligible": eligible,
        "curve": [asdict(point) for point in test.ranking.curve()],
        "deciles": [asdict(decile) for decile in test.ranking.deciles()],
        "gain_curve": [asdict(point) for point in test.held_out.gain_ranking(test.predicted).curve()],
        "rules": describe_rules(run.folder, evidence.data.rows["training_row"][judged.model.rows], test, most_rows),
        **asdict(forecast(test, verdict, settings.holdout, settings.explore)),
    }


def _normalised_areas(run: Run, judged: Judged) -> tuple[float | None, float | None]:
    if run.record.binary_outcome and run.record.randomised:
        held_out = judged.test.held_out
        return normalised_areas(held_out.trial, judged.test.predicted, run.record.sign, held_out.fold)
    return None, None


def _total(per_person: Interval, people: int) -> Interval:
    return Interval(*(people * value for value in astuple(per_person)))
