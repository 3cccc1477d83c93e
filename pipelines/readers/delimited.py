"""CSV and its kin, read as text under a header found here: DuckDB's sniffer silently misreads ordinary files."""

import csv
import gzip
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from liftline.pipelines.core.catalog import ERROR_WORDS, MISSING_WORDS, column_key
from liftline.pipelines.core.database import file_literal, literal
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.columns import PADDING, Column
from liftline.pipelines.readers.limits import MAX_LINE_BYTES, too_long

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 20
TOTALS = r"(?i)(grand |sub-?)?(totals?|totaal|totale|sum|summe|gesamt|gesamtergebnis)( général| general)? ?:?"
ROW_COUNT = r"(?i)\(?\d+ (rows?|records?)( affected| selected)?\)?\.?"
MAX_FOOTER_LINES = 5
# Stands for a byte that the encoding has no letter for.
UNDECODED = re.compile("[\0\udc80-\udcff]")

csv.field_size_limit(MAX_LINE_BYTES)

# The line on which it starts, and its cells.
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Delimited:
    file: Path
    encoding: str
    delimiter: str
    names: list[str]
    skip: int
    """The lines down to the header's last."""
    needs_tidying: bool = False
    is_tidy: bool = False

    @property
    def columns(self) -> list[Column]:
        named = ((place, name) for place, name in enumerate(self.names) if name)
        return [Column(name, f"c{place}", point_is_doubtful=self.delimiter == ";") for place, name in named]

    @property
    def scan(self) -> str:
        """Fails on a line that may be no row of data, which `tidy` then judges."""
        types = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(self.names)))
        scan = f"""read_csv(
            {file_literal(self.file)}, auto_detect = false, header = false, skip = {self.skip}, columns = {{{types}}},
            delim = {literal(self.delimiter)}, quote = '"', escape = '"', encoding = {literal(self.encoding)},
            compression = '{"gzip" if is_zipped(self.file) else "none"}', hive_partitioning = false)"""
        return scan if self.is_tidy else f"(from {scan} where {self.checked_rows})"

    @property
    def checked_rows(self) -> str:
        """A condition that raises an error on a line that `data_rows` has to judge."""
        first = f"coalesce({', '.join(f'c{place}' for place in range(len(self.names))[:10])})"
        # The test of the first letter spares most rows the pattern.
        return f"""case when c0 = {literal(self.names[0])} then error('a second header')
            when ascii({first}) | 32 not in (32, ascii('g'), ascii('s'), ascii('t')) then true
            when regexp_full_match(trim({first}), {literal(TOTALS)}) then error('totals') else true end"""

    def data_rows(self, shown: object, notes: list[str]) -> Iterator[Row]:
        """Files that were joined end to end repeat their header."""
        rows = (
            (line, cells)
            for line, cells in rows_of(shown, self, self.skip)
            if not cells or cells[0].strip(PADDING) != self.names[0] or list(map(_name, cells)) != self.names
        )
        return _without_footer(shown, rows, len(self.names), notes)


@dataclass(frozen=True)
class _Header:
    """A line that may be the header, if the file has this delimiter."""

    delimiter: str
    names: list[str]
    line: int
    matches: int
    is_wide: bool
    widths: dict[int, int]
    """The number of cells in each of the first rows, by the line on which it ends."""

    @property
    def rank(self) -> tuple[bool, int, int]:
        return self.is_wide, -self.line, _filled(self.names)

    def is_title_of(self, other: _Header) -> bool:
        """As 'Sales, March' is, above a wider line with semicolons that could be no row of it."""
        is_wider = other.is_wide and _filled(other.names) > _filled(self.names)
        return is_wider and other.line > self.line and self.widths.get(other.line) != len(self.names)


def is_zipped(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def open_text(file: Path, encoding: str) -> IO[str]:
    opener = gzip.open if is_zipped(file) else open
    return opener(file, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding, errors="surrogateescape")


def bounded_lines(shown: object, text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise too_long(shown, "a line")
        yield line


def find_header(shown: object, file: Path, encoding: str, wanted: Collection[str]) -> Delimited:
    """`wanted` names the columns that the campaign expects, which tell a header from a title."""
    with open_text(file, encoding) as text:
        lines = list(itertools.islice(bounded_lines(shown, text), MAX_TITLE_LINES + 1))
    readings = [_best_header(lines, delimiter, set(map(column_key, wanted))) for delimiter in DELIMITERS]
    if not (headers := list(filter(None, readings))):
        raise InputError(f"{shown} is empty. Export it again, with a header and rows.")
    best = max(headers, key=lambda one: (one.matches, not any(map(one.is_title_of, headers)), one.rank))
    # DuckDB counts lines in its own way once they hold quotation marks.
    awkward = '"' in "".join(lines[: best.line - 1]) or encoding == "windows-1252"
    found = Delimited(file, encoding, best.delimiter, best.names, best.line, awkward)
    if undecoded := next(filter(UNDECODED.search, found.names), None):
        raise _not_text(shown, "its header", undecoded, encoding)
    return found


def _best_header(lines: list[str], delimiter: str, wanted_keys: set[str]) -> _Header | None:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    records = {reader.line_num: list(map(_name, cells)) for cells in reader}  # noqa: B035 (it advances)
    widths = {line: len(cells) for line, cells in records.items()}
    widest, candidates = max(map(_filled, records.values()), default=0), []
    for line, names in records.items():
        if filled := _filled(names):
            # A header may leave an index unnamed, but a shorter line above a gap is a title.
            stands_apart = filled < widest - 1 and not _filled(records.get(line + 1, names))
            is_wide = filled > max(1, widest / 2) and not stands_apart
            matches = len(wanted_keys.intersection(map(column_key, names)))
            candidates.append(_Header(delimiter, names, line, matches, is_wide, widths))
    return max(candidates, key=lambda each: (each.matches, each.rank), default=None)


def tidy(shown: object, given: Delimited, copy: Path, notes: list[str]) -> Delimited:
    """Copy the rows of data alone, in a form that DuckDB takes. Only a file that it refused comes here."""
    with copy.open("w", encoding="utf-8", newline="") as out:
        writer, width = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n"), len(given.names)
        for line, cells in given.data_rows(shown, notes):
            if len(cells) < width or _filled(cells[width:]):
                raise InputError(
                    f"{shown}: line {line} has {len(cells)} cells, but the header has {width}. "
                    "Correct or remove that line."
                )
            try:
                writer.writerow(cells[:width])
            except UnicodeError:
                name, cell = next(pair for pair in zip(given.names, cells, strict=False) if UNDECODED.search(pair[1]))
                raise _not_text(shown, f"column '{name}', line {line},", cell, given.encoding) from None
    return replace(given, file=copy, encoding="utf-8", delimiter=",", skip=0, needs_tidying=False, is_tidy=True)


def rows_of(shown: object, given: Delimited, skip: int) -> Iterator[Row]:
    """Every row below the first `skip` lines."""
    start, length = skip + 1, 0

    def counted(lines: Iterator[str]) -> Iterator[str]:
        nonlocal length
        for line in lines:
            length += len(line)
            if length > MAX_LINE_BYTES:
                raise too_long(shown, f"a quoted cell, or an unclosed quotation mark, on line {start} that runs")
            yield line.rstrip(" \n") + "\n"

    with open_text(given.file, given.encoding) as text:
        lines = counted(itertools.islice(bounded_lines(shown, text), skip, None))
        reader = csv.reader(lines, delimiter=given.delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield start, cells
                start, length = skip + reader.line_num + 1, 0
        except csv.Error:
            raise InputError(
                f"{shown}: line {start} has a quotation mark that does not end with its cell. Correct that line."
            ) from None


def _without_footer(shown: object, rows: Iterator[Row], width: int, notes: list[str]) -> Iterator[Row]:
    """A line that looks like a footer is held back, and is data after all if more data follows it."""
    held: list[Row] = []
    in_data: set[str] = set()
    totals, row_count, after_gap = re.compile(TOTALS), re.compile(ROW_COUNT), False
    for line, cells in rows:
        if not (first := _first(cells)):
            after_gap = True
            continue
        is_totals = totals.fullmatch(first) and first not in in_data and _holds_only_figures(cells, first)
        is_remark = (after_gap or held or row_count.fullmatch(first)) and _filled(cells) == 1 < width - 1
        if (is_totals or is_remark) and len(held) < MAX_FOOTER_LINES:
            held.append((line, cells))
        else:
            in_data.update(_first(each) for _, each in held)
            if not is_totals and totals.fullmatch(first):
                in_data.add(first)
            yield from held
            yield line, cells
            held = []
        after_gap = False
    notes += [f"{shown}: line {line} was skipped as totals or a footer." for line, _ in held]


def _holds_only_figures(cells: list[str], label: str) -> bool:
    blanks = ("", label.lower(), *MISSING_WORDS, *ERROR_WORDS)
    return all(re.search(r"\d", cell) or cell.strip().lower() in blanks for cell in cells)


def _first(cells: list[str]) -> str:
    for cell in cells:
        if text := cell.strip(PADDING):
            return text
    return ""


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip(PADDING)) for cell in cells)


def _name(cell: str) -> str:
    return cell.strip(PADDING).replace("\n", " ")


def _not_text(shown: object, where: str, example: str, encoding: str) -> InputError:
    return InputError(
        f"{shown}: '{UNDECODED.sub('?', example[:60])}' in {where} is not {encoding} text. Save the file as CSV in "
        "UTF-8, or set the source's 'encoding' to windows-1252, latin-1 or utf-16."
    )
