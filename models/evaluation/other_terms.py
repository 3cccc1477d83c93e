"""What a list under other terms would change, and where more spend stops paying, as measured on an experiment."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from liftline.models.core.estimate import Interval
from liftline.models.evaluation.evaluator import PolicyEvaluator
from liftline.models.evaluation.forecast import Choices
from liftline.models.metrics.intervals import interval
from liftline.models.targeting.allocation import best_arm
from liftline.models.targeting.options import BUDGET, NO_CONTACT, Options, pick
from liftline.models.targeting.policy import Policy

# Where two lists differ in few rows, those may all lack an outcome and so show no variance. As in Agresti and Coull's
# interval, up to this many rows of average variance are added.
ADDED_ROWS = 4
BUDGET_STEPS = 25
# The gain of one more contact falls as a list grows. For where it crosses 0, the likelihood ratio's 95% point is 2.27
# (Banerjee and Wellner), and not the 3.84 of an ordinary margin.
PEAK_MARGINS = (2.27 / 3.84) ** 0.5


@dataclass(frozen=True)
class Influence:
    """How a list's forecast total depends on the experiment's rows. Its error is, to first order, their sum."""

    by_row: np.ndarray
    message: np.ndarray
    """Each row's, before any is explored."""
    contacts: float

    @classmethod
    def of_no_list(cls, rows: int) -> Influence:
        return cls(np.zeros(rows), np.full(rows, NO_CONTACT), 0)


def influence_of(
    choices: Choices, rows: np.ndarray, contacts: dict[str, int], share: float, in_outcomes: bool
) -> Influence:
    """`rows` marks those of `choices` among all. The list has `contacts` by reason, and picked `share` of everybody."""
    evaluator, planned = choices.evaluator, choices.by_reason["model"]

    def of_rows(chosen: np.ndarray) -> np.ndarray:
        return evaluator.evidence(chosen, in_outcomes=in_outcomes).influence / len(chosen)

    per_contact = {
        reason: of_rows(chosen) / (evaluator.share_contacted(chosen) or 1)
        for reason, chosen in choices.by_reason.items()
    }
    if choices.ranked_by is not None and share and (evaluated := evaluator.share_contacted(planned)):
        # The forecast moves along the gain curve from the evaluated list's length to this one's.
        net = np.where(evaluator.policy.in_use, evaluator.net(choices.ranked_by), -np.inf)
        added = np.sign(share - evaluated) * of_rows(_between(net, *sorted((share, evaluated))))
        per_contact["model"] = (per_contact["model"] * evaluated + added) / share
    found = Influence.of_no_list(len(rows))
    found.by_row[rows] = sum(contacts.get(reason, 0) * values for reason, values in per_contact.items())
    found.message[rows] = planned
    return replace(found, contacts=sum(contacts.get(reason, 0) for reason in per_contact))


def paired_difference(estimate: float, one: Influence, other: Influence, unit: np.ndarray) -> Interval:
    """`estimate` is the first forecast less the second. What the two lists share cancels out of its range."""
    paired = interval(estimate, (one.by_row - other.by_row) * len(unit), unit)
    larger = one if one.contacts >= other.contacts else other
    contacted = max(int(np.count_nonzero(larger.message != NO_CONTACT)), 1)
    by_length = abs(one.contacts - other.contacts) * contacted / max(larger.contacts, 1)
    added = min(max(int(np.count_nonzero(one.message != other.message)), by_length), ADDED_ROWS)
    margin = float(np.hypot(paired.high - estimate, 1.96 * np.sqrt(added * np.sum(larger.by_row**2) / contacted)))
    return Interval(estimate, estimate - margin, estimate + margin)


def spend_at_peak(
    evaluator: PolicyEvaluator, predicted: np.ndarray, for_everyone: int | None, stretch: float
) -> Interval:
    """The spend per person at which the measured gain is highest, for an evaluator whose policy has no budget.

    The range has every spend whose gain is not clearly lower. Infinity stands for all that the model would spend.
    """
    options, unlimited = evaluator.options(predicted), evaluator.by_model(predicted, for_everyone, stretch)
    by_unit = np.empty(len(options.net), int)
    by_unit[evaluator.unit] = unlimited
    lists = _shorter_lists(options.only(for_everyone), by_unit, evaluator.policy)
    spends = np.array([pick(options.cost, chosen).sum() / stretch / len(unlimited) for chosen in lists])
    spends[-1] = np.inf
    evidence = [evaluator.evidence(chosen[evaluator.unit]) for chosen in lists]
    peak = int(np.argmax([found.gain.estimate for found in evidence]))
    shortfalls = [evaluator.advantage(evidence[peak], found) for found in evidence]
    plausible = np.flatnonzero([each.estimate <= PEAK_MARGINS * (each.high - each.estimate) for each in shortfalls])
    # The true peak may lie between two steps.
    low, high = max(int(plausible[0]) - 1, 0), min(int(plausible[-1]) + 1, len(lists) - 1)
    return Interval(float(spends[peak]), float(spends[low]), float(spends[high]))


def budget_for(policy: Policy, spend: float) -> float:
    """The budget of which a list plans that much, the rest being its reserve for redemptions."""

    def beyond(budget: float) -> float:
        return float(with_budget(policy, budget).plannable[BUDGET] - spend)

    return float(brentq(beyond, spend, 3 * spend)) if spend else 0.0


def with_budget(policy: Policy, budget: float) -> Policy:
    return replace(policy, limits=np.r_[budget, policy.limits[BUDGET + 1 :]])


def _shorter_lists(options: Options, unlimited: np.ndarray, policy: Policy) -> list[np.ndarray]:
    """What ever smaller budgets would make of the `unlimited` choices, the shortest first and `unlimited` last.

    A budget puts a price on money. As that rises, a unit moves to a cheaper message that has no cap, or drops out.
    """
    messages, is_uncapped = np.arange(options.net.shape[1]), np.isinf(policy.limits[-options.net.shape[1] :])
    allowed = (unlimited[:, None] == messages) | (is_uncapped & (unlimited != NO_CONTACT)[:, None])
    net = np.where(allowed, options.net, -np.inf)
    cost = pick(options.cost, unlimited)
    returns = pick(options.net, unlimited)[cost > 0] / cost[cost > 0]
    if not len(returns):
        return [unlimited]
    highest = np.max(options.net[options.cost > 0] / options.cost[options.cost > 0])
    prices = np.unique(np.r_[np.quantile(returns, np.linspace(0, 1, BUDGET_STEPS + 1)[1:-1]), highest])[::-1]
    return [*(best_arm(net - price * (1 + 1e-9) * options.cost) for price in prices), unlimited]


def _between(net: np.ndarray, low: float, high: float) -> np.ndarray:
    """The best message for the rows that lie between those shares, with those who gain most first."""
    first, end = round(low * len(net)), round(high * len(net))
    rows = np.argpartition(-net.max(axis=1), np.minimum([first, end], len(net) - 1))[first:end]
    chosen = np.full(len(net), NO_CONTACT)
    chosen[rows] = net[rows].argmax(axis=1)
    return chosen
