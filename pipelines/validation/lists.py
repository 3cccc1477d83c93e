"""What follows from how the earlier lists were sent: which cannot be learnt from, and when the next must wait."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.wording import moment
from liftline.pipelines.store.anomalies import Anomaly
from liftline.pipelines.store.lists import SentList, UnsentList

# A list is analysed as assigned, so one that mostly stayed unsent would teach that the message does little.
MOSTLY_SENT = 0.5
OTHER_CAMPAIGNS = (
    "If those sends are of another campaign, which went to listed and other people alike, filter them out with "
    "sources.exposures.where."
)


def why_not_learnt_from(sent: SentList) -> str:
    """Empty for a list that is a fair test."""
    if sent.share_sent < MOSTLY_SENT:
        return f"Only {sent.share_sent:.0%} of that list was sent."
    if sent.is_contaminated:
        return (
            f"{sent.held_out_contacted:,} of its {sent.held_out:,} held-out people were contacted, so they are no "
            f"control group. {OTHER_CAMPAIGNS}"
        )
    if sent.exploration_is_contaminated:
        return (
            f"{sent.others_contacted:,} of the {sent.others:,} people whom it did not target were contacted, so they "
            f"are no control group for those it explored. {OTHER_CAMPAIGNS}"
        )
    return ""


def review_partly_logged(campaign: Campaign, sent_lists: list[SentList], as_of: datetime) -> Iterator[Anomaly]:
    """A log that lacks a day of sends looks like a list that mostly stayed unsent, and blinds the frequency cap."""
    cap = campaign.policy.frequency_cap
    for sent in sent_lists:
        if cap and sent.share_sent < MOSTLY_SENT and sent.first_send >= as_of - timedelta(days=cap.days):
            message = (
                f"sources.exposures has only {sent.sent:,} of the {sent.listed:,} rows of {sent.wave}, so the "
                "frequency cap may miss people. If the export lacks some days, correct it and run again. Approve only "
                "if the others were not sent."
            )
            yield Anomaly(kind="partly_logged_list", subject=sent.wave, message=message)


def review_silent_log(campaign: Campaign, unsent: list[UnsentList], as_of: datetime) -> list[str]:
    """Why the frequency cap may be blind. A holiday and a broken feed leave the same log, but not the same outcomes."""
    cap, silent = campaign.policy.frequency_cap, [each for each in unsent if each.log_is_silent]
    if not (cap and silent) or as_of - silent[0].as_of <= timedelta(days=campaign.max_staleness_days):
        return []
    reach = as_of - timedelta(days=cap.days + campaign.experiment.late_days)
    counted = [each for each in silent if each.as_of >= reach]
    if not counted or (len(silent) == 1 and silent[0].had_no_effect):
        return []
    return [
        f"sources.exposures ends on {moment(silent[0].last_logged, campaign.timezone)}, and has nothing of "
        f"{', '.join(each.wave for each in counted)}, so the frequency cap may miss people. If the export has stopped, "
        "correct it and run again. Approve only if nothing was sent since then."
    ]
