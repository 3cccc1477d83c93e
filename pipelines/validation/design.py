"""The campaign file's account of the experiment, with its arms and waves spelt as in the data."""

from collections.abc import Collection
from itertools import chain

from liftline.expectations.wave_statistics import Design
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import connect
from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.labels import find_label, match_label
from liftline.pipelines.store.record import Wave

ONE_FOR_EACH = (
    "Make experiment.split a list, with a split for each set of arms, as in [{holdout: 0.5, coupon: 0.5}, "
    "{holdout: 0.5, freeship: 0.5}], and leave the earlier waves' splits as they were."
)


def read_design(campaign: Campaign, arms: list[str]) -> Design:
    source = campaign.sources.assignments
    with connect() as con:
        splits = [
            {find_label(con, arm, arms) or arm: share / sum(planned.values()) for arm, share in planned.items()}
            for planned in campaign.experiment.split
        ]
    return Design(arms, splits, bool(source.probability), bool(campaign.experiment.cluster), bool(source.id))


def planned_arms(design: Design, of_lists: list[str]) -> list[str]:
    """Empty with no plan. A list has shares of its own, so the arms that only lists have need none."""
    return list(dict.fromkeys(chain(*design.splits, of_lists))) if design.splits else []


def refuse_unplanned_arms(design: Design, planned: list[str]) -> None:
    if planned and (unplanned := [arm for arm in design.arms if arm not in planned]):
        raise InputError(
            f"experiment.split has no share for {listing(unplanned)}. If that is a new message: {ONE_FOR_EACH} If it "
            "belongs to another campaign, filter it out with 'where'. If it is another name for a known arm, add it to "
            "'arm_names'."
        )


def missing_split(design: Design, waves: list[Wave], with_wrong_ratio: Collection[str]) -> str | None:
    """Why the run must stop: one of the user's `waves` has no split with its arms, and would be left out for that."""
    for wave in waves if design.splits and not design.probabilities_logged else ():
        split = design.split_for(wave.people)
        if not split or (len(split) > len(wave.people) and wave.wave in with_wrong_ratio):
            return (
                f"Wave '{wave.wave}' has the arms {listing(wave.people)}, and experiment.split has no split with just "
                f"those. {ONE_FOR_EACH} If an arm's rows were lost, restore them, or list the wave in "
                "experiment.exclude_waves."
            )
    return None


def excluded_waves(named: list[str], waves: list[str], later_waves_possible: bool) -> set[str]:
    """A backfill may end before an excluded wave began, so its name need not be in the data."""
    with connect() as con:
        if later_waves_possible:
            return {find_label(con, wave, waves) or wave for wave in named}
        return {match_label(con, wave, waves, "A wave of experiment.exclude_waves", "wave") for wave in named}
