"""`liftline compare`: every learner on the same folds of a validated campaign."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from liftline.models.core.sampling import fold_of
from liftline.models.evaluation.comparison import CrossValidated, cross_validate, fold_interval, persuadable_roc
from liftline.models.evaluation.evaluator import NothingToCompare
from liftline.models.learners import BASELINES, LEARNERS
from liftline.pipelines.core.database import connect
from liftline.pipelines.core.files import write_text
from liftline.pipelines.core.log import log
from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError, ValidationFailed
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource, id_field
from liftline.pipelines.report.pages import write_comparison
from liftline.pipelines.runner import STEPS, run_steps, start_run
from liftline.pipelines.store.access import using_store
from liftline.pipelines.store.dataset import read_catalog, read_dataset, read_features, read_names, rows_to_compare_on
from liftline.pipelines.store.folder import run_lock
from liftline.pipelines.store.run import Run
from liftline.pipelines.training.learning import usable_learners
from liftline.pipelines.training.samples import read_kept

FOLDS = 10
REFERENCE = "one_model"


@using_store()
def compare(campaign_file: Path | str, as_of: str | None = None, learners: Sequence[str] = ()) -> dict[str, Any]:
    """Publishes nothing. The result is also in the run's folder, as compare.json and compare.html."""
    for name in learners:
        if name not in LEARNERS | BASELINES:
            raise InputError(f"There is no learner '{name}'. {choices(name, LEARNERS | BASELINES)}")
    run = run_steps(start_run(Path(campaign_file), as_of), STEPS[: STEPS.index("train")])
    with run_lock(run.dir):
        comparison = _compare_learners(run, [REFERENCE, *(learners or LEARNERS | BASELINES)])
        write_text(run.dir / "compare.json", json.dumps(comparison, indent=2))
        write_comparison(run.record, comparison, run.dir)
    return comparison


def _compare_learners(run: Run, names: list[str]) -> dict[str, Any]:
    data, kept = read_dataset(run.folder, run.record.arms), read_kept(run.folder)
    compared = rows_to_compare_on(data, kept, bool(run.record.counts.get("rows_beyond_memory")))
    rows = data.rows[compared]
    truth = _true_uplift(run, read_names(run.folder, rows, "person_id"))
    try:
        results = cross_validate(
            usable_learners(names, run.campaign.model, read_catalog(run.folder), run.record.binary_outcome),
            read_features(run.folder, rows["training_row"]),
            data.trial.take(compared),
            fold_of(read_names(run.folder, rows), run.campaign.name, FOLDS),
            kept[compared],
            run.record.sign,
            lambda name: log.info("Fitting %s on %d folds", name, FOLDS),
        )
    except NothingToCompare:
        raise ValidationFailed(f"The waves are too small for {FOLDS} folds to hold both arms each.") from None
    return {
        "campaign": run.campaign.name,
        "dir": run.address,
        "rows": len(rows),
        "folds": FOLDS,
        "binary_outcome": run.record.binary_outcome,
        "reference": REFERENCE,
        "learners": {name: _metrics(result, results[REFERENCE], truth) for name, result in results.items()},
        "need_a_binary_outcome": [name for name in names if name not in results],
    }


def _metrics(result: CrossValidated, reference: CrossValidated, truth: np.ndarray | None) -> dict[str, Any]:
    folds, differences = result.by_fold, result.by_fold - reference.by_fold
    metrics: dict[str, Any] = {measure: asdict(fold_interval(values)) for measure, values in folds.items()}
    metrics |= {f"{measure}_difference": asdict(fold_interval(differences[measure])) for measure in ("qini", "auu")}
    metrics["mann_whitney_p"] = float(np.nan_to_num(mannwhitneyu(folds["auu"], reference.by_fold["auu"]).pvalue, nan=1))
    metrics |= {"by_fold": folds.to_dict("list"), "curve": result.curve.tolist()}
    if truth is not None and (roc := persuadable_roc(result.score, truth)):
        metrics |= {"persuadable_auc": roc[0], "persuadable_roc": roc[1].tolist()}
    return metrics


def _true_uplift(run: Run, people: pd.Series) -> np.ndarray | None:
    if not (source := run.campaign.sources.truth):
        return None
    fields = {
        "person_id": id_field("truth", source.id),
        "uplift": Field(source.uplift, "sources.truth.uplift", casts.required(casts.outcome), "double"),
    }
    with connect() as con:
        OpenSource(con, run.home, "truth", source, fields).load("truth")
        known = con.execute("select person_id, avg(uplift) as uplift from truth group by person_id").df()
    uplift = known.set_index("person_id")["uplift"].reindex(people)
    if uplift.isna().any():
        raise InputError(f"sources.truth has no row for '{uplift.isna().idxmax()}'. Give everybody's true uplift.")
    return run.record.sign * uplift.to_numpy()
