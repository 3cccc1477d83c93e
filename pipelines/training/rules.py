"""Segments of the held-out rows, as rules in words."""

from dataclasses import asdict
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from liftline.models.core.sampling import HELD_OUT_FROM
from liftline.models.evaluation.gate import ModelTest
from liftline.models.explain.rules import Condition, find_rules
from liftline.models.metrics.effects import uplift_of
from liftline.models.metrics.ranking import Ranking
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.store.dataset import read_catalog, read_features
from liftline.pipelines.store.folder import RunFolder


def describe_rules(
    folder: RunFolder, training_rows: pd.Series, test: ModelTest, most_rows: int
) -> list[dict[str, Any]]:
    """`training_rows` has the `training_row` of each row of the test. At most `most_rows` of them are read."""
    # The rules describe one fold's model, and are measured only on the rows that it did not see.
    fold = test.held_out.fold
    described = max(fold[fold <= HELD_OUT_FROM].max(initial=0), fold.min())
    rows, ranking = _thinned(test.ranking, fold >= described, most_rows)
    catalog = [feature for feature in read_catalog(folder) if feature.family not in ("sequence", "code")]
    features = read_features(folder, training_rows.iloc[rows], catalog)
    best_message = (test.held_out.policy.sign * uplift_of(test.predicted[rows])).argmax(axis=1)
    messages = test.held_out.trial.arms[1:]
    return [
        {
            "conditions": [
                _in_words(catalog[column], features[:, column], condition)
                for column, condition in rule.conditions.items()
            ],
            "share": float(np.average(rule.members, weights=ranking.weight)),
            "message": messages[np.bincount(best_message, ranking.weight * rule.members).argmax()],
            "predicted": rule.predicted,
            "measured": asdict(rule.measured),
        }
        for rule in find_rules(features, ranking, fold[rows] == described)
    ]


def _thinned(ranking: Ranking, wanted: np.ndarray, most_rows: int) -> tuple[np.ndarray, Ranking]:
    """Evenly spaced `wanted` rows of the ranking: their positions among the test's rows, and their own ranking."""
    assert ranking.rows is not None
    places = np.flatnonzero(wanted[ranking.rows])
    places = places[:: len(places) // most_rows + 1]
    score, effect, unit = ranking.score[places], ranking.effect[places], ranking.unit[places]
    return np.flatnonzero(ranking.rows)[places], Ranking(score, effect, unit, weight=ranking.weight[places])


def _in_words(feature: Feature, values: np.ndarray, condition: Condition) -> str:
    if feature.family == "category":
        return f"{feature.origin} is {'' if condition.above >= 0 else 'not '}{feature.level}"

    def shown(value: float) -> str:
        if feature.measure == "date":
            return str(date(1970, 1, 1) + timedelta(days=value))
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"

    known = values[~np.isnan(values)]
    inside = np.unique(known[(known > condition.above) & (known <= condition.up_to)])
    if not len(inside):
        return f"{feature.name} is blank"
    bounds = []
    if condition.above >= known.min():
        bounds.append(f"over {shown(condition.above)}")
    if condition.up_to < known.max():
        bounds.append(f"up to {shown(condition.up_to)}")
    words = shown(float(inside[0])) if len(inside) == 1 else " and ".join(bounds) or "not blank"
    return f"{feature.name} is {words}" + (", or blank" if condition.or_blank and len(known) < len(values) else "")
