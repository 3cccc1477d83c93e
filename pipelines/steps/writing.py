"""Writes a drawn list into a run's folder, for the publish step and for a rollback."""

from dataclasses import dataclass

from liftline.expectations.verdict import CheckVerdict
from liftline.models.core.estimate import Interval
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.publishing.delivery import Delivery, deliver
from liftline.pipelines.publishing.forecast import expected_total, within_pool
from liftline.pipelines.publishing.staging import Staged
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.ledger import lists_in_the_crm
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.new_messages import as_listed
from liftline.pipelines.targeting.policy import policy_of


@dataclass(frozen=True, kw_only=True)
class Written(StepResult):
    targets: int
    targets_sha256: str
    list_checks: list[CheckVerdict]
    targets_by_arm: dict[str, int]
    spend: float | None
    expected_outcomes: Interval | None
    expected_profit: Interval | None


def write_list(run: Run, engine: Engine, staged: Staged, opt_outs: str | None) -> Written:
    """Call with the publishing lock held. `opt_outs` is a subquery for those in force."""
    record, listed = run.record, as_listed(run.record)
    assert record.wave and record.as_of and record.valid_until
    delivery = Delivery(
        campaign=run.campaign,
        folder=run.folder,
        wave=record.wave,
        as_of=record.as_of,
        valid_until=record.valid_until,
        messages=listed.messages,
        limits=policy_of(listed).limits,
        earlier=lists_in_the_crm(run.folder, run.campaign, record),
        opt_outs=opt_outs,
    )
    delivered = deliver(engine, delivery, staged)
    # A random test has no forecast.
    evaluation = {} if record.rule == "test" else run.folder.details("evaluation")
    people = within_pool(staged.reasons, record.forecast_pool)
    return Written(
        targets=sum(staged.targets_by_arm.values()),
        targets_sha256=delivered.targets_sha256,
        list_checks=delivered.checks,
        targets_by_arm=staged.targets_by_arm,
        spend=staged.spend if record.policy.costs else None,
        expected_outcomes=expected_total(evaluation, people, "outcomes"),
        expected_profit=expected_total(evaluation, people, "gain") if record.policy.value else None,
        counts=delivered.counts,
        notes=delivered.notes,
    )
