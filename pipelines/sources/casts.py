"""SQL that turns a column into the type it should have, or stops with the value that it cannot."""

from collections.abc import Callable

from liftline.pipelines.catalog import MISSING_WORDS, NO_WORDS, YES_WORDS
from liftline.pipelines.config.reading import Source
from liftline.pipelines.database import literal
from liftline.pipelines.sources.opening import Column

Cast = Callable[[Column, Source], str]

# Marks an error raised by a cast, so that its sentence can be cut out of DuckDB's message.
COMPLAINT = "liftline: "
MISSING, YES, NO = (f"({', '.join(map(literal, words))})" for words in (MISSING_WORDS, YES_WORDS, NO_WORDS))
NUMERIC_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")
DECIMAL_HINT = "Remove units and thousands separators, or set the source's 'decimal' to the right mark."

# A space, tab, line break, no-break space and byte-order mark.
_PADDING = literal(" \t\r\n\u00a0\ufeff")


def is_numeric(column: Column) -> bool:
    return column.type.removeprefix("U").startswith(NUMERIC_TYPES) and not column.type.endswith("]")


def text(column: Column, source: Source) -> str:
    if is_numeric(column):
        # A blank in a column of whole numbers makes many tools store 7 as 7.0.
        return f"nullif({label_of(f'{column.sql}::varchar')}, 'nan')"
    return f"nullif(trim({column.sql}::varchar, {_PADDING}), '')"


def person_id(column: Column, source: Source) -> str:
    value = text(column, source)
    if is_numeric(column):
        return value
    real = f"case when lower({value}) not in ('total', 'totals', 'grand total') then {value} end"
    return _or_complain(column, value, real, "looks like a line of totals, not a person. Remove that line.")


def label(column: Column, source: Source) -> str:
    return label_of(text(column, source))


def folded_label(column: Column, source: Source) -> str:
    return f"lower({label(column, source)})"


def label_of(value: str) -> str:
    """`0.0` is the label `0`."""
    return rf"""case when suffix({value}, '0') then regexp_replace({value}, '^(-?\d+)\.0+$', '\1')
        else {value} end"""


def label_key(value: str) -> str:
    """What two spellings of one label have in common."""
    return f"lower({label_of(f'trim({value})')})"


def number(column: Column, source: Source) -> str:
    if is_numeric(column):
        return finite(f"{column.sql}::double")
    value = text(column, source)
    return _or_complain(column, present(value), try_number(value, source), f"is not a number. {DECIMAL_HINT}")


def money(column: Column, source: Source) -> str:
    """A number that fits the exact decimal type in which values are added up."""
    value = number(column, source)
    in_range = f"case when abs({value}) < 1e14 then {value} end"
    return _or_complain(column, value, in_range, "is too large to be an amount. Name another column.")


def outcome(column: Column, source: Source) -> str:
    if is_numeric(column):
        return number(column, source)
    value = text(column, source)
    parsed = f"coalesce({try_number(value, source)}, {try_flag(value)})"
    return _or_complain(column, present(value), parsed, f"is not yes/no, true/false or a number. {DECIMAL_HINT}")


def voted(codes: list[str]) -> Cast:
    """Voter files often say how somebody voted, and not just whether."""

    def cast(column: Column, source: Source) -> str:
        value, listed = text(column, source), ", ".join(["''", *(label_key(literal(code)) for code in codes)])
        coded = f"case when lower({value}) in ({listed}) then 1 end"
        parsed = f"coalesce({coded}, {try_number(value, source)}, {try_flag(value)})"
        problem = "is not yes/no or 0/1. If it is a way of voting, list it in sources.votes.voted_as."
        return _or_complain(column, present(value), parsed, problem)

    return cast


def probability(column: Column, source: Source) -> str:
    value = number(column, source)
    return _or_complain(
        column,
        value,
        f"case when {value} > 0 and {value} <= 1 then {value} end",
        "is not a probability. Log the chance of the arm that the person got: above 0, and at most 1.",
    )


def time(column: Column, source: Source) -> str:
    """A UTC timestamp. The connection's time zone, the campaign's, applies where there is no offset."""
    if column.type.startswith(("TIMESTAMP", "DATE")):
        return f"make_timestamp(epoch_us({column.sql}::timestamptz))"
    value = text(column, source)
    return _or_complain(
        column,
        value,
        try_time(value, source),
        "is not a time that can be read for certain. Write it year first, as in 2026-03-31 09:00, or give "
        "its layout as the source's 'time_format', such as '%d/%m/%Y %H:%M'.",
    )


def required(cast: Cast) -> Cast:
    def checked(column: Column, source: Source) -> str:
        complaint = f"{COMPLAINT}column '{column.name}' has a blank. Fill it in, or remove that row."
        return f"coalesce({cast(column, source)}, error({literal(complaint)}))"

    return checked


def present(value: str) -> str:
    return f"case when lower({value}) not in {MISSING} then {value} end"


def finite(value: str) -> str:
    return f"case when isfinite({value}) then {value} end"


def try_number(value: str, source: Source) -> str:
    if source.decimal == ",":
        value = f"case when not contains({value}, '.') then replace({value}, ',', '.') end"
    return finite(f"try_cast({value} as double)")


def try_flag(value: str) -> str:
    return f"case when lower({value}) in {YES} then 1 when lower({value}) in {NO} then 0 end"


def try_time(value: str, source: Source) -> str:
    if source.time_format:
        parsed = f"try_strptime({value}, {literal(source.time_format)})::timestamptz"
    else:
        # Left to itself, DuckDB reads 03/04/26 as a day in the year 3.
        parsed = rf"case when regexp_matches({value}, '^\d{{4}}[-/]') then try_cast({value} as timestamptz) end"
    return f"make_timestamp(epoch_us({parsed}))"


def _or_complain(column: Column, value: str, parsed: str, problem: str) -> str:
    before, after = literal(f"{COMPLAINT}'"), literal(f"' in column '{column.name}' {problem}")
    return f"""coalesce({parsed}, case when {value} is not null
        then error({before} || left(({value})::varchar, 60) || {after}) end)"""
