"""The books with their totals, as the report, the terminal and `liftline accounts --json` all show them."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from pydantic import BaseModel

from liftline.models.core.estimate import Interval
from liftline.models.metrics.totals import total_of_draws
from liftline.pipelines.core.wording import total
from liftline.pipelines.report.outcome import noun_of
from liftline.pipelines.store.accounts import Account, return_on

Cells = dict[str, str]
NO_RESULT = {
    "closed": "no valid controls",
    "open": "window open",
    "published": "no sends seen yet",
    "unsent": "not in the log",
    "untracked": "needs a dated outcome",
}
ADJUSTED = (
    "These results differ from the plain differences, which 'liftline accounts --json' also has, because they take out "
    "what chance made unequal between the arms before the send."
)


class OutcomeTotal(BaseModel):
    """Of the closed waves that count the same thing."""

    outcome: str
    waves: int
    outcomes: Interval
    plain_outcomes: Interval | None
    predicted: float | None
    """None unless each of them had a forecast."""


class Totals(BaseModel):
    contacted: int
    spend: float | None
    """Like `contacted`, of every wave that was sent. The rest is of the closed waves that could be measured."""
    measured: int
    outcomes: Interval | None
    """None if no wave was measured, or if they count different things: see `by_outcome`."""
    plain_outcomes: Interval | None
    """The same, with no adjustment for the features."""
    by_outcome: list[OutcomeTotal]
    profit: Interval | None
    plain_profit: Interval | None
    predicted_profit: float | None
    roi: float | None
    spend_not_measured: float
    """The part of `spend` that is in no profit."""


class Line(Account, frozen=True):
    outcome: str | None
    running_outcomes: Interval | None = None
    """Of this list and the earlier ones that count the same thing."""
    running_profit: Interval | None = None


class Statement(BaseModel):
    campaign: str
    as_of: datetime | None
    """Of the run that measured the waves."""
    waves: list[Line]
    lists: Totals
    experiments: Totals
    """The user's own waves."""


def statement(campaign: str, as_of: datetime | None, books: list[Account]) -> Statement:
    return Statement(
        campaign=campaign,
        as_of=as_of,
        waves=_lines(books),
        lists=add_up(account for account in books if account.is_list),
        experiments=add_up(account for account in books if not account.is_list),
    )


def add_up(accounts: Iterable[Account]) -> Totals:
    """The waves may be of several campaigns."""
    waves = list(accounts)
    measured = list(filter(_is_measured, waves))
    priced, spends = [wave for wave in measured if wave.profit], [w.spend for w in waves if w.spend is not None]
    by_outcome, profit = _by_outcome(measured), _total(priced, lambda wave: wave.profit)
    forecasts = [wave.forecast.profit.estimate if wave.forecast and wave.forecast.profit else None for wave in priced]
    return Totals(
        contacted=sum(wave.contacted for wave in waves),
        spend=sum(spends) if spends else None,
        measured=len(measured),
        outcomes=by_outcome[0].outcomes if len(by_outcome) == 1 else None,
        plain_outcomes=by_outcome[0].plain_outcomes if len(by_outcome) == 1 else None,
        by_outcome=by_outcome,
        profit=profit,
        plain_profit=_total(priced, lambda wave: wave.plain_profit),
        predicted_profit=_sum_if_complete(forecasts),
        roi=return_on(sum(wave.extra_spend or 0 for wave in priced), profit),
        spend_not_measured=sum(wave.spend or 0 for wave in waves if not (_is_measured(wave) and wave.profit)),
    )


def _is_measured(account: Account) -> bool:
    return account.status == "closed" and account.incremental_outcomes is not None


def _total(waves: list[Account], figure: Callable[[Account], Interval | None]) -> Interval | None:
    """Beside a standing holdout, it is not recorded which wave drew it, so every experiment counts as sharing it."""
    any_standing = any(wave.standing for wave in waves)
    fresh: list[Interval] = []
    shared: list[Interval] = []
    for wave in waves:
        if found := figure(wave):
            (shared if any_standing and not wave.is_list else fresh).append(found)
    return total_of_draws(fresh, shared)


def _by_outcome(measured: list[Account]) -> list[OutcomeTotal]:
    alike: dict[str | None, list[Account]] = {}
    for wave in measured:
        alike.setdefault(wave.terms.counted if wave.terms else None, []).append(wave)
    return [
        OutcomeTotal(
            outcome=_noun(waves[-1]) or "outcomes",
            waves=len(waves),
            outcomes=outcomes,
            plain_outcomes=_total(waves, lambda wave: wave.plain_outcomes),
            predicted=_sum_if_complete([wave.predicted_outcomes for wave in waves]),
        )
        for waves in alike.values()
        if (outcomes := _total(waves, lambda wave: wave.incremental_outcomes))
    ]


def _sum_if_complete(values: list[float | None]) -> float | None:
    return sum(filter(None, values)) if values and None not in values else None


def _noun(account: Account) -> str | None:
    return noun_of(account.terms.outcome, account.terms.binary_outcome) if account.terms else None


def _lines(books: list[Account]) -> list[Line]:
    outcomes: dict[str, Interval | None] = {}
    profit, lines = None, []
    for account in books:
        line = Line(**dict(account), outcome=_noun(account))
        if account.is_list and account.terms and _is_measured(account):
            counted = account.terms.counted
            outcomes[counted] = total_of_draws(list(filter(None, (outcomes.get(counted), line.incremental_outcomes))))
            profit = total_of_draws(list(filter(None, (profit, line.profit))))
            line = line.model_copy(update={"running_outcomes": outcomes[counted], "running_profit": profit})
        lines.append(line)
    return lines


def accounts_table(lines: list[Line], parts: Sequence[Callable[[Line], Cells]] = ()) -> list[list[str]]:
    """With its header. A column that would be blank is left out, and so is the outcome if they all share it."""
    rows = [{"Wave": line.wave} for line in lines]
    for part in parts or (outcome_cells, money_cells):
        rows = [row | part(line) for row, line in zip(rows, lines, strict=True)]
    titles = [title for title in (rows[0] if rows else ()) if any(row[title] for row in rows)]
    if "Outcome" in titles and len({line.outcome for line in lines} - {None}) == 1:
        titles.remove("Outcome")
    return [titles, *([row[title] for title in titles] for row in rows)]


def _number(value: float | None, layout: str) -> str:
    return "" if value is None else format(value, layout)


def _ranged(found: Interval | None) -> str:
    return total(found) if found else ""


def outcome_cells(line: Line) -> Cells:
    households = " households" if line.terms and line.terms.unit == "household" else ""
    return {
        "Status": line.status,
        "Contacted": f"{line.contacted:,}{households}" if line.contacted else "",
        "Outcome": line.outcome or "",
        "Forecast": _number(line.predicted_outcomes, "+,.0f"),
        "Change in outcomes": _ranged(line.incremental_outcomes) or NO_RESULT[line.status],
        "Running total": _ranged(line.running_outcomes),
    }


def money_cells(line: Line) -> Cells:
    expected_profit = line.forecast.profit if line.forecast else None
    return {
        "Spend": _number(line.spend, ",.0f"),
        "Forecast profit": _number(expected_profit.estimate if expected_profit else None, "+,.0f"),
        "Profit": _ranged(line.profit),
        "Running profit": _ranged(line.running_profit),
        "Cost per outcome": _number(line.cost_per_incremental_outcome, ",.2f"),
        "ROI": _number(line.roi, "+.0%"),
    }


def totals_in_words(title: str, totals: Totals) -> list[str]:
    """Nothing if nothing was sent."""
    if not totals.contacted:
        return []
    spend = "" if totals.spend is None else f" for a spend of {totals.spend:,.0f}"
    sentences = [f"{title}: {totals.contacted:,} contacts{spend}."]
    for each in totals.by_outcome:
        waves = f"{each.waves} closed wave{'' if each.waves == 1 else 's'}"
        sentences.append(f"Change in {each.outcome} over {waves}: {total(each.outcomes)}{_against(each.predicted)}.")
    if totals.profit:
        roi = "" if totals.roi is None else f" ROI: {totals.roi:+.0%}."
        sentences.append(f"Profit: {total(totals.profit)}{_against(totals.predicted_profit)}.{roi}")
    if totals.profit and totals.spend_not_measured:
        sentences.append(f"That leaves out {totals.spend_not_measured:,.0f} spent on waves with no result.")
    return [" ".join(sentences)]


def _against(predicted: float | None) -> str:
    return "" if predicted is None else f", against a forecast of {predicted:+,.0f}"


def statement_in_words(found: Statement) -> list[str]:
    """What stands under its table."""
    return [
        *totals_in_words("Published lists", found.lists),
        *totals_in_words("Your own experiments", found.experiments),
        *([ADJUSTED] if any(line.incremental_outcomes != line.plain_outcomes for line in found.waves) else []),
        *(f"{line.wave}: {line.note}" for line in found.waves if line.note),
    ]
