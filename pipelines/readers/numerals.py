"""SQL for numbers as people write them."""

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.database import literal
from liftline.pipelines.readers.columns import Column

CURRENCIES = "$€£¥₹"
MINUS = "\u2212"
_GAPS = r"'’\p{Zs}"  # noqa: RUF001
_DOUBTFUL = literal(r"[-+]?[1-9]\d{0,2}\.\d{3}")


def finite(value: str) -> str:
    return f"case when isfinite({value}) then {value} end"


def plain_number(value: str) -> str:
    # DuckDB would read the age band 18_24 as 1824.
    return f"case when not contains({value}, '_') then try_cast({value} as double) end"


def try_number(value: str, column: Column, source: Source) -> str:
    """`value` is trimmed text from `column`. Null unless it can be read for certain."""
    mark = source.decimal or column.style.decimal
    plain = finite(plain_number(value))
    if mark == ",":
        plain = f"case when not contains({value}, '.') then {finite(plain_number(_with_point(value)))} end"
    elif not mark and column.point_is_doubtful:
        plain = f"case when not regexp_full_match({value}, {_DOUBTFUL}) then {plain} end"
    bare = _bare(value, column.style.currency)
    digits = _with_point(f"regexp_replace({bare}, '[^-0-9{mark or ''}]', '', 'g')")
    return (
        f"coalesce({plain}, case when regexp_full_match({bare}, {literal(_spelling(mark))}) then {digits}::double end)"
    )


def shows_mark(value: str, mark: str) -> str:
    """Whether `value` is a number with this decimal mark, and none with the other."""
    bare = _bare(value, CURRENCIES)
    fits, fits_other = (
        f"regexp_full_match({bare}, {literal(_spelling(each))})" for each in (mark, ".,".replace(mark, ""))
    )
    return f"({fits} and not {fits_other})"


def _spelling(mark: str | None) -> str:
    separator = f"[{_GAPS}{'.,'.replace(mark, '') if mark else ''}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({separator}\d{{3}})+)"
    return rf"[-+]?({whole}([{mark}]\d+)?|[{mark}]\d+)" if mark else f"[-+]?{whole}"


def _bare(value: str, currency: str | None) -> str:
    # Accounts write a refund in brackets.
    signed = rf"regexp_replace(replace({value}, '{MINUS}', '-'), '^\((.+)\)$', '-\1')"
    return rf"regexp_replace({signed}, '\p{{Zs}}?[{currency}]\p{{Zs}}?', '')" if currency else signed


def _with_point(value: str) -> str:
    return f"replace({value}, ',', '.')"
