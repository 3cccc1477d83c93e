"""Which model makes the list: the retrained one, or the incumbent, which made the last list."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from liftline.models.evaluation.evaluator import NothingToCompare
from liftline.models.evaluation.gate import Gate, ModelTest, Verdict, judge
from liftline.models.evaluation.looks import Standard
from liftline.models.evaluation.sequential import start_of_fold
from liftline.models.learners import LEARNERS
from liftline.models.learners.storage import load_learner
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.store.dataset import Dataset, map_features, read_catalog
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.ledger import Entry
from liftline.pipelines.training.learning import sequential_folders, stored_model
from liftline.pipelines.training.orders import has_order_models, load_order_models


@dataclass(frozen=True)
class Contender:
    """A model's predictions for held-out rows that it never learnt from."""

    learner: str
    rows: np.ndarray
    """A mask over the valid rows."""
    predicted: np.ndarray
    orders: np.ndarray | None
    """Expected ones, where costs depend on them."""
    stored_as: str | None = None
    """The incumbent's folder in state/models."""
    learnt_from: np.ndarray | None = None
    """For folds in sequence, the share of the units that each row's model saw."""

    @property
    def predictions(self) -> dict[str, np.ndarray]:
        """By their names as arguments of `Gate.test`."""
        named = {"predicted": self.predicted, "orders": self.orders, "learnt_from": self.learnt_from}
        return {name: values for name, values in named.items() if values is not None}


@dataclass(frozen=True)
class Judged:
    model: Contender
    test: ModelTest
    verdict: Verdict


def retrained_model(
    folder: RunFolder, data: Dataset, usable: np.ndarray, learner: str, measures: list[str]
) -> Contender:
    """For the `usable` rows beyond the first fold, each from the model of the folds before its own."""
    models = sequential_folders(folder)
    learnt_from = start_of_fold(data.position, list(models))
    rows = usable & (learnt_from > 0)
    predicted = np.empty((rows.sum(), len(data.trial.arms)))
    orders = np.empty((*predicted.shape, len(measures))) if measures else None
    for start, model in models.items():
        fold = rows & (learnt_from == start)
        predicted[fold[rows]] = map_features(
            folder, load_learner(model).predict_outcomes, data.rows["training_row"][fold]
        )
        if orders is not None:
            orders[fold[rows]] = _expected_orders(folder, model, measures, data, fold)
    return Contender(learner, rows, predicted, orders, learnt_from=learnt_from[rows])


def find_incumbent(
    folder: RunFolder, data: Dataset, held_out: np.ndarray, entry: Entry, measures: list[str]
) -> Contender | None:
    """The model of that list, if it can still score this campaign and has not learnt from the newest wave."""
    unseen = held_out & ~data.rows["wave"].isin(entry.trained_on).to_numpy()
    stored = folder.out / "state" / "models" / entry.model
    if not (_newest(data, unseen).any() and stored.exists() and has_order_models(stored, measures)):
        return None
    model, catalog = stored_model(folder.out, entry.model)
    # A feature that is gone may have been excluded as a leak, and must not live on in the incumbent.
    if list(model.arms_) != list(data.trial.arms) or _inputs(catalog) - _inputs(read_catalog(folder)):
        return None
    # Nor can it read a column whose unit or coding has changed.
    if _inputs(catalog) & set(folder.details("people")["recoded"]):
        return None
    learner = next(name for name, kind in LEARNERS.items() if kind is type(model))
    predicted = map_features(folder, model.predict_outcomes, data.rows["training_row"][unseen], catalog)
    orders = _expected_orders(folder, stored, measures, data, unseen, catalog)
    return Contender(learner, unseen, predicted, orders, entry.model)


def _expected_orders(
    folder: RunFolder,
    model: Path,
    measures: list[str],
    data: Dataset,
    rows: np.ndarray,
    catalog: list[Feature] | None = None,
) -> np.ndarray | None:
    if not measures:
        return None
    models = load_order_models([model], measures, len(data.trial.arms))
    return map_features(folder, partial(models.predict, None), data.rows["training_row"][rows], catalog)


def choose_model(
    gate: Gate, standard: Standard, data: Dataset, retrained: Contender, incumbent: Contender | None
) -> Judged:
    """The retrained model, unless the incumbent passes the gate, and does so alone or is clearly the better."""

    def judged(model: Contender) -> Judged:
        test = gate.test(model.rows, **model.predictions)
        return Judged(model, test, judge(test, standard))

    challenger = judged(retrained)
    if not incumbent:
        return challenger
    try:
        is_better = _is_clearly_better(gate, _newest(data, incumbent.rows), incumbent, retrained)
    except NothingToCompare:
        return challenger
    # The last list tested all of the incumbent's choices, and another model's only where they were explored.
    if not is_better and challenger.verdict.rule != "hold":
        return challenger
    # The incumbent is judged on fewer rows. If those do not prove its targeting, it must not displace a proven one.
    defender = judged(incumbent)
    rules = defender.verdict.rule, challenger.verdict.rule
    return challenger if defender.verdict.rule == "hold" or rules == ("everyone", "targeted") else defender


def _is_clearly_better(gate: Gate, rows: np.ndarray, model: Contender, rival: Contender) -> bool:
    rivals = {name: values[rows[rival.rows]] for name, values in rival.predictions.items()}
    predicted, rival_predicted = model.predicted[rows[model.rows]], rivals.pop("predicted")
    evaluator = gate.evaluator(rows, (predicted + rival_predicted) / 2, **rivals)
    evidence = evaluator.evidence(evaluator.by_model(predicted))
    rival_evidence = evaluator.evidence(evaluator.by_model(rival_predicted))
    # An error of 0 means that the wave did not test that model's list.
    return bool(evidence.error and rival_evidence.error and evaluator.advantage(evidence, rival_evidence).low > 0)


def _newest(data: Dataset, rows: np.ndarray) -> np.ndarray:
    return rows & (data.rows["period"] == data.rows["period"].max()).to_numpy()


def _inputs(catalog: list[Feature]) -> set[str]:
    return {feature.origin if feature.is_of_category else feature.name for feature in catalog}
