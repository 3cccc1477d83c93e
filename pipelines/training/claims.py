"""Which earlier lists a run may build on.

A list's proof, its model and its fades are all about one claim: that these messages move this outcome in this
direction, against this control. None of them carries over to another claim.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.ledger import Entry, earlier_entries, outcome_settings
from liftline.pipelines.store.message_test import MessageTest
from liftline.pipelines.store.record import RunRecord, read_record
from liftline.pipelines.targeting.policy import policy_of


@dataclass(frozen=True)
class Precedents:
    """The earlier published lists that made the same claim as this run."""

    entries: list[Entry]
    """Oldest first."""
    in_use: Entry | None
    """The newest list of all, if it is among them and its model chose it."""
    records: list[RunRecord]
    """Of each of the `entries`."""

    @property
    def proven(self) -> set[str]:
        """The messages, in lower case, that a list could choose from when it passed the gate. A test passed nothing."""
        passed = [record for entry, record in zip(self.entries, self.records, strict=True) if entry.rule != "test"]
        return {name.lower() for record in passed for name in messages_in_use(record)}

    def is_first_list(self, messages: list[str]) -> bool:
        """A new message may join a list in use, but on its own it must pass as a first list does."""
        is_proven = [message.lower() in self.proven for message in messages]
        return not (any(is_proven) and (self.in_use or all(is_proven)))

    def newcomers(self, record: RunRecord) -> list[str]:
        """The run's messages that are new or unproven, if it has proven ones to make a list of without them."""
        messages = messages_in_use(record)
        new = [name for name in messages if name in record.new_messages or name.lower() not in self.proven]
        return new if len(new) < len(messages) else []

    @property
    def message_tests(self) -> dict[str, MessageTest]:
        """The latest word on each new message, by its name in lower case."""
        return {name.lower(): test for record in self.records for name, test in record.new_messages.items()}

    @property
    def fades(self) -> dict[str, float]:
        return self.entries[-1].fades if self.entries else {}

    def waves_that_showed(self, move: str) -> list[str] | None:
        """Those of the first list that found the effect to have moved in that wave. None if no list has."""
        first = next((record for record in self.records if move in record.fades), None)
        return [wave.wave for wave in first.waves if wave.used] if first else None


def find_precedents(folder: RunFolder, campaign: Campaign, arms: list[str]) -> Precedents:
    """`arms` are this run's, control first."""
    earlier = earlier_entries(folder)
    records = [_record_of_same_claim(folder.out, entry, campaign, arms) for entry in earlier]
    entries = [entry for entry, record in zip(earlier, records, strict=True) if record]
    is_in_use = entries and entries[-1] is earlier[-1] and entries[-1].rule != "test"
    return Precedents(entries, entries[-1] if is_in_use else None, list(filter(None, records)))


def messages_in_use(record: RunRecord) -> list[str]:
    """Those that the model may choose."""
    return [name for name, in_use in zip(record.messages, policy_of(record).in_use, strict=True) if in_use]


def claim_of(record: RunRecord, campaign: Campaign) -> str:
    """As text, which is the same for the same claim about the same messages."""
    outcome = _outcome(outcome_settings(campaign.outcome))
    arms = [str(record.control).lower(), *sorted(map(str.lower, messages_in_use(record)))]
    return json.dumps([outcome, record.goal, arms], sort_keys=True, default=sorted)


def _record_of_same_claim(out: Path, entry: Entry, campaign: Campaign, arms: list[str]) -> RunRecord | None:
    """The ledger has the outcome, and the list's record has the rest. With no record, nothing shows what it proved."""
    folder = out / "lists" / entry.name
    if _outcome(entry.outcome) != _outcome(outcome_settings(campaign.outcome)) or not (folder / "run.json").exists():
        return None
    listed = read_record(folder)
    control, *messages = map(str.lower, arms)
    listed_control, *listed_messages = map(str.lower, listed.arms)
    is_the_same = (
        listed.goal == campaign.outcome.goal
        and listed.control_is_message == (campaign.experiment.control_is == "message")
        and listed_control == control
        and not set(listed_messages).isdisjoint(messages)
    )
    return listed if is_the_same else None


def _outcome(settings: str) -> dict[str, Any]:
    """The order in which events or weights are written changes nothing."""
    outcome = json.loads(settings)
    return outcome | {"events": set(outcome["events"])}
