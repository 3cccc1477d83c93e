"""Sources on a cluster. Each executor reads its share with DuckDB, by the same rules as a run on one machine."""

import hashlib
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import DataFrame

from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.database import Connection, connect, first_row, read_parquet, scratch_file
from liftline.pipelines.core.files import replacing
from liftline.pipelines.engines.spark.connection import SparkConnection
from liftline.pipelines.engines.spark.lake import InLake, locate_in_lake, readable
from liftline.pipelines.engines.spark.parts import on_cluster, or_refusal, unless_refused
from liftline.pipelines.readers.columns import Column
from liftline.pipelines.readers.kinds import Profile, profile
from liftline.pipelines.readers.loader import Loader
from liftline.pipelines.readers.locations import Located, locate
from liftline.pipelines.readers.opening import SourceFile, open_file
from liftline.pipelines.readers.refusals import explained
from liftline.pipelines.readers.typed import Findings, TypedReader
from liftline.pipelines.store.memory import TASK_LIMITS

MOST_PROFILING_TASKS = 16
# `source_row` has the number of the file or partition above this many bits, and the row within it below.
ROW_BITS = 33


@dataclass(frozen=True)
class Loaded:
    """What a task wrote."""

    file: Path
    rows: int
    findings: Findings
    fingerprint: Any


class SparkLoader(Loader):
    con: SparkConnection

    def locate(self, home: Path, source: Source, setting: str) -> list[Located]:
        lake = locate_in_lake(self.con, home, source)
        return [lake] if lake else locate(self.con.driver, home, source, setting)

    def create_view(self, reader: TypedReader, table: str) -> bool:
        """The casts are DuckDB's SQL, which Spark cannot run."""
        return False

    def insert_files(self, reader: TypedReader, table: str, numbered: bool) -> tuple[int, list[Findings]]:
        first = reader.files[0].located
        loaded = self._load_lake(reader, first) if isinstance(first, InLake) else self._load_files(reader)
        if loaded:
            rows = self.con.files(*(each.file for each in loaded))
            self.con.keep(table, rows if numbered else rows.drop("source_row"))
        elif numbered:
            self.con.driver.execute(
                f"create or replace table {table} as select *, 0::bigint as source_row from {table}"
            )
        return sum(each.rows for each in loaded), [each.findings for each in loaded]

    def insert_cast(self, table: str, values: str, rows: str, shown: Path) -> None:
        con, given = self.con, self.con.frame(rows)
        cast = partial(_cast_partition, values, shown, con.zone, self._new_folder(), given.columns)
        if files := list(filter(None, _by_partition(given, cast))):
            con.add_rows(table, con.files(*files))

    def profile(self, table: str, columns: Mapping[str, Column], source: Source) -> dict[str, Profile]:
        """A task judges some of the columns, each from all of its values."""
        if not columns:
            return {}
        con = self.con
        con.write_parquet(f"select {', '.join(columns)} from {table}", folder := scratch_file(con, ""))
        tasks = min(len(columns), MOST_PROFILING_TASKS, con.spark.sparkContext.defaultParallelism)
        shares = [dict(list(columns.items())[first::tasks]) for first in range(tasks)]
        return on_cluster(con.spark, shares).sum(partial(_profile_columns, folder, con.zone, source))

    def _load_files(self, reader: TypedReader) -> list[Loaded]:
        load = partial(_load_file, reader, self.con.zone, self._new_folder())
        loaded = on_cluster(self.con.spark, list(range(len(reader.files)))).collect(load)
        for file, each in zip(reader.files, loaded, strict=True):
            file.located.set_fingerprint(*each.fingerprint)
        return loaded

    def _load_lake(self, reader: TypedReader, lake: InLake) -> list[Loaded]:
        used = {column_key(str(field.column)) for field in reader.fields.values() if field.is_in(reader.files[0])}
        used |= set(map(column_key, reader.source.where))
        names = pq.read_schema(lake.file).names
        # In a list of people, a row with no id is blank only if all its other columns are.
        places = {name: str(n) for n, name in enumerate(names) if reader.every_line or column_key(name) in used}
        with readable(lake.shown):
            load = partial(_load_partition, reader, self.con.zone, self._new_folder(), list(places))
            loaded = _by_partition(lake.rows.select(*places.values()), load)
        lake.set_fingerprint(0, hashlib.sha256(str(sum(each.fingerprint for each in loaded)).encode()).hexdigest())
        return loaded

    def _new_folder(self) -> Path:
        (folder := scratch_file(self.con, "")).mkdir()
        return folder


def _load_file(reader: TypedReader, zone: str, folder: Path, number: int) -> Loaded:
    with connect(zone=zone, **TASK_LIMITS) as con:
        file = reader.files[number]
        return Loaded(*_write_typed(con, reader, file, folder, number), file.located.fingerprint)


def _load_partition(
    reader: TypedReader, zone: str, folder: Path, names: list[str], number: int, batches: Iterator[pa.RecordBatch]
) -> Loaded:
    with connect(zone=zone, **TASK_LIMITS) as con:
        lake = reader.files[0].located
        if not _write_batches(batches, names, partition := scratch_file(con, ".parquet")):
            pq.write_table(pq.read_table(lake.file, columns=names).slice(0, 0), partition)
        file = open_file(con, Located(lake.shown, partition), reader.source, ())
        partition_reader = TypedReader(reader.source, reader.fields, [file], reader.every_line, reader.sought)
        written = _write_typed(con, partition_reader, file, folder, number)
        # A sum, so that it does not depend on how Spark splits the rows.
        return Loaded(*written, first_row(con, "select coalesce(sum(hash(typed)), 0) from typed")[0])


def _write_typed(
    con: Connection, reader: TypedReader, file: SourceFile, folder: Path, number: int
) -> tuple[Path, int, Findings]:
    reader.create_table(con, "typed")
    findings = reader.insert(con, "typed", file)
    with replacing(path := folder / f"{number}.parquet") as scratch:
        place = f"{number << ROW_BITS}::bigint + row_number() over () - 1"
        rows = con.write_parquet(f"select *, {place} as source_row from typed", scratch)
    return path, rows, findings


def _cast_partition(
    values: str, shown: Path, zone: str, folder: Path, names: list[str], number: int, batches: Iterator[pa.RecordBatch]
) -> Path | None:
    with connect(zone=zone, **TASK_LIMITS) as con, explained(shown):
        if not _write_batches(batches, names, partition := scratch_file(con, ".parquet")):
            return None
        with replacing(path := folder / f"{number}.parquet") as scratch:
            con.write_parquet(f"select {values} from {read_parquet(partition)}", scratch)
        return path


def _profile_columns(folder: Path, zone: str, source: Source, columns: dict[str, Column]) -> dict[str, Profile]:
    with connect(zone=zone, **TASK_LIMITS) as con:
        return profile(con, read_parquet(folder), columns, source)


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
