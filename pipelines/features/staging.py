"""Tells dbt which of the campaign rules apply, and reads back what its staging models found."""

import json

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import Connection, first_row
from liftline.pipelines.errors import InputError, ValidationFailed
from liftline.pipelines.store.counts import Counts

MAX_SHARE_OF_HOLDOUT_SENT = 0.001


def optional_parts(
    campaign: Campaign, has_lists: bool, has_untimed_controls: bool, has_always: bool = False
) -> dict[str, bool]:
    """Whether the campaign needs each. Each dbt model takes time even with no rows, so the others are not built."""
    sources, first_only = campaign.sources, campaign.experiment.first_exposure_only
    may_be_always_on = first_only is None and sources.exposures and not sources.exposures.wave
    parts = {
        "lists": has_lists,
        "unsent_effects": has_lists and campaign.policy.frequency_cap and campaign.outcome.events,
        "late_sends": sources.exposures and campaign.experiment.late_days,
        "always": has_always,
        "wave_starts": sources.exposures and campaign.experiment.randomised,
        "control_times": has_untimed_controls,
        "holdout_twins": sources.holdout and not sources.holdout.wave,
        "holdout_waves": sources.holdout and sources.holdout.wave,
        "always_on": may_be_always_on,
        "first_exposures": may_be_always_on or (first_only and sources.exposures),
        "strata": campaign.experiment.strata,
        "audience_from_log": sources.audience_name == "exposures",
        # Users' own models are offered the votes, and the sequence encoder the answers, even if there are none.
        "votes": sources.votes or campaign.features.models,
        "answers": sources.surveys or campaign.features.sequence,
        "voting": sources.votes,
        "preferences": any(events.attributes for events in sources.events),
        "sequence": campaign.features.sequence,
        "recent": campaign.features.sequence or sources.surveys,
    }
    return {part: bool(is_needed) for part, is_needed in parts.items()}


def dbt_options(campaign: Campaign, parts: dict[str, bool]) -> list[str]:
    unused = [part for part, is_needed in parts.items() if not is_needed]
    variables = {
        "unused": unused,
        "time_zone": campaign.timezone.key,
        "dated_people": bool(campaign.sources.people and campaign.sources.people.time),
        "stratum_columns": len(campaign.experiment.strata),
    }
    return ["--vars", json.dumps(variables), "--exclude", *(f"tag:{part}" for part in unused)]


def read_arms(con: Connection) -> list[str]:
    return sorted(arm for (arm,) in con.execute("select distinct spelling from stg_arms").fetchall())


def count_exposures(con: Connection, parts: dict[str, bool]) -> Counts:
    exposures, repeats = first_row(con, "select count(*), count(*) filter (is_repeat) from stg_exposures")
    counts = Counts(exposures=exposures)
    if parts["first_exposures"] and con.execute("from stg_first_exposures limit 1").fetchall():
        counts["repeated_exposures"] = repeats
    if parts["late_sends"]:
        late = "stg_late_sends join stg_own_rows using (source_row) where is_new"
        people = f"select distinct main_wave, person_key from {late}"
        (counts["late_sends"],) = first_row(con, f"select count(*) from ({people}) as people")
    if parts["wave_starts"]:
        (counts["waves_with_one_start"],) = first_row(con, "select count(distinct wave_number) from int_wave_starts")
    if parts["holdout_twins"]:
        (counts["held_out_but_sent"],) = first_row(con, "select count(*) from stg_held_out where was_sent")
    return counts


def refuse_contacted_holdout(con: Connection, counts: Counts) -> None:
    if not (sent := counts.get("held_out_but_sent")):
        return
    (held,) = first_row(con, "select count(*) from stg_held_out")
    if sent > MAX_SHARE_OF_HOLDOUT_SENT * held:
        raise ValidationFailed(
            f"{sent:,} of the {held:,} people in sources.holdout were sent something. Remove the wrong rows, or if "
            "the holdout changed from wave to wave, name its 'wave' column. If those were the sends of a published "
            "list, log the list's name as their wave."
        )


def refuse_blanks_outside_lists(con: Connection, campaign: Campaign) -> None:
    """Once a campaign has a ledger, its log may leave the wave and the probability blank for a list's sends."""
    own = """(
        select wave, probability, is_control, coalesce(wave, exposed_at::date::text) as batch
        from stg_marked_exposures left join stg_arms using (arm) where sent_for is null)"""
    blanks = {
        "wave": "wave is null and is_control",
        "probability": f"probability is null and batch in (select batch from {own} where is_control)",
    }
    for key, is_blank in blanks.items():
        column = getattr(campaign.sources.exposures, key, None)
        if column and con.execute(f"from {own} where {is_blank} limit 1").fetchall():
            raise InputError(
                f"sources.exposures: column '{column}' is blank or absent in an experiment of your own. Fill it in: "
                "only the sends of a published list may lack it."
            )
