"""Finds the columns that were exported after the send and carry what happened since, such as Total Orders or Tier.

Going with the outcome proves nothing, since any good predictor does. Nor does going with the arm, which is also what a
broken randomisation looks like. These signs are of a column that was *computed from* the events after the send:

- It rules them out. Nobody whose total equals their orders before the send has ordered since, although such people
  order as often as others in the period before it.
- It adds them up. Among people with the same total, more orders before the send mean fewer after it. With a mere
  predictor held fixed, they still mean more.
- It is all but a function of them, and not of the events before the send.
- It is named like a total, follows the log closely, and an event just after the send moves it as one just before does.
- Its ratio to another column or its difference from one shows such a sign, or it is derived from a column that does.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from liftline.models.core.binning import BLANK, quantile_bins

# Each column is tested at a few thousand cuts, most of them nearly the same test.
MAX_P, MIN_Z = 1e-7, 4.5
# Not 0, because refunds, merged accounts and an export's delay put a total out of step with the log.
MAX_SHARE_OF_EXPECTED = 0.15
MIN_CORRELATION_WITH_LOG, MIN_WEIGHT_AFTER = 0.3, 0.7
MIN_EXPLAINED = 0.7
MOST_PAIRS, ROWS_TO_CHOOSE_PAIRS = 20, 500
MOST_EARLIER_EVENTS, NEAREST_OUTCOMES = 30, 30
TOTAL_WORDS = re.compile(
    r"total|lifetime|ltv|clv|tier|points|rfm|spen[dt]|count(?![ry])|orders|purchases|to.?date|ytd", re.I
)


@dataclass(frozen=True)
class Column:
    values: np.ndarray
    """Numbers, or a category's codes from 0. A blank is NaN."""
    is_category: bool = False

    @cached_property
    def bins(self) -> np.ndarray:
        if self.is_category:
            return np.nan_to_num(self.values + 1, nan=BLANK).astype(int)
        return quantile_bins(self.values).astype(int)

    @cached_property
    def ranks(self) -> np.ndarray:
        sizes = np.bincount(self.bins)
        return _shares_up_to(sizes.cumsum() - sizes / 2, sizes)[self.bins]


@dataclass(frozen=True)
class EventCounts:
    """Each person's events of one kind, around their send."""

    before: np.ndarray
    """All that the log has."""
    value_before: np.ndarray
    just_before: np.ndarray
    """In a period as long as that of `after`."""
    after: np.ndarray

    @cached_property
    def past(self) -> np.ndarray:
        """Groups of people with as many earlier events."""
        return np.minimum(self.before, MOST_EARLIER_EVENTS).astype(int)

    @cached_property
    def tallies(self) -> np.ndarray:
        """Whether each person had an event after the send, and two expectations of that."""
        acted, acted_before = (self.after > 0).astype(float), (self.just_before > 0).astype(float)
        by_own_past = acted_before * acted.sum() / max(acted_before.sum(), acted.sum(), 1)
        return np.array([acted, _group_means(acted, self.past), by_own_past])


def find_leaks(columns: Mapping[str, Column], outcome: np.ndarray, logs: Sequence[EventCounts]) -> list[str]:
    """The names of the columns that leak. A row is a person, and the first of the `logs` has the outcome's events."""
    columns = {name: column for name, column in columns.items() if column.bins.min() < column.bins.max()}

    def shows_a_sign(column: Column) -> bool:
        return _starts_with_the_outcome(column, outcome) or any(is_computed_from(column, log) for log in logs)

    leaks = {name for name, column in columns.items() if shows_a_sign(column)}
    if logs:
        leaks |= {name for name in filter(TOTAL_WORDS.search, columns) if _follows_both_sides(columns[name], logs[0])}
    numbers = {name: column for name, column in columns.items() if not column.is_category}
    for pair, combined in _combinations(numbers, leaks):
        if shows_a_sign(combined):
            leaks |= set(pair)
    # Without events to stand in for it, a column must show a sign of its own.
    sources = [columns[name] for name in leaks] if logs else []
    return [name for name in columns if name in leaks or any(_is_derived(columns[name], each) for each in sources)]


def _starts_with_the_outcome(column: Column, outcome: np.ndarray) -> bool:
    """Nobody with the outcome has a total of 0, or a blank, although those with the next values have it often.

    It is the only sign that needs no events, so it allows no exception.
    """
    sizes, hits = np.bincount(column.bins), np.bincount(column.bins, outcome != 0)
    sizes, hits = sizes[sizes > 0], hits[sizes > 0]
    # A flag may be a condition for the outcome, such as having an account.
    if column.is_category or len(sizes) < 3 or hits[0]:
        return False
    nearest = slice(1, max(2, int(np.searchsorted(hits.cumsum(), NEAREST_OUTCOMES)) + 1))
    # Were the rate the same in both groups, all the nearest outcomes would fall in the second with this chance.
    share = sizes[nearest].sum() / (sizes[0] + sizes[nearest].sum())
    return bool(hits[1] and share ** hits[nearest].sum() < MAX_P)


def is_computed_from(column: Column, log: EventCounts) -> bool:
    """Whether it rules out the events after the send, adds them up, or repeats them."""
    return any(itertools.starmap(_rules_out, _orders(column, log))) or _adds_up(column, log) or _repeats(column, log)


def changed_with(has_changed: np.ndarray, log: EventCounts) -> bool:
    """Whether a column differs from its record more often for those who have had events since."""
    return _association(has_changed.astype(float), np.log1p(log.after), log.past) > MIN_Z


def _repeats(column: Column, log: EventCounts) -> bool:
    earlier = (log.before, log.just_before)
    return _is_derived(column, Column(log.after)) and not any(
        _is_derived(column, Column(counts), MIN_EXPLAINED / 2) for counts in earlier
    )


def _orders(column: Column, log: EventCounts) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ways to put first the people whose value leaves no room for a later event: each cell's place and tallies."""
    groups, width = log.past.max() + 1, column.bins.max() + 1
    cells = _tallies(log.past * width + column.bins, groups * width, log).reshape(-1, groups, width)
    for ordered in _in_each_order(cells, column.is_category):
        sizes, tallies = ordered[0], ordered[1:].reshape(3, -1)
        # As it stands, such as a last order before the send.
        yield np.indices(sizes.shape)[1].ravel(), tallies
        # Among those with as many earlier events, such as the lowest total, or a tier that few of them are still in.
        yield _shares_up_to(sizes.cumsum(axis=1), sizes).ravel(), tallies
        yield _shares_up_to(sizes.cumsum(axis=1) - sizes, sizes).ravel(), tallies
    if not column.is_category and log.value_before.any():
        # A total or an average that the earlier events explain in full, in any unit.
        for explained in (log.value_before, _ratio(log.value_before, log.before)):
            bins = quantile_bins(_ratio(column.values, explained).round(3))
            ordered = _tallies(bins, BLANK + 2, log)[:, BLANK + 1 :]
            yield np.arange(ordered.shape[1]), ordered[1:]
            yield np.zeros(1), ordered[1:, [ordered[0].argmax()]]


def _tallies(cells: np.ndarray, fewest: int, log: EventCounts) -> np.ndarray:
    """Each cell's people, and their `tallies`."""
    return np.array([np.bincount(cells, tally, fewest) for tally in (None, *log.tallies)])


def _in_each_order(cells: np.ndarray, is_category: bool) -> Iterator[np.ndarray]:
    """The last axis has the bins. A category has no order, so each level is set against the rest."""
    scales = [cells]
    if is_category:
        scales = [np.stack([level, cells.sum(axis=-1) - level], axis=-1) for level in np.moveaxis(cells, -1, 0)]
    for scale in scales:
        yield from (scale, scale[..., ::-1])


def _rules_out(places: np.ndarray, tallies: np.ndarray) -> bool:
    """Whether the people up to some place had almost none of the events that both expectations give them."""
    _, place = np.unique(places, return_inverse=True)
    seen, by_peers, by_own_past = (np.bincount(place, tally).cumsum() for tally in tallies)
    # Their peers overstate the rate of the dormant, and their own past that of people who bought just once.
    expected = np.minimum(by_peers, by_own_past)
    return bool(((seen <= MAX_SHARE_OF_EXPECTED * expected) & (special.pdtr(seen, expected) < MAX_P)).any())


def _adds_up(column: Column, log: EventCounts) -> bool:
    """Earlier and later events go together, and against each other once the column is held fixed."""
    before, after = np.log1p(log.before), np.log1p(log.after)
    overall = _association(before, after, np.zeros(len(before), int))
    return overall > 0 and _association(before, after, column.bins) < -MIN_Z


def _association(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> float:
    """The z-score of their covariance within the groups."""
    products = (first - _group_means(first, groups)) * (second - _group_means(second, groups))
    return float(products.sum() / max(np.sqrt(products @ products), 1e-9))


def _follows_both_sides(column: Column, log: EventCounts) -> bool:
    """A total that was frozen at the send holds the events just before it, and so goes with them more."""
    counts = np.column_stack([log.before - log.just_before, log.just_before, log.after]).astype(float)
    counts -= counts.mean(axis=0)
    if not counts.any(axis=0).all():
        return False
    # A category's levels are put in the order of their people's earlier events.
    ranks = _group_means(log.before, column.bins) if column.is_category else column.ranks
    if not np.ptp(ranks) or np.corrcoef(ranks, log.before)[0, 1] < MIN_CORRELATION_WITH_LOG:
        return False
    ranks = ranks - ranks.mean()
    inverse = np.linalg.pinv(counts.T @ counts)
    _, weight_before, weight_after = weights = inverse @ counts.T @ ranks
    error = np.sqrt(inverse[2, 2]) * (ranks - counts @ weights).std()
    return bool(weight_after > max(MIN_Z * error, MIN_WEIGHT_AFTER * weight_before - error))


def _combinations(numbers: Mapping[str, Column], leaks: set[str]) -> Iterator[tuple[tuple[str, str], Column]]:
    """Of pairs that belong together: a total and its average, or a total now and at an earlier time."""
    few = {name: column.values[:ROWS_TO_CHOOSE_PAIRS] for name, column in numbers.items()}
    for total, average in itertools.islice(_totals_and_averages(few), MOST_PAIRS):
        yield (total, average), Column(np.nan_to_num(_ratio(numbers[total].values, numbers[average].values).round()))
    # Any difference from a column that leaks would leak too, and say nothing of the other.
    for first, second in _near_copies({name: values for name, values in few.items() if name not in leaks}):
        difference = numbers[first].values - numbers[second].values
        yield (first, second), Column(difference if np.nansum(difference) > 0 else -difference)


def _totals_and_averages(numbers: Mapping[str, np.ndarray]) -> Iterator[tuple[str, str]]:
    """Their ratio is nearly always a whole number, and not always 1."""
    names = [name for name, values in numbers.items() if len(np.unique(values)) >= 20]
    totals = np.array([numbers[name] for name in names])
    for average in names:
        ratios = _ratio(totals, numbers[average])
        known = (ratios > 0.5).sum(axis=1)
        whole = ((ratios > 0.5) & (np.abs(ratios - ratios.round()) < 0.05)).sum(axis=1)
        is_count = (known >= 30) & (whole > 0.8 * known) & ((ratios > 1.5).sum(axis=1) > 0.05 * known)
        yield from ((total, average) for total in itertools.compress(names, is_count))


def _near_copies(numbers: Mapping[str, np.ndarray]) -> list[tuple[str, str]]:
    if len(numbers) < 2:
        return []
    names, ranks = list(numbers), stats.rankdata(np.nan_to_num(list(numbers.values())), axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True).clip(1e-9)
    correlation = np.triu(ranks @ ranks.T, 1)
    pairs = sorted(np.argwhere(correlation**2 > MIN_EXPLAINED).tolist(), key=lambda pair: -correlation[*pair])
    return [(names[first], names[second]) for first, second in pairs[:MOST_PAIRS]]


def _is_derived(column: Column, source: Column, share: float = MIN_EXPLAINED) -> bool:
    """Whether `source` all but gives the column away, as a total does a tier."""
    levels = (column.bins == level for level in np.unique(column.bins))
    for values in levels if column.is_category else [column.ranks]:
        unexplained = np.var(values - _group_means(values, source.bins))
        # Each of the source's bins would explain one person's share by chance.
        if unexplained * len(values) < (1 - share) * np.var(values) * (len(values) - source.bins.max()):
            return True
    return False


def _group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return (np.bincount(groups, values) / np.bincount(groups).clip(1))[groups]


def _shares_up_to(running: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return running / sizes.sum(axis=-1, keepdims=True).clip(1)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)
