"""Users' own dbt models, whose columns become features.

They may read only the models in dbt_project/offered, which hold nothing from after a snapshot.
"""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from liftline.pipelines.core.database import Connection, first_row, identifier
from liftline.pipelines.core.engine import Warehouse
from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.features.at_the_send import Leaks
from liftline.pipelines.features.dbt import PROJECT, DbtFailed, DbtModel, list_models
from liftline.pipelines.readers.columns import is_numeric
from liftline.pipelines.readers.numerals import finite
from liftline.pipelines.readers.opening import Column, find_files

OFFERED = sorted(path.stem for path in (PROJECT / "offered").glob("*.sql"))


def _offer_people(con: Connection, leaks: Leaks) -> None:
    columns = ["snapshot_id"]
    for number, name, kind in con.execute("from raw.attributes order by attribute_id").fetchall():
        level = (
            f"(select max(level) from raw.categories where attribute_id = {number} and record_id = snapshots.record_id)"
        )
        value = leaks.masked(name, level if kind == "category" else f"attribute_{number}", "snapshots")
        if name.lower() == "snapshot_id":
            name += "_"
        columns.append(f"{value} as {identifier(name)}")
    con.execute(f"""
        create view raw.described as select {", ".join(columns)}
        from int_snapshots as snapshots left join raw.records as records on snapshots.record_id = records.record_id""")


def build_own_models(warehouse: Warehouse, home: Path, patterns: list[str], leaks: Leaks) -> list[str]:
    """Returns the tables of those that hold features: the models that no other builds on."""
    files = {path for pattern in patterns for path in find_files(home, pattern, "features.models")}
    if len({path.name for path in files}) < len(files):
        raise InputError("Two files of features.models have one name, and so would two dbt models. Rename one.")
    with warehouse.connect() as con:
        _offer_people(con, leaks)
    with tempfile.TemporaryDirectory() as scratch:
        project = project_with(files, Path(scratch, "project"))
        try:
            models = {model.key: model for model in list_models(project) if model.folder == "own"}
            final = _final_models(models)
            compiled = warehouse.dbt(["build", "--select", "path:models/offered", "path:models/own"], project)
        except DbtFailed as error:
            raise InputError(f"A model of features.models failed. Correct it: {error}") from error
    if not models:
        raise InputError("features.models names no .sql file. Name the files, or a pattern such as features/*.sql.")
    allowed = {*OFFERED, *(model.table.lower() for model in models.values())}
    for key in compiled.keys() & models.keys():
        _refuse_reading(warehouse.tables_in(compiled[key]) - allowed)
    return sorted(model.table for model in final)


def project_with(own_files: Iterable[Path], folder: Path) -> Path:
    """A copy of the dbt project in the new `folder`, with the offered models and the user's own."""
    project = shutil.copytree(PROJECT, folder, copy_function=shutil.copyfile)
    (project / "models").chmod(0o700)
    shutil.copytree(project / "offered", project / "models" / "offered")
    (project / "models" / "own").mkdir()
    for path in own_files:
        shutil.copyfile(path, project / "models" / "own" / path.name)
    return project


def _final_models(models: dict[str, DbtModel]) -> list[DbtModel]:
    """Refuses a model that refers to what is not offered, or that could not be read once it is built."""
    read = {key for model in models.values() for key in model.reads}
    _refuse_reading({key.split(".")[-1] for key in read - set(models)} - set(OFFERED))
    final = [model for key, model in models.items() if key not in read]
    for model in models.values():
        if model.is_elsewhere or (model in final and model.is_ephemeral):
            raise InputError(f"The model '{model.name}' must be a table or view in the default schema.")
    return final


def _refuse_reading(tables: set[str]) -> None:
    if tables:
        raise InputError(
            f"features.models reads {listing(sorted(tables))}, which may hold what happened after an exposure. "
            f"Refer to {listing(OFFERED)}."
        )


def gather_own_columns(con: Connection, tables: list[str]) -> list[tuple[str, str]]:
    """The table and name of each column own_N of raw.own, which can be read a range of people at a time."""
    columns = [(table, column) for table in tables for column in _own_columns(con, table)]
    if tables:
        values = (finite(f"{identifier(table)}.{identifier(column)}::double") for table, column in columns)
        con.execute(f"""
            create table raw.own as
            select int_snapshots.person_key, int_snapshots.snapshot_id
                {"".join(f", {value} as own_{number}" for number, value in enumerate(values))}
            from int_snapshots {" ".join(f"left join {identifier(table)} using (snapshot_id)" for table in tables)}
            order by int_snapshots.snapshot_id""")
    return columns


def _own_columns(con: Connection, table: str) -> list[str]:
    columns = {name: type for name, type, *_ in con.execute(f"describe {identifier(table)}").fetchall()}
    if columns.pop("snapshot_id", None) != "BIGINT":
        raise InputError(f"The model '{table}' lacks the column snapshot_id. Select it unchanged, and group by it.")
    if first_row(con, f"select count(snapshot_id) > count(distinct snapshot_id) from {identifier(table)}")[0]:
        raise InputError(f"The model '{table}' has several rows for one snapshot_id. Group by it alone.")
    for name, type in columns.items():
        if type != "BOOLEAN" and not is_numeric(Column(name, name, type)):
            raise InputError(f"Column '{name}' of the model '{table}' is {type}. A feature is a number, or true/false.")
    return list(columns)
