"""The results of each closed wave, in outcomes and in money."""

import pandas as pd

from liftline.models.accounts import incremental_outcomes
from liftline.models.estimate import Interval
from liftline.models.trial import Trial, control_first
from liftline.pipelines.config.policy import Cost
from liftline.pipelines.record import Account
from liftline.pipelines.run import Run

COLUMNS = ["wave", "wave_number", "draw", "unit", "arm", "probability", "outcome", "was_sent", "predicted_uplift"]


def settle_accounts(run: Run, rows: pd.DataFrame) -> list[Account]:
    """Of the user's own waves, only those that were randomised and passed validation."""
    record, accounts = run.record, []
    lists = {sent.wave for sent in record.sent_lists}
    sound = {wave.wave for wave in record.waves if wave.wave in lists or (wave.used and record.randomised)}
    for _, wave in rows.loc[rows["wave"].isin(sound), COLUMNS].groupby("wave_number"):
        name = wave["wave"].iloc[0]
        trial = Trial.from_frame(wave.assign(wave=wave["draw"]), control_first(wave["arm"], record.control))
        sent = wave[wave["was_sent"] & (wave["arm"] != record.unsent_arm)]
        posted = sent.drop_duplicates("unit") if record.policy.unit == "household" else sent
        account = Account(wave=name, contacted=len(posted), incremental_outcomes=incremental_outcomes(trial))
        if name in lists:
            account.predicted_outcomes = float(sent["predicted_uplift"].sum())
        if record.policy.value:
            costs = {arm: record.policy.costs.get(arm, Cost()) for arm in trial.arms}
            account.spend = float(
                posted["arm"].map({arm: cost.contact for arm, cost in costs.items()}).sum()
                + sent["arm"].map({arm: cost.redemption for arm, cost in costs.items()}) @ sent["outcome"]
            )
            # Where control is a message, profit is against sending it to all, which would not have been free.
            instead = costs[str(record.control)] if record.control_is_message else Cost()
            extra_spend = account.spend - instead.contact * len(posted) - instead.redemption * sent["outcome"].sum()
            _add_profit(account, record.sign, record.policy.value - instead.redemption, float(extra_spend))
        accounts.append(account)
    return accounts


def _add_profit(account: Account, sign: int, value: float, spend: float) -> None:
    if added := account.incremental_outcomes:
        estimate, *ends = (sign * value * each - spend for each in (added.estimate, added.low, added.high))
        account.profit = Interval(estimate, *sorted(ends))
        account.roi = estimate / spend if spend > 1e-6 else None
        account.cost_per_incremental_outcome = spend / (sign * added.estimate) if sign * added.estimate > 0 else None
