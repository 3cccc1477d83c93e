"""`liftline explain`: why a person is on the live list, or is not. It reads only what the list stored."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftline.models.targeting.options import Options
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.core.cells import from_text_cell
from liftline.pipelines.core.database import connect, literal, read_parquet
from liftline.pipelines.core.wording import listing, moment
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.opt_outs import opted_out
from liftline.pipelines.store.access import using_store
from liftline.pipelines.store.dataset import as_matrix
from liftline.pipelines.store.folder import EXCLUDED, FEATURES, campaign_folder
from liftline.pipelines.store.forgotten import find_forgotten
from liftline.pipelines.store.history import list_runs, live_record
from liftline.pipelines.store.opt_outs import is_in_force, opt_outs_file
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.store.scores import expected_orders
from liftline.pipelines.store.stored_list import SCORES, StoredList
from liftline.pipelines.targeting.policy import policy_of
from liftline.pipelines.targeting.standing import Reason, standing_of, who_opted_out
from liftline.pipelines.training.learning import stored_model
from liftline.pipelines.training.own_drivers import Driver, own_drivers

BACKGROUND_PEOPLE = 500
NOT_LIVE = {
    "held": "was held",
    "awaiting_approval": "waits for approval",
    "rejected": "was rejected",
    "failed": "failed",
    "draft": "was a draft",
    "backfill": "was a backfill",
}


@dataclass(frozen=True)
class MessageScore:
    uplift: float
    cost: float
    gain: float
    """After the cost: in profit with policy.value, else in good outcomes. A household's contact is shared out."""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    campaign: str
    person_id: str
    """As the list spells it."""
    reason: Reason
    why: str
    listed: bool = False
    through_housemate: bool = False
    """Whether the reason is a housemate's."""
    wave: str | None = None
    run_id: str | None = None
    arm: str | None = None
    rank: int | None = None
    listed_as: str | None = None
    """The id on their row of the list, which may be a housemate's."""
    segment: str | None = None
    binary_outcome: bool = True
    baseline: float | None = None
    scores: dict[str, MessageScore] = field(default_factory=dict)
    drivers_of: str | None = None
    """The message whose uplift the drivers explain: their own, or else their best."""
    drivers: list[Driver] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@using_store()
def explain(campaign_file: Path | str, person_id: str) -> Explanation:
    """An id that matches nobody as it is written is tried again as an opt-out's is."""
    campaign, asked = load_campaign(Path(campaign_file)), str(person_id).strip()
    out = campaign_folder(Path(campaign_file), campaign)
    if not (live := live_record(out)):
        why, notes = "The campaign has published no list.", _later_run(out, None)
        return Explanation(campaign=campaign.name, person_id=asked, reason="no_list", why=why, notes=notes)
    with connect() as con:
        stored = StoredList.live(con, out)
        found = _explain(stored, person) if (person := _match(stored, asked)) else _stranger(stored, asked)
    notes = [*found.notes, *_about_the_list(live), *_later_run(out, live)]
    return replace(found, campaign=campaign.name, wave=live.wave, run_id=live.run_id, notes=notes)


def _match(stored: StoredList, asked: str) -> str | None:
    matches = opted_out(stored.everybody, f"(select {literal(asked)} as person_id)")
    people = sorted(person for person, _ in stored.con.execute(matches).fetchall())
    if len(people) > 1 and asked not in people:
        raise InputError(f"'{asked}' could be {listing(people)}. Give the id exactly.")
    return asked if asked in people else next(iter(people), None)


def _stranger(stored: StoredList, asked: str) -> Explanation:
    only, campaign = f"(select {from_text_cell(literal(asked))} as person_id)", stored.record.campaign
    if find_forgotten(stored.con, stored.out, only):
        why = "They were erased by `liftline forget`, and every list leaves them out."
        return Explanation(campaign=campaign, person_id=asked, reason="forgotten", why=why)
    why, notes = "Nobody with this id was among the people when the list was drawn.", []
    if not stored.table(SCORES) and (not stored.table(EXCLUDED) or stored.drawn.counts.get("beyond_the_limits")):
        why = "Nobody with this id took part in the list's draw, and its record of the others is not kept."
    if (path := opt_outs_file(stored.out)).exists():
        in_force = f"(from {read_parquet(path)} where {is_in_force()})"
        if stored.con.execute(opted_out(only, in_force)).fetchall():
            notes.append("The id is among the opt-outs.")
    return Explanation(campaign=campaign, person_id=asked, reason="unknown", why=why, notes=notes)


def _explain(stored: StoredList, person: str) -> Explanation:
    assigned = stored.row(stored.ledger, person)
    target = stored.row(stored.targets, person) or stored.row(
        stored.targets, assigned["listed_as"] if assigned else person
    )
    # All who are eligible in a randomised household get the same arm, by their summed gains.
    members = list(stored.rows(stored.ledger, [assigned["unit"]], "unit")["person_id"]) if assigned else [person]
    scores = stored.rows(stored.table(SCORES), members)
    options, own = _scores(stored.drawn, scores, person) if len(scores) else (None, {})
    standing = standing_of(stored, person, assigned, target, options)
    found = Explanation(
        campaign=stored.record.campaign,
        person_id=person,
        **vars(standing),
        listed=bool(target),
        **_place(target),
        segment=assigned["segment"] if assigned else None,
        binary_outcome=stored.drawn.binary_outcome,
        baseline=float(scores["baseline"][scores["person_id"] == person].iloc[0]) if own else None,
        scores=own,
        notes=_about_the_person(
            stored, person, len(members), is_eligible=bool(assigned) and standing.reason != "withdrawn"
        ),
    )
    return _with_drivers(stored, found)


def _place(target: dict[str, Any] | None) -> dict[str, Any]:
    return {"arm": target["arm"], "rank": int(target["rank"]), "listed_as": target["person_id"]} if target else {}


def _scores(record: RunRecord, scores: pd.DataFrame, person: str) -> tuple[Options, dict[str, MessageScore]]:
    """Those of the whole unit, and the person's own."""
    people, policy = list(scores["person_id"].unique()), policy_of(record)
    uplift, baseline = (scores[name].to_numpy().reshape(len(people), -1) for name in ("uplift", "baseline"))
    predicted, unit = np.column_stack([baseline[:, 0], baseline + uplift]), np.zeros(len(people), int)
    orders, place = expected_orders(scores, record.order_measures, len(people)), people.index(person)
    tables = (
        policy.with_control(uplift),
        policy.cost(predicted.clip(0), unit, orders),
        policy.net(predicted, unit, orders),
    )
    by_message = np.transpose([table[place] for table in tables]).tolist()
    own = {arm: MessageScore(*values) for arm, values in zip(record.messages, by_message, strict=True)}
    return policy.options(predicted, unit, orders), own


def _with_drivers(stored: StoredList, found: Explanation) -> Explanation:
    record, features = stored.drawn, stored.table(FEATURES)
    rivals = {arm: score.gain for arm, score in found.scores.items() if arm != record.control}
    if not (rivals and features and (stored.out / "state" / "models" / str(record.model)).exists()):
        lost = "features or model" if rivals else "scores"
        return replace(found, notes=[*found.notes, f"This list's {lost} for them are not kept."])
    arm = found.arm if found.arm in rivals else max(rivals, key=rivals.__getitem__)
    model, catalog = stored_model(stored.out, str(record.model))
    sample = f"select person_id from {features} order by md5(person_id) limit {BACKGROUND_PEOPLE}"
    queries = (
        f"from {features} where person_id = {literal(found.person_id)}",
        f"from {features} semi join ({sample}) using (person_id) order by person_id",
    )
    person, audience = (as_matrix(stored.con.sql(query).to_arrow_table(), catalog) for query in queries)
    return replace(found, drivers_of=arm, drivers=own_drivers(model, catalog, arm, person[0], audience))


def _about_the_person(stored: StoredList, person: str, members: int, is_eligible: bool) -> list[str]:
    notes = []
    if members > 1:
        notes.append(f"The {members} eligible people of their household get the same, by their summed gains.")
    if is_eligible and who_opted_out(stored, [person]):
        notes.append("They are among the opt-outs that were read since.")
    return notes


def _about_the_list(live: RunRecord) -> list[str]:
    notes = [f"The live list is a rollback to that of run {live.restored_run}."] if live.restored_run else []
    if live.valid_until and live.valid_until < datetime.now(UTC):
        notes.append(f"The list expired on {moment(live.valid_until)}.")
    return notes


def _later_run(out: Path, live: RunRecord | None) -> list[str]:
    last = next((record for record in list_runs(out) if record.status not in ("checked", "running")), None)
    if not last or last.status not in NOT_LIVE or (live and last.started_at <= live.started_at):
        return []
    return [
        f"The last run, {last.run_id}, {NOT_LIVE[last.status]}" + (". This is the list before it." if live else ".")
    ]
