"""What each feature column is."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from liftline.pipelines.errors import InputError
from liftline.pipelines.wording import choices

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\n", "-", ".", "?")
YES_WORDS, NO_WORDS = ("yes", "y", "true", "t"), ("no", "n", "false", "f")


@dataclass(frozen=True)
class Feature:
    name: str
    family: str
    origin: str
    """The user's column, or the event type, that the feature comes from."""
    measure: str
    level: str | None

    @property
    def is_undated(self) -> bool:
        """Nothing shows that an undated column was recorded before the exposure."""
        return self.family in ("attribute", "category")


def type_code(event_type: str) -> int:
    """An event type as a feature. It is the same in every run, and small enough to be exact as a float32."""
    return zlib.crc32(event_type.encode()) % 2**24


def column_key(name: str) -> str:
    return name.strip().casefold()


def without(catalog: list[Feature], names: list[str], setting: str, also_known: Sequence[str] = ()) -> list[int]:
    """The places of the features that `names` does not name, by their own name or their origin."""
    known = [*also_known, *(name for feature in catalog for name in (feature.origin, feature.name))]
    known_keys, named = set(map(column_key, known)), set(map(column_key, names))
    for name in names:
        # A misspelt exclusion would leave a leak or a contact detail in the model.
        if column_key(name) not in known_keys:
            offer = choices(name, dict.fromkeys(known))
            raise InputError(f"features.{setting} names '{name}', which is no column, event type or feature. {offer}")
    return [
        index
        for index, feature in enumerate(catalog)
        if named.isdisjoint((column_key(feature.origin), column_key(feature.name)))
    ]
