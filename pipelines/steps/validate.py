"""Checks the data and the randomisation, and chooses the rows that the run may learn from."""

from datetime import timedelta

import numpy as np
import pandas as pd

from liftline.expectations.contract import ENOUGH_DATA, data_contract
from liftline.expectations.randomisation import LEAKS
from liftline.expectations.suite import Failure, Validator
from liftline.models.effects import MIN_UNITS_PER_ARM
from liftline.models.leaks import outcome_explained
from liftline.models.sampling import held_out, uniform_draw
from liftline.models.trial import control_first
from liftline.pipelines.accounts import settle_accounts
from liftline.pipelines.catalog import Feature, without
from liftline.pipelines.dataset import read_catalog, read_features, read_frame, read_names, write_frame
from liftline.pipelines.errors import ValidationFailed
from liftline.pipelines.files import replacing
from liftline.pipelines.memory import most_feature_rows
from liftline.pipelines.run import Run
from liftline.pipelines.waves import describe_waves, judge_waves

SMALL_STRATUM = 200
KEPT_COLUMNS = [
    *("exposure_id", "row", "training_row", "unit", "wave", "draw", "period", "list_number"),
    *("arm", "probability", "outcome", "comparable"),
]


def validate(run: Run) -> None:
    validator = Validator()
    try:
        write_frame(run, "valid", _valid_rows(run, validator))
    finally:
        with replacing(run.dir / "data_docs" / "experiment") as folder:
            folder.mkdir()
            validator.save_data_docs(folder)


def _valid_rows(run: Run, validator: Validator) -> pd.DataFrame:
    rows = read_frame(run, "rows")
    rows["row"] = np.arange(len(rows), dtype=np.int32)
    rows["training_row"] = rows["outcome"].notna().cumsum().astype(np.int32) - 1
    if run.campaign.experiment.strata:
        rows["stratum"] = _pooled_strata(rows)
    # Arms are only ever compared within a draw: a wave, one intake of a standing holdout, or a stratum.
    rows["draw"] = rows.groupby(["wave_number", "drawn_in_wave", "stratum"]).ngroup().astype(np.int32)
    # Waves that start on one day, or have no times, are not one after another.
    starts = rows.groupby("wave_number")["exposed_at"].min().dt.floor("D")
    rows["period"] = pd.factorize(starts, sort=True)[0].astype(np.int32)[rows["wave_number"] - 1]
    run.record.waves = describe_waves(rows)
    _check_contract(run, validator, rows)

    rows["comparable"] = _comparable(rows, str(run.record.control))
    _check_features(run, validator, rows)

    used = [wave.wave for wave in run.record.waves if wave.used]
    known = rows[rows["outcome"].notna()]
    rows = known[known["wave"].isin(used)]
    run.record.counts["rows_with_no_comparison"] = int((~rows["comparable"]).sum())
    run.record.arms = _arms_with_enough_data(run, validator, rows[rows["comparable"]])
    rows = _with_a_comparison(rows[rows["arm"].isin(run.record.arms)], run.record.arms[0])
    if not run.record.randomised:
        # Imported late: it brings in the learners, which a randomised experiment's check never needs.
        from liftline.pipelines.overlap import with_estimated_probabilities

        own = rows["list_number"] == 0
        if own.any():
            rows = pd.concat([with_estimated_probabilities(run, validator, rows[own]), rows[~own]]).sort_index()
        rows = _with_a_comparison(rows, run.record.arms[0])
    run.record.counts["rows_used"] = int(rows["comparable"].sum())
    run.record.accounts = settle_accounts(run, known)
    return rows[KEPT_COLUMNS].assign(held_out=held_out(read_names(run, rows), run.campaign.name))


def _check_features(run: Run, validator: Validator, rows: pd.DataFrame) -> None:
    catalog = read_catalog(run)
    catalog = [catalog[index] for index in without(catalog, run.campaign.features.allow, "allow")]
    sampled = rows["outcome"].notna()
    if (share := most_feature_rows(run.campaign, len(catalog)) / sampled.sum()) < 1:
        sampled &= uniform_draw(read_names(run, rows), f"{run.campaign.name}/checked") < share
    run.record.counts["rows_beyond_the_tests"] = int(rows["outcome"].count() - sampled.sum())
    features = read_features(run, rows["training_row"][sampled], catalog)
    _check_leaks(validator, rows["outcome"][sampled].to_numpy(), features, catalog)
    judge_waves(run, validator, rows.assign(sampled=sampled), features, catalog)


def _pooled_strata(rows: pd.DataFrame) -> pd.Series:
    """Small strata with the same split are as good as one draw. Alone, a matched pair would show no variance."""
    keys = ["wave_number", "drawn_in_wave", "stratum"]
    sizes = rows.groupby([*keys, "arm"]).size().unstack(fill_value=0)
    pool = np.unique(sizes.div(sizes.sum(axis=1), axis=0).round(9), axis=0, return_inverse=True)[1]
    place = rows.groupby(keys).ngroup().to_numpy()
    small = (sizes.sum(axis=1).to_numpy() < SMALL_STRATUM)[place] & (rows["list_number"] == 0)
    return rows["stratum"].mask(small, -1 - pool[place])


def _with_a_comparison(rows: pd.DataFrame, control: str) -> pd.DataFrame:
    """A list's other rows stay, unjudged: with them it is the whole audience, to which a budget applies."""
    rows = rows.assign(comparable=_comparable(rows, control))
    return rows[rows["comparable"] | (rows["list_number"] > 0)]


def _check_contract(run: Run, validator: Validator, rows: pd.DataFrame) -> None:
    record, known = run.record, rows["outcome"].dropna()
    counts = {
        "known_outcomes": len(known),
        "open_windows": int(rows["is_open"].sum()),
        "blank_outcomes": int((rows["outcome"].isna() & ~rows["is_open"]).sum()),
        "exposures_of_unknown_people": int(rows["is_unknown_person"].sum()),
        "people_in_two_arms": int(rows["in_two_arms"].sum()),
    }
    record.counts |= counts
    record.binary_outcome = bool(known.isin([0, 1]).all())
    record.outcome_size = float(known @ known / (known.abs().sum() or 1))
    # Surveys and elections may be reported long after the event log ends, but it must reach the sends.
    needed_until = record.requested_as_of or rows["exposed_at"].max().tz_localize("UTC")
    facts = counts | {
        "subject": "sources",
        "staleness_days": max(0, (needed_until - record.log_end) / timedelta(days=1)) if record.log_end else 0,
        "known_people": len(rows) - counts["exposures_of_unknown_people"],
        "outcomes": int((known != 0).sum()),
        "distinct_outcomes": known.nunique(),
    }
    # Later failures follow from the first.
    _stop_on(validator.validate(data_contract(run.campaign.max_staleness_days), pd.DataFrame([facts]))[:1])


def _comparable(rows: pd.DataFrame, control: str) -> pd.Series:
    """Rows with a known outcome, a chance of another arm, and both sides present in their draw."""
    usable = rows["outcome"].notna() & (rows["probability"] < 1)
    arm, arms = pd.factorize(rows["arm"])
    draw, unit = rows["draw"].to_numpy(np.int64), rows["unit"].to_numpy(np.int64)
    cell = draw * len(arms) + arm
    distinct = pd.unique((cell << 32 | unit & 0xFFFFFFFF)[usable]) >> 32
    usable &= np.bincount(distinct, minlength=cell.max(initial=0) + 1)[cell] >= MIN_UNITS_PER_ARM
    in_control = (arms == control)[arm]
    for side in (in_control, ~in_control):
        usable &= np.bincount(draw, usable & side)[draw] > 0
    return usable


def _check_leaks(validator: Validator, outcome: np.ndarray, features: np.ndarray, catalog: list[Feature]) -> None:
    columns: dict[str, list[int]] = {}
    for index, feature in enumerate(catalog):
        if feature.is_undated or feature.family == "own":
            columns.setdefault(feature.origin if feature.is_undated else feature.name, []).append(index)
    if columns:
        rank = pd.Series(outcome).rank().to_numpy()
        explained = [outcome_explained(features[:, indices], rank) for indices in columns.values()]
        _stop_on(validator.validate(LEAKS, pd.DataFrame({"subject": list(columns), "outcome_explained": explained})))


def _arms_with_enough_data(run: Run, validator: Validator, rows: pd.DataFrame) -> list[str]:
    """A small arm is left out. The run stops only if that leaves nothing to compare."""
    control = str(run.record.control)
    rate = (rows["outcome"] != 0).mean()
    rate = min(rate, 1 - rate) if run.record.binary_outcome else rate
    arms = rows.groupby("arm")["unit"].agg(rows="size", units="nunique").reset_index(names="subject")
    failures = validator.validate(ENOUGH_DATA, arms.assign(rate=rate, expected_outcomes=arms["rows"] * rate))
    small = {failure.subject: failure for failure in reversed(failures)}
    enough = [arm for arm in control_first(rows["arm"], control) if arm not in small]
    if control in small or len(enough) < 2:
        _stop_on([small.get(control, failures[0])])
    run.record.arms_left_out = {arm: failure.sentence for arm, failure in small.items()}
    return enough


def _stop_on(failures: list[Failure]) -> None:
    if failures:
        raise ValidationFailed(" ".join(failure.sentence for failure in failures))
