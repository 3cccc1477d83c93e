"""Finds published lists in the log of sends, and takes their controls and probabilities from the ledger.

A CRM logs only those whom it contacted, and may drop the wave's name. So each batch, which is one
day's sends under one name, goes to the list that it names, or else to the one that it fits best.
"""

from datetime import UTC, datetime

from liftline.pipelines.database import Connection, first_row, literal, read_parquet
from liftline.pipelines.ledger import Entry, ledger_folder, read_ledger
from liftline.pipelines.record import SentList
from liftline.pipelines.run import ASSIGNMENTS, Run
from liftline.pipelines.sources.casts import label_key
from liftline.pipelines.sources.history import local_midnight, timestamp

LEDGER_COLUMNS = {
    "sent_for": "text",
    "list_number": "integer",
    "listed_at": "timestamp",
    "stratum": "integer",
    "was_sent": "boolean",
    "predicted_uplift": "double",
}
MIN_SHARE_OF_BATCH = 0.5
# Fewer sends than this are a proof or a coincidence, and the list counts as never sent.
MIN_SHARE_OF_LIST = 0.05
DAYS_LATE = 28


def list_name(run: Run) -> str:
    assert run.record.as_of
    return f"list-{run.record.as_of.astimezone(run.campaign.timezone).date()}"


def add_ledger(con: Connection, run: Run, table: str) -> None:
    """Mark the rows of `table` that are a list's sends, and add a row for everybody whom that list drew."""
    record, ledger = run.record, read_ledger(run.out)
    assert record.as_of
    for column, type in LEDGER_COLUMNS.items():
        con.execute(f"alter table {table} add column {column} {type}")
    earlier = [entry for entry in ledger if entry.as_of < record.as_of]
    record.wave, record.sent_lists, already_sent = list_name(run), [], False
    if run.campaign.sources.exposures and any(entry.wave == record.wave for entry in ledger):
        # The one look past as-of. It decides only whether this run may replace a list.
        already_sent = record.wave in [sent.wave for sent in _match(con, run, ledger, None)]
    if run.campaign.outcome.events and earlier:
        record.sent_lists = _match(con, run, earlier, record.as_of)
        con.execute("update given_exposures set sent_for = list_wave from sends where given_exposures.rowid = row_id")
        by_name = {entry.name: entry for entry in earlier}
        for number, sent in enumerate(record.sent_lists, 1):
            _add_assignments(con, run, by_name[sent.entry], number, sent.first_send)
    run.write_details(
        "ledger", {"earlier": [entry.model_dump(mode="json") for entry in earlier], "already_sent": already_sent}
    )


def _match(con: Connection, run: Run, entries: list[Entry], before: datetime | None) -> list[SentList]:
    """Leaves the rows that belong to a list in the table `sends`."""
    control = label_key(literal(run.campaign.experiment.control))
    listed = " union all ".join(
        f"select {entry.number} as number, person_id, lower(arm) as arm from {_rows(run, entry)} where rank is not null"
        for entry in entries
    )
    described = ", ".join(
        f"({entry.number}, {literal(entry.wave)}, {timestamp(entry.as_of)}, {timestamp(entry.valid_until)})"
        for entry in entries
    )
    con.execute(f"""
        create or replace temp table listed as {listed};
        create or replace temp table entries as
        from (values {described}) as given(number, list_wave, as_of, valid_until);
        create or replace temp table sends as
        with logged as (
            select rowid as row_id, person_id, lower(arm) as arm, lower(wave) as wave, exposed_at,
                coalesce(lower(wave), '') || '/' || timezone('UTC', exposed_at)::date as batch,
                coalesce(wave, timezone('UTC', exposed_at)::date::text) as own_wave
            from given_exposures where exposed_at < coalesce({timestamp(before)}, 'infinity')
        ),
        -- A wave with controls of its own is the user's own experiment.
        unnamed as (
            select *, count(*) over (partition by batch) as size from logged
            where own_wave not in (select own_wave from logged where arm = {control})
                and coalesce(wave, '') not in (select list_wave from entries)
        ),
        fits as (
            select batch, list_wave, number, count(*) as matched
            from unnamed join listed using (person_id, arm) join entries using (number)
            -- A log with dates only puts a send at the start of its day.
            where (exposed_at >= as_of or exposed_at = {local_midnight("as_of")})
                and exposed_at < valid_until + interval {DAYS_LATE} days
            group by batch, list_wave, number, size having matched >= {MIN_SHARE_OF_BATCH} * size
        ),
        best as (
            select batch, first(list_wave order by matched desc, number desc) as list_wave from fits group by batch
        )
        select row_id, person_id, arm, exposed_at, list_wave from unnamed join best using (batch)
        union all
        select row_id, person_id, arm, exposed_at, wave from logged where wave in (select list_wave from entries)""")
    # Of a list's versions, the one that was sent is the one that the sends fit best.
    versions = con.execute("""
        select first(number order by sent desc, size, number desc), min(first_send) from (
            select list_wave, number, count(distinct person_id) as sent, min(exposed_at) as first_send
            from sends join listed using (person_id, arm) join entries using (number, list_wave) group by all
        ) join (select number, count(*) as size from listed group by number) using (number)
        group by list_wave order by 2, 1""").fetchall()
    by_number, found = {entry.number: entry for entry in entries}, []
    for number, first_send in versions:
        entry = by_number[number]
        counts = first_row(
            con,
            f"""select count(rank), count(*) filter (rank is not null and {_SENT.format(literal(entry.wave))}),
                count(*) filter (contacted and reason = 'holdout'),
                count(*) filter (contacted and reason = 'not targeted')
            from (
                select *, person_id in (
                    select person_id from sends where list_wave = {literal(entry.wave)} and arm <> {control}
                ) as contacted from {_rows(run, entry)}
            )""",
        )
        named = dict(zip(("listed", "sent", "held_out_contacted", "others_contacted"), counts, strict=True))
        found.append(SentList(wave=entry.wave, entry=entry.name, first_send=first_send.replace(tzinfo=UTC), **named))
    return [sent for sent in found if sent.share_sent >= MIN_SHARE_OF_LIST]


_SENT = "(person_id, lower(arm)) in (select (person_id, arm) from sends where list_wave = {})"


def _add_assignments(con: Connection, run: Run, entry: Entry, number: int, first_send: datetime) -> None:
    """All arms share one clock: features are as of the list, and the window opens at its first send."""
    con.execute(f"""
        insert into given_exposures by name
        select person_id, wave, arm, probability, stratum, uplift as predicted_uplift, {number} as list_number,
            {timestamp(max(first_send, entry.cutoff))} as exposed_at, {timestamp(entry.cutoff)} as listed_at,
            bool_or({_SENT.format(literal(entry.wave))}) over (partition by listed_as) as was_sent
        from {_rows(run, entry)}""")


def _rows(run: Run, entry: Entry) -> str:
    return read_parquet(ledger_folder(run.out) / entry.name / ASSIGNMENTS)
