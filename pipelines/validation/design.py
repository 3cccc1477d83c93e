"""The campaign file's account of the experiment, with its arms and waves spelt as in the data."""

from liftline.expectations.wave_statistics import Design
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import connect
from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.labels import find_label, match_label


def read_design(campaign: Campaign, arms: list[str]) -> Design:
    planned, source = campaign.experiment.split or {}, campaign.sources.assignments
    with connect() as con:
        split = {find_label(con, arm, arms) or arm: share / sum(planned.values()) for arm, share in planned.items()}
    return Design(arms, split, bool(source.probability), bool(campaign.experiment.cluster), bool(source.id))


def refuse_unplanned_arms(design: Design, of_lists: list[str]) -> None:
    """A list has shares of its own, so the arms that only lists have need none."""
    if design.split and (unplanned := [arm for arm in design.arms if arm not in (*design.split, *of_lists)]):
        raise InputError(f"experiment.split has no share for {listing(unplanned)}. Give every arm its share.")


def excluded_waves(named: list[str], waves: list[str], later_waves_possible: bool) -> set[str]:
    """A backfill may end before an excluded wave began, so its name need not be in the data."""
    with connect() as con:
        if later_waves_possible:
            return {find_label(con, wave, waves) or wave for wave in named}
        return {match_label(con, wave, waves, "A wave of experiment.exclude_waves", "wave") for wave in named}
