"""A sheet of a workbook, written out as CSV so that titles and totals are found as in any other."""

import csv
import itertools
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, CellErrorType, SheetVisibleEnum

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.wording import choices, listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.delimited import MAX_TITLE_LINES
from liftline.pipelines.readers.limits import check_workbook

# A spreadsheet keeps 15 digits of a number.
INEXACT_FROM = 1e15


def write_sheet(
    shown: object, file: Path, source: Source, wanted: Collection[str], copy: Path, every_line: bool
) -> None:
    with _opened(shown, file) as book, copy.open("w", encoding="utf-8", newline="") as out:
        sheet = _only_sheet(shown, book, source.sheet) if every_line else _sheet(shown, book, source.sheet, wanted)
        rows = sheet.iter_rows(preserve_errors=True) if sheet else ()
        csv.writer(out).writerows([_text(cell, source.decimal or ".") for cell in row] for row in rows)


def filled_sheets(shown: object, file: Path) -> list[str]:
    with _opened(shown, file) as book:
        return [sheet.name for sheet in _filled(shown, book, None)]


@contextmanager
def _opened(shown: object, file: Path) -> Iterator[CalamineWorkbook]:
    check_workbook(shown, file)
    try:
        with CalamineWorkbook.from_path(file) as book:
            yield book
    except CalamineError as error:
        raise InputError(f"Cannot read {shown}: {error}. Save it again as xlsx, with no password.") from error


def _filled(shown: object, book: CalamineWorkbook, named: str | None) -> list[CalamineSheet]:
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if not (filled := _with_cells(book, _named(shown, book, named) if named else visible)):
        raise InputError(f"{shown} is empty. Export it again, with a header and rows.")
    return filled


def _named(shown: object, book: CalamineWorkbook, named: str) -> list[str]:
    if not (names := [name for name in book.sheet_names if column_key(name) == column_key(named)]):
        raise InputError(f"{shown} has no sheet '{named}'. {choices(named, book.sheet_names)}")
    return names


def _with_cells(book: CalamineWorkbook, names: list[str]) -> list[CalamineSheet]:
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    return [sheet for sheet in sheets if sheet.height]


def _only_sheet(shown: object, book: CalamineWorkbook, named: str | None) -> CalamineSheet | None:
    """Of a list of people, which may go on in another sheet, even a hidden one or one with no header."""
    filled = _with_cells(book, _named(shown, book, named) if named else book.sheet_names)
    if len(filled) > 1:
        raise InputError(
            f"{shown} has the sheets {listing(sheet.name for sheet in filled)}, and nobody on this list may be missed. "
            "Move all the ids to one sheet. Then delete the others, or name that one as the source's 'sheet'."
        )
    return filled[0] if filled else None


def _sheet(shown: object, book: CalamineWorkbook, named: str | None, wanted: Collection[str]) -> CalamineSheet:
    filled = _filled(shown, book, named)
    fitting = [sheet for sheet in filled if _has_columns(sheet, wanted)] or filled
    if len(fitting) > 1:
        offer = listing(sheet.name for sheet in fitting)
        raise InputError(f"{shown} has the sheets {offer}. Name one as the source's 'sheet'.")
    return fitting[0]


def _has_columns(sheet: CalamineSheet, wanted: Collection[str]) -> bool:
    top = itertools.islice(sheet.iter_rows(), MAX_TITLE_LINES + 1)
    return {column_key(str(cell)) for row in top for cell in row}.issuperset(map(column_key, wanted))


def _text(cell: object, mark: str) -> str:
    if isinstance(cell, CellError):
        # A lookup that found nothing is a blank. Any other error must not pass for one in an amount.
        return "" if cell.type == CellErrorType.NA else cell.value
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        # With an exponent, a number that has lost digits cannot pass for an id.
        return (f"{cell:.14e}" if abs(cell) >= INEXACT_FROM else repr(cell).removesuffix(".0")).replace(".", mark)
    return str(cell)
