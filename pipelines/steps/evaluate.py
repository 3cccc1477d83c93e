"""Measures the effects and the ranking, and asks the gate which list the evidence supports."""

from dataclasses import asdict, astuple, replace
from typing import Any

import numpy as np

from liftline.models.effects import average_effects, uplift_of
from liftline.models.estimate import Interval
from liftline.models.forecast import at_random, per_contact
from liftline.models.gate import FIRST_LIST_ERROR, LATER_LIST_ERROR, NothingToCompare, Rehearsal, Verdict, judge
from liftline.models.learners.storage import load_learner
from liftline.models.normalised import auuc_normalised, qini_normalised
from liftline.models.ranking import Ranking
from liftline.models.sampling import held_out
from liftline.models.trial import CONTROL, Trial
from liftline.pipelines.dataset import Dataset, read_catalog, read_dataset, read_features, read_frame
from liftline.pipelines.drivers import describe_rules
from liftline.pipelines.eligibility import screened_audience
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.explain import explain_verdict
from liftline.pipelines.fading import since
from liftline.pipelines.incumbent import find_incumbent
from liftline.pipelines.learning import fold_models, predict_by_fold
from liftline.pipelines.ledger import earlier_entries
from liftline.pipelines.policy import policy_of
from liftline.pipelines.record import OutcomePart, RunRecord
from liftline.pipelines.run import Run


def evaluate(run: Run) -> None:
    data, record = read_dataset(run), run.record
    rows, policy, eligible = data.rows, policy_of(record), int(screened_audience(run)["eligible"].sum())
    recent = since(data, record.effect_moved_in)
    tested = recent & held_out(rows["unit"], run.campaign.name)
    features, place = read_features(run), rows["training_row"]
    predicted = load_learner(run.work / "models" / "evaluated").predict_outcomes(features[place[tested]])
    adjustment = None if record.randomised else predict_by_fold(run, fold_models(run), rows["unit"], features[place])

    proven_before = any(entry.rule != "test" for entry in earlier_entries(run))

    def weigh(tested: np.ndarray, predicted: np.ndarray) -> tuple[Rehearsal, Verdict, Ranking]:
        test = Rehearsal(data.trial.take(tested), predicted, policy, eligible)
        return test, *judge(test, predicted, whole or test, LATER_LIST_ERROR if proven_before else FIRST_LIST_ERROR)

    try:
        # After a change, the other rows chose which waves count, and so cannot also be evidence.
        whole = None if record.effect_moved_in else Rehearsal(data.trial, adjustment, policy, eligible)
        test, verdict, ranking = weigh(tested, predicted)
    except NothingToCompare:
        raise ValidationFailed(
            "The waves are too small to hold rows out. Use larger ones, through 'wave' or experiment.wave_every."
        ) from None
    record.kept_model, old = None, find_incumbent(run, data, tested, predicted)
    # The old list was tested on all its people, a new one only on those explored, so it may still pass alone.
    if old and (old.clearly_better or verdict.rule == "hold"):
        of_old = weigh(old.unseen, old.predicted)
        if old.clearly_better or of_old[1].rule != "hold":
            record.kept_model, tested, predicted, (test, verdict, ranking) = old.name, old.unseen, old.predicted, of_old
            record.learner = old.learner

    record.effects = average_effects(data.trial, adjustment)
    record.outcomes = _each_outcome(run, data)
    record.qini, record.auuc, record.ranking_proven = verdict.qini, ranking.auuc(), verdict.ranking_proven
    record.rule, record.best_arm = verdict.rule, verdict.best_arm
    evidence = verdict.everyone if verdict.rule == "everyone" else verdict.targeted
    record.gain, record.chance_by_luck = evidence.gain, evidence.chance_by_luck
    record.alternatives = {
        name: Interval(*(eligible * each for each in astuple(gain))) for name, gain in verdict.alternatives.items()
    }
    record.counts["rows_held_out"] = int(tested.sum())
    _add_normalised(record, data.trial.take(tested), predicted)
    run.write_details(
        "evaluation",
        {
            "verdict": explain_verdict(verdict, int(recent.sum()), record),
            "rule": verdict.rule,
            "curve": [asdict(point) for point in ranking.curve()],
            "deciles": [asdict(decile) for decile in ranking.deciles()],
            "gain_curve": [asdict(point) for point in test.gain_ranking(predicted).curve()],
            "per_contact": _per_contact(record, test, predicted, whole or test),
            "rules": describe_rules(
                features[place[tested][ranking.rows]],
                read_catalog(run),
                ranking,
                (record.sign * uplift_of(predicted[ranking.rows])).argmax(axis=1),
                record.arms[1:],
            ),
        },
    )


def _per_contact(record: RunRecord, test: Rehearsal, predicted: np.ndarray, whole: Rehearsal) -> dict[str, Any]:
    """By the `reason` that a row of the list will have."""
    only, settings = record.arm_for_everyone, record.policy
    if only is None or record.control_is_message:
        # The limits cover only those who are sent to, so the model picks that many more.
        chosen = test.by_model(predicted, only, (1 - settings.explore) / (1 - settings.holdout))
    else:
        test, chosen = whole, whole.all_get(only)
    return {"model": asdict(per_contact(test, chosen)), "explore": asdict(per_contact(test, at_random(test, chosen)))}


def _each_outcome(run: Run, data: Dataset) -> dict[str, OutcomePart]:
    if len(parts := run.campaign.outcome.parts) < 2:
        return {}
    values, found = read_frame(run, "outcome_parts").set_index("exposure_id"), {}
    for number, (name, part) in enumerate(parts.items()):
        outcome = values["value"][values["part_id"] == number].reindex(data.rows["exposure_id"], fill_value=0)
        trial = replace(data.trial, outcome=outcome.to_numpy(float))
        found[name] = OutcomePart(weight=part.weight, binary=trial.is_binary, effects=average_effects(trial))
    return found


def _add_normalised(record: RunRecord, test: Trial, predicted: np.ndarray) -> None:
    """These two are unweighted, so only the user's own randomised waves can enter."""
    own = np.asarray(test.list_number) == 0
    record.qini_normalised = record.auuc_normalised = None
    if record.binary_outcome and record.randomised and own.any():
        score, outcome = (record.sign * uplift_of(predicted[own])).max(axis=1), test.outcome[own]
        ranked = (score, test.arm[own] != CONTROL, outcome if record.sign > 0 else 1 - outcome)
        record.qini_normalised, record.auuc_normalised = qini_normalised(*ranked), auuc_normalised(*ranked)
