"""Keeps out of the features the people's columns that carry what happened after the send.

A snapshot's column is recorded if it comes from a dated history, or from what a run kept before the send. Otherwise it
is today's value, and is searched for the signs in models/diagnostics/running_totals.py.
"""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import pandas as pd

from liftline.models.diagnostics.leaks import MAX_OUTCOME_EXPLAINED, outcome_explained
from liftline.models.diagnostics.running_totals import Column, EventCounts, changed_with, find_leaks, is_computed_from
from liftline.pipelines.config.campaign import Features
from liftline.pipelines.core.catalog import is_named
from liftline.pipelines.core.database import Connection, fetch_frame, first_row
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.core.wording import listing

MOST_PEOPLE, MOST_CELLS = 100_000, 3_000_000
OTHER_EVENT_TYPES = 3
# A column that is blank in whole waves stands for those waves. With half of the rows recorded, it spoilt the ranking.
MIN_SHARE_RECORDED = 0.95


@dataclass(frozen=True)
class PeopleColumn:
    id: int
    name: str
    is_category: bool
    recorded_since: datetime | None


@dataclass(frozen=True)
class Leaks:
    left_out: list[str] = field(default_factory=list)
    partly: dict[str, datetime] = field(default_factory=dict)
    """Those that are blank only where they were not recorded, with the start of their record."""
    notes: list[str] = field(default_factory=list)
    recorded: list[str] = field(default_factory=list)
    """The columns that every snapshot has from a record."""

    def masked(self, name: str, value: str, snapshots: str) -> str:
        """SQL for `value`, which comes from the column `name`, in a table with the columns of int_snapshots."""
        if name in self.left_out:
            return f"case when false then {value} end"
        if name in self.partly:
            is_recorded = f"{snapshots}.recorded_at >= {timestamp(self.partly[name])}"
            return f"case when {snapshots}.is_audience or {is_recorded} then {value} end"
        return value


@dataclass(frozen=True)
class _EventKind:
    type_ids: list[int]
    until: str
    """SQL for the end of the period after the send."""


def find_leaking_columns(con: Connection, features: Features, recorded_since: dict[str, datetime]) -> Leaks:
    """`con` is the warehouse's."""
    attributes = con.execute("select attribute_id, name, kind from raw.attributes order by attribute_id").fetchall()
    columns = [
        PeopleColumn(number, name, kind == "category", recorded_since.get(name))
        for number, name, kind in attributes
        if not is_named(name, features.allow)
    ]
    if not columns:
        return Leaks()
    starts, kinds = sorted(set(recorded_since.values())), _event_kinds(con)
    unrecorded, misdated = set(), set()
    for era, rows in _sample(con, columns, starts, kinds).groupby("era"):
        recorded = [column for column in columns if column.recorded_since in starts[: int(era)]]
        logs = [_event_counts(rows, number) for number in range(len(kinds))]
        unrecorded |= _search(rows, [column for column in columns if column not in recorded], logs)
        # A history may have been overwritten, or a file exported later than its logs suggest.
        misdated |= {each for each in recorded if logs and is_computed_from(_values(rows, each), logs[1])}
        unrecorded |= {each for each in recorded if any(changed_with(_has_changed(rows, each), log) for log in logs)}
    shares = {start: _share_recorded(con, start) for start in starts}
    complete = [name for name, start in recorded_since.items() if shares[start] == 1]
    leaking = [each for each in columns if each in misdated or (each in unrecorded and each.name not in complete)]
    partly = {
        each.name: start
        for each in leaking
        if (start := each.recorded_since) and shares[start] >= MIN_SHARE_RECORDED and each not in misdated
    }
    left_out = [each.name for each in leaking if each.name not in partly]
    return Leaks(left_out, partly, _notes(left_out, list(partly)), complete)


def _search(rows: pd.DataFrame, columns: list[PeopleColumn], logs: list[EventCounts]) -> set[PeopleColumn]:
    values, outcome = {each.name: _values(rows, each) for each in columns}, rows["outcome"]
    names = find_leaks(values, outcome.to_numpy(), logs)
    if not logs:
        # No events can stand in for a column here. One that is all but the outcome itself is for validation to refuse.
        rank = outcome.rank().to_numpy()
        names = [
            name for name in names if outcome_explained(values[name].values[:, None], rank) <= MAX_OUTCOME_EXPLAINED
        ]
    return {each for each in columns if each.name in names}


def _notes(left_out: list[str], partly: list[str]) -> list[str]:
    notes = []
    if left_out:
        notes.append(
            f"Left out of the features, for carrying what happened after the send: {listing(left_out, len(left_out))}. "
            "To keep a column that you know to predate every send, list it in features.allow."
        )
    if partly:
        notes.append(
            "Used only where a record from before the send exists, because today's values carry what happened after "
            f"it: {listing(partly, len(partly))}."
        )
    return notes


def _share_recorded(con: Connection, start: datetime) -> float:
    recorded = f"count(*) filter (recorded_at >= {timestamp(start)})"
    return float(
        first_row(con, f"select {recorded} / greatest(count(*), 1) from int_snapshots where not is_audience")[0]
    )


def _event_kinds(con: Connection) -> list[_EventKind]:
    """The outcome's events until the cut-off and within the window, then the commonest others."""
    types = con.execute("""
        select event_types.type_id, part_id is not null
        from raw.event_types as event_types left join raw.outcome_events using (event_type)
        left join int_activities on int_activities.type_id = event_types.type_id
        where part_id is not null or item_id is not null order by times desc nulls last, event_type""").fetchall()
    groups = [[number] for number, is_outcome in types if not is_outcome][:OTHER_EVENT_TYPES]
    if outcome := [number for number, is_outcome in types if is_outcome]:
        groups.insert(0, outcome)
    kinds = [_EventKind(group, "cutoff") for group in groups]
    return [kinds[0], _EventKind(groups[0], "least(window_end, cutoff)"), *kinds[1:]] if kinds else []


def _sample(
    con: Connection, columns: list[PeopleColumn], starts: list[datetime], kinds: list[_EventKind]
) -> pd.DataFrame:
    """Each sampled person's first exposure in each era: the number of `starts` that their record has passed."""
    (people,) = first_row(con, "select count(distinct person_key) from int_snapshots where not is_audience")
    step = people // min(MOST_PEOPLE, MOST_CELLS // len(columns)) + 1
    era = " + ".join(["0", *(f"coalesce(recorded_at >= {timestamp(start)}, false)::int" for start in starts)])
    con.execute(f"""
        create temp table sampled as
        select * from (
            select snapshots.person_key, snapshot_id, snapshots.record_id, exposures.record_id as todays_record_id,
                snapshots.features_at, window_end, cutoff, outcome, {era} as era
            from int_snapshots as snapshots
            join int_exposures as exposures on exposures.exposure_id = snapshot_id
            join experiment on experiment.exposure_id = snapshot_id
            cross join raw.settings
            where outcome is not null and not is_unknown_person and snapshots.person_key % {step} = 0
        ) qualify snapshot_id = min(snapshot_id) over (partition by person_key, era)""")
    queries = ["select snapshot_id, era, outcome from sampled", _values_query(columns, "record_id", "at_send")]
    if recorded := [each for each in columns if each.recorded_since]:
        queries.append(_values_query(recorded, "todays_record_id", "today"))
    if kinds:
        queries += [_event_counts_query(kinds), _earlier_counts_query(kinds)]
    first, *others = (fetch_frame(con, query).set_index("snapshot_id") for query in queries)
    return first.sort_index().join(others)


def _values_query(columns: list[PeopleColumn], record_id: str, prefix: str) -> str:
    """A category's value is the number of its one-hot column."""
    values = (
        f"max(item_id) filter (attribute_id = {each.id})" if each.is_category else f"max(attribute_{each.id})"
        for each in columns
    )
    named = (f"{value} as {prefix}_{each.id}" for value, each in zip(values, columns, strict=True))
    return f"""
        select snapshot_id, {", ".join(named)}
        from (select snapshot_id, person_key, {record_id} as record_id from sampled) as described
        left join raw.records using (person_key, record_id) left join int_one_hots using (person_key, record_id)
        group by snapshot_id"""


def _event_counts_query(kinds: list[_EventKind]) -> str:
    sums = []
    for number, kind in enumerate(kinds):
        is_kind = f"type_id in ({', '.join(map(str, kind.type_ids))})"
        before = f"{is_kind} and event_at < features_at"
        is_recent = f"epoch_us(features_at) - epoch_us(event_at) <= epoch_us({kind.until}) - epoch_us(features_at)"
        sums.append(f"""
            count(*) filter ({before}) as before_{number},
            (sum(event_value) filter ({before}))::double as value_before_{number},
            count(*) filter ({before} and {is_recent}) as just_before_{number},
            count(*) filter ({is_kind} and event_at >= features_at and event_at < {kind.until}) as after_{number}""")
    return f"select snapshot_id, {', '.join(sums)} from sampled join stg_events using (person_key) group by snapshot_id"


def _earlier_counts_query(kinds: list[_EventKind]) -> str:
    """Of the events that are too old for any feature, which a lifetime total still holds."""
    sums = (
        f"(sum({total}) filter (type_id in ({', '.join(map(str, kind.type_ids))})))::double as earlier_{total}_{number}"
        for number, kind in enumerate(kinds)
        for total in ("events", "value")
    )
    rows = "sampled join raw.earlier_events as earlier using (person_key)"
    return f"select snapshot_id, {', '.join(sums)} from {rows} group by snapshot_id"


def _event_counts(rows: pd.DataFrame, number: int) -> EventCounts:
    def counts(name: str) -> np.ndarray:
        return np.asarray(rows[f"{name}_{number}"].fillna(0), float)

    before, value = counts("before") + counts("earlier_events"), counts("value_before") + counts("earlier_value")
    return EventCounts(before, value, counts("just_before"), counts("after"))


def _has_changed(rows: pd.DataFrame, column: PeopleColumn) -> np.ndarray:
    then, today = rows[f"at_send_{column.id}"], rows[f"today_{column.id}"]
    return np.asarray((then != today) & (then.notna() | today.notna()))


def _values(rows: pd.DataFrame, column: PeopleColumn) -> Column:
    values = rows[f"at_send_{column.id}"].astype(float)
    if column.is_category:
        values = values.rank(method="dense") - 1
    return Column(np.asarray(values), column.is_category)
