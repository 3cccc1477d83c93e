"""A column of a source, and how its values are written."""

from dataclasses import dataclass

from liftline.pipelines.config.reading import Mark
from liftline.pipelines.core.database import literal

NUMERIC_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")
# A space, tab, line break, no-break space, zero-width space and byte-order mark.
_SPACES = " \t\r\n\u00a0\u200b\ufeff"
# Fixed-width exports pad with the null character, which cannot stand in an SQL literal.
PADDING, PADDING_SQL = _SPACES + "\0", f"{literal(_SPACES)} || chr(0)"


@dataclass(frozen=True)
class Style:
    """What a column's own values have shown. Until they show it, a value that depends on it is refused."""

    decimal: Mark | None = None
    currency: str | None = None
    day_first: bool | None = None
    serial_dates: bool | None = None


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    type: str = "VARCHAR"
    style: Style = Style()
    is_trimmed: bool = False
    point_is_doubtful: bool = False
    """In a file with semicolons, 1.234 may well be over a thousand."""
    is_partition: bool = False
    """Its one value is in the name of a folder, and not in the file."""


def is_numeric(column: Column) -> bool:
    return column.type.removeprefix("U").startswith(NUMERIC_TYPES) and not column.type.endswith("]")


def is_time(column: Column) -> bool:
    return column.type.startswith(("TIMESTAMP", "DATE")) and not column.type.endswith("]")


def trimmed(value: str) -> str:
    """Null if blank. Trimming is slow, so a value with visible ASCII at both ends is spared it."""
    return f"""case when ascii({value}) between 33 and 126 and ascii({value}[-1]) between 33 and 126 then {value}
        else nullif(trim({value}, {PADDING_SQL}), '') end"""
