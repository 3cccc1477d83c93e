"""Names the few outcomes that decide a result."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from liftline.models.core.estimate import Interval
from liftline.pipelines.core.wording import with_range


class Outlier(NamedTuple):
    person_id: str
    arm: str
    outcome: float


def outlier_note(
    outliers: Sequence[Outlier],
    next_largest: float,
    effects_without: Mapping[str, Interval],
    result: str = "the result",
) -> str:
    """Ids stand in single quotes, and only in a note, which is where `liftline forget` looks for them."""
    people = "; ".join(f"'{each.person_id}', in {each.arm}, has {each.outcome:,.2f}" for each in outliers)
    effects = ", and ".join(f"of '{arm}' is {with_range(effect, False)}" for arm, effect in effects_without.items())
    subject, them = (
        ("One outcome decides", "it") if len(outliers) == 1 else (f"{len(outliers)} outcomes decide", "them")
    )
    return (
        f"{subject} {result}: person {people}, where the next largest is {next_largest:,.2f}. Without {them}, the "
        f"effect {effects}. To limit what one person can add, set outcome.cap."
    )


def outlier_doubt(outliers: Sequence[Outlier], instead: str) -> str:
    amounts = ", ".join(f"{each.outcome:,.2f}" for each in outliers)
    return (
        f"This list rests on the largest outcomes ({amounts}): without them, {instead}. Correct them, or set "
        "outcome.cap, and run again. Approve only if the message brought them."
    )
