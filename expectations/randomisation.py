"""Whether each wave was randomised as claimed, and whether any feature was recorded too late."""

from typing import Any

from liftline.expectations.checks import Check, Skip, Suite, not_applicable
from liftline.models.diagnostics.balance import FALSE_ALARM_RATE
from liftline.models.diagnostics.leaks import MAX_OUTCOME_EXPLAINED

MAX_SHARE_IN_TWO_ARMS = 0.01
MAX_SHARE_WITHOUT_OVERLAP = 0.1
# A z-score on n units is at most the root of n, and it takes 3.29 to fail.
MIN_UNITS_TO_FAIL = 11

NO_PLAN = Skip(
    "No split was planned and no probabilities were logged, so rows lost from one arm would go unseen. "
    "Set experiment.split, or name a 'probability' column."
)
NOT_RANDOMISED = Skip("experiment.randomised is false, so the arms are expected to differ.")
TOO_FEW_UNITS = Skip("There are too few people or households for the test to fail.")

BOTH_READINGS = (
    "If it was recorded after the send, it is a leak: list it in features.exclude. If assignment depended "
    "on it, excluding it only hides the bias: log each person's probability, or randomise again."
)


def randomisation(name: str, randomised: bool = True) -> Suite:
    """Its figures, a row per wave, are computed by `wave_statistics`."""
    checks = [
        Check(
            "share_in_two_arms",
            "Each person or household is in one arm.",
            lambda row: (
                f"In {row.subject}, {row.in_two_arms:,} people or households are in two arms, which is over "
                f"{MAX_SHARE_IN_TWO_ARMS:.0%}. Remove the wrong rows, or name the 'wave' column if these were "
                "separate sends."
            ),
            high=MAX_SHARE_IN_TWO_ARMS,
            skip=_skip_two_arms,
        ),
        Check(
            "ratio_p",
            "The arms' sizes match the planned split or the logged probabilities.",
            lambda row: (
                f"Sample ratio mismatch in {row.subject}: the arms are {row.shares}, against {row.planned} "
                f"(p = {row.ratio_p:.1g}). Find the rows that were lost or added, or correct the plan."
            ),
            low=FALSE_ALARM_RATE,
            skip=lambda row: _skip_ratio(row) if randomised else NOT_RANDOMISED,
        ),
        Check(
            "missing_p",
            "Outcomes are unknown equally often in each arm.",
            lambda row: (
                f"In {row.subject}, outcomes are missing more often in some arms than in others "
                f"({row.missing}). Those who answered may then differ by arm. Fill in the blanks, or measure "
                "every arm the same way."
            ),
            low=FALSE_ALARM_RATE,
            skip=_skip_missing,
        ),
        Check(
            "feature_p",
            "No single feature differs between the arms.",
            lambda row: (
                f"In {row.subject}, the arms are out of balance on {row.suspects} "
                f"(p = {row.feature_p:.1g}). {BOTH_READINGS}"
            ),
            low=FALSE_ALARM_RATE,
            skip=lambda row: _skip_balance(row) if randomised else NOT_RANDOMISED,
        ),
        Check(
            "joint_p",
            "The features together do not predict the arm.",
            lambda row: (
                f"In {row.subject}, the features together predict the arm (p = {row.joint_p:.1g}), "
                f"above all {row.suspects}. {BOTH_READINGS}"
            ),
            low=FALSE_ALARM_RATE,
            skip=lambda row: _skip_balance(row) if randomised else NOT_RANDOMISED,
        ),
    ]
    return Suite(name, checks)


def _skip_two_arms(row: Any) -> Skip | None:
    if row.units_can_repeat or row.in_two_arms:
        return None
    if not row.own_rows:
        return not_applicable("A published list gives each person one arm.")
    return Skip("Each row counts as a person of its own. Name the 'id' column of sources.table.")


def _skip_ratio(row: Any) -> Skip | None:
    if row.lowest_ratio_p < FALSE_ALARM_RATE or row.ratio_p < FALSE_ALARM_RATE:
        return None
    if not row.own_rows:
        return not_applicable("A published list is analysed as Liftline assigned it, so its split cannot be off.")
    return TOO_FEW_UNITS if row.has_plan else NO_PLAN


def _skip_missing(row: Any) -> Skip | None:
    if not row.missingness_varies:
        return not_applicable("No outcome is missing, or only those of whole waves and strata.")
    return TOO_FEW_UNITS if row.randomised_units < MIN_UNITS_TO_FAIL else None


def _skip_balance(row: Any) -> Skip | None:
    if not row.features_vary:
        return Skip(
            "No feature varies between these people, outside features.allow. Add columns or events that describe them."
        )
    return TOO_FEW_UNITS if row.measured_units < MIN_UNITS_TO_FAIL else None


OVERLAP = Suite(
    "overlap",
    [
        Check(
            "share_without_overlap",
            "Nearly everybody could have got each arm.",
            lambda row: (
                f"The arms overlap too little: {row.share_without_overlap:.0%} of people had almost no chance of one "
                f"of them, so nothing shows what it would have done. The arms differ most on {row.suspects}. If that "
                "was recorded after the send, list it in features.exclude. Otherwise keep only the people who could "
                "have got any arm, or run a randomised test."
            ),
            high=MAX_SHARE_WITHOUT_OVERLAP,
        )
    ],
)
"""Its figure is computed in pipelines/validation/overlap.py."""


def _skip_leak(row: Any) -> Skip | None:
    if row.is_allowed:
        return Skip("Columns in features.allow are exempt from this test and from those of balance.")
    if not row.is_column:
        return not_applicable("There is no undated column.")
    return None if row.rows_tested else Skip("The outcome does not vary in the rows tested.")


LEAKS = Suite(
    "leaks",
    [
        Check(
            "outcome_explained",
            "No undated column nearly determines the outcome.",
            lambda row: (
                f"'{row.subject}' nearly determines the outcome ({row.outcome_explained:.0%} of its variance), "
                "so it is a likely leak. If it was recorded after the send, list it in features.exclude; if it "
                "was known before, in features.allow."
            ),
            high=MAX_OUTCOME_EXPLAINED,
            skip=_skip_leak,
        )
    ],
)
"""Its figures, a row per undated column, are computed in pipelines/validation/leaks.py."""
