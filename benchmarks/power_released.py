"""As benchmarks/power.py, with the gate and the learner of release 1d983eb.

Unpack `git archive 1d983eb` into FOLDER, and run
`PYTHONPATH=FOLDER/.dev python -m benchmarks.power_released proven|people|losses [repetitions]`.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.modest import Modest, Result, measure_power, run_experiment
from liftline.models.gate import Rehearsal, judge
from liftline.models.learners import make_learner
from liftline.models.policy import Policy
from liftline.models.sampling import held_out
from liftline.models.trial import Trial


def run(campaign: Modest, size: int, seed: int) -> Result:
    people, columns = run_experiment(campaign, size, seed)
    trial, policy = Trial(*columns), Policy(1, np.array([campaign.cost]), np.zeros(1), np.full(3, np.inf))
    unseen = held_out(pd.Series(trial.unit), f"campaign {seed}")
    model = make_learner("one_model").fit_trial(people.features[~unseen], trial.take(~unseen))
    predicted = model.predict_outcomes(people.features[unseen])
    test = Rehearsal(trial.take(unseen), predicted, policy, None)
    found, _ = judge(test, predicted, Rehearsal(trial, None, policy, None))
    z = found.targeted.gain.estimate / (found.targeted.error or np.inf)
    return Result(found.rule, z, lambda: make_learner("one_model").fit_trial(people.features, trial))


if __name__ == "__main__":
    measure_power(run, sys.argv[1], range(int(sys.argv[2]) if sys.argv[2:] else 100))
