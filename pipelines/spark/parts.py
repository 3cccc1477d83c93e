"""Parts that lie on a cluster's executors, each a partition with one element."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from pyspark import RDD, StorageLevel
from pyspark.sql import SparkSession

from liftline.models.parts import Other, Part, Parts, add
from liftline.pipelines.errors import LiftlineError

ADDED_AT_ONCE = 8


class OnCluster(Parts[Part]):
    def __init__(self, rdd: RDD[Part]) -> None:
        self._rdd = rdd

    def __len__(self) -> int:
        return self._rdd.getNumPartitions()

    def map(self, work: Callable[[Part], Other]) -> list[Other]:
        return unless_refused(self._rdd.map(lambda part: or_refusal(work, part)).collect())

    def total(self, work: Callable[[Part], Other]) -> Other:
        """On the executors, a few at a time, because one part's sums may take megabytes."""
        sums, count = self._rdd.mapPartitionsWithIndex(lambda n, parts: [(n, work(*parts))]), len(self)
        while count > ADDED_AT_ONCE:
            count = -(-count // ADDED_AT_ONCE)
            groups = sums.groupBy(lambda each: each[0] // ADDED_AT_ONCE, count)
            sums = groups.mapValues(lambda group: reduce(add, (value for _, value in sorted(group))))
        return reduce(add, (value for _, value in sorted(sums.collect())))

    def then(self, work: Callable[[Part], Other], keep: bool = False) -> Parts[Other]:
        results = self._rdd.map(work)
        return OnCluster(results.persist(StorageLevel.DISK_ONLY) if keep else results)

    def beside(self, others: Parts[Other] | list[Other]) -> Parts[tuple[Part, Other]]:
        if isinstance(others, OnCluster):
            return OnCluster(self._rdd.zip(others._rdd))
        return OnCluster(self._rdd.zip(self._rdd.context.parallelize(others, len(self))))  # type: ignore[arg-type]


def on_cluster(spark: SparkSession, items: list[Part]) -> Parts[Part]:
    return OnCluster(spark.sparkContext.parallelize(items, len(items)))


def or_refusal(work: Callable[..., Other], *arguments: Any) -> Other | LiftlineError:
    """Raised on an executor, a refusal would be retried, and then arrive as a stack trace."""
    try:
        return work(*arguments)
    except LiftlineError as refusal:
        return refusal


def unless_refused(results: list[Other | LiftlineError]) -> list[Other]:
    for result in results:
        if isinstance(result, LiftlineError):
            raise result
    return results  # type: ignore[return-value]
