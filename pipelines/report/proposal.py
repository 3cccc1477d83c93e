"""The experiment that a held run proposes, or why it proposes none, in plain words."""

from liftline.pipelines.core.wording import amount, moment, rough, rough_range
from liftline.pipelines.report.outcome import outcome_noun
from liftline.pipelines.store.proposal import MOST_LISTS, Proposal
from liftline.pipelines.store.record import RunRecord

RETURN_THE_RESULTS = (
    "This campaign's outcomes stand in its data, so Liftline will not see the results by itself. Add every row of "
    "the experiment's assignments.parquet to the data as a new wave, with its arm, its probability and its outcome."
)


def way_on(record: RunRecord) -> str:
    """What would settle a campaign that the gate holds."""
    if proposal := record.proposal:
        measure = " in profit" if record.policy.value else ""
        gain = f"{amount(proposal.gain_sought, record.binary_outcome and not measure)}{measure}"
        start = f"An experiment with about {rough(proposal.needed)} contacts would settle whether"
        if proposal.is_a_search:
            return f"{start} a fifth of the people would each gain {gain}. Proving a list of them may take more."
        return (
            f"{start} a list gains {gain} on each person whom it contacts: if so, it shows that four times in five. "
            "A smaller gain takes far more, so a later run may ask for more."
        )
    match record.why_no_proposal:
        case "cannot_pay":
            fault = "costs more than it brings" if record.policy.costs else "does harm"
            return (
                f"The campaign {fault}, also among the people whom the model favours. No experiment would rescue it, "
                "so none is proposed: change the message."
            )
        case "out_of_reach":
            return (
                f"No affordable experiment could settle it: any gain is too small for {MOST_LISTS} lists of the "
                "largest size that the limits and the audience allow. Change the message, or widen those."
            )
        case "outcomes_pending":
            waiting = "An experiment has gone out, and no other is proposed until its outcomes are in the data."
            return f"{waiting} {RETURN_THE_RESULTS}" if record.outcome and record.outcome.is_logged else waiting
        case "no_room":
            return "An experiment could settle it, but no people or money are left for one this time."
    return ""


def proposal_lines(record: RunRecord) -> list[str]:
    """For a run that is held, and for one whose list is the experiment."""
    if not (proposal := record.proposal) or not proposal.expected_gain:
        return []
    lines = [_who(record, proposal), _stakes(record, proposal)]
    if record.outcome and record.outcome.is_logged:
        lines.append(RETURN_THE_RESULTS)
    if record.status == "held" and proposal.valid_until:
        lines.append(
            f"Nothing is sent unless somebody approves the experiment, by {moment(proposal.valid_until)}. To send "
            "such experiments unattended, set policy.test_if_held."
        )
    return lines


def _who(record: RunRecord, proposal: Proposal) -> str:
    start = "Proposed experiment" if record.status == "held" else "The experiment"
    sends = ", ".join(
        f"'{arm}' to {rows:,}" for arm, rows in (record.targets_by_arm or proposal.targets_by_arm).items()
    )
    aim = ", above all among those whom the model favours or is unsure of" if record.uplift_error else ""
    rows = "households" if record.by_household else "people"
    lists = ""
    if proposal.lists_needed > 1:
        in_all = (
            f", for about {rough(proposal.spend * proposal.needed / proposal.targets)} in all" if proposal.spend else ""
        )
        lists = f" Within the limits it takes about {proposal.lists_needed:,} such lists{in_all}."
    return f"{start}: send {sends} {rows}, drawn at random{aim}. The others are its controls.{lists}"


def _stakes(record: RunRecord, proposal: Proposal) -> str:
    assert proposal.expected_gain and proposal.worst_loss is not None
    cost = "" if proposal.spend is None else f"This list costs {record.spend or proposal.spend:,.2f}. "
    unit = "" if record.policy.value else f" {outcome_noun(record)}"
    gain = f"about {rough(proposal.expected_gain.estimate)}{unit} (95% range {rough_range(proposal.expected_gain)})"
    return (
        f"{cost}On the evidence so far, its {'profit' if record.policy.value else 'gain'} is {gain}, so its likely "
        f"worst loss is {rough(proposal.worst_loss)}{unit}."
    )
