"""Sources that Spark itself reads: a catalog's tables, and folders of Parquet files."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as f
from pyspark.sql.types import AtomicType

from liftline.pipelines.config.reading import CATALOG, Source
from liftline.pipelines.core.database import Connection, scratch_file
from liftline.pipelines.engines.spark.connection import SparkConnection, address_of
from liftline.pipelines.engines.spark.session import WILDCARDS, cause_of
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.locations import Address, Located, Remote, files_in
from liftline.pipelines.readers.opening import PARQUET
from liftline.pipelines.readers.statements import as_subquery
from liftline.pipelines.readers.warehouses.base import ServerColumn
from liftline.pipelines.readers.warehouses.databricks import SparkSql

ADVICE = {
    r"TIMESTAMP\(NANOS": "Save its times in microseconds, or name its files with a glob such as events/*.parquet.",
    "No FileSystem|FileSystem not found": "Add that file system's Hadoop connector to Spark.",
    "NOT_FOUND|INFER_SCHEMA|SYNTAX": "Correct the source's 'table' or 'path'.",
    "CAST_INVALID|DIVIDE_BY_ZERO|_OVERFLOW|CANNOT_PARSE": "Correct the source's 'query'.",
    "PARQUET|CANNOT_READ|MERGE|not a Parquet file": "Its files must all be Parquet, with the same types.",
}


@dataclass(frozen=True, eq=False)
class InLake(Remote):
    """In `rows`, each column is named by its place."""

    rows: DataFrame

    def whole(self, con: Connection) -> Located:
        return self

    def narrowed(self, con: Connection, columns: Sequence[ServerColumn], condition: str) -> Located:
        """The loader picks the columns, as it hands the rows to the executors."""
        return replace(self, rows=self.rows.where(condition))

    def grouped(
        self, con: Connection, keys: Sequence[ServerColumn], sums: Sequence[ServerColumn], condition: str
    ) -> Path:
        groups = self.rows.where(condition).groupBy(*(key.quoted for key in keys))
        rows = groups.agg(*(f.expr(each.selected) for each in sums)).toDF(*(each.name for each in (*keys, *sums)))
        with readable(self.shown):
            rows.write.parquet(address_of(folder := scratch_file(con, ".parquet")))
        return folder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rows"}


def locate_in_lake(con: SparkConnection, home: Path, source: Source) -> InLake | None:
    """None if the source names files, a table on a server or anything else that Liftline's own readers take."""
    folder = home / Path(source.path).expanduser()
    if source.is_on_a_server or (not source.is_in_a_lake and not _holds_parquet(folder)):
        return None
    in_catalog = source.path == CATALOG
    shown = (
        Path(source.table or "the catalog") if in_catalog else Address(source.path) if source.is_in_a_lake else folder
    )
    with readable(shown):
        if in_catalog:
            given = con.spark.table(source.table) if source.table else None
        else:
            local = address_of(Path(WILDCARDS.sub(r"\\\g<0>", str(folder))))
            given = _read_folder(con, source.path if source.is_in_a_lake else local)
        rows = _queried(con, source.query, given, shown) if source.query else given
        assert rows is not None
        names = rows.columns
        rows = rows.toDF(*map(str, range(len(names))))
        plain = (
            f.col(each.name).cast(each.dataType if isinstance(each.dataType, AtomicType) else "string")
            for each in rows.schema
        )
        rows = rows.select(*plain)
        header = rows.limit(0).toArrow().rename_columns(names)
    pq.write_table(header, empty := scratch_file(con.driver, ".parquet"))
    columns = [ServerColumn(field.name, f"`{place}`", field.type) for place, field in enumerate(header.schema)]
    return InLake(shown, empty, columns, SparkSql(), rows)


def _holds_parquet(folder: Path) -> bool:
    """Hive gives its Parquet files no ending."""
    return folder.is_dir() and all(file.suffix.lower() in ("", *PARQUET) for file in files_in(folder))


def _read_folder(con: SparkConnection, path: str) -> DataFrame:
    # Otherwise a folder such as user=007 would name user 7.
    con.spark.conf.set(inference := "spark.sql.sources.partitionColumnTypeInference.enabled", "false")
    rows = con.spark.read.parquet(path, mergeSchema=True)
    con.spark.conf.unset(inference)
    return rows


def _queried(con: SparkConnection, query: str, given: DataFrame | None, shown: Path) -> DataFrame:
    view = f"liftline_{secrets.token_hex(6)}"
    if given is not None:
        given.createTempView(view)
    try:
        return con.spark.sql(f"select * from {as_subquery(query, None if given is None else view)} as result")
    except AnalysisException as error:
        problem = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"The 'query' of {shown} failed: {problem}. It must be one SELECT, in Spark SQL.") from error
    finally:
        con.spark.catalog.dropTempView(view)


@contextmanager
def readable(shown: Path) -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        # Anything else, such as a lost connection, is worth another try.
        if not (advice := next((words for sign, words in ADVICE.items() if re.search(sign, str(error))), None)):
            raise
        raise InputError(f"Spark cannot read {shown}: {cause_of(error).rstrip('.')}. {advice}") from error
