"""excluded.parquet: the people who were not eligible for a list, each with the reason. The ledger has the others."""

from pathlib import Path

import pandas as pd

from liftline.models.core.parts import Parts
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import replacing
from liftline.pipelines.core.frames import save_frame
from liftline.pipelines.store.folder import EXCLUDED, RunFolder


def save_excluded(engine: Engine, folder: RunFolder, screened: Parts[pd.DataFrame]) -> None:
    files = [partition.work / EXCLUDED for partition in folder.partitions("audience")]
    screened.zip(files).collect(_save)
    engine.merge_files(files, folder.dir / EXCLUDED)


def _save(given: tuple[pd.DataFrame, Path]) -> None:
    people, path = given
    excluded = people.loc[~people["eligible"], ["person_id", "exclusion", "through_housemate"]]
    with replacing(path) as scratch:
        save_frame(excluded.astype({"exclusion": str}), scratch)
