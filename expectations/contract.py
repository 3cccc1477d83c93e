"""The data contract: what must hold before the experiment is worth examining."""

from liftline.expectations.checks import Check, Suite, not_applicable

MIN_EXPECTED_OUTCOMES = 10
MIN_UNITS = 30


def data_contract(max_staleness_days: float) -> Suite:
    """Its figures are computed in pipelines/validation/contract.py."""
    return Suite(
        "data_contract",
        [
            Check(
                "staleness_days",
                "The event log reaches almost to as-of.",
                lambda row: (
                    f"The event log is stale: it ends {row.staleness_days:.1f} days before as-of, and "
                    f"max_staleness_days is {max_staleness_days:g}. Refresh the log, or give an earlier as-of."
                ),
                high=max_staleness_days,
                skip=lambda row: None if row.has_event_log else not_applicable("There is no sources.events."),
            ),
            Check(
                "known_people",
                "Exposed people are found among the people.",
                lambda row: (
                    "No id in sources.exposures is in sources.people. Check that both 'id' settings name "
                    "the same kind of id."
                ),
                low=1,
                skip=lambda row: None if row.has_people else not_applicable("There is no sources.people."),
            ),
            Check(
                "known_outcomes",
                "Some outcomes are known.",
                lambda row: (
                    f"No outcome is known yet: {row.open_windows:,} windows are still open at the cut-off and "
                    f"{row.blank_outcomes:,} outcomes are blank. {row.next_closing} Run again with later data, or "
                    "shorten outcome.window_days. A survey outcome needs an answer before the send, and one within "
                    "that window."
                ).replace("  ", " "),
                low=1,
            ),
            Check(
                "outcomes",
                "The outcome occurs.",
                lambda row: (
                    f"The outcome never occurs in {row.known_outcomes:,} rows. Check 'outcome' in the campaign "
                    "file, and that ids and times match between the sources."
                ),
                low=1,
            ),
            Check(
                "distinct_outcomes",
                "The outcome varies.",
                lambda row: "Everybody has the same outcome. Choose an outcome that differs between people.",
                low=2,
            ),
        ],
    )


ENOUGH_DATA = Suite(
    "enough_data",
    [
        Check(
            "expected_outcomes",
            "At the overall rate, each arm is large enough to hold several outcomes.",
            lambda row: (
                f"Arm '{row.subject}' has too few outcomes: its {row.rows:,} rows would hold "
                f"{row.expected_outcomes:.1f} at the overall rate, and {MIN_EXPECTED_OUTCOMES} are needed. "
                f"Grow it to {MIN_EXPECTED_OUTCOMES / max(row.rate, 1e-9):,.0f} people or more, or choose a "
                "commoner outcome."
            ),
            low=MIN_EXPECTED_OUTCOMES,
        ),
        Check(
            "units",
            "Each arm has enough randomised units for an interval.",
            lambda row: (
                f"Arm '{row.subject}' has {row.units} randomised people or households, and {MIN_UNITS} are "
                "needed. Randomise more, or smaller, units."
            ),
            low=MIN_UNITS,
        ),
    ],
)
"""Its figures, a row per arm, are computed in pipelines/validation/arms.py."""
