"""Writes a first campaign file from the user's own exports."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from liftline.pipelines.config.schema import SCHEMA_FILE, campaign_schema
from liftline.pipelines.core.database import connect
from liftline.pipelines.core.files import write_text
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.locations import files_in
from liftline.pipelines.readers.opening import DATABASES, JSON_LINES, PARQUET, WORKBOOKS, find_files
from liftline.pipelines.tools.init.campaign import draft_campaign
from liftline.pipelines.tools.init.samples import read_samples

NOT_DATA = (".yml", ".yaml", ".md", SCHEMA_FILE)
DATA = (".csv", ".tsv", ".txt", ".gz", *PARQUET, *JSON_LINES, *WORKBOOKS, *DATABASES)


def init(patterns: Sequence[str], out: Path, arm: str | None = None, outcome: str | None = None) -> str:
    """Returns what to tell the user. `arm` is a column, and `outcome` a column or an event type."""
    if os.path.lexists(out):
        raise InputError(f"{out} already exists. Remove it, or name another file with --out.")
    with connect() as con:
        samples = list(read_samples(con, _data_files(patterns)))
        if all(sample.text.empty for sample in samples):
            raise InputError(f"{samples[0].files[0].path} has no rows. Export it again, with its data.")
        draft = draft_campaign(samples, out.parent.resolve(), arm, outcome)
    write_text(out.with_name(SCHEMA_FILE), campaign_schema(), private=False)
    write_text(out, draft.to_yaml(), private=False)
    next_step = f"Wrote {out}. Check its guesses, then: liftline run {shlex.quote(str(out))}"
    return "\n".join([*draft.summary(), "", next_step])


def _data_files(patterns: Sequence[str]) -> list[Path]:
    """A folder stands for the files in it, and in the folders below."""
    if any("://" in each for each in patterns):
        # The address is not repeated, since it may hold a password.
        raise InputError("init reads local files. Give it an export, then put the address in the source's 'path'.")
    found = [
        path
        for each in patterns
        for path in (_files_below(Path(each)) if Path(each).is_dir() else find_files(Path(), each, "the file's name"))
    ]
    paths = sorted({path.parent.resolve() / path.name for path in found if not path.name.endswith(NOT_DATA)})
    if not paths:
        raise InputError("None of these is a data file. Name your exports, such as sends.csv and orders.csv.")
    return paths


def _files_below(top: Path) -> list[Path]:
    """Below the top, only those that are named as data. A campaign's own output is no export."""
    files = files_in(top)
    outputs = {file.parents[2] for file in files if file.match("*/runs/*/run.json")}
    nested = (file for file in files if file.suffix.lower() in DATA and outputs.isdisjoint(file.parents))
    return [*(file for file in files if file.parent == top), *nested]
