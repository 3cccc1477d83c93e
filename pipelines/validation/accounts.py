"""Measures waves, in outcomes and in money, each on its own terms."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from liftline.models.core.estimate import Interval
from liftline.models.core.parts import Parts
from liftline.models.core.trial import Trial, control_first
from liftline.models.metrics.accounts import incremental_outcomes, stratum_sums
from liftline.pipelines.config.policy import ORDER_MEASURES, Cost
from liftline.pipelines.store.accounts import Account, Terms, rescaled
from liftline.pipelines.store.adjustment import adjustment_column

COLUMNS = ["wave", "draw", "unit", "arm", "probability", "outcome", "uncapped_outcome", "was_sent", "is_open"]
# By block: its sums as adjusted for the features, and then plain.
BlockSums = dict[int, np.ndarray]
ADJUSTED, PLAIN = 0, 1


class Sent(NamedTuple):
    """Of one arm's rows that were sent."""

    contacts: int
    rows: int
    known_rows: int
    spend: float
    """On the outcomes and orders of the known rows."""
    spend_as_control: float
    """What control's rates would make of those."""


class WaveSums(NamedTuple):
    """Those of parts that share no unit add up."""

    sent: dict[str, Sent]
    open_rows: int
    known_rows: int
    treated: dict[int, int]
    """Each block's rows outside control, whether or not their outcome is known."""
    outcomes: BlockSums
    earnings: BlockSums
    """Of each outcome's value less the costs that depend on it. Empty if none does."""


def measure_waves(parts: Parts[pd.DataFrame], terms: Mapping[str, Terms]) -> dict[str, Account]:
    """For the waves that `terms` names."""
    worth = {wave: each.sign * (each.value or 0) for wave, each in terms.items()}
    if charged := {wave: each for wave, each in terms.items() if each.value and _varies(_control_cost(each))}:
        for wave, (products, squares) in parts.sum(partial(_earnings_on_outcomes, charged)).items():
            worth[wave] = products / (squares or 1)
    sums = parts.sum(partial(_sums_by_wave, terms, worth))
    return {wave: _account(wave, WaveSums(*sums[wave]), terms[wave]) for wave in terms if wave in sums}


def with_always(
    accounts: Mapping[str, Account], always: Parts[pd.DataFrame], terms: Mapping[str, Terms]
) -> dict[str, Account]:
    """They add to contacts and spend. What they brought is unknown, so profit has neither that nor their cost."""
    changed = dict(accounts)
    for (wave, arm), figures in always.sum(partial(_sent_by_wave_and_arm, terms)).items():
        if account := changed.get(wave):
            sent = Sent(*figures)
            spend = terms[wave].cost_of(arm).contact * sent.contacts + sent.spend
            changed[wave] = account.changed(
                contacted=account.contacted + sent.contacts,
                contacted_always=account.contacted_always + sent.contacts,
                spend=None if account.spend is None else account.spend + spend,
            )
    return changed


def _sent_by_wave_and_arm(terms: Mapping[str, Terms], always: pd.DataFrame) -> dict[tuple[str, str], Sent]:
    rows = always[always["was_sent"] & always["wave"].isin(list(terms))]
    groups = rows.assign(outcome=rows["uncapped_outcome"]).groupby(["wave", "arm"])
    return {(wave, arm): _sent(sent, terms[wave].cost_of(arm), terms[wave]) for (wave, arm), sent in groups}


def _waves(terms: Mapping[str, Terms], rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    columns = [*COLUMNS, *ORDER_MEASURES, *{adjustment_column(each.control) for each in terms.values()}]
    waves = rows.filter(columns)[rows["wave"].isin(list(terms))].groupby("wave")
    return ((str(name), wave) for name, wave in waves)


def _earnings_on_outcomes(terms: Mapping[str, Terms], rows: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """Among each wave's controls: the sums of earnings times outcome, and of the outcome squared."""
    sums = {}
    for name, wave in _waves(terms, rows):
        controls = wave[(wave["arm"] == terms[name].control) & wave["outcome"].notna()]
        outcome, earned = controls["outcome"], _earned(controls, terms[name])
        sums[name] = float(earned @ outcome), float(outcome @ outcome)
    return sums


def _sums_by_wave(terms: Mapping[str, Terms], worth: dict[str, float], rows: pd.DataFrame) -> dict[str, WaveSums]:
    return {name: _wave_sums(wave, terms[name], worth[name]) for name, wave in _waves(terms, rows)}


def _wave_sums(wave: pd.DataFrame, terms: Terms, worth: float) -> WaveSums:
    """`worth` is what an outcome earns in control."""
    is_treated = wave["arm"] != terms.control
    known, earnings = wave[wave["outcome"].notna()], {}
    # Control's, since the contacted are compared with what they would have done there.
    adjustment = np.asarray(known.get(adjustment_column(terms.control), 0))
    if terms.value and any(map(_varies, terms.costs.values())):
        earnings = _block_sums(known.assign(outcome=_earned(known, terms)), worth * adjustment, terms.control)
    return WaveSums(
        sent={arm: _sent(rows, terms.cost_of(arm), terms) for arm, rows in _sent_by_arm(wave, terms).items()},
        open_rows=int(wave["is_open"].sum()),
        known_rows=len(known),
        treated=is_treated.groupby(wave["draw"]).sum().to_dict(),
        outcomes=_block_sums(known, adjustment, terms.control),
        earnings=earnings,
    )


def _varies(cost: Cost) -> bool:
    """Whether it depends on the outcome or the orders."""
    return cost != Cost(contact=cost.contact)


def _earned(known: pd.DataFrame, terms: Terms) -> pd.Series:
    earned = terms.sign * (terms.value or 0) * known["outcome"]
    for arm, rows in _sent_by_arm(known, terms).items():
        earned[rows.index] -= _charged(rows, terms.cost_of(arm), terms)
    return earned


def _sent_by_arm(rows: pd.DataFrame, terms: Terms) -> dict[str, pd.DataFrame]:
    sent = rows[rows["was_sent"] & ((rows["arm"] != terms.control) | terms.control_is_message)]
    return {str(arm): of_arm for arm, of_arm in sent.groupby("arm")}


def _block_sums(known: pd.DataFrame, adjustment: np.ndarray, control: str) -> BlockSums:
    if known.empty:
        return {}
    trial = Trial.from_frame(known.assign(wave=known["draw"]), control_first(known["arm"], control))
    sums = np.stack([stratum_sums(replace(trial, outcome=trial.outcome - adjustment)), stratum_sums(trial)], axis=1)
    return dict(zip(known["draw"].unique().tolist(), sums, strict=True))


def _sent(rows: pd.DataFrame, cost: Cost, terms: Terms) -> Sent:
    known = rows[rows["outcome"].notna()]
    return Sent(
        contacts=rows["unit"].nunique() if terms.unit == "household" else len(rows),
        rows=len(rows),
        known_rows=len(known),
        spend=float(_spend(known, cost).sum()),
        spend_as_control=float(_spend(known, _control_cost(terms)).sum()),
    )


def _spend(rows: pd.DataFrame, cost: Cost) -> pd.Series:
    return cost.redemption * rows["uncapped_outcome"] + _on_orders(rows, cost.order_rates())


def _charged(rows: pd.DataFrame, cost: Cost, terms: Terms) -> pd.Series:
    """Counting the outcome at its value has already taken that much of the costs that it is net of."""
    return _spend(rows, cost) - (terms.value or 0) * _on_orders(rows, cost.order_rates(terms.outcome_net_of))


def _on_orders(rows: pd.DataFrame, rates: dict[str, float]) -> pd.Series | float:
    return sum(rate * rows[measure] for measure, rate in rates.items() if measure in rows)


def _control_cost(terms: Terms) -> Cost:
    return terms.cost_of(terms.control) if terms.control_is_message else Cost()


def _account(wave: str, sums: WaveSums, terms: Terms) -> Account:
    sent = {arm: Sent(*figures) for arm, figures in sums.sent.items()}
    account = Account(
        wave=wave,
        status="open" if sums.open_rows else "closed",
        contacted=sum(each.contacts for each in sent.values()),
        incremental_outcomes=_incremental(sums.outcomes, sums.treated, ADJUSTED),
        plain_outcomes=_incremental(sums.outcomes, sums.treated, PLAIN),
        terms=terms,
        arms=sorted(map(str.lower, sent)),
        known_outcomes=sums.known_rows,
    )
    return _with_money(account, sums, sent, terms) if terms.value else account


def _with_money(account: Account, sums: WaveSums, sent: dict[str, Sent], terms: Terms) -> Account:
    """Profit is measured against sending control to the same people."""
    on_contacts = sum(terms.cost_of(arm).contact * each.contacts for arm, each in sent.items())
    extra_on_contacts = on_contacts - _control_cost(terms).contact * account.contacted
    # People whose outcome is unknown are taken to cost what the others in their arm did.
    on_outcomes = sum(each.spend * each.rows / each.known_rows for each in sent.values() if each.known_rows)
    as_control = sum(each.spend_as_control * each.rows / each.known_rows for each in sent.values() if each.known_rows)

    def profit(kind: int) -> Interval | None:
        found = _incremental(sums.earnings or sums.outcomes, sums.treated, kind)
        worth = 1 if sums.earnings else terms.sign * (terms.value or 0)
        return rescaled(found, worth, -extra_on_contacts) if found else None

    extra_spend = extra_on_contacts + on_outcomes - as_control
    return account.with_money(on_contacts + on_outcomes, extra_spend, profit(ADJUSTED), profit(PLAIN))


def _incremental(blocks: BlockSums, treated: dict[int, int], kind: int) -> Interval | None:
    if not blocks:
        return None
    nobody_known = np.zeros_like(next(iter(blocks.values())))
    strata = np.array([blocks.get(block, nobody_known)[kind] for block in treated])
    return incremental_outcomes(strata, np.array(list(treated.values())))
