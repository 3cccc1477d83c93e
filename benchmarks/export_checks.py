"""How often the checks of the exports stop a sound week, and how often they catch each fault.

    python -m benchmarks.export_checks [--seed 1000] [--shops 40] [--faults 30]
    python -m benchmarks.export_checks --timing 20000000

It runs the pipeline's own profiling SQL and judging functions, without dbt or training. The model is taken to rely on
every column, which can only add false alarms. A sound week that is stopped is approved, as its user would.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from benchmarks.export_weeks import DAY, FIRST_WAVE, START, WEEK, WEEKS, Export, Shop
from liftline.models.diagnostics.recoding import Summary, summarise
from liftline.pipelines.core.database import Connection, connect, write_parquet
from liftline.pipelines.ingest.event_profile import count_converts_left_out, create_event_hours, write_event_profile
from liftline.pipelines.store.anomalies import Anomaly, not_approved, to_remember
from liftline.pipelines.validation.event_anomalies import EventLog, EventTerms, StoredDays, review_events
from liftline.pipelines.validation.people_anomalies import review_columns, review_size, review_unknown_people
from liftline.pipelines.validation.undeclared_design import judge_design

TYPES = ["banner", "complaint", "invoice", "order", "view"]
GROUPS, TABLES = ("household", "village"), ("events", "people", "experiment")


@dataclass(frozen=True)
class Seen:
    """What a run keeps for the next."""

    days: StoredDays = field(default_factory=dict)
    columns: dict[str, Summary] = field(default_factory=dict)
    people: int | None = None
    converts: int = 0
    anomalies: list[Anomaly] = field(default_factory=list)


class Week:
    """The checks of one export, each by the table that it reads."""

    def __init__(self, con: Connection, work: Path, export: Export) -> None:
        self.con, self.work, self.export = con, work, export

    @cached_property
    def log(self) -> EventLog:
        self.con.register("events", self.export.events)
        _write_raw_events(self.con, self.work)
        return _profile(self.con, self.work, self.export.week)

    @cached_property
    def columns(self) -> dict[str, Summary]:
        return _summaries(self.export.people)

    @cached_property
    def converts(self) -> int:
        cutoff, keys = self.log.terms.cutoff, self.export.people.index
        self.con.register("records", pd.DataFrame({"person_key": keys, "record_id": keys, "in_audience": True}))
        return count_converts_left_out(self.con, self.work / "events.parquet", cutoff)

    def events(self, live: Seen) -> list[Anomaly]:
        return review_events(self.log, live.days)

    def people(self, live: Seen) -> list[Anomaly]:
        people, drawn, wave = self.export.people, self.export.experiment, self.export.newest_wave
        unknown = 0 if self.converts else len(wave.difference(people.index))
        return [
            *review_size("people", len(people), live.people, self.converts - live.converts),
            *review_unknown_people("newest", len(wave), unknown),
            *review_columns(self.columns, _summaries(drawn[people.columns]), live.columns, 7),
        ]

    def experiment(self, live: Seen) -> list[Anomaly]:
        drawn, logged = self.export.experiment, ("device", "campaign_id", "experiment_id")
        return [
            *judge_design(drawn, "exposures", {name: name for name in logged}, "holdout"),
            *judge_design(drawn, "people", {name: name for name in (*GROUPS, "country", "age")}, "holdout"),
        ]

    def published(self, found: list[Anomaly], live: Seen) -> Seen:
        anomalies = to_remember(found, live.anomalies)
        return Seen(self.log.to_store(), self.columns, len(self.export.people), self.converts, anomalies)


def _write_raw_events(con: Connection, work: Path) -> None:
    con.execute(f"""
        create or replace table event_types as
        select unnest({TYPES}) as event_type, unnest(range({len(TYPES)})) as type_id;
        create or replace table outcome_events as select 'order' as event_type""")
    raw = "select person_key, event_at, type_id, event_value from events join event_types using (event_type)"
    write_parquet(con, raw, work / "events.parquet")


def _profile(con: Connection, work: Path, week: int) -> EventLog:
    """Of the table `events`, with a wave each Monday from FIRST_WAVE until that week."""
    cutoff = (START + week * WEEK).tz_localize(UTC)
    create_event_hours(con, cutoff)
    write_event_profile(con, work / "events.parquet", work)
    con.execute("drop table event_hours; drop table profiled_types; drop table distinct_events")
    windows = {f"w{wave}": (START + wave * WEEK, START + (wave + 1) * WEEK) for wave in range(FIRST_WAVE, week)}
    terms = EventTerms(ZoneInfo("UTC"), cutoff, START + FIRST_WAVE * WEEK, windows, ["order"], TYPES, ["order"])
    return EventLog(work, terms)


def _summaries(people: pd.DataFrame) -> dict[str, Summary]:
    columns = people.drop(columns=list(GROUPS)).items()
    return {name: summarise(values, "number" if values.dtype.kind in "fi" else "category") for name, values in columns}


Fault = Callable[[Export, np.random.Generator], Export]


def _two_days(export: Export, random: np.random.Generator) -> pd.Series:
    """Any 48 hours from Monday to Friday night, since a Sunday may be a closing day and the log must go on."""
    start = export.as_of - WEEK + random.uniform(0, 3) * DAY
    return export.events["event_at"].between(start, start + 2 * DAY, inclusive="left")


def _since(export: Export, days: float, name: str | None = None) -> pd.Series:
    events = export.events
    return (events["event_at"] >= export.as_of - days * DAY) & (events["event_type"] == name if name else True)


def _without(rows: Callable[[Export, np.random.Generator], pd.Series]) -> Fault:
    return lambda export, random: export.changed(events=export.events[~rows(export, random)])


def _twice(rows: Callable[[Export, np.random.Generator], pd.Series]) -> Fault:
    return lambda export, random: export.changed(events=pd.concat([export.events, export.events[rows(export, random)]]))


def _amounts_in_cents(days: float) -> Fault:
    def fault(export: Export, _: np.random.Generator) -> Export:
        values = export.events["event_value"]
        return export.changed(events=export.events.assign(event_value=values.mask(_since(export, days), 100 * values)))

    return fault


def _column(name: str, change: Callable[[pd.Series], pd.Series]) -> Fault:
    return lambda export, _: export.changed(people=export.people.assign(**{name: change(export.people[name])}))


def _two_experiments(export: Export, random: np.random.Generator) -> Export:
    labels = random.choice(["spring", "checkout"], len(export.experiment))
    return export.changed(experiment=export.experiment.assign(experiment_id=labels))


def _randomised_by(group: str) -> Fault:
    def fault(export: Export, random: np.random.Generator) -> Export:
        groups = export.experiment[group].to_numpy()
        arms = random.choice(["coupon", "holdout"], groups.max() + 1)
        return export.changed(experiment=export.experiment.assign(arm=arms[groups]))

    return fault


# Each with the start of the kinds of anomaly that name its cause.
FAULTS: dict[str, tuple[Fault, str | tuple[str, ...]]] = {
    "Two days are missing": (_without(_two_days), "missing_events"),
    "Orders stop four days ago": (_without(lambda export, _: _since(export, 4, "order")), "missing_events"),
    "Views stop four days ago": (_without(lambda export, _: _since(export, 4, "view")), "missing_events"),
    "All events are appended twice": (_twice(lambda export, _: _since(export, 1000)), "copied_events"),
    "The last week is appended twice": (_twice(lambda export, _: _since(export, 7)), "copied_events"),
    "Half the people's events are appended twice": (
        _twice(lambda export, _: export.events["person_key"] % 2 == 0),
        "copied_events",
    ),
    "The last week's amounts are in cents": (_amounts_in_cents(7), "event_amounts"),
    "All amounts are in cents": (_amounts_in_cents(1000), "event_amounts"),
    "The people file is cut in half": (
        lambda export, _: export.changed(people=export.people.iloc[: len(export.people) // 2]),
        ("fewer_people", "unknown_people"),
    ),
    "A column is in cents": (_column("total_spent", lambda values: 100 * values), "column"),
    "A column is by the month, not the year": (_column("income", lambda values: values / 12), "column"),
    "Age becomes the year of birth": (_column("age", lambda values: 2026 - values), "column"),
    "A flag is coded 1 and 2": (_column("has_app", lambda values: values + 1), "column"),
    "A category is renamed": (_column("country", lambda values: values.replace("GB", "UK")), "column"),
    "A column goes blank": (_column("income", lambda values: values * np.nan), "column"),
    "Two experiments share the log": (_two_experiments, "mixed_experiments"),
    "Villages were randomised": (_randomised_by("village"), "undeclared_cluster"),
    "Households were randomised": (_randomised_by("household"), "undeclared_cluster"),
}


def false_alarms(con: Connection, work: Path, seeds: range) -> None:
    weeks, stopped = Counter[str](), Counter[str]()
    for seed in seeds:
        shop, live = Shop(seed), Seen()
        for week in range(FIRST_WAVE + 1, WEEKS + 1):
            checks = Week(con, work, shop.export(week))
            # The experiment is the same in every week, and so is the verdict on it.
            found = checks.events(live) + checks.people(live) + ([] if live.people else checks.experiment(live))
            doubts, live = not_approved(found, live.anomalies), checks.published(found, live)
            kinds = ["all", shop.weeks[week - 1], *["first run"] * (week == FIRST_WAVE + 1)]
            kinds += ["under 10 orders a day"] * (shop.orders_a_day < 10) + ["closed on Sundays"] * int(
                shop.closed_on_sundays
            )
            weeks.update(kinds)
            stopped.update(kinds if doubts else [])
            for doubt in doubts:
                print(f"Shop {seed}, week {week} ({shop.weeks[week - 1]}): {doubt.message}")
    print("\n| Sound weeks | Stopped |\n|---|---|")
    for kind, count in weeks.most_common():
        print(f"| {kind} | {stopped[kind]} of {count} |")


def power(con: Connection, work: Path, seeds: range, orders_a_day: tuple[float, float]) -> None:
    later, first = Counter[str](), Counter[str]()
    for seed in seeds:
        shop, week = Shop(seed, orders_a_day), FIRST_WAVE + 3
        live, export = Week(con, work, shop.export(week - 1)).published([], Seen()), shop.export(week)
        for name, (fault, kinds) in FAULTS.items():
            damaged = fault(export, np.random.default_rng(seed))
            (table,) = (table for table in TABLES if getattr(damaged, table) is not getattr(export, table))
            review = getattr(Week(con, work, damaged), table)
            later[name] += _names(review(live), kinds)
            first[name] += _names(review(Seen()), kinds)
    print(f"\n| Caught, of {len(seeds)} | After a published list | On a first run |\n|---|---|---|")
    for name in FAULTS:
        print(f"| {name} | {later[name]} | {first[name]} |")


def _names(doubts: list[Anomaly], kinds: str | tuple[str, ...]) -> bool:
    return any(doubt.kind.startswith(kinds) for doubt in doubts)


def timing(con: Connection, work: Path, events: int) -> None:
    con.execute(f"""
        create table events as
        select (range // 20)::int as person_key, {TYPES}[(hash(range, 1) % {len(TYPES)} + 1)::int] as event_type,
            timestamp '{START}' + to_seconds((hash(range) % {WEEKS * 7 * 86_400})::bigint) as event_at,
            case when event_type = 'order' then (hash(range, 2) % 10000) / 100 end as event_value
        from range({events})""")
    _write_raw_events(con, work)
    started, cpu = time.perf_counter(), time.process_time()
    review_events(_profile(con, work, WEEKS), {})
    print(f"{events:,} events: {time.perf_counter() - started:.1f} s, {time.process_time() - cpu:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000, help="The first. Thresholds were chosen on seeds below 100.")
    parser.add_argument("--shops", type=int, default=40, help="Each has 12 sound weeks.")
    parser.add_argument("--faults", type=int, default=30, help="The shops that get each fault.")
    parser.add_argument("--orders", type=float, nargs=2, default=(15, 100), help="Their least and most orders a day.")
    parser.add_argument("--timing", type=int, metavar="EVENTS")
    given = parser.parse_args()
    with connect(threads=2 if given.timing else 1) as con, tempfile.TemporaryDirectory() as work:
        if given.timing:
            return timing(con, Path(work), given.timing)
        false_alarms(con, Path(work), range(given.seed, given.seed + given.shops))
        power(con, Path(work), range(given.seed, given.seed + given.faults), given.orders)


if __name__ == "__main__":
    main()
