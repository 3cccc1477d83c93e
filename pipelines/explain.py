"""The gate's verdict in plain words."""

from liftline.models.gate import Verdict
from liftline.pipelines.wording import amount, with_range


def explain_verdict(verdict: Verdict, rows: int, binary: bool) -> str:
    targeted = with_range(verdict.targeted.gain, binary)
    everyone = with_range(verdict.everyone.gain, binary)
    if verdict.rule == "targeted":
        return f"On held-out rows, contacting the people whom the model picks beat sending nothing by {targeted}."
    if verdict.rule == "everyone":
        return (
            f"Sending '{verdict.best_arm}' to everyone beat sending nothing by {everyone}. "
            "Choosing among people is not proven to do better."
        )
    found = (
        f"The evidence does not support sending anything: '{verdict.best_arm}' for everyone changed the "
        f"outcome by {everyone}, and the model's list by {targeted}."
    )
    if verdict.everyone.gain.high < 0 and verdict.targeted.gain.estimate <= 0:
        return f"{found} The campaign does harm, and a larger experiment would not rescue it: change the message."
    hopeful = [way for way in (verdict.everyone, verdict.targeted) if way.error > 0]
    nearest = min(hopeful, key=lambda way: way.growth_to_settle)
    return (
        f"{found} The bar is higher than a 95% range because weekly runs are repeated looks. An experiment of "
        f"about {float(f'{rows * nearest.growth_to_settle:.2g}'):,.0f} people, against {rows:,} now, would "
        f"settle whether the gain is as large as {amount(nearest.effect_to_settle, binary)}."
    )
