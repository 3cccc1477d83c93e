"""What users might run in Liftline's place for half a year. They need the peers' environment: see docs/benchmarks.md.

python -m benchmarks.loop_peers notebook|mabwiser|vw '{"SETTING": VALUE}' SEED...

Each week a peer sees what everybody did, and contacts its best people within the budget. It is given only the people's
columns, which hold all that matters, while Liftline must also sift the event log.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.loop_people import HALF_YEAR, VALUE, WEEKS, Shoppers, loss_line

Peer = Callable[[pd.DataFrame, list[pd.DataFrame]], np.ndarray]
"""Gives each person's uplift, from the weeks so far. Their rows have the person's position, w, y and p."""


def notebook(people: pd.DataFrame, weeks: list[pd.DataFrame], window: int = WEEKS) -> np.ndarray:
    """The S-learner of notebook.py on its 1:1 downsample. No rows are held out, since nobody reads the Qini."""
    from causalml.inference.meta import BaseSClassifier
    from xgboost import XGBClassifier

    from benchmarks.notebook import TUNED

    features, rows = pd.get_dummies(people, dtype="float32").to_numpy("float32"), pd.concat(weeks[-window:])
    rows = rows.groupby("w").sample(rows["w"].value_counts().min(), random_state=0)
    learner = BaseSClassifier(XGBClassifier(**TUNED))
    learner.fit(X=features[rows["person"]], treatment=rows["w"].to_numpy(), y=rows["y"].to_numpy())
    return learner.predict(features)[:, 0]


def mabwiser(
    people: pd.DataFrame, weeks: list[pd.DataFrame], window: int = WEEKS, alpha: float = 0.3, pairs: bool = False
) -> np.ndarray:
    """LinUCB, on standardised columns and perhaps their products."""
    from mabwiser.mab import MAB, LearningPolicy
    from sklearn.preprocessing import PolynomialFeatures, scale

    numbers = PolynomialFeatures(1 + pairs, interaction_only=True).fit_transform(scale(people.drop(columns="city")))
    features, rows = np.c_[numbers, pd.get_dummies(people["city"], drop_first=True)], pd.concat(weeks[-window:])
    bandit = MAB([0, 1], LearningPolicy.LinUCB(alpha=alpha, l2_lambda=1))
    bandit.fit(rows["w"].to_numpy(), rows["y"].to_numpy(), features[rows["person"]])
    return np.array([bounds[1] - bounds[0] for bounds in bandit.predict_expectations(features)])


def vw(
    people: pd.DataFrame, weeks: list[pd.DataFrame], window: int = WEEKS, rate: float = 0.01, kind: str = "mtr"
) -> np.ndarray:
    """Its contextual bandit, with each action crossed with the columns and with their products."""
    from vowpalwabbit import Workspace

    numbers = people.drop(columns="city")
    numbers = ((numbers - numbers.mean()) / numbers.std()).round(2)
    columns = (" " + numbers.columns + ":" + numbers.astype(str)).sum(axis=1)
    shared, rows = ("shared |u" + columns + " |c " + people["city"]).to_numpy(), pd.concat(weeks[-window:])
    label = "0:" + (rows["y"].mean() - rows["y"]).round(4).astype(str) + ":" + rows["p"].round(5).astype(str)
    control, contact = (np.where(rows["w"] == arm, label, "") for arm in (0, 1))
    with tempfile.TemporaryDirectory() as folder:
        seen, unseen, model, scores = (Path(folder, name) for name in ("seen", "unseen", "model", "scores"))
        seen.write_text("".join(shared[rows["person"]] + "\n" + control + " |a none\n" + contact + " |a coupon\n\n"))
        unseen.write_text("".join(shared + "\n|a none\n|a coupon\n\n"))
        settings = f"--cb_adf --cb_type {kind} -l {rate} -q ua -q ca --cubic uua"
        Workspace(f"{settings} -d {seen} -f {model} --quiet").finish()
        Workspace(f"-t -i {model} -d {unseen} -p {scores} --rank_all --quiet").finish()
        costs = [dict(pair.split(":") for pair in line.split(",")) for line in scores.read_text().split()]
    return np.array([float(cost["0"]) - float(cost["1"]) for cost in costs])


def play(shoppers: Shoppers, peer: Peer, explore: float) -> list[float]:
    """Each week's profit. The share `explore` of the budget goes to people at random, and of the picks to nobody."""
    random, ids = shoppers.random, shoppers.people.index
    eligible = np.flatnonzero(~ids.isin(shoppers.opted_out))

    def observed(week: int, people: np.ndarray, is_sent: np.ndarray, chance: np.ndarray) -> pd.DataFrame:
        buys = shoppers.baseline.to_numpy()[people] + is_sent * shoppers.uplift(week).to_numpy()[people]
        rows = {"w": is_sent, "y": random.random(len(people)) < buys, "p": np.where(is_sent, chance, 1 - chance)}
        return pd.DataFrame({"person": people, **rows}).astype({"w": int, "y": int}).sample(frac=1, random_state=0)

    halves = np.full(shoppers.pilot, 0.5)
    weeks, profits = [observed(0, np.arange(shoppers.pilot), random.random(len(halves)) < halves, halves)], []
    for week in range(1, 1 + WEEKS):
        gain = pd.Series(VALUE * peer(shoppers.people, weeks)[eligible] - shoppers.cost)
        picks = gain[gain > 0].nlargest(shoppers.contacts).index
        chance = np.full(len(eligible), explore * shoppers.contacts / (len(eligible) - len(picks)))
        chance[picks] = 1 - explore
        # Systematic sampling, so that the budget holds exactly.
        order, is_sent = random.permutation(len(eligible)), np.zeros(len(eligible), bool)
        is_sent[order] = np.diff(np.floor(np.r_[0, chance[order].cumsum()] + random.random())) > 0
        weeks.append(observed(week, eligible, is_sent, chance))
        profits.append(shoppers.profit(week, ids[eligible[is_sent]]))
    return profits


def main(name: str, settings: str, *seeds: str) -> None:
    options = json.loads(settings)
    explore, peer = options.pop("explore", 0.05), {"notebook": notebook, "mabwiser": mabwiser, "vw": vw}[name]
    for seed in map(int, seeds):
        shoppers = Shoppers(seed=seed, **HALF_YEAR)
        print(loss_line(f"{name} {settings}", shoppers, play(shoppers, partial(peer, **options), explore)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
