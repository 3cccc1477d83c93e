"""A shop with a known truth, whose exports look like a retailer's.

It starts on the Monday after two weeks of a half-and-half pilot. Each week after that:

    shop.export(folder)                       # customers.csv, orders.csv, unsubscribes.csv and esp/<Monday>.csv
    run_campaign(folder / "campaign.yml", shop.today)
    shop.live_week(shop.live_list(folder / "out" / "shop"))

Each week's random numbers depend only on the seed and the week, so two shops differ only by whom they contact.
`python -m benchmarks.shop FOLDER` writes the first Monday's exports.
"""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

START = pd.Timestamp("2026-09-07")
"""The Monday of week 0, which is the pilot's last."""
WEEK, DAY, SEND_TIME = pd.Timedelta(days=7), pd.Timedelta(days=1), pd.Timedelta(hours=9)
HISTORY_WEEKS, PILOT_WEEKS, LAST_WEEK = 12, (-1, 0), 26
CALENDAR = {2: "sale", 4: "growth", 5: "holiday", 7: "sale"}
"""Weeks that are unusual and sound. Every week, some people also join, unsubscribe and resubscribe."""

VALUE, CONTACT_COST, REDEMPTION_COST, BUDGET_PER_CUSTOMER = 40, 0.02, 5, 0.2
CAMPAIGN_NAME, CONTROL_VARIANT = "Winback coupon", "Control Group"
LATE_SHARE = 0.15
PRODUCTS = {"Socks": 8.0, "T-shirt": 18.5, "Scarf": 24.0, "Jumper": 55.0, "Boots": 89.99}

ORDERS_QUERY = """
select "Customer ID", min("Created at") as "Created at", sum("Total") - sum("Refunded Amount") as "Total"
from source
group by "Customer ID", "Name"
having sum(source."Total") > sum("Refunded Amount")
"""


def monday(week: int) -> pd.Timestamp:
    return START + week * WEEK


def variant_name(week: int) -> str:
    """Marketing renames the coupon every month."""
    return f"{monday(week):%b} 10% off"


class Shop:
    """`size` customers at first. Without `running_totals`, their export has no Total Orders, Total Spent or Tier."""

    def __init__(
        self, size: int = 20_000, seed: int = 0, running_totals: bool = True, calendar: Mapping[int, str] = CALENDAR
    ) -> None:
        self.seed, self.running_totals, self.calendar = seed, running_totals, calendar
        self.budget = BUDGET_PER_CUSTOMER * size
        self.week = -HISTORY_WEEKS
        self.people = self._everybody(size)
        """With the truth, and with those who have yet to join."""
        self._orders: list[pd.DataFrame] = []
        self.esp_logs: dict[int, pd.DataFrame] = {}
        while self.week <= PILOT_WEEKS[-1]:
            if self.week in PILOT_WEEKS:
                reachable = self.people.index[self.is_reachable]
                treated = self._random("pilot").random(len(reachable)) < 0.5
                self.live_week(reachable[treated], controls=reachable[~treated])
            else:
                self.live_week([])

    @property
    def today(self) -> str:
        """The Monday of the week to come, which is the as-of of its list."""
        return str(monday(self.week).date())

    @property
    def has_joined(self) -> pd.Series:
        return self.people["joined"] < monday(self.week)

    @property
    def is_reachable(self) -> pd.Series:
        return self.has_joined & ~self.people["unsubscribed"]

    def truth(self) -> pd.DataFrame:
        """For the week to come: each customer's chance of an order that they keep, and what the coupon does."""
        people = self.people[self.has_joined]
        season = {"sale": 1.7, "holiday": 0.6}.get(self.calendar.get(self.week, ""), 1)
        truth = pd.DataFrame({"baseline": (season * people["baseline"]).clip(upper=0.85), "uplift": people["uplift"]})
        truth["cost"] = CONTACT_COST + REDEMPTION_COST * (truth["baseline"] + truth["uplift"])
        return truth.assign(profit=VALUE * truth["uplift"] - truth["cost"], reachable=self.is_reachable)

    def live_week(self, listed: Iterable[str], controls: Iterable[str] = ()) -> None:
        """Sends the coupon to the listed, and lets the week pass. The ESP logs `controls` as its own control group."""
        random, ids = self._random("late"), self.people.index
        days_late = (random.random(len(ids)) < LATE_SHARE) * random.integers(1, 3, len(ids))
        queued = pd.to_timedelta(86_400 * days_late + random.integers(0, 1200, len(ids)), unit="s")
        sent_at = pd.Series(monday(self.week) + SEND_TIME + queued, ids)[ids.isin(list(listed))]
        self._orders.append(self._draw_orders(sent_at))
        if self.week >= PILOT_WEEKS[0] - 2:
            self.esp_logs[self.week] = self._draw_esp_log(sent_at, list(controls))
        changes = self._random("consent").random(len(ids))
        self.people["unsubscribed"] ^= self.has_joined & (changes < np.where(self.people["unsubscribed"], 0.01, 0.001))
        self.week += 1

    def live_list(self, out: Path) -> pd.Index:
        """Whom a CRM would import from the campaign's folder today: nobody, if the latest list has expired."""
        latest = out / "latest"
        if latest.exists():
            expires = pd.Timestamp(json.loads((latest / "manifest.json").read_text())["valid_until"])
            if expires.tz_localize(None) > monday(self.week) + SEND_TIME:
                return pd.Index(pd.read_csv(latest / "targets.csv", dtype=str)["person_id"])
        return pd.Index([], dtype=str)

    def orders(self) -> pd.DataFrame:
        """A row per order, with the refunds made so far."""
        orders = pd.concat(self._orders, ignore_index=True).sort_values("at", kind="stable", ignore_index=True)
        return orders.assign(refund=orders["refund"].where(orders["refunded_at"] < monday(self.week), 0))

    def orders_export(self) -> pd.DataFrame:
        """A row per line item. As in Shopify's, only an order's first row has its status and totals."""
        orders = self.orders()
        status = np.select(
            [orders["refund"] == 0, orders["refund"] < orders["total"]], ["paid", "partially_refunded"], "refunded"
        )
        lines = orders.assign(status=status).explode("products")
        is_first = ~lines.index.duplicated()
        return pd.DataFrame(
            {
                "Name": "#" + (1001 + lines.index).astype(str),
                "Customer ID": lines["id"],
                "Financial Status": lines["status"].where(is_first),
                "Created at": lines["at"].dt.strftime("%Y-%m-%d %H:%M:%S +0000"),
                "Total": lines["total"].where(is_first),
                "Refunded Amount": lines["refund"].where(is_first),
                "Lineitem name": lines["products"],
                "Lineitem price": lines["products"].map(PRODUCTS),
            }
        )

    def customers_export(self) -> pd.DataFrame:
        people = self.people[self.has_joined]
        export = pd.DataFrame(
            {
                "Email": "c" + people.index + "@example.com",
                "Country": people["country"],
                "Age": people["age"],
                "Signup Date": people["joined"].dt.date,
                "Signup Source": people["source"],
                "Has App": np.where(people["has_app"], "yes", "no"),
            },
            people.index,
        )
        if self.running_totals:
            by_customer = self.orders().eval("net = total - refund").groupby("id")["net"]
            export["Total Orders"] = people["earlier_orders"] + by_customer.size().reindex(people.index, fill_value=0)
            spent = people["earlier_spend"] + by_customer.sum().reindex(people.index, fill_value=0)
            export["Total Spent"] = spent.round(2)
            export["Tier"] = pd.cut(spent, [-np.inf, 150, 400, np.inf], labels=["Bronze", "Silver", "Gold"])
        return export.rename_axis("Customer ID").reset_index()

    def export(self, folder: Path) -> None:
        """The shop's files are written anew, and the ESP adds a file a week."""
        (folder / "esp").mkdir(parents=True, exist_ok=True)
        self.customers_export().to_csv(folder / "customers.csv", index=False)
        self.orders_export().to_csv(folder / "orders.csv", index=False)
        unsubscribed = self.people.index[self.has_joined & self.people["unsubscribed"]]
        pd.DataFrame({"Customer ID": unsubscribed}).to_csv(folder / "unsubscribes.csv", index=False)
        for week, log in self.esp_logs.items():
            if not (path := folder / "esp" / f"{monday(week).date()}.csv").exists():
                log.to_csv(path, index=False)

    def policy(self) -> dict[str, Any]:
        costs = {"contact": CONTACT_COST, "redemption": REDEMPTION_COST}
        return {"value": VALUE, "costs": {"coupon": costs}, "budget": self.budget}

    def campaign(self) -> dict[str, Any]:
        """Settings that read the exports rightly. As JSON they are a campaign file."""
        variants = {variant_name(week): "coupon" for week in range(PILOT_WEEKS[0], LAST_WEEK)}
        return {
            "name": "shop",
            "sources": {
                "people": {"path": "customers.csv", "id": "Customer ID"},
                "exposures": {
                    "path": "esp/*.csv",
                    "id": "customer_id",
                    "time": "timestamp",
                    "arm": "variant",
                    "where": {"event": ["Send", "Control"], "campaign": CAMPAIGN_NAME},
                    "arm_names": variants | {CONTROL_VARIANT: "holdout"},
                },
                "events": {
                    "path": "orders.csv",
                    "query": ORDERS_QUERY,
                    "id": "Customer ID",
                    "time": "Created at",
                    "event": "order",
                    "value": "Total",
                },
                "suppress": {"path": "unsubscribes.csv", "id": "Customer ID"},
            },
            "experiment": {"control": "holdout", "split": {"holdout": 0.5, "coupon": 0.5}},
            # Sends go at 09:00, so this window closes before the next Monday's run.
            "outcome": {"events": ["order"], "window_days": 6.5},
            "policy": self.policy(),
        }

    def _random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.week + HISTORY_WEEKS, *purpose.encode()])

    def _everybody(self, size: int) -> pd.DataFrame:
        """The coupon moves rare buyers, most of all the young and those from paid social. It puts regulars off."""
        random = self._random("people")
        weeks = np.arange(-HISTORY_WEEKS, LAST_WEEK)
        newcomers = [int(size * (0.25 if self.calendar.get(week) == "growth" else 0.005)) for week in weeks]
        days = np.r_[random.uniform(-900, 0, size) - 7 * HISTORY_WEEKS, 7.0 * np.repeat(weeks, newcomers)]
        days[size:] += random.uniform(0, 7, len(days) - size)
        count = len(days)
        age, has_app = random.integers(18, 76, count), random.random(count) < 0.35
        source = random.choice(["organic", "paid social", "referral", "store"], count, p=[0.35, 0.3, 0.15, 0.2])
        baseline = (random.beta(1.3, 18, count) * np.where(has_app, 1.6, 0.8)).clip(0.004, 0.5)
        keenness = 0.15 + 0.55 * (source == "paid social") + 0.5 * expit((38 - age) / 5)
        earlier_orders = random.poisson(baseline * (-days / 7 - HISTORY_WEEKS).clip(0, 30))
        return pd.DataFrame(
            {
                "joined": (START + pd.to_timedelta(days, unit="D")).floor("s"),
                "country": random.choice(["GB", "IE", "FR", "DE"], count, p=[0.7, 0.1, 0.1, 0.1]),
                "age": age,
                "source": source,
                "has_app": has_app,
                "baseline": baseline,
                "uplift": 0.11 * keenness * expit((0.09 - baseline) / 0.02) - 0.15 * baseline * (baseline > 0.12),
                "earlier_orders": earlier_orders,
                "earlier_spend": random.gamma(3 * earlier_orders, 22),
                "unsubscribed": random.random(count) < 0.03,
            },
            pd.Index((7_000_000 + random.permutation(count)).astype(str), name="id"),
        )

    def _draw_orders(self, sent_at: pd.Series) -> pd.DataFrame:
        """Orders that are kept follow the truth. Another 4% come back in full, within two days."""
        random, truth = self._random("orders"), self.truth()
        luck, returns, moment = random.random((3, len(truth)))
        chance = truth["baseline"] + truth["uplift"] * truth.index.isin(sent_at.index)
        # An ordinary order falls between Monday's send and Sunday evening. A few more come in the night after.
        busy = np.array([1, 1, 1, 0.15 if self.calendar.get(self.week) == "holiday" else 1, 1.1, 1.2, 0.55])
        days = np.interp(moment, np.r_[0, busy.cumsum()] / busy.sum(), [0.39, 1, 2, 3, 4, 5, 6, 6.87])
        usual = pd.Series(monday(self.week) + pd.to_timedelta(days, unit="D"), truth.index)
        prompted = sent_at.reindex(truth.index) + moment**2 * 4 * DAY
        at_night = monday(self.week) + pd.to_timedelta(np.where(moment < 0.75, moment / 2, 6.52 + moment / 2.1), "D")
        kinds = [
            (usual.where(luck < truth["baseline"], prompted)[luck < chance], False),
            (usual[returns < 0.04 * truth["baseline"]], True),
            (pd.Series(at_night, truth.index)[returns > 1 - 0.03 * truth["baseline"]], False),
        ]
        orders = pd.concat(pd.DataFrame({"at": at.dt.floor("s"), "returned": returned}) for at, returned in kinds)
        return self._with_baskets(orders.reset_index(), random)

    def _with_baskets(self, orders: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
        sizes = 1 + random.poisson(0.8, len(orders))
        picks, starts = random.integers(0, len(PRODUCTS), sizes.sum()), sizes.cumsum() - sizes
        prices = np.array(list(PRODUCTS.values()))[picks] * (0.8 if self.calendar.get(self.week) == "sale" else 1)
        total = np.add.reduceat(prices, starts).round(2)
        one_item_back = (sizes > 1) & (random.random(len(orders)) < 0.1)
        return orders.assign(
            products=np.split(np.array(list(PRODUCTS))[picks], starts[1:]),
            total=total,
            refund=np.where(orders["returned"], total, one_item_back * prices[starts].round(2)),
            refunded_at=orders["at"] + 2 * DAY * random.random(len(orders)),
        )

    def _draw_esp_log(self, sent_at: pd.Series, controls: list[str]) -> pd.DataFrame:
        """The coupon, a newsletter with a test of its subject line, and a welcome email. Those two change nothing."""
        random, start = self._random("esp"), monday(self.week)
        readers = self.people.index[self.is_reachable & (random.random(len(self.people)) < 0.4)]
        joined = self.people["joined"][self.people["joined"].between(start, start + 6 * DAY)]
        subjects = random.choice(["Subject A", "Subject B"], len(readers))

        def rows(ids: Iterable[str], at: object, campaign: str, variant: object, event: str = "Send") -> pd.DataFrame:
            columns = {"timestamp": at, "event": event, "campaign": campaign, "variant": variant}
            return pd.DataFrame({"customer_id": pd.Index(ids, dtype=str)} | columns)

        sends = pd.concat(
            [
                rows(sent_at.index, sent_at.to_numpy(), CAMPAIGN_NAME, variant_name(self.week)),
                rows(readers, start + 3 * DAY + 2 * SEND_TIME, "Newsletter", subjects),
                rows(joined.index, joined.to_numpy(), "Welcome", "Welcome 1"),
            ]
        )
        fate, wait = random.random(len(sends)), pd.to_timedelta(random.integers(60, 86_400, len(sends)), unit="s")
        log = pd.concat(
            [
                sends,
                rows(controls, start + SEND_TIME, CAMPAIGN_NAME, CONTROL_VARIANT, "Control"),
                sends.assign(event="Open", timestamp=sends["timestamp"] + wait)[fate < 0.3],
                sends.assign(event="Bounce", timestamp=sends["timestamp"] + pd.Timedelta(minutes=1))[fate > 0.99],
            ]
        )
        return log.sort_values("timestamp", kind="stable", ignore_index=True)


if __name__ == "__main__":
    Shop().export(Path(sys.argv[1]))
