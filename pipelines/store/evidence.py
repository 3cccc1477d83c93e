"""evidence.parquet: the rows and predictions that the gate judged, kept so that other terms can be tried on them."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from liftline.models.core.trial import Trial
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.frames import parquet_writer
from liftline.pipelines.store.folder import EVIDENCE

TRIAL, MODEL = "trial.", "model."


@dataclass(frozen=True)
class GateRows:
    trial: Trial
    adjustment: np.ndarray | None
    """Cross-fitted outcomes, for a log that was not randomised."""
    held_out: np.ndarray
    """Marks the rows on which the model was judged."""
    predictions: dict[str, np.ndarray]
    """The model's, for those rows, by their names as arguments of `Gate.test`."""


def save_evidence(folder: Path, rows: GateRows, people: pd.Series) -> None:
    """`people` has each row's id, by which `liftline forget` finds it."""
    arrays = {TRIAL + name: getattr(rows.trial, name) for name in Trial.__dataclass_fields__ if name != "arms"}
    arrays |= {"adjustment": rows.adjustment, "held_out": rows.held_out}
    for name, values in rows.predictions.items():
        arrays[MODEL + name] = np.zeros((len(people), *values.shape[1:]), values.dtype)
        arrays[MODEL + name][rows.held_out] = values
    _save_arrays(folder / EVIDENCE, people, {name: values for name, values in arrays.items() if values is not None})


def read_evidence(folder: Path, arms: list[str]) -> GateRows:
    arrays = _read_arrays(folder / EVIDENCE)

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}

    held_out = arrays["held_out"]
    # Taking every row numbers the waves anew, in case forgetting people emptied one.
    trial = Trial(tuple(arms), **under(TRIAL)).take(np.ones(len(held_out), bool))
    predictions = {name: values[held_out] for name, values in under(MODEL).items()}
    return GateRows(trial, arrays.get("adjustment"), held_out, predictions)


def _save_arrays(path: Path, people: pd.Series, arrays: dict[str, np.ndarray]) -> None:
    """An array may have any shape, with a row per person. It becomes a column for each number in a row."""
    columns = {"person_id": pa.array(people, pa.large_string())}
    for name, values in arrays.items():
        columns |= {f"{name}/{place}": column for place, column in enumerate(values.reshape(len(values), -1).T)}
    table = pa.table(columns, metadata={"shapes": json.dumps({name: each.shape[1:] for name, each in arrays.items()})})
    with replacing(path) as scratch, parquet_writer(scratch, table.schema, "lz4") as writer:
        writer.write_table(table)


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    file = pq.ParquetFile(path)
    table, arrays = file.read(file.schema_arrow.names[1:]), {}
    for name, shape in json.loads(file.schema_arrow.metadata[b"shapes"]).items():
        columns = [table[f"{name}/{place}"].to_numpy() for place in range(math.prod(shape))]
        arrays[name] = np.ascontiguousarray(np.transpose(columns)).reshape(table.num_rows, *shape)
    return arrays
