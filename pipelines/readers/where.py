"""A source's `where` and `arm_names`: which cells their values match, and which values match nothing."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.catalog import NO_WORDS, YES_WORDS, column_key
from liftline.pipelines.core.database import Connection, literal
from liftline.pipelines.core.wording import choices, listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.columns import PADDING, Column, is_numeric
from liftline.pipelines.readers.opening import SourceFile

# Not Y, N, T and F, which may as well be a variant or a sex.
SPELLINGS = {
    **dict.fromkeys(("true", "yes"), (*YES_WORDS, "1")),
    **dict.fromkeys(("false", "no"), (*NO_WORDS, "0")),
    "null": ("null", ""),
}
MOST_OTHER_VALUES = 1000
# As for a misspelt outcome.
MISSPELT_FROM = 0.85


@dataclass(frozen=True)
class Sought:
    """The values that a setting expects in a column."""

    setting: str
    column: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Seen:
    """What some of a source's rows hold in the column of a `Sought`."""

    matched: frozenset[str] = frozenset()
    others: Mapping[str, None] = field(default_factory=dict)
    """The commonest cells that match none of its values."""

    def __or__(self, more: Seen) -> Seen:
        return Seen(self.matched | more.matched, {**self.others, **more.others})


Tally = dict[Sought, Seen]


@dataclass(frozen=True)
class Unmatched:
    """A value that no row has: a slip, or something that has not been logged yet."""

    sought: Sought
    value: str
    others: list[str]

    @property
    def note(self) -> str:
        absent = f"{self.sought.setting} names '{self.value}', which no row has in column '{self.sought.column}'."
        return f"{absent} It looks misspelt." if self.looks_misspelt else absent

    @property
    def offer(self) -> str:
        return choices(self.value, filter(None, self.others))

    @property
    def looks_misspelt(self) -> bool:
        return any(_is_slip(column_key(self.value), column_key(other)) for other in self.others)


class AlsoSpeltOtherwise(Unmatched):
    """A value that some rows have, and that others have only nearly."""

    @property
    def note(self) -> str:
        return f"{self.sought.setting} names '{self.value}', which some rows of '{self.sought.column}' spell otherwise."

    @property
    def offer(self) -> str:
        return f"Add {listing(self.others)} if that means the same."

    @property
    def looks_misspelt(self) -> bool:
        return True


def _loosely(label: str) -> str:
    """Without wide letters, doubled spaces, a final full stop or leading zeros."""
    return re.sub(r"^0+(?=\d+$)", "", " ".join(normalize("NFKC", label).casefold().split()).rstrip("."))


def _is_slip(given: str, other: str) -> bool:
    """007 for 7 is one. Week 12 for week 11 is not."""
    if [int(n) for n in re.findall(r"\d+", given)] != [int(n) for n in re.findall(r"\d+", other)]:
        return False
    given, other = (re.sub(r"[\W\d_]", "", each) for each in (given, other))
    return difflib.SequenceMatcher(None, given, other).ratio() >= MISSPELT_FROM


def sought_in(source: Source, name: str) -> list[Sought]:
    sought = [Sought(f"sources.{name}.where", column, tuple(values)) for column, values in source.where.items()]
    if names := getattr(source, "arm_names", None):
        sought.append(Sought(f"sources.{name}.arm_names", getattr(source, "arm"), tuple(names)))  # noqa: B009
    return sought


def is_kept(file: SourceFile, source: Source) -> str:
    """SQL for whether a row of `file.scan` passes the source's `where`."""
    tests = (_matches(file.column(name, "'where'"), values, source) for name, values in source.where.items())
    return " and ".join(tests) or "true"


def renamed(names: Mapping[str, str]) -> casts.Cast:
    """A label, or the name that `names` gives it."""

    def cast(column: Column, source: Source) -> str:
        label = casts.label(column, source)
        cases = [
            f"when {_matches(column, [logged], source)} then {casts.label_of(literal(name))}"
            for logged, name in names.items()
        ]
        return f"case {' '.join(cases)} else {label} end" if cases else label

    return cast


def _matches(column: Column, values: Sequence[str], source: Source) -> str:
    """As labels are compared. A column that stores numbers or booleans also matches any other spelling of them."""
    given = [value.strip(PADDING) for value in values]
    spellings = [literal(each) for value in given for each in SPELLINGS.get(value.lower(), [value])]
    labels = ", ".join(_plain_spaces(casts.label_key(f"nfc_normalize({each})")) for each in spellings)
    test = f"coalesce({_plain_spaces(casts.folded_label(column, source))}, '') in ({labels})"
    if column.type == "BOOLEAN" or column.type in casts.INEXACT_FROM:
        stored = ", ".join(f"try_cast({each} as {column.type})" for each in spellings)
        return f"({test} or coalesce({column.sql} in ({stored}), false))"
    if is_numeric(column):
        # Cast to the column's own type, 0.5 would be the whole number 1.
        exact = ", ".join(f"try_cast({each} as decimal(38, 10))" for each in spellings)
        return f"({test} or coalesce(try_cast({column.sql} as decimal(38, 10)) in ({exact}), false))"
    return f"({test})"


def _plain_spaces(value: str) -> str:
    """A name that was pasted from a page has no-break spaces, which nobody can see or type."""
    return f"replace({value}, chr(160), ' ')"


def tally(
    con: Connection, file: SourceFile, source: Source, sought: Sequence[Sought], times: str = "count(*)"
) -> Tally:
    """`times` counts the rows that have a value."""
    return {each: _seen(con, file, source, each, times) for each in sought}


def _seen(con: Connection, file: SourceFile, source: Source, sought: Sought, times: str) -> Seen:
    stored = file.column(sought.column, sought.setting)
    cell = Column(stored.name, "cell", stored.type)
    found = con.execute(f"""
        select coalesce(left({casts.label(cell, source)}, 60), ''),
            [{", ".join(_matches(cell, [value], source) for value in sought.values)}] as matches
        from (select {stored.sql} as cell, {times} as times from {file.scan} group by all)
        order by list_bool_or(matches) desc, times desc, 1 limit {len(sought.values) + MOST_OTHER_VALUES}""").fetchall()
    matched = (value for _, matches in found for value, match in zip(sought.values, matches, strict=True) if match)
    return Seen(frozenset(matched), dict.fromkeys(label for label, matches in found if not any(matches)))


def merged(tallies: Iterable[Tally]) -> Tally:
    whole: Tally = {}
    for each in tallies:
        whole |= {sought: whole.get(sought, Seen()) | seen for sought, seen in each.items()}
    return whole


def has_rows(found: Tally) -> bool:
    return any(seen.matched or seen.others for seen in found.values())


def unmatched(found: Tally) -> list[Unmatched]:
    absent = []
    for sought, seen in found.items() if has_rows(found) else ():
        for value in sought.values:
            if value not in seen.matched:
                absent.append(Unmatched(sought, value, list(seen.others)))
            elif nearly := [other for other in seen.others if other and _loosely(other) == _loosely(value)]:
                absent.append(AlsoSpeltOtherwise(sought, value, nearly))
    return absent


def nothing_kept(name: str, source: Source, absent: Sequence[Unmatched]) -> InputError:
    if slips := [each for each in absent if each.sought.setting.endswith(".where")]:
        return InputError(f"{slips[0].note} No row is kept, so correct it. {slips[0].offer}".strip())
    if source.query:
        return InputError(
            f"sources.{name}.query gives no rows. Correct it: unlike 'where', SQL tells 'Send' from 'send'."
        )
    return InputError(f"No row has all the values of sources.{name}.where together. Correct it.")


def doubtful(absent: Iterable[Unmatched]) -> list[Unmatched]:
    """A value that is missing from a filter of opt-outs may leave people on the list, however it is spelt."""
    return [each for each in absent if each.looks_misspelt or each.sought.setting == "sources.suppress.where"]


def doubts_about(absent: Iterable[Unmatched], id_column: str | None, accepted: Collection[str]) -> list[str]:
    """`accepted` are the notes of the live list. Doubts outlive `forget`, so they offer no ids."""
    return [
        f"{each.note} Correct it and run again, or approve if it is right as it is. "
        f"{each.offer if column_key(each.sought.column) != column_key(id_column or '') else ''}".strip()
        for each in doubtful(absent)
        if each.note not in accepted
    ]


def refuse_doubtful(absent: Iterable[Unmatched]) -> None:
    """For a command that has no list to hold for a person."""
    for each in doubtful(absent):
        raise InputError(f"{each.note} Correct or remove it. {each.offer}".strip())
