"""Gives the rows their regression adjustment, from the features that are known to predate the draw of their arm."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd

from liftline.models.core.parts import Parts
from liftline.models.core.sampling import uniform_draw
from liftline.models.metrics.adjustment import CovariateRows, Slopes, count_groups, fit_slopes, group_of
from liftline.models.metrics.covariate import FOLDS, Covariate, FittingRows, fit_covariate
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.catalog import Feature, column_key, without
from liftline.pipelines.store.adjustment import adjustment_column
from liftline.pipelines.store.dataset import as_matrix, feature_batches, read_catalog, read_features, read_names
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.memory import most_feature_rows
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.validation.blocks import Cells

# Not the user's own models, which may read undated columns, nor the codes that stand for events and levels.
FROM_LOGS, FROM_PEOPLE = ("behaviour", "voting", "survey", "preference"), ("attribute", "category")
MOST_FEATURES = 300
# For fitting. Every row is then adjusted.
MOST_ROWS, MOST_CELLS = 200_000, 20_000_000


@dataclass(frozen=True)
class DatedFeatures:
    catalog: list[Feature]
    recorded_since: dict[str, datetime]
    """For the people's columns."""

    def as_recorded(self, features: np.ndarray, recorded_at: pd.Series) -> np.ndarray:
        """Blanks a people's column, in place, where today's value stands in for the one at the send."""
        for column, feature in zip(features.T, self.catalog, strict=True):
            if feature.is_undated:
                column[~(recorded_at >= self.recorded_since[feature.origin]).to_numpy()] = np.nan
        return features


def dated_features(catalog: list[Feature], recorded_since: dict[str, str], campaign: Campaign) -> DatedFeatures:
    """Those in features.allow skip the balance tests, so nothing would show if the arm had changed them."""
    since = {
        name: datetime.fromisoformat(at).astimezone(UTC).replace(tzinfo=None) for name, at in recorded_since.items()
    }
    tested = (catalog[index] for index in without(catalog, campaign.features.allow, "allow"))
    dated = [
        each for each in tested if each.family in FROM_LOGS or (each.family in FROM_PEOPLE and each.origin in since)
    ]
    outcomes = set(map(column_key, campaign.outcome.events))
    dated.sort(key=lambda each: (column_key(each.origin) not in outcomes, each.family in ("category", "preference")))
    return DatedFeatures(dated[:MOST_FEATURES], since)


def adjustable_waves(record: RunRecord) -> list[str]:
    """A standing holdout may be older than the log. The features then carry its effect, and would subtract it."""
    lists = {sent.wave for sent in record.sent_lists}
    drawn_afresh = record.randomised and not any(wave.standing for wave in record.waves)
    return [wave.wave for wave in record.waves if wave.wave in lists or (wave.used and drawn_afresh)]


def with_adjustment(
    folder: RunFolder, campaign: Campaign, record: RunRecord, parts: Parts[tuple[RunFolder, pd.DataFrame]], cells: Cells
) -> Parts[pd.DataFrame]:
    """With a column for each arm, unless there is nothing to adjust. It is 0 in the rows that are not adjusted."""
    dated = dated_features(read_catalog(folder), folder.details("people")["recorded_since"], campaign)
    waves, width = adjustable_waves(record), len(dated.catalog)
    known = sum(sum(wave.people.values()) - wave.waiting for wave in record.waves if wave.wave in waves)
    if not (width and known):
        return parts.map(lambda part: part[1])
    share = min(MOST_ROWS, MOST_CELLS // width, most_feature_rows(campaign, width)) / known
    chosen = parts.map(partial(_choose, waves, cells, f"{campaign.name}/adjusted", share), keep=True)
    sample = chosen.map(partial(_fitting_rows, dated, len(record.waves), len(cells.arms)), keep=True)
    covariate = fit_covariate(sample, count_groups(len(record.waves), len(cells.arms)))
    predicted = chosen.map(partial(_predict, dated, covariate), keep=True)
    slopes = fit_slopes(predicted.map(lambda part: part[1]), cells.blocks, len(cells.arms))
    return parts.zip(predicted).map(lambda part: _with_columns(slopes, cells.arms, part[0][1], *part[1]))


def _choose(
    waves: list[str], cells: Cells, seed: str, share: float, given: tuple[RunFolder, pd.DataFrame]
) -> tuple[RunFolder, pd.DataFrame]:
    """The rows to adjust, with the `fold` of their unit, and whether it is among the `share` that is fitted on."""
    partition, rows = given
    columns = ["row", "training_row", "wave_number", "draw", "arm", "outcome", "recorded_at"]
    rows = rows.loc[rows["outcome"].notna() & rows["wave"].isin(waves), columns]
    fold, rest = np.divmod(FOLDS * uniform_draw(read_names(partition, rows), seed), 1)
    return partition, rows.assign(arm=cells.of(rows) % len(cells.arms), fold=fold.astype(int), fitted=rest < share)


def _fitting_rows(dated: DatedFeatures, waves: int, arms: int, given: tuple[RunFolder, pd.DataFrame]) -> FittingRows:
    partition, rows = given[0], given[1][given[1]["fitted"]]
    features = dated.as_recorded(read_features(partition, rows["training_row"], dated.catalog), rows["recorded_at"])
    group = group_of(rows["wave_number"].to_numpy() - 1, waves, rows["arm"].to_numpy(), arms)
    return FittingRows(features, rows["outcome"].to_numpy(float), group, rows["fold"].to_numpy())


def _predict(
    dated: DatedFeatures, covariate: Covariate, given: tuple[RunFolder, pd.DataFrame]
) -> tuple[pd.Index, CovariateRows]:
    partition, rows = given
    predicted, fold, start = np.empty(len(rows)), rows["fold"].to_numpy(), 0
    for batch in feature_batches(partition, rows["training_row"], dated.catalog):
        places = slice(start, start := start + batch.num_rows)
        features = dated.as_recorded(as_matrix(batch, dated.catalog), rows["recorded_at"].iloc[places])
        predicted[places] = covariate.predict(features, fold[places])
    block, arm = rows["draw"].to_numpy(), rows["arm"].to_numpy()
    return rows.index, CovariateRows(block, arm, fold, predicted, rows["outcome"].to_numpy(float))


def _with_columns(
    slopes: Slopes, arms: list[str], rows: pd.DataFrame, index: pd.Index, adjusted: CovariateRows
) -> pd.DataFrame:
    columns = pd.DataFrame(slopes.adjustment(adjusted), index, list(map(adjustment_column, arms)))
    return pd.concat([rows, columns.reindex(rows.index, fill_value=0)], axis=1)
