"""Decides and draws what each eligible person gets. The result is the list's entry in the ledger."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from liftline.models.draws import Design, design_list, design_test
from liftline.models.effects import uplift_of
from liftline.models.ids import labels_at, without_gaps
from liftline.models.policy import NO_CONTACT, Options, pick
from liftline.models.sampling import uniform_draw
from liftline.models.segments import segments
from liftline.models.versus import design_versus, one_for_everybody
from liftline.pipelines.policy import policy_of
from liftline.pipelines.record import RunRecord
from liftline.pipelines.run import Run

REASONS = ("explore", "model", "holdout", "not targeted")


def draw_assignments(run: Run, audience: pd.DataFrame) -> pd.DataFrame | None:
    """A row per eligible person. Those with a `rank` are the list, and stand for all who are `listed_as` them."""
    record, policy = run.record, policy_of(run.record)
    people, predicted = _candidates(run, audience)
    if people.empty:
        return None
    unit, units = (
        pd.factorize(people["unit"])
        if run.campaign.experiment.cluster
        else (np.arange(len(people)), pd.Index(people["unit"]))
    )
    reached, design = _design(record, policy.options(predicted, unit), units)
    if design is None:
        return None
    slot, explored = design.draw(_hashed(record, units[reached], "list"))
    # Where everybody gets a message, those for whom the caps left none are no part of the experiment.
    placed = (design.planned[design.stratum] != NO_CONTACT) | (not record.control_is_message)
    kept = np.isin(unit, reached[placed])
    if record.control_is_message:
        record.counts["beyond_the_limits"] = int((~kept).sum())
    place = np.searchsorted(reached, unit[kept])
    people, predicted, unit = people[kept].reset_index(drop=True), predicted[kept], without_gaps(unit[kept])
    message, explored, stratum = slot[place], explored[place], design.stratum[place]
    planned, chances, contacted = (
        design.planned[stratum],
        design.chances[stratum, -len(record.arms) :],
        message != NO_CONTACT,
    )
    arm, intended = message + len(record.arms) - len(record.messages), np.where(contacted, message, planned)
    # Households of different sizes are drawn apart, but can be compared together if they had the same arms on offer.
    offer = np.unique(np.column_stack([design.planned, design.chances > 0]), axis=0, return_inverse=True)[1]

    people["listed_as"] = (
        people.groupby(unit)["person_id"].transform("first") if policy.one_per_household else people["person_id"]
    )
    net = policy.options(predicted, unit).net[unit] if policy.one_per_household else policy.net(predicted, unit)
    gain, segment = pick(net, intended), segments(predicted, record.sign, record.binary_outcome)
    if record.control_is_message:
        gain -= np.where(np.arange(net.shape[1]) == arm[:, None], -np.inf, net).max(axis=1)
        explored, segment = (
            arm != planned,
            labels_at([f"prefers {label}" for label in record.arms], (record.sign * predicted).argmax(axis=1)),
        )
    rows = np.flatnonzero(contacted & (people["listed_as"] == people["person_id"]))
    rank = pd.Series(np.arange(1, len(rows) + 1), rows[np.argsort(-gain[rows], kind="stable")], dtype="Int64")
    return people.assign(
        arm=labels_at(record.arms, arm),
        reason=labels_at(REASONS, np.select([explored, contacted, planned != NO_CONTACT], [0, 1, 2], 3)),
        rank=rank,
        uplift=pick(policy.with_control(uplift_of(predicted)), intended),
        cost=pick(policy.cost(predicted.clip(0), unit), message),
        segment=segment,
        stratum=offer[stratum],
        probability=chances[np.arange(len(arm)), arm],
        **{f"probability_{label}": chance for label, chance in zip(record.arms, chances.T, strict=True)},
    )


def _candidates(run: Run, audience: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The people to decide about, and their outcome under each arm."""
    scores = pq.ParquetFile(run.dir / "scores.parquet").read(["uplift", "baseline"]).to_pandas()
    uplift, baseline = (scores[name].to_numpy().reshape(len(audience), -1) for name in ("uplift", "baseline"))
    predicted = np.column_stack([baseline[:, 0], baseline + uplift])[audience["eligible"]]
    return audience.loc[audience["eligible"], ["person_id", "unit"]], predicted


def _design(record: RunRecord, options: Options, units: pd.Index) -> tuple[np.ndarray, Design | None]:
    """The units that it covers, in order, and the design."""
    limits, settings, everybody = policy_of(record).plannable, record.policy, np.arange(len(units))
    if record.rule == "test":
        return everybody, design_test(options, limits, settings.test_if_held or 0)
    ties, only = _hashed(record, units, "ties"), record.arm_for_everyone
    if record.control_is_message:
        draw = _hashed(record, units, "reach")
        return design_versus(one_for_everybody(options, only), limits, settings.holdout, ties, draw)
    return everybody, design_list(options.only(only), limits, settings.holdout, settings.explore, ties)


def _hashed(record: RunRecord, units: pd.Index, purpose: str) -> np.ndarray:
    return uniform_draw(pd.Series(units), f"{record.campaign}/{record.as_of}/{purpose}")
