"""Each message of each wave: whether it really went out, and how far the tests of new ones have got."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

import pandas as pd

from liftline.models.core.parts import Parts
from liftline.pipelines.store.message_test import MessageTest
from liftline.pipelines.store.record import RunRecord, Wave
from liftline.pipelines.validation.lists import MOSTLY_SENT

KEYS = ["wave", "arm"]


@dataclass(frozen=True)
class Sends:
    table: pd.DataFrame
    """By wave and message, in the waves that are used or still open."""

    @classmethod
    def count(
        cls, rows: Parts[pd.DataFrame], waves: list[Wave], excluded: Collection[str], unsent: str | None
    ) -> Sends:
        """`unsent` is the arm that gets nothing."""
        counted = [wave.wave for wave in waves if wave.used or _is_open(wave, excluded)]
        table = (
            pd.concat(rows.collect(_sums))
            .groupby(KEYS)
            .agg(dict.fromkeys(["people", "sent", "open"], "sum") | {"last": "max"})
        )
        return cls(table[table.index.isin(counted, "wave") & (table.index.get_level_values("arm") != unsent)])

    @property
    def unsent(self) -> pd.DataFrame:
        """A list is analysed as assigned, so a message that the CRM left out would seem to do nothing."""
        return self.table[self.table["sent"] < MOSTLY_SENT * self.table["people"]]

    def without_unsent(self, rows: Parts[pd.DataFrame]) -> Parts[pd.DataFrame]:
        unsent = self.unsent.index
        return rows.map(lambda part: part[~pd.MultiIndex.from_frame(part[KEYS]).isin(unsent)]) if len(unsent) else rows

    def notes(self) -> list[str]:
        """For the newest wave in which each message stayed unsent, unless a later one has sent it."""
        newest = self.table.sort_values("last").groupby("arm").tail(1)
        return [
            f"Of the {row.people:,} people who were to get '{arm}' in {wave}, the log shows {row.sent:,}, so that list "
            f"tells nothing about it. Check that the CRM sends '{arm}', and logs it under that name."
            for (wave, arm), row in newest[newest.index.isin(self.unsent.index)].iterrows()
        ]

    def progress(self, message: str, closes_after: timedelta) -> MessageTest:
        sent = self.table.drop(self.unsent.index)
        sent = sent[sent.index.get_level_values("arm") == message]
        waiting = int(sent["open"].sum())
        closes = sent["last"].max().tz_localize("UTC").to_pydatetime() + closes_after if waiting else None
        return MessageTest(measured=int(sent["people"].sum()) - waiting, waiting=waiting, settled_by=closes)


def arms_of_lists(record: RunRecord, waves: list[Wave]) -> list[str]:
    """The new messages, and any other arm that none of the user's own waves has."""
    lists = {sent.wave for sent in record.sent_lists}
    own = {arm for wave in waves if wave.wave not in lists for arm in wave.people}
    return sorted({arm for wave in waves for arm in wave.people} - own | set(record.policy.new_messages))


def _is_open(wave: Wave, excluded: Collection[str]) -> bool:
    return wave.waiting == sum(wave.people.values()) and wave.wave not in excluded


def _sums(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby(KEYS).agg(
        people=("was_sent", "size"), sent=("was_sent", "sum"), open=("is_open", "sum"), last=("exposed_at", "max")
    )
