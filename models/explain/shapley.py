"""SHAP values for any model, by sampling: what each group of columns adds to a person's prediction."""

from collections.abc import Callable, Sequence

import numpy as np

PEOPLE, ORDERS = 150, 12
MOST_GROUPS = 30

Predict = Callable[[np.ndarray], np.ndarray]
Groups = Sequence[Sequence[int]]


def shap_values(predict: Predict, features: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of `features`: its rows, and their values as groups by rows by outputs.

    A person's values add up to their prediction less that of their background sample.
    """
    random = np.random.default_rng(0)
    rows = random.permutation(len(features))[:PEOPLE]
    people = features[rows]
    background = features[random.integers(len(features), size=(ORDERS, len(rows)))].reshape(ORDERS * len(rows), -1)
    used = _influential_groups(predict, people, background[: len(rows)], groups)
    orders = random.permuted(np.tile(used, (len(background), 1)), axis=1)
    values = _contributions(predict, np.tile(people, (ORDERS, 1)), background, groups, orders)
    return rows, values.reshape(len(groups), ORDERS, len(rows), -1).mean(axis=1)


def shap_values_of(predict: Predict, person: np.ndarray, background: np.ndarray, groups: Groups) -> np.ndarray:
    """For one row of features, as groups by outputs. They add up to its prediction less the background's mean."""
    people = np.tile(person, (len(background), 1))
    used = _influential_groups(predict, people, background, groups)
    orders = np.random.default_rng(0).permuted(np.tile(used, (len(background), 1)), axis=1)
    return _contributions(predict, people, background, groups, orders).mean(axis=1)


def _influential_groups(predict: Predict, people: np.ndarray, background: np.ndarray, groups: Groups) -> list[int]:
    """By permutation importance. Most models use few of many columns, and the others keep the person's own values."""
    predicted = predict(people)

    def importance(group: Sequence[int]) -> float:
        mixed = people.copy()
        mixed[:, group] = background[:, group]
        return float(np.abs(predict(mixed) - predicted).sum())

    importances = np.array([importance(group) for group in groups])
    return [int(number) for number in np.argsort(-importances, kind="stable")[:MOST_GROUPS] if importances[number] > 0]


def _contributions(
    predict: Predict, people: np.ndarray, background: np.ndarray, groups: Groups, orders: np.ndarray
) -> np.ndarray:
    """How each row's prediction changes as its groups go from the background's values to its own, in its order."""
    mixed, used = people.copy(), orders[0]
    for number in used:
        mixed[:, groups[number]] = background[:, groups[number]]
    before = predict(mixed)
    values = np.zeros((len(groups), *before.shape))
    for turn in orders.T:
        for number in used:
            cells = np.ix_(turn == number, groups[number])
            mixed[cells] = people[cells]
        after = predict(mixed)
        values[turn, np.arange(len(mixed))], before = after - before, after
    return values
