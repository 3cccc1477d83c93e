"""A few plain rules that approximate a ranking, each with the uplift that its people really showed."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from liftline.models.core.estimate import Interval
from liftline.models.metrics.intervals import mean_interval
from liftline.models.metrics.ranking import Ranking

MOST_RULES, SMALLEST_SHARE, FITTED_ROWS = 5, 0.05, 10_000


@dataclass(frozen=True)
class Condition:
    """above < value <= up_to, or a blank if `or_blank`."""

    above: float = -np.inf
    up_to: float = np.inf
    or_blank: bool = True


@dataclass(frozen=True)
class Rule:
    conditions: dict[int, Condition]
    """By column."""
    members: np.ndarray
    predicted: float
    measured: Interval


def find_rules(features: np.ndarray, ranking: Ranking, fitted_on: np.ndarray | None = None) -> list[Rule]:
    """Best first. The tree sees scores and no outcome, so what is measured in its leaves is unbiased.

    Where several models gave the scores, `fitted_on` marks the rows of one that saw none of the outcomes.
    """
    sample = np.arange(len(features)) if fitted_on is None else np.flatnonzero(fitted_on)
    if not features.size or not len(sample) or not np.ptp(ranking.score[sample]):
        return []
    sample = sample[:: len(sample) // FITTED_ROWS + 1]
    fitted = DecisionTreeRegressor(
        max_depth=3,
        max_leaf_nodes=MOST_RULES,
        min_weight_fraction_leaf=SMALLEST_SHARE,
        min_impurity_decrease=0.02 * ranking.score[sample].var(),
        random_state=0,
    ).fit(features[sample], ranking.score[sample], ranking.weight[sample])
    tree, leaf = fitted.tree_, fitted.apply(features)

    def below(node: int, conditions: dict[int, Condition]) -> list[Rule]:
        if tree.children_left[node] < 0:
            members = leaf == node
            weight = ranking.weight[members]
            measured = mean_interval(ranking.effect[members], ranking.unit[members], weight)
            return [Rule(conditions, members, float(np.average(ranking.score[members], weights=weight)), measured)]
        column, cut, blank_left = int(tree.feature[node]), tree.threshold[node], bool(tree.missing_go_to_left[node])
        so_far, values = conditions.get(column, Condition()), features[:, column]
        # A value that somebody has reads better than a point halfway between two.
        cut = float(values[values <= cut].max(initial=-np.inf))
        left = Condition(so_far.above, cut, so_far.or_blank and blank_left)
        right = Condition(cut, so_far.up_to, so_far.or_blank and not blank_left)
        return [
            *below(tree.children_left[node], conditions | {column: left}),
            *below(tree.children_right[node], conditions | {column: right}),
        ]

    return sorted(below(0, {}), key=lambda rule: -rule.predicted) if tree.node_count > 1 else []
