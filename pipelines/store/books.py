"""A campaign's books: the accounts of all its waves, which each run takes over from the one before."""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from liftline.pipelines.config.outcome import Outcome
from liftline.pipelines.store.accounts import Account, Forecast, Terms, WaveStatus, in_order, rescaled
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.store.history import list_runs, live_record
from liftline.pipelines.store.ledger import Entry, read_ledger
from liftline.pipelines.store.record import RunRecord, read_record

FINISHED = ("published", "held", "awaiting_approval", "backfill")
# Runs of this format have only the waves in that day's export, each at that day's costs.
FORMAT_WITHOUT_BOOKS = 2


def bookkeeping_runs(out: Path) -> list[RunRecord]:
    """The runs whose figures count, oldest first. A rollback reads no data, and data in doubt waits for approval."""
    stored, live = list_runs(out), live_record(out)
    if live and live.schema_version > FORMAT_WITHOUT_BOOKS:
        # Its run's own record starts afresh when Airflow repeats a step.
        stored.append(live)
    runs = [
        run for run in stored if run.status in FINISHED and not run.restored_run and (run.approved_by or not run.doubts)
    ]
    return sorted(runs, key=lambda run: (run.as_of, run.started_at))


def books_of(out: Path, runs: list[RunRecord]) -> list[Account]:
    """As the last of those runs left them."""
    if runs and runs[-1].schema_version > FORMAT_WITHOUT_BOOKS:
        return runs[-1].books
    return _books_of_format_2(out, runs)


def books_before(out: Path, as_of: datetime) -> list[Account]:
    """For a new run. An attempt with the same as-of that published nothing binds it to nothing."""
    runs = [
        run
        for run in bookkeeping_runs(out)
        if run.as_of and (run.as_of <= as_of if run.status == "published" else run.as_of < as_of)
    ]
    return books_of(out, runs)


def terms_of(record: RunRecord, outcome: Outcome) -> Terms:
    return Terms(
        outcome=outcome,
        binary_outcome=record.binary_outcome,
        control=str(record.control),
        control_is_message=record.control_is_message,
        value=record.policy.value,
        costs=record.policy.costs,
        outcome_net_of=record.policy.outcome_net_of or [],
        unit=record.policy.unit,
    )


def announced(out: Path, entry: Entry, status: WaveStatus) -> Account:
    """A list's account before anything is sent. It has no terms or forecast if its folder in lists/ was deleted."""
    account = Account(wave=entry.wave, is_list=True, status=status, contacted=0, incremental_outcomes=None)
    if not (out / "lists" / entry.name / "run.json").exists():
        return account
    listed = read_record(out / "lists" / entry.name)
    forecast = Forecast(
        # The forecast still counts those who were taken off the list after it was drawn.
        contacts=listed.targets + listed.counts.get("withdrawn", 0),
        spend=listed.spend,
        outcomes=rescaled(listed.expected_outcomes, listed.sign) if listed.expected_outcomes else None,
        profit=listed.expected_profit,
    )
    if tested := sum(test.contacts for test in listed.new_messages.values() if listed.expected_outcomes):
        account = account.changed(note=f"Its forecast leaves out the {tested:,} contacts that test a new offer.")
    terms = terms_of(listed, listed.outcome or _outcome_in_ledger(entry, listed))
    return account.changed(terms=terms, status="untracked" if terms.outcome.is_logged else status).with_forecast(
        forecast
    )


def newest_versions(entries: Iterable[Entry]) -> dict[str, Entry]:
    """By wave, in the order of their as-of."""
    return {entry.wave: entry for entry in sorted(entries, key=lambda entry: (entry.as_of, entry.number))}


def _outcome_in_ledger(entry: Entry, listed: RunRecord) -> Outcome:
    """The ledger names an outcome's columns only as the keys of its weights."""
    settings = json.loads(entry.outcome)
    columns = [] if settings["events"] else list(settings.get("weights", {}))
    return Outcome.model_validate(settings | {"columns": columns, "goal": listed.goal})


def _books_of_format_2(out: Path, runs: list[RunRecord]) -> list[Account]:
    """Each wave has the newest figures that a run worked out on the wave's own terms."""
    ledger = {entry.name: entry for entry in read_ledger(out)} if runs else {}
    books: dict[str, Account] = {}
    for run in runs:
        with reading_stored(path := out / "runs" / run.run_id / "campaign.json", f"delete {path.parent}"):
            terms = terms_of(run, Outcome.model_validate(json.loads(path.read_bytes())["outcome"]))
        sent_lists = {sent.wave: sent for sent in run.sent_lists if sent.entry in ledger}
        for stored in run.accounts:
            found = _with_terms(stored, terms, run)
            if sent := sent_lists.get(found.wave):
                listed = announced(out, ledger[sent.entry], "closed")
                found = found.changed(is_list=True, first_send=sent.first_send).with_forecast(listed.forecast)
                if listed.terms and listed.terms != terms and listed.terms.measures_as(terms):
                    books.setdefault(found.wave, found.changed(terms=listed.terms).priced_as_announced())
            if books.get(found.wave, found).terms == terms:
                books[found.wave] = found
    return in_order(books.values())


def _with_terms(stored: Account, terms: Terms, run: RunRecord) -> Account:
    extra_spend = stored.spend
    if terms.control_is_message:
        extra_spend = stored.profit.estimate / stored.roi if stored.profit and stored.roi else None
    standing = any(wave.standing for wave in run.waves if wave.wave == stored.wave)
    return stored.changed(terms=terms, extra_spend=extra_spend, standing=standing)
