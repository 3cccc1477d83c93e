"""Applies policy.audience: to people for the build step, and to the evidence for the evaluate step."""

from dataclasses import dataclass, field

import numpy as np

from liftline.models.core.trial import CONTROL, Trial
from liftline.models.diagnostics.subgroups import may_be_changed_by_arm
from liftline.models.metrics.effects import MIN_UNITS_PER_ARM
from liftline.pipelines.core.catalog import Feature, column_key
from liftline.pipelines.core.condition import Condition, parse_condition
from liftline.pipelines.core.database import Connection, first_row, write_in_parts
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import remove
from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.features.audience_values import Value, find_values, values_query
from liftline.pipelines.store.counts import Counts
from liftline.pipelines.store.dataset import Dataset, read_catalog
from liftline.pipelines.store.folder import OUTSIDE
from liftline.pipelines.store.run import Run
from liftline.pipelines.targeting.audience import AudienceRule, clauses_folder, read_clauses

# Of the held-out rows that have a comparison, in control and in the messages together. Fewer give no sound interval.
FEWEST_ROWS = 20


@dataclass(frozen=True)
class EvidenceRows:
    """The valid rows on which lists are judged and forecast."""

    data: Dataset
    adjustment: np.ndarray | None
    recent: np.ndarray
    """Marks those since the effect last moved."""
    counts: Counts = field(default_factory=Counts)
    notes: list[str] = field(default_factory=list)
    shortfall: str = ""
    """Why they can support no list for this audience, if so."""


def apply_audience(con: Connection, run: Run, engine: Engine, features: dict[Feature, str], has_own: bool) -> None:
    """Call once the partitions are written. `con` is the warehouse's, and `features` has the SQL of each."""
    folder, condition = run.folder, parse_condition(str(run.campaign.policy.audience), "policy.audience")
    values = find_values(con, folder, condition.names, features)
    query = values_query(folder, values, has_own, bool(run.campaign.sources.table))
    rule = AudienceRule(condition, [value.kind for value in values], run.campaign.timezone.key, engine.worker_connect)

    layout = folder.details("partitions")
    people = write_in_parts(con, f"from ({query}) where unit is not null", layout["audience_count"])
    outside = [partition.work / OUTSIDE for partition in folder.partitions("audience")]
    files = [(people[number], target) for number, target in zip(layout["audience"], outside, strict=True)]
    counts = engine.distribute(files).collect(rule.save_outside)
    if not any(inside for inside, _ in counts):
        by_clause = {clause: sum(each[clause] for _, each in counts) for clause in condition.clauses}
        raise InputError(_nobody(condition, by_clause, list(features)))

    (exposures,) = first_row(con, "select count(outcome) from experiment")
    known = f"from ({query}) where outcome is not null"
    rows = write_in_parts(con, known, engine.partition_count(exposures), "exposure_id")
    remove(clauses_folder(folder))
    if files := [(source, clauses_folder(folder) / f"{number}.parquet") for number, source in rows.items()]:
        engine.distribute(files).collect(rule.save_clauses)
    folder.write_details("audience", _undated_columns(condition, values))


def evidence_for_audience(run: Run, data: Dataset, adjustment: np.ndarray | None, recent: np.ndarray) -> EvidenceRows:
    """Those who met the condition at their send. A message may work quite differently on the others."""
    if not run.record.policy.audience:
        return EvidenceRows(data, adjustment, recent)
    rows, notes = _rows_like_the_audience(run, data)
    if rows.all():
        return EvidenceRows(data, adjustment, recent, notes=notes)
    if _can_be_compared(data.trial, rows & recent & data.held_out):
        narrowed = Dataset(data.rows[rows], data.trial.take(rows))
        counts = Counts(rows_like_the_audience=int(rows.sum()))
        return EvidenceRows(narrowed, None if adjustment is None else adjustment[rows], recent[rows], counts, notes)
    too_few = (
        f"Only {np.sum(rows & recent):,} rows of the experiment met policy.audience at their send, too few to show "
        "what the messages do for such people."
    )
    if run.record.control_is_message:
        # Something goes out either way.
        return EvidenceRows(data, adjustment, recent, notes=[*notes, f"{too_few} The list is judged on all rows."])
    return EvidenceRows(
        data, adjustment, recent, notes=notes, shortfall=f"{too_few} Widen the audience, or test on it."
    )


def _can_be_compared(trial: Trial, rows: np.ndarray) -> bool:
    if not rows.any():
        return False
    sizes = trial.take(rows).cell_units()
    sizes = np.where(sizes >= MIN_UNITS_PER_ARM, sizes, 0)
    control, treated = sizes[:, CONTROL], sizes[:, CONTROL + 1 :].sum(axis=1)
    return bool(min(control[treated > 0].sum(), treated[control > 0].sum()) >= FEWEST_ROWS)


def _rows_like_the_audience(run: Run, data: Dataset) -> tuple[np.ndarray, list[str]]:
    """A clause chooses among the experiment's rows only if the arm cannot have changed who meets it."""
    rows, notes = np.ones(len(data.rows), bool), []
    features = {feature.origin for feature in read_catalog(run.folder) if feature.is_undated}
    # These stay features, but are blank in the rows whose value at the send is not on record.
    features -= set((run.folder.details("leaks") or {}).get("partly", ()))
    met = read_clauses(run.folder, data.rows["exposure_id"]).to_numpy().T
    for (clause, columns), meets in zip(run.folder.details("audience").items(), met, strict=True):
        unknown = [name for name, state in columns.items() if state != "today" and name not in features]
        doubtful = [name for name, state in columns.items() if state == "today"]
        # Without a random draw, the arms may differ in anything.
        if not unknown and doubtful and (not run.record.randomised or may_be_changed_by_arm(data.trial, meets)):
            unknown = doubtful
        if unknown:
            notes.append(
                f"The gate and the forecast leave {clause} of policy.audience aside, because {listing(unknown)} is "
                "not known as it was at the send. Use a feature from the events in its place, to measure the list on "
                "these people alone."
            )
        else:
            rows &= meets
    return rows, notes


def _undated_columns(condition: Condition, values: list[Value]) -> dict[str, dict[str, str]]:
    """For each clause, its people's columns, each with what is known of it at the send."""
    by_name = {column_key(name): value for name, value in zip(condition.names, values, strict=True)}
    return {
        clause: {value.origin: value.at_the_send for name in names if (value := by_name[column_key(name)]).origin}
        for clause, names in condition.clauses.items()
    }


def _nobody(condition: Condition, by_clause: dict[str, int], features: list[Feature]) -> str:
    sentences = [f"{count:,} people meet {clause}." for clause, count in by_clause.items() if len(by_clause) > 1]
    for name in condition.names:
        is_its_level = [each for each in features if each.level and column_key(each.origin) == column_key(name)]
        if levels := [str(each.level) for each in is_its_level if each.level != "other"]:
            sentences.append(f"'{name}' has values such as {listing(levels, 20)}.")
    way_on = "A comparison with a blank is not met: add 'or <name> is null' to let blanks in. Correct or widen it."
    return " ".join(["Nobody meets policy.audience.", *sentences, way_on])
