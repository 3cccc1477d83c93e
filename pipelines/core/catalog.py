"""What each feature column is."""

import glob
import hashlib
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from liftline.pipelines.core.personal import holds_contact_detail, means_name_or_address
from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\n", "-", ".", "?")
# What a spreadsheet shows for a formula that failed, in English, German, French, Spanish and Dutch.
ERROR_WORDS = (
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#field!", "#error!"),
    *("#blocked!", "#connect!", "#busy!", "#unknown!", "#python!", "#getting_data"),
    *("#wert!", "#bezug!", "#zahl!", "#nv", "#valeur!", "#nom?", "#nombre!", "#nul!"),
    *("#¡div/0!", "#¡valor!", "#¡ref!", "#¿nombre?", "#¡num!", "#n/d", "#deel/0!", "#waarde!", "#verw!", "#n/b"),
)
YES_WORDS, NO_WORDS = ("yes", "y", "true", "t"), ("no", "n", "false", "f")


@dataclass(frozen=True)
class Feature:
    name: str
    family: str
    origin: str
    """The user's column, or the event type, that the feature comes from."""
    measure: str
    level: str | None
    codes: dict[str, int] | None = field(default=None, hash=False)
    """Only for the feature that tells all levels of a large category apart: its value for each level."""

    @property
    def is_of_category(self) -> bool:
        return self.family in ("category", "code")

    @property
    def is_undated(self) -> bool:
        """Nothing shows that an undated column was recorded before the exposure."""
        return self.family == "attribute" or self.is_of_category

    def shows_contact_detail(self, contact_columns: Iterable[str]) -> bool:
        """Features of events are named after the log's values, and those may be addresses or names."""
        if self.family == "preference":
            is_contact_column = column_key(self.origin) in map(column_key, contact_columns)
            return is_contact_column or means_name_or_address(self.origin) or holds_contact_detail(self.name)
        return self.family in ("behaviour", "voting") and holds_contact_detail(self.name)


def type_code(event_type: str) -> int:
    """An event type as a feature. It is the same in every run, and small enough to be exact as a float32."""
    return zlib.crc32(event_type.encode()) % 2**24


def level_code(level: str) -> int:
    """Of a level in lower case, as the dbt macro of this name computes it."""
    return int(hashlib.md5(level.encode(), usedforsecurity=False).hexdigest()[:6], 16)


def column_key(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def is_named(name: str, patterns: Iterable[str]) -> bool:
    """In a pattern, * stands for any text."""
    key = column_key(name)
    return any(
        fnmatchcase(key, "*".join(map(glob.escape, pattern.split("*")))) if "*" in pattern else key == pattern
        for pattern in map(column_key, patterns)
    )


def without(catalog: list[Feature], names: list[str], setting: str, also_known: Sequence[str] = ()) -> list[int]:
    """The places of the features that `names` does not name, by their own name or their origin."""
    known = dict.fromkeys([*also_known, *(name for feature in catalog for name in (feature.origin, feature.name))])
    for name in names:
        # A misspelt exclusion would leave a leak or a contact detail in the model.
        if not any(is_named(each, [name]) for each in known):
            offer = choices(name, known)
            raise InputError(f"features.{setting} names '{name}', which is no column, event type or feature. {offer}")
    named = {feature for feature in catalog if is_named(feature.origin, names) or is_named(feature.name, names)}
    # A category's code would give away a level that is named.
    with_level = {feature.origin for feature in named if feature.level}
    return [
        index
        for index, feature in enumerate(catalog)
        if not (feature in named or (feature.codes and feature.origin in with_level))
    ]
