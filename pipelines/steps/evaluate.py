"""Measures the effects and the ranking, and asks the gate which list the evidence supports."""

from dataclasses import asdict

from liftline.models.effects import average_effects
from liftline.models.gate import NothingToCompare, judge
from liftline.models.learners.storage import load_learner
from liftline.models.normalised import auuc_normalised, qini_normalised
from liftline.models.sampling import held_out
from liftline.models.trial import CONTROL
from liftline.pipelines.dataset import read_dataset, read_features
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.explain import explain_verdict
from liftline.pipelines.learning import fold_models, predict_by_fold
from liftline.pipelines.run import Run


def evaluate(run: Run) -> None:
    data, record = read_dataset(run), run.record
    unseen = held_out(data.rows["unit"], run.campaign.name)
    features, place = read_features(run), data.rows["training_row"]
    predicted = load_learner(run.work / "models" / "evaluated").predict_outcomes(features[place[unseen]])
    adjustment = None
    if not run.campaign.experiment.randomised:
        adjustment = predict_by_fold(run, fold_models(run), data.rows["unit"], features[place])
    try:
        verdict, ranking = judge(data.trial, unseen, predicted, adjustment)
    except NothingToCompare:
        raise ValidationFailed(
            "The waves are too small to hold rows out. Use larger ones, through 'wave' or experiment.wave_every."
        ) from None

    record.effects = average_effects(data.trial, adjustment)
    record.qini, record.auuc = verdict.qini, ranking.auuc()
    record.ranking_proven, record.rule, record.best_arm = (
        verdict.ranking_proven,
        verdict.rule,
        verdict.best_arm,
    )
    record.gain = (verdict.everyone if verdict.rule == "everyone" else verdict.targeted).gain
    record.counts["rows_held_out"] = int(unseen.sum())
    # These two are unweighted, so they say nothing where assignment was not random.
    if record.binary_outcome and run.campaign.experiment.randomised:
        score = predicted[:, 1:].max(axis=1) - predicted[:, CONTROL]
        treated, outcome = data.trial.arm[unseen] != CONTROL, data.trial.outcome[unseen]
        record.qini_normalised = qini_normalised(score, treated, outcome)
        record.auuc_normalised = auuc_normalised(score, treated, outcome)
    run.write_details(
        "evaluation",
        {
            "verdict": explain_verdict(verdict, len(data.trial), record.binary_outcome),
            "curve": [asdict(point) for point in ranking.curve()],
            "deciles": [asdict(decile) for decile in ranking.deciles()],
        },
    )
