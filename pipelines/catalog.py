"""What each feature column is."""

from dataclasses import dataclass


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
