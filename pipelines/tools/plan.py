"""`liftline plan`: the size of a first experiment, or what a given size can show."""

import math
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, model_validator

from liftline.models.evaluation.looks import FIRST_LOOK
from liftline.models.metrics.power import Plan
from liftline.pipelines.config.section import Section, Share
from liftline.pipelines.errors import InputError


class Question(Section):
    baseline: Share
    effect: float | None = None
    size: int | None = Field(default=None, ge=2, le=10**12)
    messages: int = Field(default=1, ge=1, le=49)
    control_share: Share | None = None
    household_size: float = Field(default=1, ge=1)
    correlation: float | None = Field(default=None, ge=0, le=1)
    response_rate: float = Field(default=1, gt=0, le=1)
    alpha: Share = 0.05
    power: float = Field(default=0.8, ge=0.5, lt=1)

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        if self.effect is not None and not (self.effect and 0 <= self.baseline + self.effect <= 1):
            raise ValueError(
                "the effect is a change in the rate, such as 0.03 for 3 points. It must stay within 0 to 1."
            )
        if self.household_size > 1 and self.correlation is None:
            raise ValueError("households need --correlation, how alike housemates' outcomes are. 1 is the safe guess.")
        return self


def answer(question: Question) -> dict[str, Any]:
    """For the test asked about, and for the stricter one that a campaign's first list must pass."""
    given = question.model_dump(exclude={"effect", "size"}, exclude_none=True)
    given.setdefault("control_share", 1 / (1 + question.messages))
    plan = Plan(**given)
    # Sending to everyone has at least half of the first look's one-sided rate.
    gate = replace(plan, alpha=FIRST_LOOK.error_rate)
    if question.effect:
        effect, people = question.effect, plan.people(question.effect)
        for_gate: dict[str, Any] = {"people_to_pass_the_gate": math.ceil(gate.people(effect))}
    else:
        people = question.size or 0
        if (found := plan.smallest_effect(people)) is None:
            raise InputError(f"{people:,.0f} people are too few to show any rise. Give a larger --size.")
        effect, for_gate = found, {"effect_to_pass_the_gate": gate.smallest_effect(people)}
    to_integer = math.ceil if question.effect else round
    control, per_message = (to_integer(people * share) for share in (plan.control_share, plan.message_share))
    total = question.size or control + plan.messages * per_message
    sizes = {"people": total, "control": control, "per_message": per_message}
    return {"effect": effect, **sizes, "households": math.ceil(total / plan.household_size), **for_gate}


def in_words(question: Question, found: dict[str, Any]) -> str:
    households = f", in {found['households']:,} households" if question.household_size > 1 else ""
    messages = "each message" if question.messages > 1 else "the message"
    lines = [
        f"{found['people']:,} people{households}: {found['control']:,} in control and "
        f"{found['per_message']:,} for {messages}.",
        f"They show a change of {100 * found['effect']:+.2f} points from {100 * question.baseline:g}%, with "
        f"{question.power:.0%} power at a two-sided {100 * question.alpha:g}% level.",
    ]
    if people := found.get("people_to_pass_the_gate"):
        lines.append(f"A campaign's first list faces a stricter test, which takes {people:,} people.")
    if effect := found.get("effect_to_pass_the_gate"):
        lines.append(f"A campaign's first list faces a stricter test, which takes {100 * effect:+.2f} points.")
    return "\n".join(lines)
