"""What the campaign should change: a column, events, a survey or an election."""

import math

import pandas as pd

from liftline.models.diagnostics.outliers import standing_apart
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.wording import choices
from liftline.pipelines.errors import InputError
from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.arms import is_weekly
from liftline.pipelines.tools.init.columns import named, same_name
from liftline.pipelines.tools.init.draft import Setting, Settings, fill_in, guess, suggest
from liftline.pipelines.tools.init.evidence import Evidence
from liftline.pipelines.tools.init.logs import Log, election_outcome, event_types, events_outcome, survey_outcome
from liftline.pipelines.tools.init.roles import Roles


def column_outcome(evidence: Evidence, given: str | None) -> Settings:
    sample = evidence.sample
    if given and same_name(sample, given) not in sample.numbers:
        offer = choices(given, sample.numbers)
        raise InputError(f"--outcome names '{given}', which is no column of amounts, or of yes and no. {offer}")
    outcome = {"column": Setting(same_name(sample, given)) if given else evidence.find_outcome()}
    if column := named(outcome["column"]):
        outcome |= _goal([column])
        if cap := _cap(sample.numbers[column]):
            outcome["cap"] = guess(*cap)
    return outcome


def dated_outcome(roles: Roles, given: str | None) -> Settings:
    """Empty if the outcome can only be a column of the sends."""
    sends, settings = roles.assignments
    events = roles.sources.get("events", [])
    if given:
        kinds = [kind for kind in event_types(events) if column_key(kind) == column_key(given)]
        if kinds:
            return {"events": Setting(kinds[:1])} | _goal(kinds) | _window(roles) | _as_an_amount(events, kinds)
        if events and not same_name(sends, given):
            offer = choices(given, [*event_types(events), *sends.numbers])
            raise InputError(f"--outcome names '{given}', which is no event type, nor a column of the sends. {offer}")
        return {}
    times, votes = sends.times.get(str(settings["time"].value)), roles.get("votes")
    if surveys := roles.get("surveys"):
        return {"survey": Setting(survey_outcome(*surveys))} | _window(roles)
    if votes and (election := election_outcome(*votes, None if times is None else times.min())):
        return {"election": election}
    if events:
        found = events_outcome(events)
        kinds = list(map(str, found.value or []))
        return {"events": found} | _window(roles) | _as_an_amount(events, kinds)
    return {"election": fill_in("the date of the election that the campaign was for")} if votes else {}


def _goal(outcomes: list[str]) -> Settings:
    return {"goal": guess("decrease", "by its name, fewer is better")} if names.LOSS.among(outcomes) else {}


def _window(roles: Roles) -> Settings:
    window = guess("7", "how long after the send it counts")
    if is_weekly(*roles.assignments):
        window = guess("6.5", "how long after the send it counts. This closes before the next weekly run")
    return {"window_days": window, "delay_days": suggest("0", "days until the message arrives, as for a letter")}


def _as_an_amount(events: list[Log], kinds: list[str]) -> Settings:
    """Whether somebody ordered is the default, and no order's size bears on that."""
    for sample, settings in events:
        value, column = named(settings.get("value")), named(settings.get("type"))
        if value and set(kinds) & set(event_types([(sample, settings)])):
            amounts = sample.numbers[value][sample.holds(column, kinds)] if column else sample.numbers[value]
            measure = {"measure": suggest("sum", "to aim for the sum of {}, and not for whether there is any", value)}
            cap = _cap(amounts)
            return measure | ({"cap": suggest(cap[0], f"with measure: sum, {cap[1]}")} if cap else {})
    return {}


def _cap(amounts: pd.Series) -> tuple[str, str] | None:
    """A round cap and the reason for it, if a few amounts stand apart and hold most of the variance."""
    known = amounts.dropna().reset_index(drop=True)
    squares = (known - known.mean()) ** 2
    for rows in reversed(standing_apart(known.clip(lower=0).to_numpy())):
        if squares[rows].sum() > squares.sum() / 2:
            next_largest = known.drop(rows).max()
            step = 10 ** math.floor(math.log10(next_largest))
            reason = f"the largest amount, {known.max():,.0f}, would decide the result"
            return f"{step * math.ceil(next_largest / step):.15g}", reason
    return None
