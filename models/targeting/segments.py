"""The four kinds of people, as estimates. Nobody's own response to contact is ever seen.

The model proposes a label, and it is given only where held-out rows with such predictions bore it out.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from liftline.models.core.estimate import Interval, SegmentEvidence
from liftline.models.core.ids import labels_at
from liftline.models.core.trial import CONTROL
from liftline.models.metrics.effects import uplift_of
from liftline.models.metrics.intervals import mean_interval
from liftline.models.metrics.ranking import Ranking

LABELS = ("persuadable", "sleeping dog", "sure thing", "lost cause", "uncertain")
PERSUADABLE, SLEEPING_DOG, SURE_THING, LOST_CAUSE, UNCERTAIN = LABELS
# Of the audience's base rate. A smaller effect counts as none.
MATERIAL_SHARE = 0.1
# A group's mean effect may all come from a few of its people. So it must be this many times a material one, and this
# share of that in the group with the strongest predictions.
MARGIN, SHARE_OF_STRONGEST = 2, 2 / 3
# Quantiles of the predictions at which a band may end.
CUTS, FEWEST_ROWS = np.linspace(0.9, 0, 10), 100


def segments(
    predicted: np.ndarray, mean_baseline: float, sign: int, binary: bool, evidence: Mapping[str, SegmentEvidence]
) -> pd.Series:
    """By each person's best message. Those whom it does not move are split at the audience's mean baseline."""
    gain = (sign * uplift_of(predicted)).max(axis=1)
    proposed = _proposed(gain, sign * (predicted[:, CONTROL] - mean_baseline), material_effect(mean_baseline, binary))
    least = np.array([evidence[label].least_predicted if label in evidence else np.inf for label in LABELS])
    return labels_at(LABELS, np.where(np.abs(gain) >= least[proposed], proposed, LABELS.index(UNCERTAIN)))


def material_effect(mean_baseline: float, binary: bool) -> float:
    rate = abs(mean_baseline)
    return MATERIAL_SHARE * (min(rate, 1 - rate) if binary else rate)


def segment_evidence(
    ranking: Ranking, baseline: np.ndarray, in_control: np.ndarray, sign: int, binary: bool
) -> dict[str, SegmentEvidence]:
    """For the labels that may be given. `baseline` is each ranked row's predicted outcome, `in_control` its score."""
    mean_baseline = float(np.average(baseline, weights=ranking.weight))
    material = material_effect(mean_baseline, binary)
    proposed = np.array(LABELS)[_proposed(ranking.score, sign * (baseline - mean_baseline), material)]
    above_average = sign * (in_control - np.average(in_control, weights=ranking.weight))
    found = {
        PERSUADABLE: _of_the_moved(ranking, proposed == PERSUADABLE, 1, material),
        SLEEPING_DOG: _of_the_moved(ranking, proposed == SLEEPING_DOG, -1, material),
        SURE_THING: _of_the_unmoved(ranking, proposed == SURE_THING, above_average, material),
        LOST_CAUSE: _of_the_unmoved(ranking, proposed == LOST_CAUSE, -above_average, material),
    }
    return {label: evidence for label, evidence in found.items() if evidence}


def _proposed(gain: np.ndarray, above_average: np.ndarray, material: float) -> np.ndarray:
    """Places in `LABELS`."""
    return np.select([gain > material, gain < -material, above_average > 0], [0, 1, 2], 3)


def _of_the_moved(ranking: Ranking, proposed: np.ndarray, direction: int, material: float) -> SegmentEvidence | None:
    """A band of the strongest predictions grows until its effect is clearly material. Bands as large may follow it.

    One test of them all would let the strongest carry people whom the message does not move.
    """
    if len(rows := np.flatnonzero(proposed)) < FEWEST_ROWS:
        return None
    size, effects = direction * ranking.score[rows], direction * ranking.effect
    least, needed, fewest = np.inf, MARGIN * material, FEWEST_ROWS
    for cut in np.quantile(size, CUTS):
        band, is_first = rows[(size >= cut) & (size < least)], least == np.inf
        if len(band) < (FEWEST_ROWS if cut == size.min() else fewest):
            continue
        effect = _mean(ranking, effects, band)
        if effect.estimate > needed and (effect.low > material or not is_first):
            least = float(cut)
            if is_first:
                needed, fewest = max(needed, SHARE_OF_STRONGEST * effect.estimate), len(band)
    if least == np.inf:
        return None
    # If all were borne out, the published model's predictions may well be a little below the least of them.
    least = min(least, needed) if least == size.min() else least
    return SegmentEvidence(least, _mean(ranking, ranking.effect, rows[size >= least]))


def _of_the_unmoved(
    ranking: Ranking, proposed: np.ndarray, side: np.ndarray, material: float
) -> SegmentEvidence | None:
    """Their effect's whole range must be immaterial, and their mean of `side` clearly above 0."""
    if len(rows := np.flatnonzero(proposed)) < FEWEST_ROWS:
        return None
    effect = _mean(ranking, ranking.effect, rows)
    is_unmoved = -material < effect.low and effect.high < material
    return SegmentEvidence(0, effect) if is_unmoved and _mean(ranking, side, rows).low > 0 else None


def _mean(ranking: Ranking, values: np.ndarray, rows: np.ndarray) -> Interval:
    return mean_interval(values[rows], ranking.unit[rows], ranking.weight[rows])
