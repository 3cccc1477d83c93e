"""Thins a surplus of control rows. Only training sees the thinner sample."""

import pandas as pd

from liftline.models.sampling import downsample_control, uniform_draw
from liftline.pipelines.dataset import read_dataset, write_frame
from liftline.pipelines.run import Run


def downsample(run: Run) -> None:
    data = read_dataset(run)
    draw = uniform_draw(data.rows["person_id"] + "/" + data.rows["wave"], f"{run.campaign.name}/downsample")
    kept = data.rows["comparable"].to_numpy().copy()
    kept[kept] = downsample_control(data.trial.arm[kept], draw[kept], run.campaign.model.control_ratio)
    write_frame(run, "sample", pd.DataFrame({"kept": kept}))
    run.record.counts["rows_after_downsampling"] = int(kept.sum())
