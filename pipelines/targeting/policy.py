"""The campaign's policy, as the arrays that the models take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from liftline.models.core.estimate import SegmentEvidence
from liftline.models.targeting.list_design import Tests
from liftline.models.targeting.no_contact import AgainstNoContact
from liftline.models.targeting.order_costs import OrderCosts
from liftline.models.targeting.policy import Policy
from liftline.models.targeting.versus import MessageAgainstMessage
from liftline.pipelines.config.policy import BEYOND_CAP, Cost
from liftline.pipelines.config.policy import Policy as PolicySettings
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.targeting.new_messages import as_listed, tests_of


def policy_of(record: RunRecord) -> Policy:
    """The one place that chooses between the two policies."""
    settings, arms = record.policy, record.messages
    costs = [settings.costs.get(arm, Cost()) for arm in arms]
    caps = settings.max_per_arm | dict.fromkeys(record.withheld_messages, 0)
    limits = [settings.budget, settings.max_targets, *map(caps.get, arms)]
    kind = MessageAgainstMessage if record.control_is_message else AgainstNoContact
    return kind(
        value=record.sign * (settings.value or 1),
        contact_cost=np.array([cost.contact for cost in costs]),
        redemption_cost=np.array([cost.redemption for cost in costs]),
        limits=np.array([np.inf if limit is None else limit for limit in limits], float),
        one_per_household=settings.unit == "household",
        outcome_size=record.outcome_size,
        order_costs=_order_costs(costs, settings, record.order_sizes),
        uplift_error=record.uplift_error,
    )


def _order_costs(costs: list[Cost], settings: PolicySettings, sizes: dict[str, float]) -> OrderCosts:
    def by_measure(rates: list[dict[str, float]]) -> np.ndarray:
        return np.array([[of_message.get(measure, 0) for measure in sizes] for of_message in rates], float)

    return OrderCosts(
        rates=by_measure([cost.order_rates() | {BEYOND_CAP: cost.redemption} for cost in costs]),
        deducted=by_measure([cost.order_rates(settings.outcome_net_of or ()) for cost in costs]),
        sizes=np.array(list(sizes.values())),
    )


@dataclass(frozen=True)
class ListTerms:
    """All that decides who gets what, beside the scores."""

    policy: Policy
    settings: PolicySettings
    arms: list[str]
    """Those that were scored, then any new messages that the model has no estimate of."""
    scored_arms: int
    tests: Callable[..., Tests]
    """`tests_of` the record, given the number of eligible people."""
    rule: str | None
    test_rows: int
    """The most rows of the proposed experiment."""
    arm_for_everyone: int | None
    always_arm: str | None
    binary_outcome: bool
    segments: dict[str, SegmentEvidence]
    clustered: bool
    seed: str
    order_measures: list[str]


def list_terms(record: RunRecord, clustered: bool) -> ListTerms:
    listed = as_listed(record)
    return ListTerms(
        policy=policy_of(listed),
        settings=record.policy,
        arms=listed.arms,
        scored_arms=len(record.arms),
        tests=partial(tests_of, record),
        rule=record.rule,
        test_rows=record.proposal.most_targets if record.proposal else 0,
        arm_for_everyone=record.arm_for_everyone,
        always_arm=record.always_arm,
        binary_outcome=record.binary_outcome,
        segments=record.segments,
        clustered=clustered,
        seed=f"{record.campaign}/{record.as_of}",
        order_measures=record.order_measures,
    )
