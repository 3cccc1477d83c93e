"""Has dbt build features and labels, and writes them out under their readable names."""

from dataclasses import asdict
from pathlib import Path

from liftline.pipelines.catalog import Feature, without
from liftline.pipelines.database import Connection, connect, identifier, literal, read_parquet
from liftline.pipelines.dbt import run_dbt
from liftline.pipelines.files import replacing
from liftline.pipelines.own_models import build_own_models, offer_people, own_columns
from liftline.pipelines.run import Run
from liftline.pipelines.sources.casts import finite

LEADING_COLUMNS = ("person_id", "wave", "arm", "probability", "outcome")


def build(run: Run) -> None:
    # Built aside and moved into place, so that someone reading the last warehouse locks nothing.
    with replacing(run.dir / "warehouse") as folder:
        folder.mkdir()
        warehouse = folder / "warehouse.duckdb"
        with connect(warehouse, run.dir) as con:
            con.execute("create schema raw")
            for table in (run.work / "raw").glob("*.parquet"):
                con.execute(f"create view raw.{table.stem} as from {read_parquet(table)}")
            if run.campaign.features.models:
                offer_people(con)
        run_dbt(["build", "--exclude-resource-type", "unit_test"], warehouse, run.dir / "logs")
        own_tables = build_own_models(run, warehouse) if run.campaign.features.models else []
        with connect(warehouse, run.dir) as con:
            _export(con, run, own_tables)


def _export(con: Connection, run: Run, own_tables: list[str]) -> None:
    named, values = _name_features(con, own_tables)
    event_types = [name for (name,) in con.execute("select distinct activity from int_behaviour").fetchall()]
    kept = without(named, run.campaign.features.exclude, "exclude", [*run.details("ingest")["columns"], *event_types])
    run.write_details("features", [asdict(named[index]) for index in kept])
    columns = "".join(f", {values[index]} as {identifier(named[index].name)}" for index in kept)
    features = "features" + "".join(f" left join {identifier(table)} using (snapshot_id)" for table in own_tables)
    leading = ", ".join(f"experiment.{column}" for column in LEADING_COLUMNS)
    _copy(
        con,
        f"""select {leading} {columns} from {features} join experiment on experiment.exposure_id = snapshot_id
        where experiment.outcome is not null order by experiment.exposure_id""",
        run.dir / "training.parquet",
    )
    _copy(
        con,
        f"select * exclude (cluster_id), {_unit('experiment')} from experiment order by exposure_id",
        run.work / "rows.parquet",
    )
    _copy(
        con,
        f"""select features.person_id, {_unit("features")} {columns} from {features}
        where features.is_audience order by features.person_id""",
        run.work / "audience.parquet",
    )
    if len(run.campaign.outcome.parts) > 1:
        _copy(con, "select exposure_id, part_id, value from int_outcome_parts", run.work / "outcome_parts.parquet")


def _unit(table: str) -> str:
    return f"coalesce('household ' || {table}.cluster_id, 'person ' || {table}.person_id) as unit"


def _name_features(con: Connection, own_tables: list[str]) -> tuple[list[Feature], list[str]]:
    """Each feature, and the SQL for its value."""
    entries = con.execute("""
        select 'features.feature_' || feature_id, name, family, origin, measure,
            case when family = 'category' then name[length(origin) + 2:] end
        from feature_catalog order by feature_id""").fetchall()
    entries += [
        (finite(f"{identifier(table)}.{identifier(column)}::double"), column, "own", table, "number", None)
        for table in own_tables
        for column in own_columns(con, table)
    ]
    taken, features = {*LEADING_COLUMNS, "unit"}, []
    for _, name, *rest in entries:
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        features.append(Feature(name, *rest))
    return features, [value for value, *_ in entries]


def _copy(con: Connection, query: str, path: Path) -> None:
    with replacing(path) as scratch:
        con.execute(f"copy ({query}) to {literal(scratch)} (format parquet)")
