"""SQL that turns a column into the type it should have, or stops with the value that it cannot."""

from collections.abc import Callable
from dataclasses import replace

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.catalog import ERROR_WORDS, MISSING_WORDS, NO_WORDS, YES_WORDS
from liftline.pipelines.core.database import literal
from liftline.pipelines.readers.columns import Column, is_numeric, is_time, trimmed
from liftline.pipelines.readers.dates import finite_time, stored_time, try_counted, try_time
from liftline.pipelines.readers.limits import MAX_LINE_BYTES
from liftline.pipelines.readers.numerals import finite, try_number

Cast = Callable[[Column, Source], str]

# Marks an error raised by a cast, so that its sentence can be cut out of DuckDB's message.
COMPLAINT = "liftline: "
MISSING, YES, NO = (f"({', '.join(map(literal, words))})" for words in (MISSING_WORDS, YES_WORDS, NO_WORDS))
ERRORS = f"({', '.join(map(literal, ERROR_WORDS))})"
# As programs print it. A spreadsheet fills a cell that is too narrow with #, and LibreOffice numbers its errors.
NO_NUMBER = literal(r"(?i)[-+]?(inf|infinity|∞|1\.#(inf|ind|qnan)0*)|#{3,}|err:\d{3}")
DECIMAL_HINT = (
    "If it has a comma or a point, give the decimal mark as the source's 'decimal'. If it stands for a blank, list "
    "it in the source's 'missing'. Remove any unit."
)
TIME_HINT = (
    "Write it year first, as in 2026-03-31 09:00+01:00, or give its layout as the source's 'time_format', such as "
    "'%d/%m/%Y %H:%M'."
)
TOTALS_WORDS = ("total", "totals", "grand total")
# The size from which a type cannot hold every whole number.
INEXACT_FROM = {"FLOAT": 2**24, "DOUBLE": 2**53}


def text(column: Column, source: Source) -> str:
    if is_numeric(column):
        # A blank in a column of whole numbers makes many tools store 7 as 7.0.
        value = finite(column.sql) if column.type in INEXACT_FROM else column.sql
        return f"({label_of(f'({value})::varchar')})"
    return column.sql if column.is_trimmed else trimmed(f"({column.sql}::varchar)")


def hashed(column: Column, source: Source) -> str:
    """For a column of which it only matters who shares a value."""
    value = text(column, source)
    return f"case when {value} is not null then hash({value}) >> 1 end"


def cleaned(column: Column, codes: list[str], limit_length: bool = False) -> Column:
    """The column with its text trimmed, and blank where it holds an infinite time or one of the `codes` for missing."""
    if column.type == "VARCHAR":
        value = trimmed(column.sql)
        if limit_length:
            problem = f"column '{column.name}' has a cell beyond the limit of {MAX_LINE_BYTES:,} bytes. Shorten it."
            refusal = f"error({literal(COMPLAINT + problem)})"
            value = f"case when strlen({column.sql}) > {MAX_LINE_BYTES} then {refusal} else {value} end"
        column = replace(column, sql=value, is_trimmed=True)
    elif is_time(column):
        column = replace(column, sql=finite_time(column))
    if not codes:
        return column
    value = column.sql
    if column.is_trimmed:
        # -999 is also written -999.0 and -999,00.
        value = rf"lower(regexp_replace({value}, '^(-?\d+)[.,]0{{1,2}}$', '\1'))"
        listed = [label_key(literal(code)) for code in codes]
    else:
        # Cast to the column's own type, 0.5 would be the whole number 1.
        type = "double" if is_numeric(column) and column.type != "FLOAT" else column.type
        listed = [f"try_cast({literal(code)} as {type})" for code in codes]
    return replace(column, sql=f"case when ({value} in ({', '.join(listed)})) is not true then {column.sql} end")


def person_id(column: Column, source: Source) -> str:
    value = text(column, source)
    if is_numeric(column) and column.type not in INEXACT_FROM:
        return value
    if is_numeric(column):
        is_rounded = f"isfinite({column.sql}) and abs({column.sql}) >= {INEXACT_FROM[column.type]}"
    else:
        is_rounded = rf"contains({value}, '+') and regexp_full_match({value}, '\d([.,]\d+)?[eE]\+\d+')"
    rounded = _complaint(column, value, "has lost digits by being stored as a number. Export the ids again, as text.")
    is_totals = f"strlen({value}) in (5, 6, 11) and lower({value}) in {TOTALS_WORDS}"
    totals = _complaint(column, value, "looks like a line of totals, not a person. Remove that line.")
    failed = _complaint(column, value, "is a spreadsheet's error, not an id. Correct its formula.")
    return f"""case when {is_rounded} then {rounded} when {is_totals} then {totals}
        when {is_error(value)} then {failed} else {value} end"""


def label(column: Column, source: Source) -> str:
    """An accent may be stored with its letter (NFC) or after it, as macOS does."""
    value = text(column, source)
    return f"case when not {is_error(value)} then nfc_normalize({label_of(value)}) end"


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
    problem = f"is not a number that can be read for certain. {DECIMAL_HINT}"
    return _or_complain(column, present(value), try_number(value, column, source), problem)


def money(column: Column, source: Source) -> str:
    """A number that fits the exact decimal type in which values are added up."""
    value = _never_infinite(column, number(column, source))
    too_large = _complaint(column, value, "is too large to be an amount. Name another column.")
    return f"case when {column.sql} is null then null when abs({value}) >= 1e14 then {too_large} else {value} end"


def outcome(column: Column, source: Source) -> str:
    if is_numeric(column):
        return _never_infinite(column, number(column, source))
    value = text(column, source)
    parsed = f"coalesce({try_number(value, column, source)}, {try_flag(value)})"
    return _or_complain(column, present(value), parsed, f"is not yes/no, true/false or a number. {DECIMAL_HINT}")


def _never_infinite(column: Column, value: str) -> str:
    """As a blank, it would add nothing to a sum."""
    if column.type not in INEXACT_FROM:
        return value
    infinite = _complaint(column, column.sql, "is no amount. Correct it, or list it in the source's 'missing'.")
    return f"case when isinf({column.sql}) then {infinite} else {value} end"


def as_feature(cast: Cast) -> Cast:
    """A model can do without one value, so an infinity or a spreadsheet's error is missing, and not refused."""

    def lenient(column: Column, source: Source) -> str:
        if is_numeric(column):
            return f"case when isfinite({column.sql}::double) then {cast(column, source)} end"
        return f"case when not {is_no_number(text(column, source))} then {cast(column, source)} end"

    return lenient


def is_error(value: str) -> str:
    return f"(prefix({value}, '#') and lower({value}) in {ERRORS})"


def is_no_number(value: str) -> str:
    return f"({is_error(value)} or regexp_full_match({value}, {NO_NUMBER}))"


def voted(codes: list[str]) -> Cast:
    """Voter files often say how somebody voted, and not just whether."""

    def cast(column: Column, source: Source) -> str:
        value, listed = text(column, source), ", ".join(["''", *(label_key(literal(code)) for code in codes)])
        coded = f"case when lower({value}) in ({listed}) then 1 end"
        parsed = f"coalesce({coded}, {try_number(value, column, source)}, {try_flag(value)})"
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
    if is_time(column):
        return stored_time(column)
    value = text(column, source)
    counted = is_numeric(column) and not source.time_format
    parsed = try_counted(f"{column.sql}::double", column.style) if counted else try_time(value, column, source)
    return _or_complain(column, present(value), parsed, f"is not a time that can be read for certain. {TIME_HINT}")


def days(column: Column, source: Source) -> str:
    """Since 1970, which is how a date becomes a feature."""
    return f"epoch({time(column, source)}) / 86400"


def required(cast: Cast) -> Cast:
    def checked(column: Column, source: Source) -> str:
        complaint = f"{COMPLAINT}column '{column.name}' has a blank. Fill it in, or remove that row."
        return f"coalesce({cast(column, source)}, error({literal(complaint)}))"

    return checked


def present(value: str) -> str:
    return f"case when lower({value}) not in {MISSING} then {value} end"


def try_flag(value: str) -> str:
    return f"case when lower({value}) in {YES} then 1 when lower({value}) in {NO} then 0 end"


def _or_complain(column: Column, value: str, parsed: str, problem: str) -> str:
    return f"coalesce({parsed}, case when {value} is not null then {_complaint(column, value, problem)} end)"


def _complaint(column: Column, value: str, problem: str) -> str:
    before, after = literal(f"{COMPLAINT}'"), literal(f"' in column '{column.name}' {problem}")
    return f"error({before} || left(({value})::varchar, 60) || {after})"
