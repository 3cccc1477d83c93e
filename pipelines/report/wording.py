"""The words that depend on what the list is compared with: no contact, or another message."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from liftline.pipelines.store.record import RunRecord

# Beyond this, the normal approximation is not to be trusted with a figure.
LONGEST_ODDS = 10_000
# Each segment's title, hint and colour.
FOUR_GROUPS = {
    "persuadable": ("Persuadables", "Contact makes the difference", "good"),
    "sure thing": ("Sure things", "Unmoved, and already doing well", "plain"),
    "lost cause": ("Lost causes", "Unmoved, and not doing well", "plain"),
    "sleeping dog": ("Sleeping dogs", "Contact puts them off", "bad"),
    "uncertain": ("Uncertain", "Too little evidence for a label", "plain"),
}


@dataclass(frozen=True)
class Wording(ABC):
    record: RunRecord

    segments_title: ClassVar[str]
    size_axis: ClassVar[str]
    everyone_title: ClassVar[str]

    @abstractmethod
    def targeted_verdict(self, gain: str, best_arm: str) -> str:
        """Why the model's list was chosen."""

    @abstractmethod
    def everyone_verdict(self, gain: str, best_arm: str, everybody: str) -> str:
        """Why one message for all was chosen."""

    @abstractmethod
    def whom_the_model_picks(self) -> str:
        """Ends the sentence that says how many get each message."""

    @abstractmethod
    def has_rival_messages(self) -> bool: ...

    @abstractmethod
    def baseline(self) -> str:
        """What would be sent in place of the list."""

    @abstractmethod
    def baseline_of_alternatives(self) -> str:
        """Follows the caption of the other ways to choose."""

    @abstractmethod
    def segment_bars(self, segments: list[str]) -> dict[str, tuple[str, str, str]]:
        """The title, hint and colour of each segment to show, given those that the list has."""

    @abstractmethod
    def people_on_the_size_chart(self) -> int:
        """Where the list lies on the chart of gain against list size, or 0 if it has no place there."""

    def certainty(self) -> str:
        odds = 1 / max(self.record.chance_by_luck or 0, 1e-9)
        rounded = float(f"{odds:.1g}")
        often = f"less than once in {LONGEST_ODDS:,}" if odds > LONGEST_ODDS else f"about once in {rounded:,.0f}"
        return f"With no real gain, luck would give a result this good {often} experiments."


class NoContactWording(Wording):
    segments_title = "The four groups"
    size_axis = "People contacted, best first"
    everyone_title = "Everyone, whatever it costs"

    def targeted_verdict(self, gain: str, best_arm: str) -> str:
        return f"On held-out rows, contacting the people whom the model picks beat sending nothing by {gain}."

    def everyone_verdict(self, gain: str, best_arm: str, everybody: str) -> str:
        return (
            f"Sending '{best_arm}' to {everybody} beat sending nothing by {gain}. "
            "Choosing among people is not proven to do better."
        )

    def whom_the_model_picks(self) -> str:
        words = ": those whom contact is likeliest to sway."
        if avoided := self.record.counts.get("do_not_contact"):
            words += f" Leave alone the {avoided:,} whom it would probably put off."
        return words

    def has_rival_messages(self) -> bool:
        return len(self.record.effects) != 1

    def baseline(self) -> str:
        return "nothing"

    def baseline_of_alternatives(self) -> str:
        return ""

    def segment_bars(self, segments: list[str]) -> dict[str, tuple[str, str, str]]:
        return FOUR_GROUPS

    def people_on_the_size_chart(self) -> int:
        return 0 if self.record.policy.unit == "household" else self.record.targets


class VersusWording(Wording):
    segments_title = "Who prefers which message"
    size_axis = "People moved off control, best first"
    everyone_title = "The best single message"

    def targeted_verdict(self, gain: str, best_arm: str) -> str:
        return (
            f"On held-out rows, giving each person the message that the model picks beat '{self.record.control}' for "
            f"all by {gain}. It also did better than '{best_arm}', the best single message."
        )

    def everyone_verdict(self, gain: str, best_arm: str, everybody: str) -> str:
        margin = "" if best_arm == self.record.control else f", by {gain} over '{self.record.control}'"
        return (
            f"'{best_arm}' did best as the one message for all{margin}. Choosing per person is not proven to "
            "do better. With no untreated arm, nothing shows whether any message beats sending nothing."
        )

    def whom_the_model_picks(self) -> str:
        return ", each to those on whom it works best."

    def has_rival_messages(self) -> bool:
        return True

    def baseline(self) -> str:
        return f"'{self.record.control}' to them all"

    def baseline_of_alternatives(self) -> str:
        return f", over '{self.record.control}' for all"

    def segment_bars(self, segments: list[str]) -> dict[str, tuple[str, str, str]]:
        return {segment: (segment, "", "") for segment in segments}

    def people_on_the_size_chart(self) -> int:
        return 0

    def certainty(self) -> str:
        record = self.record
        if record.rule != "everyone":
            return super().certainty()
        effects = [effect for arm, effect in record.effects.items() if record.best_arm in (arm, record.control)]
        is_clear = all(effect.low > 0 or effect.high < 0 for effect in effects)
        return "The messages clearly differ." if is_clear else "The difference between the messages could be luck."


def wording_of(record: RunRecord) -> Wording:
    return VersusWording(record) if record.control_is_message else NoContactWording(record)
