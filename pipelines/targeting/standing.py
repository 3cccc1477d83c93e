"""Why one person is on a published list, or is not."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from liftline.models.targeting.options import Options
from liftline.models.targeting.segments import SLEEPING_DOG
from liftline.pipelines.core.database import read_parquet
from liftline.pipelines.core.wording import listing
from liftline.pipelines.ingest.opt_outs import opted_out
from liftline.pipelines.store.folder import EXCLUDED
from liftline.pipelines.store.opt_outs import is_in_force, opt_outs_file
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.store.stored_list import StoredList
from liftline.pipelines.targeting.policy import policy_of

Reason = Literal[
    "targeted",
    "explored",
    "tested",
    "added_by_hand",
    "held_out",
    "unprofitable",
    "beyond_budget",
    "beyond_limit",
    "not_drawn",
    "not_picked",
    "withdrawn",
    "opted_out",
    "outside_audience",
    "capped",
    "without_overlap",
    "programme_holdout",
    "other_campaign",
    "not_eligible",
    "forgotten",
    "unknown",
    "no_list",
]
# By their names in excluded.parquet and in the counts. Each is said of the person or of a housemate.
EXCLUSIONS: dict[str, tuple[Reason, str]] = {
    "suppressed": ("opted_out", "had opted out"),
    "outside_the_audience": ("outside_audience", "did not meet policy.audience"),
    "in_programme_holdout": ("programme_holdout", "belonged to the programme's standing holdout"),
    "at_frequency_cap": ("capped", "had reached the frequency cap"),
    "without_overlap": ("without_overlap", "had nobody like them in one of the log's arms"),
    "in_other_campaign": ("other_campaign", "went to another campaign of the programme"),
}
# Rounding to whole people leaves a limit a little short of full.
FULL = 0.98


@dataclass(frozen=True)
class Standing:
    reason: Reason
    why: str
    through_housemate: bool = False


def standing_of(
    stored: StoredList,
    person: str,
    assigned: dict[str, Any] | None,
    target: dict[str, Any] | None,
    options: Options | None,
) -> Standing:
    """From their row of the ledger, their row of the list, and their unit's gains if the scores are still kept."""
    if target:
        return _listed(stored.drawn, target)
    if not assigned:
        return _not_eligible(stored, person)
    if assigned["reason"] == "holdout":
        return Standing("held_out", "They were picked, and then held out at random to measure what the list brings.")
    if assigned["reason"] != "not targeted":
        return _withdrawn(stored, person, assigned["unit"])
    if stored.drawn.rule == "test":
        return Standing("not_drawn", "This list is a random test, and they were not drawn for it.")
    return _not_picked(stored, options, assigned["segment"])


def who_opted_out(stored: StoredList, people: list[str]) -> set[str]:
    """By the opt-outs that the last run read."""
    if not (path := opt_outs_file(stored.out)).exists():
        return set()
    # Among everybody, so that the opt-out of a similar id is not taken for theirs.
    matches = opted_out(stored.everybody, f"(from {read_parquet(path)} where {is_in_force()})")
    return set(stored.rows(f"({matches})", people)["person_id"])


def _listed(record: RunRecord, target: dict[str, Any]) -> Standing:
    if target["reason"] == "always":
        return Standing("added_by_hand", "They are in sources.always, and so on every list, whatever their scores.")
    if target["reason"] == "test" or record.rule == "test":
        return Standing("tested", "They were drawn at random to test the message. Everybody had a chance of that.")
    if target["reason"] == "explore":
        return Standing("explored", "They were drawn at random to keep learning. Everybody had a chance of that.")
    if record.rule == "everyone":
        return Standing(
            "targeted", f"'{record.best_arm}' goes to as many as the limits allow, the most promising first."
        )
    return Standing("targeted", "The model expects this message to gain most for them, within the limits.")


def _not_eligible(stored: StoredList, person: str) -> Standing:
    if excluded := stored.row(table := stored.table(EXCLUDED), person):
        return _excluded(stored.drawn, excluded["exclusion"], bool(excluded["through_housemate"]))
    # An earlier release kept only how many people each reason applied to.
    possible = [] if table else [name for name in EXCLUSIONS if stored.drawn.counts.get(name)]
    if "suppressed" in possible and who_opted_out(stored, [person]):
        return _excluded(stored.drawn, "suppressed", False)
    if not possible:
        return Standing("beyond_limit", "The limits do not cover everybody, and chance left them out.")
    ways = " or ".join(EXCLUSIONS[name][1] for name in possible)
    who = "They, or somebody in their household," if stored.drawn.by_household else "They"
    if stored.drawn.counts.get("beyond_the_limits"):
        return Standing(
            "not_eligible", f"{who} {ways}, or else the limits left them out. This list did not record which."
        )
    if len(possible) == 1:
        return Standing(EXCLUSIONS[possible[0]][0], f"{who} {ways}.")
    return Standing("not_eligible", f"{who} {ways}. This list did not record which.")


def _excluded(record: RunRecord, exclusion: str, through_housemate: bool) -> Standing:
    reason, words = EXCLUSIONS[exclusion]
    if reason == "outside_audience":
        words += f", {record.policy.audience}"
    if reason == "capped" and (cap := record.policy.frequency_cap):
        words += f" of {cap.contacts} in {cap.days} days"
    if through_housemate:
        return Standing(reason, f"Somebody in their household {words}, and a message reaches all of it.", True)
    return Standing(reason, f"They {words}.")


def _withdrawn(stored: StoredList, person: str, unit: str) -> Standing:
    household = stored.rows(stored.ledger, [unit], "unit")["person_id"] if stored.drawn.by_household else [person]
    left, start = who_opted_out(stored, list(household)), "They were on the list when it was drawn, and were taken off"
    if person in left:
        return Standing("withdrawn", f"{start} because they opted out.")
    if left:
        return Standing("withdrawn", f"{start} because somebody in their household opted out.", True)
    who = "somebody in their household was forgotten," if stored.drawn.by_household else "they"
    capped = " or had reached the frequency cap" if stored.record.policy.frequency_cap else ""
    return Standing("withdrawn", f"{start} because {who} had opted out at the time{capped}.")


def _not_picked(stored: StoredList, options: Options | None, segment: str) -> Standing:
    record = stored.drawn
    policy = policy_of(record)
    pays = None if options is None else (options.net[0] > 0) & ~np.isin(record.messages, record.withheld_messages)
    if record.rule == "everyone":
        pays = np.arange(len(record.messages)) == record.arm_for_everyone
    is_harmed = segment == SLEEPING_DOG and not record.by_household
    if pays is None and np.isfinite(policy.limits).any() and not is_harmed:
        return Standing(
            "not_picked", "No message would pay, or the limits left them out. The scores are no longer kept."
        )
    if pays is None or not pays.any():
        whose = "their household" if record.by_household else "them"
        gain = "bring more than it costs" if record.policy.costs else "help"
        return Standing("unprofitable", f"For {whose}, no message in use is expected to {gain}.")
    limits = _full_limits(stored, pays)
    words = f"Contact is expected to gain, but others gain more from what {listing(limits)} allows."
    if record.rule == "everyone":
        words = (
            f"'{record.best_arm}' goes to the most promising people first, and {listing(limits)} ran out before them."
        )
    return Standing("beyond_budget" if "policy.budget" in limits else "beyond_limit", words)


def _full_limits(stored: StoredList, pays: np.ndarray) -> list[str]:
    """The settings that kept them from the messages that pay."""
    record = stored.drawn
    used = stored.con.execute(
        f"select arm, count(rank) as rows, sum(cost) as cost from {stored.ledger} group by arm"
    ).df()
    rows = used.set_index("arm")["rows"].reindex(record.messages, fill_value=0)
    names = ["policy.budget", "policy.max_targets", *(f"policy.max_per_arm.{arm}" for arm in record.messages)]
    limits, usage = policy_of(record).plannable, np.r_[used["cost"].sum(), used["rows"].sum(), rows]
    filled = pd.Series(np.divide(usage, limits, out=np.ones(len(limits)), where=limits > 0), names)
    if (filled[2:][pays] >= FULL).all():
        return list(filled[2:][pays].index)
    shared = filled[:2] if np.isfinite(limits[:2]).any() else filled[2:][pays]
    return list(shared.index[shared >= min(FULL, shared.max())])
