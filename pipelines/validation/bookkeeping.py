"""Brings the books up to date: which waves are measured again, and which keep the account that they have."""

from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from liftline.models.core.parts import Parts
from liftline.pipelines.store.accounts import Account, Terms, in_order
from liftline.pipelines.store.books import announced, books_before, newest_versions, terms_of
from liftline.pipelines.store.ledger import Entry
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.validation.accounts import measure_waves, with_always

# A few rows go when people are forgotten. More than that, and the export no longer has all of the wave.
MIN_SHARE_STILL_KNOWN = 0.95
OUTCOME_CHANGED = "The outcome was changed before it closed, so it has no forecast, and the new outcome's value."
CONTAMINATED = "Too many of its held-out people were contacted for its result to be measured."
WINDOW_CHANGED = (
    "The outcome's window, delay or cap was changed before it closed. Its result goes by the new one, and its forecast "
    "by the old."
)
ADJUSTED_RESULTS = ("incremental_outcomes", "profit", "roi", "cost_per_incremental_outcome")


@dataclass(frozen=True)
class Export:
    """What today's data can show."""

    rows: Parts[pd.DataFrame]
    first_sends: Mapping[str, datetime | None]
    """Of every wave that has rows."""
    order_measures: Collection[str]
    has_households: bool
    always: Parts[pd.DataFrame] | None = None
    """The lists' rows from sources.always, which `rows` lacks."""

    def can_price(self, terms: Terms) -> bool:
        has_orders = all(cost.is_covered_by(self.order_measures) for cost in terms.costs.values())
        return has_orders and (self.has_households or terms.unit == "person")


def update_books(out: Path, record: RunRecord, earlier: list[Entry], export: Export) -> list[Account]:
    """Every list in `earlier`, the user's own randomised waves that are used or open, and all that was booked."""
    assert record.as_of and record.outcome
    today, booked = terms_of(record, record.outcome), {each.wave: each for each in books_before(out, record.as_of)}
    opening = _opening_accounts(out, record, earlier, booked, today)
    terms = {wave: each.terms or today for wave, each in opening.items()}
    measured = measure_waves(export.rows, terms)
    if export.always:
        measured = with_always(measured, export.always, terms)

    books = {wave: account for wave, account in booked.items() if _stays(account, export)}
    standing = {wave.wave for wave in record.waves if wave.standing}
    contaminated = {sent.wave for sent in record.sent_lists if sent.is_contaminated}
    for wave, account in measured.items():
        account = account.with_forecast(opening[wave].forecast).changed(
            is_list=opening[wave].is_list,
            note=opening[wave].note,
            standing=wave in standing,
            first_send=export.first_sends[wave],
            outcomes_since=record.outcomes_since,
        )
        if wave in contaminated:
            account = account.changed(
                note=CONTAMINATED, **dict.fromkeys((*ADJUSTED_RESULTS, "plain_outcomes", "plain_profit"))
            )
        if wave not in booked or _can_restate(booked[wave], account, export):
            is_priced = export.can_price(account.terms or today) and not _has_costs_to_come(account)
            books[wave] = _unless_unchanged(account if is_priced else _as_announced(account, record), booked.get(wave))
    for wave, entry in newest_versions(earlier).items():
        if wave not in books or not books[wave].contacted:
            books[wave] = announced(out, entry, "unsent")
    return in_order(books.values())


def _opening_accounts(
    out: Path, record: RunRecord, earlier: list[Entry], booked: dict[str, Account], today: Terms
) -> dict[str, Account]:
    """The terms and the forecast of each wave to measure. An experiment keeps the first terms that had a value."""
    entries, sent = {entry.name: entry for entry in earlier}, {each.wave: each.entry for each in record.sent_lists}
    opening = {}
    for wave in record.waves:
        before = booked.get(name := wave.wave)
        if name in sent:
            own = before if before and before.has_outcomes else announced(out, entries[sent[name]], "open")
            opening[name] = _on_todays_outcome(own, today)
        elif record.randomised and (wave.used or wave.waiting == sum(wave.people.values())):
            terms = before.terms if before and before.terms and before.terms.value else today
            own = Account(wave=name, contacted=0, incremental_outcomes=None, terms=terms)
            opening[name] = _on_todays_outcome(own, today)
    return opening


def _on_todays_outcome(account: Account, today: Terms) -> Account:
    """The data has no other outcome. A value and the costs on an outcome mean nothing beside a different one."""
    own = account.terms or today
    if own.counted == today.counted:
        kept = {key: getattr(own, key) for key in ("value", "costs", "outcome_net_of", "unit")}
        if account.is_list and _limits(own) != _limits(today):
            account = account.with_note(WINDOW_CHANGED)
        return account.changed(terms=today.model_copy(update=kept))
    costs = {arm: today.cost_of(arm).model_copy(update={"contact": cost.contact}) for arm, cost in own.costs.items()}
    forecast = account.forecast and account.forecast.model_copy(update={"outcomes": None, "profit": None})
    terms = today.model_copy(update={"costs": costs, "unit": own.unit})
    return account.changed(terms=terms, note=OUTCOME_CHANGED).with_forecast(forecast or None)


def _limits(terms: Terms) -> tuple[float | None, ...]:
    return terms.outcome.delay_days, terms.outcome.window_days, terms.outcome.cap


def _unless_unchanged(measured: Account, booked: Account | None) -> Account:
    """The regression is fitted anew in each run, on other waves and features. That alone must not move a result."""
    if not booked or booked.status != "closed":
        return measured
    pairs = (booked.plain_outcomes, measured.plain_outcomes), (booked.plain_profit, measured.plain_profit)
    if all(np.allclose(astuple(one), astuple(other), 1e-9) if one and other else one == other for one, other in pairs):
        return measured.changed(**{name: getattr(booked, name) for name in ADJUSTED_RESULTS})
    return measured


def _can_restate(booked: Account, measured: Account, export: Export) -> bool:
    """Late and corrected events count, as long as the export still has the whole wave and means the same by it."""
    if booked.status != "closed":
        return True
    assert booked.terms and measured.terms
    return (
        booked.terms.measures_as(measured.terms)
        and export.can_price(measured.terms)
        and booked.arms in ([], measured.arms)
        and measured.status == "closed"
        and measured.known_outcomes >= MIN_SHARE_STILL_KNOWN * booked.known_outcomes
        and not _lost_sends(booked, measured)
        and not _lost_events(booked, measured)
    )


def _lost_sends(booked: Account, measured: Account) -> bool:
    if not (booked.first_send and measured.first_send):
        return False
    return measured.first_send > booked.first_send and measured.contacted < booked.contacted


def _lost_events(booked: Account, measured: Account) -> bool:
    """Whether the log now begins after the wave did, and later than it used to."""
    since, needed = measured.outcomes_since, filter(None, (measured.first_send, booked.outcomes_since))
    return bool(since and all(since > time for time in needed))


def _stays(booked: Account, export: Export) -> bool:
    """Whether it stays in the books if it is not measured again."""
    if booked.is_list:
        return True
    if booked.wave in export.first_sends:
        # An experiment that was open may since have failed its checks.
        return booked.has_outcomes
    # One that is gone from a log which still reaches back to it now has another name, or was logged in error.
    began = booked.first_send
    return not (began and any(time and time <= began for time in export.first_sends.values()))


def _has_costs_to_come(account: Account) -> bool:
    """Redemptions and orders are not counted until the window closes."""
    costs = account.terms.costs.values() if account.terms and account.forecast and account.status == "open" else ()
    return any(cost.redemption or cost.per_order or cost.discount for cost in costs)


def _as_announced(account: Account, record: RunRecord) -> Account:
    rows_sent = next((sent.sent for sent in record.sent_lists if sent.wave == account.wave), account.contacted)
    return account.changed(contacted=rows_sent).priced_as_announced()
