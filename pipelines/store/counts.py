"""The `counts` of run.json, by the step that finds them."""

from collections.abc import Mapping
from typing import cast

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict


@with_config(ConfigDict(extra="allow"))
class Counts(TypedDict, total=False):
    """Each source also has its own repeated_rows_in_<source> and unknown_ids_in_<source>."""

    # ingest and build
    exposures: int
    events: int
    events_with_no_id: int
    forgotten: int
    held_out_but_sent: int
    late_sends: int
    waves_with_one_start: int
    repeated_exposures: int
    rows_with_a_blank_arm: int
    # validate
    known_outcomes: int
    open_windows: int
    blank_outcomes: int
    exposures_of_unknown_people: int
    capped_outcomes: int
    people_in_two_arms: int
    rows_beyond_the_tests: int
    rows_with_no_comparison: int
    rows_without_overlap: int
    rows_used: int
    sample_cap: int
    rows_in_the_sample: int
    rows_beyond_the_sample: int
    # downsample
    rows_after_downsampling: int
    rows_beyond_memory: int
    # evaluate and publish
    audience: int
    suppressed: int
    outside_the_audience: int
    at_frequency_cap: int
    without_overlap: int
    in_programme_holdout: int
    in_other_campaign: int
    always: int
    eligible: int
    rows_held_out: int
    rows_like_the_audience: int
    # publish
    no_longer_opted_out: int
    unknown_ids_in_suppress: int
    beyond_the_limits: int
    held_out: int
    not_targeted: int
    explored: int
    do_not_contact: int
    also_on_last_list: int
    dropped_since_last_list: int
    # after publishing
    withdrawn: int


def as_counts(numbers: Mapping[str, int]) -> Counts:
    """For counts whose names are only known while the run goes, such as those of each source."""
    return cast(Counts, dict(numbers))
