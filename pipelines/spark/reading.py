"""Sources on a cluster. Each executor reads its share with DuckDB, by the same rules as a run on one machine."""

import copy
import hashlib
import itertools
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark import TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as f
from pyspark.sql.types import AtomicType

from liftline.pipelines.catalog import column_key
from liftline.pipelines.config.reading import CATALOG, Source
from liftline.pipelines.database import connect, first_row, read_parquet, scratch_file, write_parquet
from liftline.pipelines.engine import TASK_LIMITS
from liftline.pipelines.errors import InputError
from liftline.pipelines.files import replacing
from liftline.pipelines.sources.columns import Column
from liftline.pipelines.sources.kinds import Profile, profile
from liftline.pipelines.sources.loading import OpenSource, explained, insert_cast, insert_files
from liftline.pipelines.sources.locations import Address, Located, locate
from liftline.pipelines.sources.opening import open_file
from liftline.pipelines.spark.connection import ROW_BITS, ROWID, SparkConnection, address_of
from liftline.pipelines.spark.parts import on_cluster, or_refusal, unless_refused
from liftline.pipelines.spark.session import WILDCARDS, cause_of

MOST_PROFILING_TASKS = 16


class InLake(Located):
    """`file` has its columns and no rows."""

    rows: DataFrame

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rows"}


@locate.register
def _(con: SparkConnection, home: Path, source: Source, setting: str) -> list[Located]:
    folder = home / Path(source.path).expanduser()
    if not source.is_in_a_lake and not folder.is_dir():
        return locate(con.driver, home, source, setting)
    in_catalog = source.path == CATALOG
    shown = Path(str(source.table)) if in_catalog else Address(source.path) if source.is_in_a_lake else folder
    with _reading(shown):
        if in_catalog:
            rows = con.spark.table(str(source.table))
        else:
            # Otherwise a folder such as user=007 would name user 7.
            con.spark.conf.set(inference := "spark.sql.sources.partitionColumnTypeInference.enabled", "false")
            path = source.path if source.is_in_a_lake else address_of(Path(WILDCARDS.sub(r"\\\g<0>", str(folder))))
            rows = con.spark.read.parquet(path, mergeSchema=True)
            con.spark.conf.unset(inference)
        names = rows.columns
        rows = rows.toDF(*map(str, range(len(names))))
        plain = (
            f.col(each.name).cast(each.dataType if isinstance(each.dataType, AtomicType) else "string")
            for each in rows.schema
        )
        rows = rows.select(*plain)
        pq.write_table(rows.limit(0).toArrow().rename_columns(names), empty := scratch_file(con.driver, ".parquet"))
    vars(found := InLake(shown, empty))["rows"] = rows
    return [found]


@insert_files.register
def _(con: SparkConnection, source: OpenSource, table: str) -> int:
    (folder := scratch_file(con.driver, "")).mkdir()
    travelling, zone, first = copy.copy(source), con.zone, source.files[0]
    del travelling.con

    def load(number: int, batches: Iterator[pa.RecordBatch] | None = None) -> tuple[int, list[str], Any]:
        with connect(zone=zone, **TASK_LIMITS) as here:
            own = copy.copy(travelling)
            own.con, own.notes, own._surveys = here, [], {}
            if batches is not None:
                pq.write_table(
                    pq.read_table(first.located.file, columns=names), share := scratch_file(here, ".parquet")
                )
                _write_batches(batches, names, share)
                own.files = [open_file(here, Located(first.path, share), own.source, ())]
            file = own.files[number if batches is None else 0]
            own.create(table)
            own.insert(table, file)
            with replacing(folder / f"{number}.parquet") as scratch:
                rows = write_parquet(
                    here, f"select *, {number << ROW_BITS}::bigint + rowid as {ROWID} from {table}", scratch
                )
            if batches is None:
                return rows, own.notes, file.located.fingerprint
            return rows, own.notes, first_row(here, f"select coalesce(sum(hash({table})), 0) from {table}")[0]

    if isinstance(first.located, InLake):
        used = {column_key(str(field.column)) for field in source.fields.values() if field.is_in(first)}
        stored = pq.read_schema(first.located.file).names
        names = [name for name in stored if column_key(name) in used]
        with _reading(first.path):
            loaded = _by_partition(first.located.rows.select([str(stored.index(name)) for name in names]), load)
        digest = hashlib.sha256(str(sum(part for *_, part in loaded)).encode()).hexdigest()
        vars(first.located)["fingerprint"] = 0, digest
    else:
        loaded = on_cluster(con.spark, list(range(len(source.files)))).map(load)
        for file, (*_, fingerprint) in zip(source.files, loaded, strict=True):
            vars(file.located)["fingerprint"] = fingerprint
    source.notes += [note for _, notes, _ in loaded for note in notes]
    if loaded:
        con.keep(table, con.files(folder))
    return sum(rows for rows, *_ in loaded)


@insert_cast.register
def _(con: SparkConnection, table: str, values: str, rows: str, blamed: Path) -> None:
    given, zone = con.frame(rows), con.zone
    (folder := scratch_file(con.driver, "")).mkdir()
    names = given.columns

    def cast(number: int, batches: Iterator[pa.RecordBatch]) -> None:
        with connect(zone=zone, **TASK_LIMITS) as here, explained(blamed):
            if _write_batches(batches, names, share := scratch_file(here, ".parquet")):
                with replacing(folder / f"{number}.parquet") as scratch:
                    write_parquet(here, f"select {values} from {read_parquet(share)}", scratch)

    _by_partition(given, cast)
    if any(folder.glob("[!.]*.parquet")):
        con.add_rows(table, con.files(folder).toDF(*con.frame(f"from {table}").columns))


@profile.register
def _(con: SparkConnection, table: str, columns: Mapping[str, Column], source: Source) -> dict[str, Profile]:
    """A task judges some of the columns, each from all of its values."""
    if not columns:
        return {}
    write_parquet(con, f"select {', '.join(columns)} from {table}", folder := scratch_file(con.driver, ""))
    keys, zone = list(columns), con.zone

    def judge(some: list[str]) -> dict[str, Profile]:
        with connect(zone=zone, **TASK_LIMITS) as here:
            return profile(here, read_parquet(folder), {key: columns[key] for key in some}, source)

    tasks = min(len(keys), MOST_PROFILING_TASKS, con.spark.sparkContext.defaultParallelism)
    return on_cluster(con.spark, [keys[first::tasks] for first in range(tasks)]).total(judge)


def _by_partition(rows: DataFrame, work: Callable[[int, Iterator[pa.RecordBatch]], Any]) -> list[Any]:
    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context = TaskContext.get()
        assert context
        yield pa.record_batch({"result": [pickle.dumps(or_refusal(work, context.partitionId(), iter(batches)))]})

    return unless_refused([pickle.loads(result) for (result,) in rows.mapInArrow(task, "result binary").collect()])


def _write_batches(batches: Iterator[pa.RecordBatch], names: list[str], path: Path) -> bool:
    """Leaves `path` alone, and says so, if there are none."""
    if (first := next(batches, None)) is None:
        return False
    with pq.ParquetWriter(path, first.rename_columns(names).schema, compression="lz4") as writer:
        for batch in itertools.chain([first], batches):
            writer.write_batch(batch.rename_columns(names))
    return True


@contextmanager
def _reading(shown: Path) -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        # Anything else, such as a lost connection, is worth another try.
        if not re.search(
            "NOT_FOUND|PARQUET|FAILED_READ|CANNOT_READ|INFER_SCHEMA|MERGE|SYNTAX|No FileSystem", str(error)
        ):
            raise
        raise InputError(f"Spark cannot read {shown}: {cause_of(error).rstrip('.')}. Check the source.") from error
