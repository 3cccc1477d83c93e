"""Looks for a column in another unit or coding, for the score step. It stops a list only if a model relies on it."""

from dataclasses import asdict, replace
from datetime import timedelta

import numpy as np

from liftline.models.diagnostics.recoding import Summary
from liftline.models.learners import Learner
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.steps.doubts import doubted, last_details, last_published
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.anomalies import Anomaly
from liftline.pipelines.store.run import Run
from liftline.pipelines.training.reliance import relies_on, was_a_driver
from liftline.pipelines.validation.people_anomalies import places_of_columns, review_columns, summarise_columns

WAY_ON = (
    "The scores rely on it. Export it as before, convert it with the source's 'query', or list it in features.exclude. "
    "Approve only if the values are right."
)


def review_features(
    run: Run, model: Learner, catalog: list[Feature], experiment: np.ndarray, audience: np.ndarray
) -> StepResult:
    """The samples have the features of the `model`, which are in `catalog`. Also keeps the audience's profile."""
    places, drivers = places_of_columns(catalog), last_details(run, "drivers")
    anomalies, notes = [], []
    for anomaly in _find_recodings(run, catalog, experiment, audience):
        name = anomaly.subject
        is_relied_on = name in places and relies_on(model, experiment, audience, places[name])
        # A column that has gone blank is of no use to this week's model, which is the harm.
        if is_relied_on or was_a_driver(name, drivers):
            anomalies.append(anomaly.model_copy(update={"message": f"{anomaly.message} {WAY_ON}"}))
        else:
            notes.append(f"{anomaly.message} The scores hardly depend on it.")
    return replace(doubted(run, anomalies), notes=notes)


def _find_recodings(run: Run, catalog: list[Feature], experiment: np.ndarray, audience: np.ndarray) -> list[Anomaly]:
    now, last = summarise_columns(audience, catalog), last_published(run)
    run.folder.write_details("columns", {name: asdict(summary) for name, summary in now.items()})
    live = {name: Summary(**stored) for name, stored in last_details(run, "columns").items()}
    days = (run.record.as_of - last.as_of) / timedelta(days=1) if last and last.as_of and run.record.as_of else 0
    return list(review_columns(now, summarise_columns(experiment, catalog), live, days))
