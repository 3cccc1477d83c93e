"""The columns of experiment.strata, which the model stg_strata turns into numbers."""

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection
from liftline.pipelines.ingest.people_history import is_history
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource


def add_strata(campaign: Campaign, log: OpenSource, described: list[OpenSource]) -> None:
    """From the log if it has the column, and else from the people."""
    for number, name in enumerate(campaign.experiment.strata):
        logged = column_key(name) in log.columns and not campaign.sources.holdout
        source = log if logged or not described else described[0]
        source.fields[f"stratum_{number}"] = Field(name, "experiment.strata", casts.folded_label, may_be_absent=logged)


def create_people_strata(con: Connection, campaign: Campaign, log: OpenSource, described: list[OpenSource]) -> None:
    """It has no rows if the log gives every column."""
    source = described[0] if described else log
    is_needed = bool(campaign.experiment.strata) and source is not log
    keys, table = ("person_id, record_id", "people_history") if is_history(source) else ("person_id", source.table)
    con.execute(f"""
        create view people_strata as
        select {keys} {stratum_columns(campaign, source)} from {table} where {is_needed}""")


def stratum_columns(campaign: Campaign, source: OpenSource) -> str:
    """To follow other columns in a select from `source`. Those that another source gives are null."""
    names = (f"stratum_{number}" for number in range(len(campaign.experiment.strata)))
    return "".join(f", {name}" if name in source.fields else f", null::text as {name}" for name in names)
