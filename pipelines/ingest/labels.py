"""Matches the labels in a campaign file with those in the data."""

from typing import Any

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.policy import Policy
from liftline.pipelines.core.database import Connection, first_row, literal, on_driver
from liftline.pipelines.core.wording import choices, listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.casts import label_key, label_of

MAX_ARMS = 50
HOW_TO_ADD = " If it is a new message, name it in policy.new_messages, and the next lists will test it."


def refuse_many_arms(con: Connection, rows: str, column: str) -> None:
    (count,) = first_row(con, f"select count(distinct lower(arm)) from {rows}")
    if count > MAX_ARMS:
        raise InputError(
            f"Column '{column}' has {count:,} values, and the limit is {MAX_ARMS} arms. "
            "Name the column that says which message each person got."
        )


def find_control(con: Connection, arms: list[str], column: str, control: str, setting: str) -> str:
    """Its spelling among the `arms`, which must hold something to compare it with."""
    if len(arms) == 1:
        raise InputError(
            f"Column '{column}' has only one arm, {listing(arms)}. Uplift is a comparison: include both "
            "the people who were contacted and those who were held out, or list the latter in sources.holdout."
        )
    return match_label(con, control, arms, setting, "arm")


def resolve_policy(
    con: Connection, campaign: Campaign, arms: list[str], unsent_arm: str | None, later_arms_possible: bool
) -> tuple[Policy, dict[str, str]]:
    """The policy and publish.salesforce_campaigns, with their arms spelt as in the data."""
    policy, publish = campaign.policy, campaign.publish
    new_messages = _new_messages(con, campaign, arms)
    arms = list(dict.fromkeys(arms + new_messages))

    def respelt(setting: str, given: dict[str, Any]) -> dict[str, Any]:
        # A backfill may end before an arm began.
        for arm in () if later_arms_possible else given:
            match_label(con, arm, arms, f"An arm of {setting}", "arm", HOW_TO_ADD)
        return {find_label(con, arm, arms) or arm: value for arm, value in given.items()}

    costs, caps = respelt("policy.costs", policy.costs), respelt("policy.max_per_arm", policy.max_per_arm)
    campaigns = respelt("publish.salesforce_campaigns", publish.salesforce_campaigns)
    in_use = [arm for arm in arms if arm != unsent_arm and caps.get(arm) != 0]
    if costs:
        _refuse_missing_arms("policy.costs", costs, in_use)
    if "salesforce" in publish.formats:
        _refuse_missing_arms("publish.salesforce_campaigns", campaigns, in_use)
    return policy.model_copy(update={"costs": costs, "max_per_arm": caps, "new_messages": new_messages}), campaigns


def _new_messages(con: Connection, campaign: Campaign, arms: list[str]) -> list[str]:
    """Spelt as in the data, or else as they will be read once they are in it."""
    names: list[str] = []
    for given in campaign.policy.new_messages:
        (as_read,) = first_row(on_driver(con), f"select {label_of(f'trim({literal(given)})')}")
        if not as_read or find_label(con, given, [campaign.experiment.control]):
            raise InputError(f"policy.new_messages has '{given}', which is blank or the control. Remove it there.")
        names.append(find_label(con, given, arms + names) or as_read)
    return list(dict.fromkeys(names))


def _refuse_missing_arms(setting: str, given: dict[str, Any], in_use: list[str]) -> None:
    if missing := [arm for arm in in_use if arm not in given]:
        raise InputError(
            f"{setting} has nothing for {listing(missing)}. If that is another name for a known arm, add it to the "
            "source's 'arm_names'. Otherwise add it here, or retire the arm with 0 in policy.max_per_arm."
        )


def find_label(con: Connection, given: str, known: list[str]) -> str | None:
    """The spelling in `known` of the label that the user gave."""
    same = f"{label_key('label')} = {label_key(literal(given))}"
    matches = on_driver(con).execute(f"from unnest(?::varchar[]) as known(label) where {same}", [known]).fetchall()
    return matches[0][0] if matches else None


def match_label(con: Connection, given: str, known: list[str], setting: str, what: str, way_on: str = "") -> str:
    if (label := find_label(con, given, known)) is None:
        raise InputError(f"{setting} is '{given}', but the data has no such {what}. {choices(given, known)}{way_on}")
    return label
