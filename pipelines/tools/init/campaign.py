"""Puts the guesses together as a campaign."""

import re
from pathlib import Path

import pandas as pd

from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.arms import arms_of, suggest_split
from liftline.pipelines.tools.init.columns import is_contact, is_id, named, same_name
from liftline.pipelines.tools.init.design import (
    find_cluster,
    find_control,
    find_strata,
    first_wave,
    suggest_cluster,
    with_probabilities,
)
from liftline.pipelines.tools.init.draft import Draft, Setting, Settings, sentence
from liftline.pipelines.tools.init.evidence import Evidence
from liftline.pipelines.tools.init.logs import Log
from liftline.pipelines.tools.init.outcome import column_outcome, dated_outcome
from liftline.pipelines.tools.init.roles import Roles, find_roles
from liftline.pipelines.tools.init.samples import Sample, path_setting

HOLDOUT = "holdout"


def draft_campaign(samples: list[Sample], home: Path, arm: str | None = None, outcome: str | None = None) -> Draft:
    """`arm` and `outcome` are what the user named, if anything."""
    roles = find_roles(samples, arm)
    assignments, settings = roles.assignments
    title = assignments.name if "table" in roles.sources else home.name
    draft = Draft("-".join(re.findall(r"[a-z0-9]+", title.lower())) or "campaign")
    for role, sources in roles.sources.items():
        for sample, columns in sources:
            draft.add(role, {"path": path_setting(sample, home)} | columns | sample.settings)
    for sample in roles.unused:
        sheet = f"#{sample.source.sheet}" if sample.source.sheet else ""
        unused = [file.path.name + sheet for file in sample.files]
        draft.remarks.append(sentence("Not used, as its part is unclear: {}. Opt-outs go under suppress.", unused))

    arms = list(arms_of(assignments, settings).value_counts().index) if named(settings.get("arm")) else []
    if HOLDOUT in roles.sources:
        draft.experiment["control"] = Setting(HOLDOUT, "a name for the people in sources.holdout")
    elif "blank_arm" in settings:
        draft.experiment["control"] = Setting(settings["blank_arm"].value)
    else:
        draft.experiment["control"] = find_control(assignments, named(settings["arm"]), arms)
    if "probability" not in settings:
        draft.experiment["split"] = suggest_split(assignments, {} if HOLDOUT in roles.sources else settings)
    if described := roles.get("table") or roles.get("people"):
        _examine_people(draft, roles, described, outcome)
    for sample, columns in roles.sources.get("lookups", []):
        private = [each for each in sample.columns if each != columns["key"].value and is_contact(sample, each)]
        draft.excluded += [each for each in private if each not in draft.excluded]
    draft.outcome = draft.outcome or dated_outcome(roles, outcome) or column_outcome(_of_the_sends(roles), outcome)
    draft.policy = _policy([each for each in arms if each != named(draft.experiment["control"])])
    if "arm" in settings and not named(settings["arm"]):
        draft.remarks.append("With --arm COLUMN, init also looks for the control, households, waves and leaks.")
    if "table" in roles.sources and not named(draft.outcome["column"]):
        draft.remarks.append("With --outcome COLUMN, init also looks for columns that give the outcome away.")
    return draft


def _policy(messages: list[str]) -> Settings:
    return {
        "value": Setting("40", "the worth of one outcome"),
        "costs": Setting({message: Setting("1.5") for message in messages or ["message"]}, "of each contact"),
        "audience": Setting("age >= 18", "an example of who may be listed, in SQL over features and people's columns"),
    }


def _of_the_sends(roles: Roles) -> Evidence:
    sends, settings = roles.assignments
    columns = [column for column in sends.columns if column not in (*map(named, settings.values()), *sends.kept)]
    return Evidence(sends, columns, with_probabilities(_draws(roles, sends, None).dropna()))


def _examine_people(draft: Draft, roles: Roles, described: Log, given_outcome: str | None) -> None:
    """Finds the households, the columns to exclude, a table's outcome, and the likely leaks."""
    assignments, settings = roles.assignments
    people, person, dated_by = described[0], named(described[1].get("id")), named(described[1].get("time"))
    draws = _draws(roles, people, person)
    draft.experiment |= find_cluster(people, draws["arm"], person) | find_strata(people)
    if "table" in roles.sources and not named(settings["arm"]):
        draft.experiment |= suggest_cluster(people, person)
    cluster = named(draft.experiment.get("cluster"))
    of_the_send = [named(each) for key, each in settings.items() if key != "blank_arm"] if people is assignments else []
    keys = [named(each.get("matches", each["key"])) for _, each in roles.sources.get("lookups", [])]
    columns = [column for column in people.columns if column not in (person, dated_by, cluster, *of_the_send)]
    draft.excluded = [
        each for each in columns if each not in keys and (is_id(people, each) or is_contact(people, each))
    ]
    if people is assignments:
        send_times = [each for each in names.SEND_TIME.among(columns) if each in people.times]
        draft.excluded += [each for each in send_times if each not in names.EARLIER]
        if "people" in roles.sources:
            draft.excluded += [each for each in of_the_send if each and each != person]
    if dated_by:
        # When a row stopped holding tells of a later change. Its other columns are as they were, and cannot leak.
        draft.excluded += names.VALID_TO.among(columns)
        return
    columns = [column for column in columns if column not in draft.excluded]

    units = draws.dropna()
    if unit := cluster or person:
        units = units[~people.text.loc[units.index, unit].duplicated()]
    evidence = Evidence(people, columns, with_probabilities(units))
    if "table" in roles.sources:
        draft.outcome = column_outcome(evidence, given_outcome)
    leaks = evidence.find_leaks(named(draft.outcome.get("column")))
    audience = roles.get("audience")
    # What the audience lacks is no feature anyway.
    draft.leaks = {each: why for each, why in leaks.items() if not audience or same_name(audience[0], each)}
    if len(elections := names.ELECTION_YEAR.among(columns)) > 1 and "people" in roles.sources:
        remark = "Voting history with no dates: {}. To date it, list it in votes.elections."
        draft.remarks.append(sentence(remark, elections))


def _draws(roles: Roles, people: Sample, person: str | None) -> pd.DataFrame:
    """Each row's arm, wave and logged probability, where it has them: a table's own, or those of the first sends."""
    sample, settings = roles.assignments
    if sample is not people:
        sample = sample.rows_of(str(settings["id"].value), people.text[person])
    arm, wave, probability = (named(settings.get(key)) for key in ("arm", "wave", "probability"))
    draws = pd.DataFrame(
        {
            "arm": arms_of(sample, settings) if arm else "sent" if HOLDOUT in roles.sources else None,
            "wave": sample.text[wave] if wave else "",
            "probability": sample.numbers[probability] if probability else 0,
        },
        index=sample.text.index,
    )
    if sample is people:
        return draws
    draws = draws.set_index(sample.text[settings["id"].value])[first_wave(sample, settings).to_numpy()]
    if (holdout := roles.get(HOLDOUT)) and (column := named(holdout[1]["id"])):
        held = holdout[0].rows_of(column, people.text[person])
        ids = held.text[column]
        if held_wave := named(holdout[1].get("wave")):
            ids = ids[held.text[held_wave].isin(draws["wave"])]
        draws = pd.concat([draws, pd.DataFrame({"arm": HOLDOUT}, index=ids)]).assign(wave="", probability=0)
    return draws[~draws.index.duplicated()].reindex(people.text[person]).set_axis(people.text.index)
