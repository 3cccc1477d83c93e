"""A forecast is measured on the best of everybody, but a cap or another campaign may have taken the best people."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from liftline.models.core.ids import is_among
from liftline.models.core.parts import Parts
from liftline.models.core.sampling import uniform_draw
from liftline.models.targeting.options import pick
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.targeting.assignments import read_candidates
from liftline.pipelines.targeting.policy import ListTerms

SAMPLE_PEOPLE = 50_000
# Those who are left out for these reasons are as the experiment's people were, and often the best of them.
TAKEN = ["at_frequency_cap", "in_other_campaign"]


def forecast_pool(
    terms: ListTerms,
    scores: Parts[Path],
    audience: Parts[pd.DataFrame],
    assignments: Parts[pd.DataFrame],
    counts: Counts,
) -> int | None:
    """The size of an ordinary audience whose best people gain as much as the model's picks. None if this one is."""
    if terms.rule != "targeted" or not (counts["at_frequency_cap"] or counts["in_other_campaign"]):
        return None
    is_planned = ~terms.tests(0).unplanned & terms.policy.in_use
    summarise = partial(_gains, terms, is_planned, SAMPLE_PEOPLE / counts["audience"])
    samples, totals, picks = zip(*scores.zip(audience).zip(assignments).collect(summarise), strict=True)
    if not (picked := sum(picks)):
        return None
    return round(picked / comparable_share(np.concatenate(samples), sum(totals) / picked))


def comparable_share(gains: np.ndarray, mean_gain: float) -> float:
    """The largest share of `gains`, best first, that has at least that mean."""
    running_mean = np.sort(gains)[::-1].cumsum() / np.arange(1, len(gains) + 1)
    return max(int(np.count_nonzero(running_mean >= mean_gain)), 1) / max(len(gains), 1)


def spends_on_eligible(terms: ListTerms, scores: Path, audience: pd.DataFrame, per_person: np.ndarray) -> np.ndarray:
    """Of each spend `per_person` on an ordinary audience, the best return first, the part that goes to the eligible."""
    ordinary = audience["eligible"] | audience["exclusion"].isin(TAKEN)
    if ordinary.equals(audience["eligible"]):
        return per_person * ordinary.sum()
    candidates = read_candidates(terms, scores, audience.assign(eligible=ordinary))
    options = terms.policy.options(candidates.predicted, candidates.unit, candidates.orders)
    best = np.where(~terms.tests(0).unplanned & terms.policy.in_use, options.net, -np.inf).argmax(axis=1)
    cost = pick(options.cost, best)
    share_eligible = np.bincount(candidates.unit, audience["eligible"][ordinary]) / np.bincount(candidates.unit)
    order = np.argsort(-pick(options.net, best) / cost.clip(1e-12), kind="stable")
    on_all, on_eligible = (np.r_[0, each[order].cumsum()] for each in (cost, cost * share_eligible))
    return np.interp(per_person * ordinary.sum(), on_all, on_eligible)


def _gains(
    terms: ListTerms, is_planned: np.ndarray, rate: float, part: tuple[tuple[Path, pd.DataFrame], pd.DataFrame]
) -> tuple[np.ndarray, float, int]:
    """A sample of people's best gains, the total of those who were picked, and their number."""
    (scores, audience), assignments = part
    ordinary = audience["eligible"] | audience["exclusion"].isin(TAKEN)
    candidates = read_candidates(terms, scores, audience.assign(eligible=ordinary))
    gains = terms.policy.net(candidates.predicted, candidates.unit, candidates.orders)[:, is_planned].max(axis=1)
    ids = candidates.people["person_id"]
    picked = is_among(ids, assignments["person_id"][assignments["reason"].isin(["model", "holdout"])])
    return gains[uniform_draw(ids, f"{terms.seed}/forecast") < rate], float(gains[picked].sum()), int(picked.sum())
