"""Weekly exports of many kinds of shop, for benchmarks/export_checks.py. Each shop is drawn from its seed."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

START, DAY, WEEK = pd.Timestamp("2026-06-01"), pd.Timedelta(days=1), pd.Timedelta(days=7)
FIRST_WAVE, WEEKS = 10, 22
KINDS_OF_WEEK = ("ordinary", "sale", "holiday", "growth")


@dataclass(frozen=True)
class Export:
    """As of the Monday that starts `week`."""

    week: int
    events: pd.DataFrame
    people: pd.DataFrame
    newest_wave: pd.Index
    """Last week's audience."""
    experiment: pd.DataFrame
    """The first wave: a row for each person with their columns then, their arm and their outcome."""

    @property
    def as_of(self) -> pd.Timestamp:
        return START + self.week * WEEK

    def changed(self, **tables: pd.DataFrame) -> Export:
        return replace(self, **tables)


class Shop:
    """From 2 to 200 orders a day. Some close on Sundays or at night, log only dates, or log a row for each item."""

    def __init__(self, seed: int, orders_a_day: tuple[float, float] = (2, 200)) -> None:
        self.random = random = np.random.default_rng(seed)
        self.orders_a_day = float(np.exp(random.uniform(*np.log(orders_a_day))))
        self.closed_on_sundays, self.closed_at_night, self.line_items = random.random(3) < (0.3, 0.3, 0.5)
        self.dates_only, self.lapsed_only = random.random(2) < 0.2
        self.weeks = random.choice(KINDS_OF_WEEK, WEEKS, p=[0.55, 0.17, 0.17, 0.11])
        growth = np.where(self.weeks == "growth", random.uniform(1.2, 2, WEEKS), 1.01)
        growth[:FIRST_WAVE] = 1.01
        self.sizes = (max(400, 25 * self.orders_a_day) * growth.cumprod().clip(max=4)).astype(int)
        self._audiences: dict[int, pd.DataFrame] = {}
        self._people = self._draw_people()
        self._events = self._draw_events()
        self._experiment = self._draw_experiment()

    def export(self, week: int) -> Export:
        events = self._events[self._events["event_at"] < START + week * WEEK]
        return Export(week, events, self._audience(week), self._audience(week - 1).index, self._experiment)

    def _audience(self, week: int) -> pd.DataFrame:
        if week not in self._audiences:
            people = self._columns(week)
            self._audiences[week] = people[people["ordered_last_week"] == 0] if self.lapsed_only else people
        return self._audiences[week]

    def _draw_people(self) -> pd.DataFrame:
        random, size = self.random, self.sizes[-1]
        week_joined = np.searchsorted(self.sizes, np.arange(size), side="right")
        day_joined = np.where(week_joined > 0, 7 * (week_joined + random.random(size)), -random.uniform(0, 900, size))
        is_new = week_joined >= FIRST_WAVE
        return pd.DataFrame(
            {
                "day_joined": day_joined,
                "keenness": random.lognormal(0, 1, size),
                # Newcomers are younger, come from a new market, and have told the shop less.
                "age": np.where(
                    random.random(size) < 0.05 + 0.4 * is_new, np.nan, random.integers(18, 76 - 30 * is_new)
                ),
                "country": np.where(
                    is_new & (random.random(size) < 0.5), "ES", random.choice(["GB", "GB", "IE", "FR"], size)
                ),
                "has_app": (random.random(size) < 0.2 + 0.3 * is_new) * 1.0,
                "income": random.lognormal(10.3, 0.5, size).round(-2),
                "household": np.arange(size) // 2,
                "village": random.integers(0, 40, size),
            }
        )

    def _draw_events(self) -> pd.DataFrame:
        random, day = self.random, np.arange(7 * WEEKS)
        kind = self.weeks[day // 7]
        weekday = random.uniform(0.6, 1.4, 7) * np.r_[np.ones(6), 1 - self.closed_on_sundays]
        busy = weekday[day % 7] * random.lognormal(0, 0.2, len(day)) * self.sizes[day // 7] / self.sizes[0]
        busy *= np.where(kind == "sale", random.uniform(1.5, 4, WEEKS)[day // 7], 1)
        busy[(kind == "holiday") & (day % 7 == random.integers(0, 6, WEEKS)[day // 7])] = 0
        promotion = random.integers(FIRST_WAVE - 3, WEEKS)
        rates = {
            "order": busy * self.orders_a_day,
            "view": busy * self.orders_a_day * 1.5,
            "complaint": busy * random.uniform(0.05, 2),
            "invoice": (day % 30 == 0) * 5 * self.orders_a_day,
            "banner": busy * self.orders_a_day * np.isin(day // 7, [promotion, promotion + 1]),
        }
        events = pd.concat(self._events_of(name, rate) for name, rate in rates.items())
        return events.sort_values("event_at", kind="stable", ignore_index=True)

    def _events_of(self, name: str, rate: np.ndarray) -> pd.DataFrame:
        random = self.random
        day = np.repeat(np.arange(len(rate)), random.poisson(rate))
        keenness = self._people["keenness"].cumsum().to_numpy()
        person = np.searchsorted(keenness, random.random(len(day)) * keenness[self.sizes[day // 7] - 1])
        hour = random.uniform(9, 18, len(day)) if self.closed_at_night else 24 * random.beta(3, 2, len(day))
        seconds = 86_400 * day + (3600 * hour).astype(int)
        # A visit is several views, and an order may be several rows, some of them identical.
        rows = 1 + random.poisson({"view": 2, "order": 0.8 * self.line_items}.get(name, 0), len(day))
        day, person, seconds = (np.repeat(each, rows) for each in (day, person, seconds))
        seconds += random.integers(0, 600, len(day)) * (name == "view")
        times = START + pd.to_timedelta(seconds, unit="s")
        value = np.full(len(day), np.nan)
        if name == "order":
            discount = np.where(self.weeks == "sale", random.uniform(0.4, 0.9, WEEKS), 1)
            value = (random.choice([8, 18.5, 24, 55, 89.99], len(day)) * discount[day // 7]).round(2)
        at = times.floor("D") if self.dates_only else times
        return pd.DataFrame({"person_key": person, "event_at": at, "event_type": name, "event_value": value})

    def _columns(self, week: int) -> pd.DataFrame:
        """With those that drift by their nature."""
        as_of, people = START + week * WEEK, self._people.iloc[: self.sizes[week - 1]]
        orders = self._events[(self._events["event_type"] == "order") & (self._events["event_at"] < as_of)]
        by_person, recent = orders.groupby("person_key"), orders[orders["event_at"] >= as_of - WEEK]
        # Half of those who have joined get each week's message.
        waves = np.arange(FIRST_WAVE, week)
        sent = np.array([np.random.default_rng(wave).random(len(people)) < 0.5 for wave in waves]).reshape(
            -1, len(people)
        )
        sent = sent.astype(bool) & (people["day_joined"].to_numpy() < 7 * waves[:, None])
        last_sent = np.max(sent * waves[:, None], axis=0, initial=0)
        return people.drop(columns=["day_joined", "keenness"]).assign(
            tenure_days=(7 * week - people["day_joined"]).round(),
            days_since_order=(as_of - by_person["event_at"].max()).dt.days,
            total_spent=by_person["event_value"].sum().reindex(people.index, fill_value=0),
            spent_last_week=recent.groupby("person_key")["event_value"].sum().reindex(people.index, fill_value=0),
            ordered_last_week=people.index.isin(recent["person_key"]) * 1.0,
            contacts=sent.sum(axis=0) * 1.0,
            days_since_contact=np.where(last_sent > 0, 7.0 * (week - last_sent), np.nan),
        )

    def _draw_experiment(self) -> pd.DataFrame:
        """People are randomised one by one. The message does more on phones, and each country has its campaign."""
        random, rows = self.random, self._columns(FIRST_WAVE)
        treated, on_phone = random.random((2, len(rows))) < 0.5
        return rows.assign(
            unit=rows.index,
            wave="pilot",
            arm=np.where(treated, "coupon", "holdout"),
            outcome=(random.random(len(rows)) < 0.1 + treated * (0.02 + 0.08 * on_phone)) * 1.0,
            device=on_phone,
            campaign_id="spring-" + rows["country"],
            experiment_id="spring",
        )
