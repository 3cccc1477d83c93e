"""Tells ids, times and contact details from a file's other columns."""

import pandas as pd

from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.personal import holds_contact_detail, means_name_or_address
from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.draft import Setting, fill_in, guess
from liftline.pipelines.tools.init.samples import Sample

# With no more values than this, a column is a category whatever its name: `phone` may be iOS or Android.
MAX_CATEGORY_LEVELS = 30
MIN_PEOPLE = 200


def named(setting: Setting | None) -> str | None:
    return setting.value if setting and isinstance(setting.value, str) and not setting.is_comment else None


def is_code(sample: Sample, column: str) -> bool:
    """Text, or whole numbers but for a few strays: what could name somebody or something."""
    numbers = sample.numbers.get(column)
    return column not in sample.times and (numbers is None or bool((numbers.dropna() % 1 == 0).mean() > 0.99))


def categories(sample: Sample, most: int = MAX_CATEGORY_LEVELS) -> list[str]:
    return [
        column
        for column in sample.columns
        if 0 < sample.levels[column] <= most and sample.is_filled(column) and is_code(sample, column)
    ]


def is_contact(sample: Sample, column: str) -> bool:
    values = sample.text[column].dropna().head(500)
    if len(values) and is_code(sample, column) and values.map(holds_contact_detail).mean() > 0.5:
        return True
    if means_name_or_address(column) and column not in sample.numbers and column not in sample.times:
        return True
    return column in names.CONTACT and _has_many_values(sample, column)


def is_id(sample: Sample, column: str) -> bool:
    if not is_code(sample, column) or not _has_many_values(sample, column):
        return False
    if column in names.ID or names.PERSON.is_all_of(column) or names.HOUSEHOLD.is_all_of(column):
        return True
    filled = sample.text[column].count()
    if column in sample.numbers:
        # Amounts and day numbers may all differ too, but seldom stand first or run to seven digits.
        placed_like_one = column == sample.columns[0] or sample.numbers[column].min() >= 1e6
        return bool(placed_like_one and sample.levels[column] == filled and column not in names.AMOUNT)
    return bool(sample.levels[column] > max(filled / 2, MAX_CATEGORY_LEVELS))


def _has_many_values(sample: Sample, column: str) -> bool:
    return bool(sample.levels[column] > min(MAX_CATEGORY_LEVELS, len(sample.text) / 2))


def same_name(sample: Sample, name: str) -> str | None:
    column = sample.files[0].columns.get(column_key(name))
    return column.name if column else None


def overlap(sample: Sample, column: str, other: Sample, other_column: str) -> float:
    """The estimated share of the smaller set of values that the larger one has too."""
    ours, theirs = sample.text[column].dropna().drop_duplicates(), other.text[other_column].dropna().drop_duplicates()
    possible = min(len(ours) * other.share, len(theirs) * sample.share)
    return min(1.0, count_among(ours, theirs) / possible) if possible else 0


def count_among(values: pd.Series, others: pd.Series) -> int:
    # On text, `isin` is many times slower.
    return int((pd.Index(others.unique()).get_indexer(values) >= 0).sum())


def _may_name_people(sample: Sample, column: str) -> bool:
    """In a log, a person's id or email address repeats, so any text with very many values may be one."""
    is_text = column not in sample.numbers and column not in sample.times
    return is_id(sample, column) or bool(is_text and sample.levels[column] > MIN_PEOPLE)


def _ids(sample: Sample) -> list[str]:
    return [column for column in sample.columns if sample.is_filled(column) and _may_name_people(sample, column)]


def _sounds_like_a_person(sample: Sample, column: str) -> float:
    return 2 * (column in names.PERSON) + (column in names.ID) - is_contact(sample, column) / 2


def own_id(sample: Sample, others: list[Sample], among: list[str]) -> str | None:
    """The column that names the person, in the file that the others are matched with."""

    def score(column: str) -> float:
        shared = (overlap(sample, column, other, theirs) for other in others for theirs in _ids(other))
        return _sounds_like_a_person(sample, column) + 4 * max(shared, default=0) - 2 * (column in names.HOUSEHOLD)

    return max((column for column in _ids(sample) if column in among), key=score, default=None)


def matching_id(sample: Sample, known: list[tuple[Sample, str]]) -> Setting | None:
    """The column that holds the same people as the `known` ones."""
    scores = {}
    for column in sample.columns:
        namesake = any(column_key(column) == column_key(theirs) for _, theirs in known)
        if namesake or _may_name_people(sample, column) or len(sample.columns) == 1:
            shared = max((overlap(sample, column, other, theirs) for other, theirs in known), default=0)
            if namesake or shared > 0.3 or column in names.PERSON:
                # Row numbers overlap with any other row numbers, so names count too, but a bare `id` least.
                alike = namesake and not names.ID.is_all_of(column)
                scores[column] = (3 * shared + 2 * alike + _sounds_like_a_person(sample, column), shared)
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    return guess(best, "its values are in the other files too" if scores[best][1] > 0.3 else "by its name")


def time_of(sample: Sample, preferred: names.Words = names.TIME) -> Setting:
    dated = [column for column in sample.times if column not in names.UNRELATED_TIME]
    likely = preferred.among(dated) or [column for column in dated if sample.is_filled(column)] or dated
    # An order is created before it is paid, and may never be.
    likely.sort(key=lambda column: not sample.is_filled(column))
    if len(likely) == 1:
        return guess(likely[0], "holds times")
    if likely and preferred.among(likely):
        return guess(likely[0], "holds times, as do {}", likely[1:])
    return fill_in("the column of times, among {}", likely or names.TIME.among(sample.columns) or sample.columns)
