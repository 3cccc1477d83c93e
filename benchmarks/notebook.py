"""What users write today, with pandas and causalml. It runs in the peers' environment: see docs/performance.md.

python notebook.py FOLDER     a folder written by benchmarks.marketplace
python notebook.py HILLSTROM  the path of hillstrom.csv.gz
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from causalml.inference.meta import BaseSClassifier
from causalml.match import create_table_one
from causalml.metrics import qini_score
from xgboost import XGBClassifier

TUNED = {"n_estimators": 200, "max_depth": 3, "learning_rate": 0.05, "min_child_weight": 20, "subsample": 0.8}


def counts_and_recency(moments: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """A row for each of `moments`, which has user_id and at."""
    joined = events.merge(moments[["user_id", "at"]].reset_index(names="row"), on="user_id")
    joined["days"] = (joined["at"] - joined["ts"]).dt.total_seconds() / 86400
    joined = joined.loc[joined["days"] > 0, ["row", "action", "days"]]
    for days in (7, 30, 90):
        joined[f"count_{days}d"] = joined["days"] <= days
    measures = {f"count_{days}d": "sum" for days in (7, 30, 90)} | {"days": "min"}
    wide = joined.groupby(["row", "action"], observed=True).agg(measures).astype("float32").unstack()
    wide.columns = [f"{action}_{measure}" for measure, action in wide.columns]
    return wide.reindex(moments.index).fillna({name: 0 for name in wide if "count" in name})


def from_logs(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    people = pd.get_dummies(pd.read_parquet(folder / "people.parquet"), columns=["city", "plan"], dtype="float32")
    sends = pd.read_parquet(folder / "sends").rename(columns={"sent_at": "at"})
    events = pd.read_parquet(folder / "events").astype({"action": "category"})
    purchases = events[events["action"] == "purchase"].merge(sends.reset_index(names="row"), on="user_id")
    in_window = purchases["ts"].between(purchases["at"], purchases["at"] + pd.Timedelta(days=7), inclusive="left")
    rows = sends[["user_id"]].merge(people, how="left").join(counts_and_recency(sends, events))
    rows["w"] = (sends["variant"] == "coupon").astype(int)
    rows["y"] = sends.index.isin(purchases["row"][in_window]).astype(int)
    return rows, people.join(counts_and_recency(people[["user_id"]].assign(at=events["ts"].max()), events))


def from_hillstrom(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_csv(path)
    people = pd.get_dummies(table.drop(columns=["segment", "visit", "conversion", "spend"]), dtype="float32")
    people = people.reset_index(names="user_id")
    return people.assign(w=(table["segment"] != "No E-Mail").astype(int), y=table["visit"]), people


def main(source: Path) -> None:
    started = time.perf_counter()
    rows, audience = from_logs(source) if source.is_dir() else from_hillstrom(source)
    print(f"features: {time.perf_counter() - started:.1f} s")
    names = list(audience.columns.drop("user_id"))
    create_table_one(rows, "w", names)

    held_out = np.random.default_rng(0).random(len(rows)) < 0.3
    train, test = rows[~held_out], rows[held_out]
    train = train.groupby("w").sample(train["w"].value_counts().min(), random_state=0)
    learner = BaseSClassifier(XGBClassifier(**TUNED))
    learner.fit(X=train[names].to_numpy("float32"), treatment=train["w"].to_numpy(), y=train["y"].to_numpy())
    scored = test[["y", "w"]].assign(model=learner.predict(test[names].to_numpy("float32"))[:, 0])
    print(qini_score(scored, return_ci=True, random_state=0))

    scores = audience[["user_id"]].assign(uplift=learner.predict(audience[names].to_numpy("float32"))[:, 0])
    scores.sort_values("uplift", ascending=False).to_csv("notebook_scores.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
