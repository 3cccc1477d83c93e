"""Whether running totals in the shop's customers file change its ranking, and how much the kept columns grow.

python -m benchmarks.shop_totals [seeds] [customers] [weeks]

In the first and the last week, a draft that excludes the totals is run on the same exports and earlier lists.
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.shop import Shop
from liftline.pipelines.runner import run_campaign
from liftline.pipelines.store.people import people_folder
from liftline.pipelines.store.run import Run

WITHOUT_TOTALS = {"features": {"exclude": ["Total Orders", "Total Spent", "Tier"]}}


def rank_correlation(run: Run, shop: Shop) -> float:
    scores = pd.read_parquet(run.dir / "scores.parquet").set_index("person_id")
    return round(float(scores["uplift"].corr(shop.truth()["uplift"], method="spearman")), 3)


def run_weeks(shop: Shop, folder: Path, weeks: int) -> None:
    file = folder / "campaign.yml"
    for week in range(1, weeks + 1):
        shop.export(folder)
        found: dict[str, object] = {"seed": shop.seed, "week": week}
        if week in (1, weeks):
            file.write_text(json.dumps(shop.campaign() | WITHOUT_TOTALS))
            found["without totals"] = rank_correlation(run_campaign(file, shop.today, publish=False), shop)
        file.write_text(json.dumps(shop.campaign()))
        run = run_campaign(file, shop.today)
        leaks, kept = run.folder.details("leaks"), people_folder(run.out).glob("*/*")
        found |= {"with totals": rank_correlation(run, shop), "status": run.record.status}
        found |= {key: leaks[key] for key in ("left_out", "partly")}
        print(found | {"bytes kept": sum(path.stat().st_size for path in kept)}, flush=True)
        shop.live_week(shop.live_list(run.out))


def main(seeds: int = 3, size: int = 20_000, weeks: int = 4) -> None:
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            run_weeks(Shop(size, seed), Path(folder), weeks)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
