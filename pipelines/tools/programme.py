"""A programme's accounts, and why a person is on one of its lists or on none."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from liftline.pipelines.config.programme import campaign_files
from liftline.pipelines.errors import InputError
from liftline.pipelines.report.accounts import Statement, Totals, add_up
from liftline.pipelines.store.access import using_store
from liftline.pipelines.store.programme import HoldoutResult, ProgrammeFolder
from liftline.pipelines.tools.accounts import campaign_accounts

if TYPE_CHECKING:
    from liftline.pipelines.tools.explain import Explanation

# The reasons of the campaign that was given the person, if it does not contact them.
GIVEN = ("held_out", "withdrawn", "beyond_budget", "beyond_limit", "unprofitable", "not_drawn", "not_picked")


class ProgrammeStatement(BaseModel):
    programme: str
    campaigns: list[Statement]
    lists: Totals
    """Over the published lists of all its campaigns, each measured against its own holdout."""
    holdout: list[HoldoutResult]
    """The whole programme against its standing holdout, as the last run measured it."""


@dataclass(frozen=True)
class ProgrammeExplanation:
    programme: str
    person_id: str
    listed: bool
    given_to: str | None
    """The campaign that lists them, or else in whose draw they were."""
    campaigns: list[Explanation]
    notes: list[str]


@using_store()
def programme_accounts(programme_file: Path | str) -> ProgrammeStatement:
    """A campaign file that cannot be read stops it, since the totals would be short."""
    programme = ProgrammeFolder.open(Path(programme_file))
    statements = list(map(campaign_accounts, campaign_files(Path(programme_file))))
    measured = [run for run in programme.history() if run.intent == "publish" and run.holdout_results]
    return ProgrammeStatement(
        programme=programme.settings.name,
        campaigns=statements,
        lists=add_up(wave for statement in statements for wave in statement.waves if wave.is_list),
        holdout=max(measured, key=lambda run: str(run.round)).holdout_results if measured else [],
    )


@using_store()
def explain_in_programme(programme_file: Path | str, person_id: str) -> ProgrammeExplanation:
    # Imported late: the accounts need no learner.
    from liftline.pipelines.tools.explain import explain

    found, notes = [], []
    for file in campaign_files(Path(programme_file)):
        try:
            found.append(explain(file, person_id))
        except InputError as error:
            notes.append(f"{file.name} cannot say. {error}")
    given = [each for each in found if each.listed] or [each for each in found if each.reason in GIVEN]
    if winner := max(given, key=lambda each: str(each.wave), default=None):
        why = f"The programme gave them to '{winner.campaign}'."
        found = [replace(each, why=why) if _lost_to(each, winner) else each for each in found]
    name, listed = ProgrammeFolder.open(Path(programme_file)).settings.name, any(each.listed for each in found)
    return ProgrammeExplanation(name, person_id, listed, winner.campaign if winner else None, found, notes)


def _lost_to(found: Explanation, winner: Explanation) -> bool:
    return found.reason == "other_campaign" and found.wave == winner.wave and not found.through_housemate
