"""Has dbt build features and labels, and writes them out under their readable names."""

from dataclasses import asdict
from pathlib import Path

from liftline.pipelines.catalog import Feature, without
from liftline.pipelines.database import Connection, connect, identifier, literal, read_parquet
from liftline.pipelines.dbt import run_dbt
from liftline.pipelines.files import replacing
from liftline.pipelines.run import Run

LEADING_COLUMNS = ("person_id", "wave", "arm", "probability", "outcome")
UNIT = "coalesce('household ' || cluster_id, 'person ' || person_id) as unit"


def build(run: Run) -> None:
    # Built aside and moved into place, so that someone reading the last warehouse locks nothing.
    with replacing(run.dir / "warehouse") as folder:
        folder.mkdir()
        warehouse = folder / "warehouse.duckdb"
        with connect(warehouse, run.dir) as con:
            con.execute("create schema raw")
            for table in (run.work / "raw").glob("*.parquet"):
                con.execute(f"create view raw.{table.stem} as from {read_parquet(table)}")
        run_dbt(["build", "--exclude-resource-type", "unit_test"], warehouse, run.dir / "logs")
        with connect(warehouse, run.dir) as con:
            _export(con, run)


def _export(con: Connection, run: Run) -> None:
    named = _name_features(con)
    event_types = [name for (name,) in con.execute("select distinct activity from int_behaviour").fetchall()]
    kept = without(named, run.campaign.features.exclude, "exclude", [*run.details("ingest")["columns"], *event_types])
    run.write_details("features", [asdict(named[index]) for index in kept])
    columns = "".join(f", feature_{index + 1} as {identifier(named[index].name)}" for index in kept)
    leading = ", ".join(f"experiment.{column}" for column in LEADING_COLUMNS)
    _copy(
        con,
        f"""select {leading} {columns} from experiment join features on exposure_id = snapshot_id
        where outcome is not null order by exposure_id""",
        run.dir / "training.parquet",
    )
    _copy(
        con,
        f"select * exclude (cluster_id), {UNIT} from experiment order by exposure_id",
        run.work / "rows.parquet",
    )
    _copy(
        con,
        f"select person_id, {UNIT} {columns} from features where is_audience order by features.person_id",
        run.work / "audience.parquet",
    )


def _name_features(con: Connection) -> list[Feature]:
    taken = {*LEADING_COLUMNS, "unit"}
    features = []
    for name, *rest in con.execute(
        """select name, family, origin, measure, case when family = 'category' then name[length(origin) + 2:] end
        from feature_catalog order by feature_id"""
    ).fetchall():
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        features.append(Feature(name, *rest))
    return features


def _copy(con: Connection, query: str, path: Path) -> None:
    with replacing(path) as scratch:
        con.execute(f"copy ({query}) to {literal(scratch)} (format parquet)")
