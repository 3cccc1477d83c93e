"""Decides and draws what each eligible person gets. The result is the list's entry in the ledger."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from liftline.models.draws import Design, design_list, design_test
from liftline.models.effects import uplift_of
from liftline.models.policy import Options, pick
from liftline.models.sampling import uniform_draw
from liftline.models.segments import segments
from liftline.models.trial import CONTROL
from liftline.models.versus import Upgrades, within_reach
from liftline.pipelines.policy import policy_of
from liftline.pipelines.record import RunRecord
from liftline.pipelines.run import Run


def draw_assignments(run: Run, audience: pd.DataFrame) -> pd.DataFrame | None:
    """A row per eligible person. Those with a `rank` are the list, and stand for all who are `listed_as` them."""
    record, policy = run.record, policy_of(run.record)
    people, predicted = _candidates(run, audience)
    if people.empty:
        return None
    unit, units = pd.factorize(people["unit"])
    options = policy.options(predicted, unit)
    design, order = _design(record, options, _hashed(record, units, "ties"))
    slot, explored = (each[unit] for each in design.draw(_hashed(record, units, "list")))
    stratum = design.stratum[unit]
    # As places in record.arms, and then among the messages, where not being contacted is -1.
    arm, planned = order[slot + 1], order[design.planned[stratum] + 1]
    chances, unsent = design.chances[stratum][:, np.argsort(order)], len(record.arms) - len(record.messages)
    contacted, intended = arm >= unsent, np.where(arm >= unsent, arm, planned) - unsent
    # Households of different sizes are drawn apart, but can be compared together if they had the same arms on offer.
    offer = np.unique(np.column_stack([design.planned, design.chances > 0]), axis=0, return_inverse=True)[1]

    people["listed_as"] = (
        people.groupby(unit)["person_id"].transform("first") if policy.one_per_household else people["person_id"]
    )
    net = options.net[unit] if policy.one_per_household else policy.net(predicted, unit)
    gain, segment = pick(net, intended), segments(predicted, record.sign, record.binary_outcome)
    if record.control_is_message:
        gain -= np.where(np.arange(net.shape[1]) == arm[:, None], -np.inf, net).max(axis=1)
        explored, segment = (
            arm != planned,
            np.char.add("prefers ", record.arms)[(record.sign * predicted).argmax(axis=1)],
        )
    rows = np.flatnonzero(contacted & (people["listed_as"] == people["person_id"]))
    rank = pd.Series(np.arange(1, len(rows) + 1), rows[np.argsort(-gain[rows], kind="stable")], dtype="Int64")
    return people.assign(
        arm=np.array(record.arms)[arm],
        reason=np.select([explored, contacted, planned != CONTROL], ["explore", "model", "holdout"], "not targeted"),
        rank=rank,
        uplift=pick(policy.with_control(uplift_of(predicted)), intended),
        cost=pick(policy.cost(predicted.clip(0), unit), arm - unsent),
        segment=segment,
        stratum=offer[stratum],
        probability=chances[np.arange(len(arm)), arm],
        **{f"probability_{label}": chance for label, chance in zip(record.arms, chances.T, strict=True)},
    )


def _candidates(run: Run, audience: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The people to decide about, and their outcome under each arm."""
    scores = pq.ParquetFile(run.dir / "scores.parquet").read(["uplift", "baseline"]).to_pandas()
    uplift, baseline = (scores[name].to_numpy().reshape(len(audience), -1) for name in ("uplift", "baseline"))
    predicted, kept = np.column_stack([baseline[:, 0], baseline + uplift]), audience["eligible"].to_numpy().copy()
    if run.record.control_is_message and kept.any():
        policy, (unit, units) = policy_of(run.record), pd.factorize(audience["unit"][kept])
        options = policy.options(predicted[kept], unit)
        kept[kept] = within_reach(options, policy.plannable, _hashed(run.record, units, "reach"))[unit]
        run.record.counts["beyond_the_limits"] = len(unit) - int(kept.sum())
    return audience.loc[kept, ["person_id", "unit"]].reset_index(drop=True), predicted[kept]


def _design(record: RunRecord, options: Options, ties: np.ndarray) -> tuple[Design, np.ndarray]:
    """With the place in record.arms of each of its arms."""
    limits, settings, order = policy_of(record).plannable, record.policy, np.arange(len(record.arms))
    if record.rule == "test":
        return design_test(options, limits, settings.test_if_held or 0), order
    if record.control_is_message:
        upgrades = Upgrades.of(options, limits, record.arm_for_everyone)
        swapped = settings.holdout
        return design_list(upgrades.options, upgrades.limits, swapped, 0, ties, rate=swapped), upgrades.order
    return design_list(options.only(record.arm_for_everyone), limits, settings.holdout, settings.explore, ties), order


def _hashed(record: RunRecord, units: pd.Index, purpose: str) -> np.ndarray:
    return uniform_draw(pd.Series(units), f"{record.campaign}/{record.as_of}/{purpose}")
