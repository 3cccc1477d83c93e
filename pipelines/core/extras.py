"""Refuses early when an optional extra is needed and missing."""

import os
import shutil
from collections.abc import Iterable
from importlib.util import find_spec

from liftline.pipelines.errors import InputError


def require_sequence_extra() -> None:
    from liftline.models.learners.sequence.learner import is_installed

    if not is_installed():
        raise InputError('features.sequence needs an extra. Install it with: pip install ".[sequence]"')


def require_extra(what: str, extra: str, modules: Iterable[str]) -> None:
    if not all(map(_is_installed, modules)):
        raise InputError(f'{what} needs an extra. Install it with: pip install ".[{extra}]"')


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def require_spark_extra() -> None:
    require_extra("engine: spark", "spark", ("pyspark", "sqlglot", "dbt.adapters.spark"))
    if not os.environ.get("JAVA_HOME") and not shutil.which("java"):
        raise InputError("engine: spark needs Java 17 or 21. Install it, or set JAVA_HOME.")
