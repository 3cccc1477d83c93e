"""state/looks.json: what the gate has spent of the campaign's error rate. It holds nothing about any person."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from liftline.models.evaluation.looks import Looks, Question, sketch_of
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.files import remove_partial, write_text
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.damage import reading_stored
from liftline.pipelines.store.dataset import Dataset, read_catalog
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.history import list_runs
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.training.claims import Precedents, claim_of
from liftline.pipelines.training.incumbent import Contender

FORMAT_VERSION = 1
NAME = "looks.json"


def read_looks(out: Path) -> Looks:
    """With no file, each earlier run that judged other data than the rest counts as a look."""
    if not (path := out / "state" / NAME).exists():
        judged = (record for record in list_runs(out) if record.rule and record.intent != "backfill")
        return Looks.after_unrecorded(len({tuple(record.effects.values()) for record in judged}))
    with reading_stored(path, "delete it. Its looks are then counted from the runs' records"):
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer Liftline. Upgrade before using this folder.")
        return TypeAdapter(Looks).validate_python(stored)


def save_looks(out: Path, looks: Looks) -> None:
    """Call with the publishing lock held since they were read."""
    remove_partial(out / "state", NAME)
    write_text(out / "state" / NAME, json.dumps({"format_version": FORMAT_VERSION} | asdict(looks)))


def question_of(
    folder: RunFolder, campaign: Campaign, record: RunRecord, precedents: Precedents, data: Dataset, model: Contender
) -> Question:
    """A test that Liftline sent counts among the settings, so that its results never have to wait for more."""
    rows = data.rows[["position", "wave", "arm", "outcome"]]
    parts = rows, rows[model.rows].assign(uplift=model.predicted[:, 1:].sum(axis=1) - model.predicted[:, 0])
    # Sums of hashes do not depend on the order of the rows.
    evidence = [int(pd.util.hash_pandas_object(part, index=False).sum()) for part in parts]
    waves = set(data.rows["wave"].unique())
    settings = [
        campaign.model_dump(mode="json", include={"model", "features", "policy"}),
        sorted({feature.origin for feature in read_catalog(folder)}),
        [entry.wave for entry in precedents.entries if entry.rule == "test" and entry.wave in waves][-1:],
    ]
    return Question(*map(_digest, (claim_of(record, campaign), evidence, settings)))


def sketch_rows(data: Dataset, rows: np.ndarray) -> np.ndarray:
    keys = pd.util.hash_pandas_object(data.rows.loc[rows, ["position", "wave"]], index=False)
    return sketch_of(data.trial.take(rows), keys.to_numpy())


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
