"""Gives each person to at most one campaign, and each campaign its share of the budget.

It comes before any campaign draws its holdout, and depends on no such draw. So every chance in a campaign's ledger
stays exact, and whoever is held out of one list is on no other.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from liftline.models.core.parts import Parts
from liftline.models.core.sampling import uniform_draw
from liftline.models.evaluation.other_terms import budget_for
from liftline.models.targeting.allocation import PRICING_UNITS, surplus_at
from liftline.models.targeting.competition import (
    MOST_FOR_TESTS,
    Bidder,
    budget_shares,
    campaign_prices,
)
from liftline.models.targeting.options import Options, pick
from liftline.pipelines.core.database import Connection, read_parquet, scratch_file, write_parquet
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.frames import save_frame
from liftline.pipelines.steps.audience import end_of_list, screen_audience
from liftline.pipelines.steps.membership import Allotment, Membership, allotted_file
from liftline.pipelines.store.programme import ProgrammeFolder, ProgrammeRecord
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.assignments import read_candidates
from liftline.pipelines.targeting.new_messages import Needs, needs_of_tests
from liftline.pipelines.targeting.policy import ListTerms, list_terms
from liftline.pipelines.targeting.programme import Occasion, budget_left

# A person goes to the campaign that bids the highest tier, and within a tier the highest priority.
UNWANTED, SPARE_FOR_A_TEST, WANTED, FOR_A_TEST, ALWAYS = range(5)
# A test gets those whom nobody wants, and at most this share of the others, so that it also learns about them.
MOST_TAKEN_FOR_A_TEST = 0.1
# Small against any real difference in gain. Prices cannot divide people whose gains are equal.
JITTER = 1e-3


@dataclass(frozen=True)
class Offers:
    """A partition's people who are eligible or `always` listed, each with their share of their unit's options."""

    people: pd.DataFrame
    options: Options


@dataclass(frozen=True)
class Contender:
    run: Run
    terms: ListTerms
    offers: Parts[Offers]
    eligible: int
    needs: Needs
    fixed_budget: float
    """For those who are always listed."""

    @property
    def stretch(self) -> float:
        return self.terms.policy.list_stretch(self.terms.settings.holdout, self.terms.settings.explore)


def allot(programme: ProgrammeFolder, record: ProgrammeRecord, runs: list[tuple[Run, Engine]], absent: int) -> None:
    """Leaves an `Allotment` with each run. `absent` campaigns take no part, and may yet draw on their own."""
    assert record.as_of and record.round
    names, seed = [run.campaign.name for run, _ in runs], f"{record.programme}/{record.as_of}"
    occasions = [
        Occasion(run.record.as_of or record.as_of, end_of_list(run), str(run.record.wave), record.round, names, True)
        for run, _ in runs
    ]
    budget = budget_left(programme, occasions[0])
    with ExitStack() as stack:
        # A campaign's screening lasts as long as its connection.
        connections = [stack.enter_context(engine.connect()) for _, engine in runs]
        contenders = [
            _contender(con, run, engine, Membership(programme, occasion), budget)
            for con, (run, engine), occasion in zip(connections, runs, occasions, strict=True)
        ]
        fixed = np.array([contender.fixed_budget for contender in contenders])
        budget = None if budget is None else max(budget - fixed.sum(), 0)
        prices = _price(contenders, budget, seed)
        con, kept_free = connections[0], absent / (absent + len(runs))
        _create_winners(con, contenders, prices, seed, kept_free)
        planned = _save_winners(con, contenders)

    for_tests = np.array([contender.needs.spend for contender in contenders])
    # With each campaign's reserve for costs that are a matter of chance.
    policies = (contender.terms.policy for contender in contenders)
    planned = np.array(list(map(budget_for, policies, planned + for_tests, strict=True))) - for_tests
    budgets: list[tuple[float, float] | tuple[None, None]] = [(None, None)] * len(runs)
    if budget is not None:
        of_campaigns, of_tests = budget_shares(budget, planned, for_tests)
        budgets = list(zip(np.floor(100 * (of_campaigns + fixed)) / 100, of_tests, strict=True))
    for contender, (of_budget, of_its_tests) in zip(contenders, budgets, strict=True):
        allotment = Allotment(
            run_id=record.run_id,
            round=record.round,
            campaigns=names,
            budget=of_budget,
            budget_for_tests=of_its_tests,
        )
        contender.run.folder.write_details("allotment", allotment.model_dump())


def _needs(record: RunRecord, offers: Parts[Offers], budget: float | None) -> Needs:
    """Of its tests of new messages, and of the test that a held campaign may send."""
    needs = needs_of_tests(record, budget)
    if record.rule != "hold" or not (record.policy.test_if_held and record.proposal):
        return needs
    size = record.proposal.most_targets
    cost, rows = offers.sum(lambda part: (part.options.cost.mean(axis=1).sum(), part.options.rows.sum()))
    # A test leaves at least half of its people for control.
    return Needs(needs.contacts + size, needs.people + 2 * size, needs.spend + size * cost / (rows or 1))


def _contender(con: Connection, run: Run, engine: Engine, membership: Membership, budget: float | None) -> Contender:
    terms = list_terms(run.record, bool(run.campaign.experiment.cluster))
    # A message that is only being tested is no part of a bid.
    is_planned = ~terms.tests(0).unplanned & terms.policy.in_use & (terms.rule != "hold")
    audience, _ = screen_audience(con, run, engine, membership)
    scores = engine.distribute([partition.work / "scores.parquet" for partition in run.folder.partitions("audience")])
    offers = scores.zip(audience).map(lambda part: _offers(terms, is_planned, *part), keep=True)
    eligible, fixed_spend = offers.sum(
        lambda part: (len(part.people), float(part.options.cost.max(axis=1) @ part.people["always"].to_numpy()))
    )
    return Contender(
        run, terms, offers, eligible, _needs(run.record, offers, budget), budget_for(terms.policy, fixed_spend)
    )


def _offers(terms: ListTerms, is_offered: np.ndarray, scores: Path, audience: pd.DataFrame) -> Offers:
    always = audience["exclusion"] == "always"
    candidates = read_candidates(terms, scores, audience.assign(eligible=audience["eligible"] | always))
    people = candidates.people.assign(always=always)
    options, unit = terms.policy.options(candidates.predicted, candidates.unit, candidates.orders), candidates.unit
    net, messages = options.net, np.arange(options.net.shape[1])
    if terms.arm_for_everyone is not None:
        # It is proven to pay on average, and not whom it puts off.
        net, is_offered = net.clip(JITTER * abs(terms.policy.value)), is_offered & (messages == terms.arm_for_everyone)
    net = np.where(is_offered, net * (1 + JITTER * candidates.uniforms(terms, "ties")[:, None]), -1)
    members = np.bincount(unit)[unit]
    net = np.where(people[["always"]], -1, net[unit])
    each = Options(net / members[:, None], options.cost[unit] / members[:, None], options.rows[unit] / members)
    return Offers(people, each)


def _price(contenders: Sequence[Contender], budget: float | None, seed: str) -> list[np.ndarray]:
    """Each campaign's, from a sample of people."""
    rate = min(PRICING_UNITS / max(1, *(contender.eligible for contender in contenders)), 1)
    samples = [contender.offers.collect(partial(_sample, rate, seed)) for contender in contenders]
    ids = [pd.concat([part.people["person_id"] for part in sample]) for sample in samples]
    people = np.split(pd.factorize(pd.concat(ids))[0], np.cumsum(list(map(len, ids)))[:-1])
    bidders = [
        Bidder(_joined(sample), positions, rate * each.stretch * each.terms.policy.plannable, each.stretch)
        for each, sample, positions in zip(contenders, samples, people, strict=True)
    ]
    budget = np.inf if budget is None else budget
    for_tests = min(sum(contender.needs.spend for contender in contenders), MOST_FOR_TESTS * budget)
    return campaign_prices(bidders, rate * (budget - for_tests))


def _sample(rate: float, seed: str, offers: Offers) -> Offers:
    taken = uniform_draw(offers.people["person_id"], f"{seed}/prices") < rate
    return replace(offers, people=offers.people[taken], options=offers.options.take(taken))


def _joined(parts: list[Offers]) -> Options:
    return Options(
        *(np.concatenate([getattr(part.options, name) for part in parts]) for name in ("net", "cost", "rows"))
    )


def _create_winners(
    con: Connection, contenders: Sequence[Contender], prices: Sequence[np.ndarray], seed: str, kept_free: float
) -> None:
    """The table `winners` has each person's best bid. Those whom nobody wants are shared out, to be explored."""
    files = []
    for number, (contender, own_prices) in enumerate(zip(contenders, prices, strict=True)):
        paths = [scratch_file(con, ".parquet") for _ in range(len(contender.offers))]
        tested = min(contender.needs.people / max(contender.eligible, 1), MOST_TAKEN_FOR_A_TEST)
        bid = Bid(
            number, own_prices, contender.stretch, tested, kept_free, f"{seed}/{contender.run.campaign.name}", seed
        )
        contender.offers.zip(paths).collect(bid.save)
        files += paths
    con.execute(f"""
        create table winners as from {read_parquet(*files)}
        qualify row_number() over (partition by person_id order by tier desc, priority desc, campaign) = 1""")


@dataclass(frozen=True)
class Bid:
    """How one campaign bids for people."""

    campaign: int
    prices: np.ndarray
    stretch: float
    share_for_tests: float
    share_kept_free: float
    own_seed: str
    shared_seed: str

    def save(self, given: tuple[Offers, Path]) -> None:
        offers, path = given
        surplus = surplus_at(offers.options, self.prices)
        best, is_wanted = surplus.max(axis=1), surplus.max(axis=1) > 0
        for_test, order, kept_free = (
            uniform_draw(offers.people["unit"], salt)
            for salt in (f"{self.own_seed}/test", f"{self.own_seed}/order", f"{self.shared_seed}/free")
        )
        tier = np.select(
            [offers.people["always"], for_test < self.share_for_tests, is_wanted],
            [ALWAYS, FOR_A_TEST, WANTED],
            SPARE_FOR_A_TEST if self.share_for_tests else UNWANTED,
        )
        bids = offers.people[["person_id"]].assign(
            campaign=self.campaign,
            tier=tier,
            priority=np.where(tier == WANTED, best, order),
            spend=is_wanted * pick(offers.options.cost, surplus.argmax(axis=1)) / self.stretch,
        )
        with replacing(path) as scratch:
            save_frame(bids[(tier >= WANTED) | (kept_free >= self.share_kept_free)], scratch, "lz4")


def _save_winners(con: Connection, contenders: Sequence[Contender]) -> np.ndarray:
    """Returns what each campaign plans to spend on them."""
    # Added as decimals, whose sum does not depend on their order.
    planned = dict(con.execute("select campaign, sum(spend::decimal(28, 8)) from winners group by campaign").fetchall())
    for number, contender in enumerate(contenders):
        with replacing(allotted_file(contender.run)) as scratch:
            write_parquet(con, f"select person_id from winners where campaign = {number}", scratch)
    return np.array([planned.get(number, 0) for number in range(len(contenders))], float)
