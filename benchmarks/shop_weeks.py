"""The simulated shop goes from `liftline init` through eight weeks, with nothing edited but its campaign file.

python -m benchmarks.shop_weeks SIZE SEED...
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd

from benchmarks.shop import PILOT_WEEKS, Shop, variant_name
from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.errors import LiftlineError
from liftline.pipelines.runner import STEPS, approve, run_steps, start_run
from liftline.pipelines.store.run import Run
from liftline.pipelines.tools.init import init

WEEKS = 8
ARM = "10% off"
"""What init makes of the pilot's two names for the coupon."""


def start_campaign(shop: Shop, folder: Path) -> Path:
    """init's file, with its split uncommented and the shop's value, costs and budget added."""
    shop.export(folder)
    file = folder / "campaign.yml"
    init([str(folder)], file)
    policy = shop.policy() | {"costs": {ARM: shop.policy()["costs"]["coupon"]}}
    file.write_text(file.read_text().replace("# split:", "split:") + f"policy: {json.dumps(policy)}\n")
    return file


def add_arm_name(file: Path, name: str) -> None:
    if name not in load_campaign(file).sources.assignments.arm_names:
        known = f'      "{variant_name(PILOT_WEEKS[-1])}": "{ARM}"\n'
        file.write_text(file.read_text().replace(known, f'{known}      "{name}": "{ARM}"\n'))


def oracle_profit(truth: pd.DataFrame, budget: float) -> float:
    """Of the best list that the truth allows, with the whole budget and no holdout or exploration."""
    gaining = truth[truth["reachable"] & (truth["profit"] > 0)]
    best_first = gaining.loc[(gaining["profit"] / gaining["cost"]).sort_values(ascending=False).index]
    return float(best_first["profit"][best_first["cost"].cumsum() <= budget].sum())


def rank_correlation(run: Run, truth: pd.DataFrame) -> float | None:
    if not (scores := run.dir / "scores.parquet").exists():
        return None
    return float(pd.read_parquet(scores).set_index("person_id")["uplift"].corr(truth["uplift"], method="spearman"))


def play(shop: Shop, folder: Path, weeks: int = WEEKS) -> pd.DataFrame:
    """A row per week. Every week is sound, so a list that waits is a false alarm: it is counted, and approved."""
    file, results = start_campaign(shop, folder), {}
    for _ in range(weeks):
        shop.export(folder)
        add_arm_name(file, variant_name(shop.week - 1))
        run = start_run(file, shop.today)
        # The run's record has the refusal.
        with suppress(LiftlineError):
            run_steps(run, STEPS)
        ending, reason = run.record.status, run.record.reason
        if ending == "awaiting_approval":
            approve(run, "benchmark")
        truth, listed = shop.truth(), shop.live_list(run.out)
        assert truth["reachable"][listed].all()
        results[shop.week] = {
            "kind": shop.calendar.get(shop.week, ""),
            "ending": ending,
            "listed": len(listed),
            "correlation": rank_correlation(run, truth),
            "profit": truth["profit"][listed].sum(),
            "oracle": oracle_profit(truth, shop.budget),
            "spend": truth["cost"][listed].sum() / shop.budget,
            "stop": "" if ending == "published" else reason,
        }
        shop.live_week(listed)
    return pd.DataFrame.from_dict(results, "index").rename_axis("week")


def main(size: str, *seeds: str) -> None:
    for seed in map(int, seeds):
        for running_totals in (True, False):
            with tempfile.TemporaryDirectory() as folder:
                # The folder names the campaign, and the name seeds its draws.
                weeks = play(Shop(int(size), seed, running_totals), Path(folder) / "shop")
            print(f"Seed {seed}, {'with' if running_totals else 'without'} running totals")
            print(weeks.drop(columns="stop").round(3).to_string())
            for week, stop in weeks["stop"][weeks["stop"] != ""].items():
                print(f"Week {week}: {stop}")
            print(
                f"Mean correlation {weeks['correlation'].mean():.3f}; "
                f"{weeks['profit'].sum() / weeks['oracle'].sum():.1%} of the oracle's profit\n",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
