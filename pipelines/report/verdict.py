"""The gate's verdict in plain words."""

from liftline.models.core.estimate import Interval
from liftline.models.evaluation.gate import Verdict
from liftline.models.evaluation.looks import LEAST_NEW
from liftline.pipelines.core.wording import with_range
from liftline.pipelines.report.wording import wording_of
from liftline.pipelines.store.record import RunRecord

HIGHER_BAR = "The bar is higher than a 95% range because weekly runs are repeated looks."
INTERIM = f"Under {LEAST_NEW:.0%} of the evidence is new since the last full look, so only an overwhelming gain passes."


def explain_verdict(verdict: Verdict, record: RunRecord) -> str:
    if verdict.rule == "hold":
        is_near = max(verdict.everyone.gain.low, verdict.targeted.gain.low) > 0
        why = INTERIM if verdict.standard.is_interim else HIGHER_BAR
        return _no_support(verdict, record) + (f" {why}" if is_near else "")
    wording, gain = wording_of(record), _gain(verdict.evidence.gain, record)
    if verdict.rule == "targeted":
        return wording.targeted_verdict(gain, verdict.best_arm)
    return wording.everyone_verdict(gain, verdict.best_arm, _everybody(record))


def _no_support(verdict: Verdict, record: RunRecord) -> str:
    return (
        f"The evidence does not support sending anything: '{verdict.best_arm}' for {_everybody(record)} would gain "
        f"{_gain(verdict.everyone.gain, record)}, and the model's list {_gain(verdict.targeted.gain, record)}."
    )


def _gain(gain: Interval, record: RunRecord) -> str:
    return with_range(gain, _in_points(record)) + _measure(record)


def _in_points(record: RunRecord) -> bool:
    return record.binary_outcome and not record.policy.value


def _measure(record: RunRecord) -> str:
    if record.policy.value:
        return " in profit per eligible person"
    return " in outcomes avoided" if record.sign < 0 else ""


def _everybody(record: RunRecord) -> str:
    is_limited = record.policy.budget or record.policy.max_targets or record.policy.max_per_arm
    return "as many people as the limits allow" if is_limited else "everyone"
