"""Decides and draws what each eligible person gets. The result is the list's entry in the ledger."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from liftline.models.draws import design_list, design_test
from liftline.models.effects import uplift_of
from liftline.models.policy import NO_CONTACT, pick
from liftline.models.sampling import uniform_draw
from liftline.models.segments import segments
from liftline.pipelines.policy import policy_of
from liftline.pipelines.run import Run


def draw_assignments(run: Run, audience: pd.DataFrame) -> pd.DataFrame:
    """A row per eligible person. Those with a `rank` are the list, and stand for all who are `listed_as` them."""
    record, policy, settings = run.record, policy_of(run.record), run.record.policy
    scores = pq.ParquetFile(run.dir / "scores.parquet").read(["uplift", "baseline"]).to_pandas()
    uplift, baseline = (scores[name].to_numpy().reshape(len(audience), -1) for name in ("uplift", "baseline"))
    predicted = np.column_stack([baseline[:, 0], baseline + uplift])[audience["eligible"]]
    people = audience.loc[audience["eligible"], ["person_id", "unit"]].reset_index(drop=True)
    unit, units = pd.factorize(people["unit"])

    def hashed(purpose: str) -> np.ndarray:
        return uniform_draw(pd.Series(units), f"{record.campaign}/{record.as_of}/{purpose}")

    options = policy.options(predicted, unit)
    if record.rule == "test":
        design = design_test(options, policy.plannable, settings.test_if_held or 0)
    else:
        allowed = options.only(record.arm_for_everyone)
        design = design_list(allowed, policy.plannable, settings.holdout, settings.explore, hashed("ties"))
    arm, explored = (each[unit] for each in design.draw(hashed("list")))
    stratum = design.stratum[unit]
    planned, chances, contacted = design.planned[stratum], design.chances[stratum], arm != NO_CONTACT
    # Households of different sizes are drawn apart, but can be compared together if they had the same arms on offer.
    offer = np.unique(np.column_stack([design.planned, design.chances > 0]), axis=0, return_inverse=True)[1]
    intended = np.where(contacted, arm, planned)

    people["listed_as"] = (
        people.groupby(unit)["person_id"].transform("first") if policy.one_per_household else people["person_id"]
    )
    gain = pick(options.net[unit] if policy.one_per_household else policy.net(predicted, unit), intended)
    rows = np.flatnonzero(contacted & (people["listed_as"] == people["person_id"]))
    rank = pd.Series(np.arange(1, len(rows) + 1), rows[np.argsort(-gain[rows], kind="stable")], dtype="Int64")
    return people.assign(
        arm=np.array(record.arms)[arm + 1],
        reason=np.select([explored, contacted, planned != NO_CONTACT], ["explore", "model", "holdout"], "not targeted"),
        rank=rank,
        uplift=pick(uplift_of(predicted), intended),
        cost=pick(policy.cost(predicted.clip(0), unit), arm),
        segment=segments(predicted, record.sign, record.binary_outcome),
        stratum=offer[stratum],
        probability=chances[np.arange(len(arm)), arm + 1],
        **{f"probability_{label}": chance for label, chance in zip(record.arms, chances.T, strict=True)},
    )
