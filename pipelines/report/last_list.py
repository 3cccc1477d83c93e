"""What happened to the list before this one."""

from liftline.pipelines.core.wording import moment
from liftline.pipelines.store.lists import SentList, UnsentList
from liftline.pipelines.store.record import RunRecord


def last_list(record: RunRecord) -> list[str]:
    """Of the newest list that was sent, and of any later one. A list's name sorts by its date."""
    sent = record.sent_lists[-1:]
    unsent = [each for each in record.unsent_lists if not sent or each.wave > sent[0].wave]
    return [*map(_of_sent, sent), *([_of_unsent(unsent[-1], len(unsent) - 1)] if unsent else [])]


def _of_sent(sent: SentList) -> str:
    sentences = [
        f"Of {sent.wave}, {sent.sent:,} of {sent.listed:,} rows were sent, and {sent.held_out_contacted:,} held-out "
        "people were contacted."
    ]
    if sent.is_contaminated:
        sentences.append("That is too many for its result to be measured.")
    elif sent.held_out and sent.held_out_contacted >= 0.01 * sent.held_out:
        sentences.append(f"That may hide {sent.held_out_contacted / sent.held_out:.0%} of its effect.")
    if sent.late_or_repeated:
        sentences.append(f"{sent.late:,} sends were late, and {sent.late_or_repeated - sent.late:,} repeated.")
    return " ".join(sentences)


def _of_unsent(unsent: UnsentList, earlier: int) -> str:
    if unsent.sends:
        why = f"the log has {unsent.sends:,} rows for it, but too few match its {unsent.listed:,} by id and arm."
    elif not unsent.log_is_silent:
        why = (
            f"the log goes on to {moment(unsent.last_logged)}, but no sends match its {unsent.listed:,} rows. If it "
            "did go out, check the log's ids, its arms and its 'where'."
        )
    else:
        why = f"the log has no sends of its {unsent.listed:,} rows, and ends on {moment(unsent.last_logged)}. "
        why += (
            "Its people did no better than its holdout, which agrees."
            if unsent.had_no_effect
            else "If it did go out, the export of sends has stopped."
        )
    before = f" That makes {earlier + 1} lists in a row." if earlier else ""
    return f"{unsent.wave} counts as not sent: {why}{before}"
