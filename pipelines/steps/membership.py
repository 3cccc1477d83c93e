"""What its programme asks of a run's list, if the campaign is in one."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from liftline.pipelines.config.policy import Policy
from liftline.pipelines.core.database import Connection, read_parquet
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.programme import ProgrammeFolder
from liftline.pipelines.store.record import InProgramme
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.eligibility import Bars
from liftline.pipelines.targeting.programme import Occasion, budget_left, programme_bars

ROUNDING = 1e-6
SPENT = "The programme's budget goes to its other campaigns. Only a run of the programme shares it out afresh."


class Allotment(BaseModel):
    """details/allotment.json: what a programme's run gave this campaign. The people are in `allotted_file`."""

    run_id: str
    round: str
    campaigns: list[str]
    """Those that were given people."""
    budget: float | None
    budget_for_tests: float | None


@dataclass(frozen=True, kw_only=True)
class Joined(StepResult):
    programme: InProgramme
    policy: Policy
    budget_for_tests: float | None


@dataclass(frozen=True)
class Membership:
    programme: ProgrammeFolder
    occasion: Occasion
    allotment: Allotment | None = None

    def bars(self, con: Connection, engine: Engine, own: Bars, always: str | None) -> tuple[Bars, list[str]]:
        """The campaign's `own` with the programme's, and any doubts about those.

        The people of the subquery `always` get the same in the holdout and outside it, and so bias nothing.
        """
        shared = programme_bars(con, engine.connect, self.programme, self.occasion)
        if shared.in_programme_holdout and always:
            shared.in_programme_holdout += f" and person_id not in (select person_id from {always})"
        bars = replace(
            own,
            capped=_either(own.capped, shared.capped),
            in_other_campaign=_either(own.in_other_campaign, shared.in_other_campaign),
            in_programme_holdout=shared.in_programme_holdout,
        )
        return bars, shared.doubts

    def not_allotted(self, run: Run, audience: str) -> str | None:
        if not self.allotment:
            return None
        allotted = read_parquet(allotted_file(run))
        return f"(select person_id from {audience} anti join {allotted} as allotted using (person_id))"

    def budget(self, policy: Policy) -> float | None:
        """The least of the campaign's own, its share, and what the round's other lists have left."""
        if not policy.costs:
            return None
        share = self.allotment.budget if self.allotment else None
        budgets = (policy.budget, share, budget_left(self.programme, self.occasion))
        return min((budget for budget in budgets if budget is not None), default=None)

    def is_spent(self, policy: Policy) -> bool:
        return (budget := self.budget(policy)) is not None and budget <= 0

    def joined(self, policy: Policy) -> Joined:
        budget = self.budget(policy)
        run_id = self.allotment.run_id if self.allotment else None
        for_tests = self.allotment.budget_for_tests if self.allotment else None
        name, file = self.programme.settings.name, self.programme.file.name
        return Joined(
            programme=InProgramme(name=name, file=file, round=self.occasion.round, run_id=run_id),
            policy=policy.model_copy(update={"budget": budget}),
            budget_for_tests=None if for_tests is None or budget is None else min(for_tests, budget),
        )


def allotted_file(run: Run) -> Path:
    return run.work / "allotted.parquet"


def for_new_list(run: Run, programme: ProgrammeFolder, end: datetime) -> Membership:
    record = run.record
    assert record.as_of and record.wave
    if not (stored := run.folder.details("allotment")):
        own = [record.campaign]
        return Membership(programme, Occasion(record.as_of, end, record.wave, programme.current_round(), own, True))
    allotment = Allotment.model_validate(stored)
    # Until another campaign has replaced its list, a CRM may be sending the old one.
    replacing = [record.campaign] if record.intent == "publish" else allotment.campaigns
    return Membership(programme, Occasion(record.as_of, end, record.wave, allotment.round, replacing), allotment)


def for_drawn_list(run: Run, programme: ProgrammeFolder, start: datetime, end: datetime | None) -> Membership:
    """For an approval or a rollback."""
    record = run.record
    return Membership(programme, Occasion(start, end, str(record.wave), programme.current_round(), [record.campaign]))


def added_by_hand(assignments: Path) -> str:
    return f"(from {read_parquet(assignments)} where reason = 'always')"


def _either(one: str | None, other: str | None) -> str | None:
    return f"(from {one} union all from {other})" if one and other else one or other
