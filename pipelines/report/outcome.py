"""What to call the outcome when it is counted, as in "1,510 extra purchases"."""

import re

from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.store.record import RunRecord

# One word whose plural only adds an s: "order", but not "add_to_cart", "voted" or "search".
REGULAR_NOUN = re.compile(r"[a-z]{2,}[a-gik-npqrtw](?<!ed)(?<!ing)")


def outcome_noun(record: RunRecord) -> str:
    """A plural. It is a general one for a weighted sum of outcomes, and for a record that does not have its outcome."""
    return noun_of(record.outcome, record.binary_outcome)


def noun_of(outcome: Outcome | None, is_binary: bool) -> str:
    specific = _specific_noun(outcome, is_binary) if outcome else None
    return specific or ("outcomes" if is_binary else "units of the outcome")


def _specific_noun(outcome: Outcome, is_binary: bool) -> str | None:
    if outcome.election:
        return "votes"
    if outcome.survey:
        return "people moved up the scale" if outcome.survey.measure == "moved" else "steps up the scale"
    if outcome.column:
        return f"cases of '{outcome.column}'" if is_binary else f"units of '{outcome.column}'"
    if outcome.weights or len(outcome.events) > 1:
        return None
    (event,) = outcome.events
    if outcome.measure == "sum":
        return f"units of '{event}' value"
    return f"{event}s" if REGULAR_NOUN.fullmatch(event) else f"'{event}' events"
