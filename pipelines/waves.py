"""Decides which waves a run uses, which it leaves out, and when a wave stops the run."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from liftline.expectations.randomisation import randomisation
from liftline.expectations.suite import Failure, Validator
from liftline.expectations.wave_statistics import Design, measured_units, wave_statistics
from liftline.models.balance import standardised_differences
from liftline.models.matrices import rows_at
from liftline.models.trial import control_first
from liftline.pipelines.catalog import Feature
from liftline.pipelines.database import connect
from liftline.pipelines.errors import InputError, ValidationFailed
from liftline.pipelines.record import Wave
from liftline.pipelines.run import Run
from liftline.pipelines.sources.labels import find_label, match_label
from liftline.pipelines.wording import listing

NO_COMPARISON = "It has no comparison, which takes two people or households in control and two in another arm."
# A list is analysed as assigned, so one that mostly stayed unsent would teach that the message does little.
MIN_SHARE_SENT = 0.5
JUDGED_COLUMNS = [
    *("wave", "wave_number", "drawn_in_wave", "list_number", "stratum", "unit", "arm", "probability", "outcome"),
    *("in_two_arms", "is_open", "is_unknown_person", "comparable", "sampled"),
]


def describe_waves(rows: pd.DataFrame) -> list[Wave]:
    by_wave = rows.groupby("wave_number")
    people, totals = rows.groupby(["wave_number", "arm"]).size(), by_wave[["overlaps_next", "is_standing"]].sum()
    names, known = by_wave["wave"].first(), by_wave["outcome"].count()
    return [
        Wave(
            wave=name,
            people=people[number].to_dict(),
            waiting=people[number].sum() - known[number],
            overlapping=totals["overlaps_next"][number],
            standing=bool(totals["is_standing"][number]),
        )
        for number, name in names.items()
    ]


def judge_waves(
    run: Run, validator: Validator, rows: pd.DataFrame, features: np.ndarray, catalog: Sequence[Feature]
) -> None:
    """Set `used` and `note` on each of the record's waves, or raise."""
    design, excluded = _read_design(run, rows)
    names = [feature.origin if feature.is_undated else feature.name for feature in catalog]
    rows = rows[JUDGED_COLUMNS].assign(feature_row=rows["sampled"].cumsum().astype(np.int32) - 1)
    places = rows.groupby("wave").indices

    def rows_of(wave: Wave) -> pd.DataFrame:
        return rows if len(places) == 1 else rows.take(places[wave.wave])

    def features_of(part: pd.DataFrame) -> np.ndarray:
        return rows_at(features, part["feature_row"][part["sampled"]].to_numpy())

    def test(suite: str, parts: Iterable[tuple[str, pd.DataFrame]]) -> list[Failure]:
        figures = [wave_statistics(name, part, features_of(part), names, design) for name, part in parts]
        return validator.validate(randomisation(suite, run.record.randomised), pd.DataFrame(figures))

    tested, share_sent = {}, {sent.wave: sent.share_sent for sent in run.record.sent_lists}
    for wave in run.record.waves:
        if wave.wave in excluded:
            wave.note = "It is listed in experiment.exclude_waves."
        elif wave.waiting == sum(wave.people.values()):
            wave.note = "It waits: none of its outcomes is known yet."
        elif share_sent.get(wave.wave, 1) < MIN_SHARE_SENT:
            wave.note = f"Only {share_sent[wave.wave]:.0%} of that list was sent."
        elif not rows["comparable"].to_numpy()[places[wave.wave]].any():
            wave.note = NO_COMPARISON
        else:
            tested[f"wave '{wave.wave}'" if len(places) > 1 else "the experiment"] = wave
    if not tested:
        raise ValidationFailed(
            "No wave with known outcomes, outside experiment.exclude_waves, has at least two people or households "
            "in control and two in another arm. If the holdout was logged on another day than the send, name the "
            "'wave' column or set experiment.wave_every."
        )

    failures = test("randomisation", ((subject, rows_of(wave)) for subject, wave in tested.items()))
    for subject, wave in tested.items():
        wave.note = _reason([failure for failure in failures if failure.subject == subject])
        wave.used = not wave.note

    judged = list(tested.values())
    newest = ([wave for wave in judged if not rows["is_open"].to_numpy()[places[wave.wave]].any()] or judged)[-1]
    shown = rows[rows["wave"].isin([wave.wave for wave in judged if wave.used] if newest.used else [newest.wave])]
    gaps = standardised_differences(*measured_units(shown, features_of(shown), design))
    run.write_details("balance", dict(zip((feature.name for feature in catalog), gaps.tolist(), strict=True)))
    if not newest.used:
        hint = " To go on without this wave, list it in experiment.exclude_waves." if len(judged) > 1 else ""
        gone = int(rows_of(newest)["is_unknown_person"].sum())
        cause = (
            f"{gone:,} people of this wave are missing from sources.people, and their blank columns may be the cause "
            "of what follows. Keep those who leave in that file, and list them in sources.suppress. "
        )
        raise ValidationFailed(cause * bool(gone) + newest.note + hint)
    # A flaw that runs through many small waves may show in none of them alone.
    own = shown[shown["list_number"] == 0]
    if own["wave"].nunique() > 1 and (failures := test("all_waves", [("all waves together", own)])):
        raise ValidationFailed(_reason(failures))


def _reason(failures: list[Failure]) -> str:
    if any(failure.column == "feature_p" for failure in failures):
        failures = [failure for failure in failures if failure.column != "joint_p"]
    return " ".join(failure.sentence for failure in failures)


def _read_design(run: Run, rows: pd.DataFrame) -> tuple[Design, set[str]]:
    experiment = run.campaign.experiment
    arms, waves = control_first(rows["arm"], str(run.record.control)), list(rows["wave"].unique())
    planned = experiment.split or {}
    with connect() as con:
        # A backfill may end before an excluded wave began.
        if not run.details("ingest")["later_exposures"]:
            for wave in experiment.exclude_waves:
                match_label(con, wave, waves, "A wave of experiment.exclude_waves", "wave")
        excluded = {find_label(con, wave, waves) or wave for wave in experiment.exclude_waves}
        split = {find_label(con, arm, arms) or arm: share / sum(planned.values()) for arm, share in planned.items()}
    if split and (unplanned := [arm for arm in arms if arm not in split]):
        raise InputError(f"experiment.split has no share for {listing(unplanned)}. Give every arm its share.")
    return Design(arms, split, bool(run.campaign.sources.assignments.probability), bool(experiment.cluster)), excluded
