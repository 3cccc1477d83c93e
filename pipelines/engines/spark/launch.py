"""What Spark was told outside the campaign file: by spark-submit, its own configuration, or the environment."""

import os
import re
import sys
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.sql.utils import is_remote
from pyspark.util import default_api_mode

from liftline.pipelines.errors import InputError

DEFAULT_MASTER = "local[*]"
# spark-submit starts Java first, and tells Python where to find it.
SUBMITTED = "PYSPARK_GATEWAY_PORT"
MASTER_OPTION = re.compile(r"""(?:--master[\s=]+|\bspark\.master=)["']?([^\s"']+)""")


def configured() -> dict[str, str]:
    if SUBMITTED in os.environ:
        SparkContext._ensure_initialized()
        return dict(SparkConf().getAll())
    # Spark reads this file only once it has started, by when our defaults would have overridden it.
    folder = Path(os.environ.get("SPARK_CONF_DIR") or Path(os.environ.get("SPARK_HOME", os.devnull), "conf"))
    text = (folder / "spark-defaults.conf").read_text() if (folder / "spark-defaults.conf").is_file() else ""
    return dict(re.findall(r"(?m)^\s*(spark\.[\w.]+)[ \t=:]+(.*\S)", text))


def submitted_master() -> str | None:
    """None if spark-submit was given none."""
    if SUBMITTED not in os.environ:
        found = MASTER_OPTION.search(os.environ.get("PYSPARK_SUBMIT_ARGS", ""))
        return found[1] if found else None
    master, java = configured().get("spark.master"), SparkContext._jvm
    assert java
    # It fills in the default itself, so only its command line shows whether that one was asked for.
    is_asked_for = master != DEFAULT_MASTER or MASTER_OPTION.search(java.System.getProperty("sun.java.command", ""))
    return master if is_asked_for else None


def refuse_connect_session() -> None:
    client = sys.modules.get("pyspark.sql.connect.session")
    if is_remote() or (client and client.SparkSession.getActiveSession()):
        raise _no_connect("this process has such a session")


def refuse_connect_settings(settings: dict[str, str]) -> None:
    """Before PySpark contacts or starts a Connect server."""
    mode = settings.get("spark.api.mode") or os.environ.get("SPARK_API_MODE") or default_api_mode()
    signs = {
        "SPARK_REMOTE is set": "SPARK_REMOTE" in os.environ,
        "spark.remote is set": "spark.remote" in settings,
        "the master starts with sc://": settings.get("spark.master", "").startswith("sc://"),
        "spark.api.mode is connect": mode.lower() == "connect",
    }
    if sign := next((sign for sign, holds in signs.items() if holds), None):
        raise _no_connect(sign)


def _no_connect(sign: str) -> InputError:
    return InputError(
        f"engine: spark cannot run over Spark Connect, which has no SparkContext, and {sign}. Use a classic session "
        "with a master, or on Databricks a dedicated cluster. Or use 'engine: duckdb'."
    )
