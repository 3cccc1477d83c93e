"""Decides which waves a run uses, which it leaves out, and when a wave stops the run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from liftline.expectations.checks import Failure
from liftline.expectations.randomisation import randomisation
from liftline.expectations.suite import Validator
from liftline.expectations.wave_statistics import Design, block_totals, measured_units, wave_statistics, wave_sums
from liftline.models.core.parts import Parts
from liftline.models.diagnostics.balance import TERMS_PER_FEATURE, gap_sums, largest_gaps
from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.store.record import Wave
from liftline.pipelines.validation.design import missing_split
from liftline.pipelines.validation.rows import RowsWithFeatures

NO_COMPARISON = "It has no comparison, which takes two people or households in control and two in another arm."
NO_WAVE_TO_TEST = (
    "No wave with known outcomes, outside experiment.exclude_waves, has at least two people or households in control "
    "and two in another arm. If the holdout was logged on another day than the send, name the 'wave' column or set "
    "experiment.wave_every."
)
# Of the covariances of the waves that are tested in one pass.
CELLS_AT_ONCE = 2_000_000

WaveCounts = Mapping[tuple[str, str], int]
"""Rows by wave and flag: comparable, is_open, is_unknown_person, or is_own for those of no published list."""
Subjects = dict[str, list[str]]
"""The waves that are tested together, by what messages call them."""


@dataclass(frozen=True)
class RandomisationTests:
    validator: Validator
    parts: Parts[RowsWithFeatures]
    catalog: list[Feature]
    design: Design
    randomised: bool

    def run(self, suite: str, subjects: Subjects) -> list[Failure]:
        names = [feature.origin if feature.is_undated else feature.name for feature in self.catalog]
        at_once = max(1, CELLS_AT_ONCE // ((TERMS_PER_FEATURE * len(names) + 1) ** 2 * len(self.design.arms)))
        figures = []
        for first in range(0, len(subjects), at_once):
            batch = dict(list(subjects.items())[first : first + at_once])
            totals = self.parts.sum(partial(_totals, batch, self.design)) if len(self.parts) > 1 else {}
            sums = self.parts.sum(partial(_sums, batch, self.design, totals))
            figures += [wave_statistics(subject, sums[subject], names, self.design) for subject in batch]
        return self.validator.validate(randomisation(suite, self.randomised), pd.DataFrame(figures))

    def standardised_differences(self, waves: list[str]) -> dict[str, float]:
        gaps = largest_gaps(*self.parts.sum(partial(_gap_sums, waves, self.design)))
        return dict(zip((feature.name for feature in self.catalog), gaps.tolist(), strict=True))


@dataclass(frozen=True)
class JudgedWaves:
    waves: list[Wave]
    """With `used` and `note` set."""
    refusal: str | None
    """Why the run must stop, if it must."""
    balance: dict[str, float] = field(default_factory=dict)
    """Each feature's standardised difference, in the waves used or else in the one that stopped the run."""


def judge_waves(
    tests: RandomisationTests, waves: list[Wave], excluded: set[str], unfair_lists: Mapping[str, str]
) -> JudgedWaves:
    """`unfair_lists` says why a published list is no fair test."""
    counts = tests.parts.sum(_wave_counts)
    notes = {wave.wave: _why_untested(wave, excluded, unfair_lists, counts) for wave in waves}
    tested = [wave for wave, note in notes.items() if not note]
    if not tested:
        return JudgedWaves(_with_notes(waves, notes), NO_WAVE_TO_TEST)

    subjects = {wave: f"wave '{wave}'" if len(waves) > 1 else "the experiment" for wave in tested}
    failures = tests.run("randomisation", {subject: [wave] for wave, subject in subjects.items()})
    for wave, subject in subjects.items():
        notes[wave] = _reason([failure for failure in failures if failure.subject == subject])

    failed = {(failure.subject, failure.column) for failure in failures}
    with_wrong_ratio = {wave for wave, subject in subjects.items() if (subject, "ratio_p") in failed}
    own_waves = [wave for wave in waves if wave.wave in subjects and counts[wave.wave, "is_own"]]
    if refusal := missing_split(tests.design, own_waves, with_wrong_ratio):
        return JudgedWaves(_with_notes(waves, notes), refusal)

    newest = ([wave for wave in tested if not counts[wave, "is_open"]] or tested)[-1]
    if notes[newest]:
        refusal = _refusal(notes[newest], counts[newest, "is_unknown_person"], has_other_waves=len(tested) > 1)
        return JudgedWaves(_with_notes(waves, notes), refusal, tests.standardised_differences([newest]))

    used = [wave for wave in tested if not notes[wave]]
    # A flaw that runs through many small waves may show in none of them alone.
    own = [wave for wave in used if counts[wave, "is_own"]]
    failures = tests.run("all_waves", {"all waves together": own}) if len(own) > 1 else []
    return JudgedWaves(_with_notes(waves, notes), _reason(failures) or None, tests.standardised_differences(used))


def _why_untested(wave: Wave, excluded: set[str], unfair_lists: Mapping[str, str], counts: WaveCounts) -> str:
    if wave.wave in excluded:
        return "It is listed in experiment.exclude_waves."
    if wave.waiting == sum(wave.people.values()):
        return "It waits: none of its outcomes is known yet."
    return unfair_lists.get(wave.wave) or ("" if counts[wave.wave, "comparable"] else NO_COMPARISON)


def _with_notes(waves: list[Wave], notes: Mapping[str, str]) -> list[Wave]:
    return [wave.model_copy(update={"note": notes[wave.wave], "used": not notes[wave.wave]}) for wave in waves]


def _reason(failures: list[Failure]) -> str:
    """The joint test adds nothing once a single feature is named."""
    if any(failure.column == "feature_p" for failure in failures):
        failures = [failure for failure in failures if failure.column != "joint_p"]
    return " ".join(failure.sentence for failure in failures)


def _refusal(reason: str, unknown_people: int, has_other_waves: bool) -> str:
    if unknown_people:
        reason = (
            f"{unknown_people:,} people of this wave are missing from sources.people, and their blank columns may be "
            f"the cause of what follows. Keep those who leave in that file, and list them in sources.suppress. {reason}"
        )
    if has_other_waves:
        reason += " To go on without this wave, list it in experiment.exclude_waves."
    return reason


def _wave_counts(part: RowsWithFeatures) -> WaveCounts:
    flags = {name: part.rows[name].to_numpy() for name in ("comparable", "is_open", "is_unknown_person")}
    flags["is_own"] = part.rows["list_number"].to_numpy() == 0
    return {(wave, name): int(flags[name][rows].sum()) for wave, rows in part.places_by_wave.items() for name in flags}


def _totals(subjects: Subjects, design: Design, part: RowsWithFeatures) -> dict[str, Any]:
    return {subject: block_totals(part.of_waves(waves)[0], design) for subject, waves in subjects.items()}


def _sums(subjects: Subjects, design: Design, totals: dict[str, Any], part: RowsWithFeatures) -> dict[str, Any]:
    return {
        subject: wave_sums(*part.of_waves(waves), design, totals.get(subject, (None, None)))
        for subject, waves in subjects.items()
    }


def _gap_sums(waves: list[str], design: Design, part: RowsWithFeatures) -> tuple[Any, Any]:
    units, features, _ = measured_units(*part.of_waves(waves), design)
    return gap_sums(units, features)
