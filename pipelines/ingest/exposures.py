"""The source that says who got which arm: `exposures` or `table`. The staging models in dbt interpret it."""

from datetime import datetime

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.sources import Exposures
from liftline.pipelines.core.cells import FORMULA_STARTS, QUOTE
from liftline.pipelines.core.database import Connection, first_row, literal
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.core.wording import moment
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.orders import order_fields
from liftline.pipelines.ingest.row_numbers import load_with_ids
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource, id_field
from liftline.pipelines.readers.time_range import TimeRange
from liftline.pipelines.readers.where import renamed
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.ledger import read_ledger
from liftline.pipelines.store.record import ONLY_MESSAGE

MAX_BLANKS_PER_SMALLEST_ARM = 0.01


def open_log(con: Connection, campaign: Campaign, folder: RunFolder) -> OpenSource:
    source = campaign.sources.assignments
    timed = isinstance(source, Exposures)
    name = "exposures" if timed else "table"
    # A CRM's log of a list's sends may lack these two. The ledger has them.
    from_ledger = timed and bool(read_ledger(folder.out))

    def unless_in_ledger(key: str, cast: casts.Cast, type: str) -> Field:
        checked = cast if from_ledger else casts.required(cast)
        return Field(getattr(source, key), f"sources.{name}.{key}", checked, type, may_be_absent=from_ledger)

    fields = {
        "person_id": id_field(name, source.id),
        "cluster_id": Field(None if timed else campaign.experiment.cluster, "experiment.cluster", casts.text),
        "wave": unless_in_ledger("wave", casts.label, "varchar"),
        "exposed_at": Field(getattr(source, "time", None), f"sources.{name}.time", casts.time, "timestamp"),
        "arm": Field(source.arm, f"sources.{name}.arm", renamed(source.arm_names), otherwise=literal(ONLY_MESSAGE)),
        "probability": unless_in_ledger("probability", casts.probability, "double"),
        "outcome": Field(campaign.outcome.column, "outcome.column", casts.outcome, "double"),
        **order_fields(name, source),
    }
    for number, column in enumerate(campaign.outcome.columns):
        fields[f"part_{number}"] = Field(column, "outcome.columns", casts.outcome, "double")
    return OpenSource(con, folder.home, name, source, fields)


def load_log(con: Connection, campaign: Campaign, log: OpenSource) -> None:
    cleaned = {column: _unquoted(column) for column in ("person_id", "arm") if campaign.sources.exposures}
    if blank_arm := campaign.sources.assignments.blank_arm:
        cleaned["arm"] = f"coalesce({cleaned.get('arm', 'arm')}, {casts.label_of(literal(blank_arm))})"
    if campaign.outcome.columns:
        parts = enumerate(campaign.outcome.parts.values())
        cleaned["outcome"] = " + ".join(f"{part.weight}::double * part_{number}" for number, part in parts)
    load_with_ids(con, log, cleaned, numbered=True)


def load_sends(con: Connection, campaign: Campaign, folder: RunFolder, since: datetime | None = None) -> str:
    """A query for the log as it stands now, past as-of too. Rows from before `since` may be left out."""
    log = open_log(con, campaign, folder)
    log.within = TimeRange("exposed_at", since, None, reaches=since) if since else None
    load_log(con, campaign, log)
    return f"from {log.table}"


def _unquoted(column: str) -> str:
    """A CRM may log a cell with the quote that kept it text in the list."""
    quoted = ", ".join(literal(QUOTE + start) for start in FORMULA_STARTS)
    return f"case when left({column}, 2) in ({quoted}) then substr({column}, 2) else {column} end"


def count_blank_arms(con: Connection, log: OpenSource) -> int:
    """They enter no comparison. Were they all of one arm, leaving out many would bias it."""
    blanks, smallest = first_row(
        con,
        f"""select coalesce(max(size) filter (arm is null), 0), min(size) filter (arm is not null and size >= 30)
        from (select lower(arm) as arm, count(*) as size from {log.table} group by all)""",
    )
    if blanks > MAX_BLANKS_PER_SMALLEST_ARM * (smallest or 0):
        raise InputError(
            f"{log.files[0].path}: column '{log.fields['arm'].column}' has a blank in {blanks:,} rows, enough to bend "
            "the result. Fill them in, remove those who were not in the experiment, or name their arm with 'blank_arm'."
        )
    return int(blanks)


def check_times(con: Connection, log: OpenSource, control: str, as_of: datetime) -> tuple[int, int]:
    """Returns the number of controls that have no time, and that of rows at or after as-of."""
    untimed, earlier, later = first_row(
        con,
        f"""select count(arm) filter (exposed_at is null), count(*) filter (exposed_at < {timestamp(as_of)}),
            count(*) filter (exposed_at >= {timestamp(as_of)})
        from {log.table}""",
    )
    if untimed:
        _refuse_untimed_sends(con, log, control)
    if not earlier:
        raise InputError(
            f"sources.exposures has nothing before {moment(as_of)}. Give a later as-of, or an "
            "event log that runs past the sends."
        )
    return untimed, later


def _refuse_untimed_sends(con: Connection, log: OpenSource, control: str) -> None:
    (blanks,) = first_row(
        con,
        f"""select count(arm) from {log.table}
        anti join (select distinct wave as timed_wave from {log.table} where exposed_at is not null) as waves
            on wave = timed_wave and lower(arm) = {casts.label_key(literal(control))}
        where exposed_at is null""",
    )
    if blanks:
        raise InputError(
            f"{log.files[0].path}: column '{log.fields['exposed_at'].column}' is blank in {blanks:,} "
            "rows. Fill it in: only control rows of a named wave may have no time."
        )
