"""How the tests of policy.new_messages stand, in plain words."""

from liftline.pipelines.core.wording import amount, listing
from liftline.pipelines.store.message_test import MessageTest
from liftline.pipelines.store.record import RunRecord

AS_ANY_OTHER = "It is now chosen, and explored, like any other message."


def new_message_lines(record: RunRecord) -> list[str]:
    lines = [_standing(record, name, test) for name, test in record.new_messages.items() if test.needed]
    if record.withheld_messages:
        lines.append(
            f"The list passes the gate only if the model leaves out {listing(record.withheld_messages)}, which for now "
            "only people drawn at random get."
        )
    return lines


def _standing(record: RunRecord, name: str, test: MessageTest) -> str:
    sought = amount(record.sign * test.effect_sought, record.binary_outcome)
    afterwards = AS_ANY_OTHER if record.rule in ("targeted", "everyone") else "No list with it is proven."
    match test.status:
        case "complete":
            return f"The test of '{name}' is complete. {afterwards}"
        case "ended early":
            return f"The test of '{name}' ended early: its average effect falls short of {sought}. {afterwards}"
        case "paused":
            return f"The test of '{name}' is paused, because its cap in policy.max_per_arm is 0."
        case "waiting":
            return (
                f"The test of '{name}' has reached enough people, and {test.waiting:,} of them are still in their "
                f"outcome window. {_when(test)}"
            )
    needs = f"'{name}' takes {test.needed:,} people to show an average effect of {sought}"
    if reached := test.measured + test.waiting:
        needs += f", and has reached {reached:,}"
    if not (test.contacts and record.targets):
        return f"The test of {needs}. It has no rows this time: a list must go out, with room for it in the limits."
    cost = f", for {'about' if name in record.arms else 'up to'} {test.spend:,.0f}" if test.spend else ""
    left_out = ", which the forecast leaves out" if record.expected_outcomes else ""
    rows = f"This list has {test.contacts:,} rows for it, drawn at random{cost}{left_out}."
    return f"The test of {needs}. {rows} {_when(test)}"


def _when(test: MessageTest) -> str:
    more = {0: "", 1: "With one more list, it"}.get(test.lists_to_go, f"With {test.lists_to_go:,} more lists, it")
    return f"{more or 'It'} should be settled by {test.settled_by:%Y-%m-%d}."
