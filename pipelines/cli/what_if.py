"""The answer of `liftline what-if`, for the terminal."""

from typing import TYPE_CHECKING

from liftline.models.core.estimate import Interval
from liftline.pipelines.cli.summary import aligned
from liftline.pipelines.core.wording import total

if TYPE_CHECKING:
    from liftline.pipelines.tools.what_if import Figures, Scenario, WhatIf

RULES = {"targeted": "the model's", "everyone": "one message", "test": "a random test", "hold": "none: held"}


def in_words(found: WhatIf) -> str:
    columns: list[tuple[str, ...]] = [
        ("", "List", "Budget", "Most targets", "Value", "Targets", "Spend", found.outcome.capitalize(), "Profit")
    ]
    columns.append(("TODAY", *_terms(found.today), *_figures(found.today)))
    if found.terms != found.today.terms:
        columns.append(("WHAT IF", *_terms(found), *_figures(found)))
        columns.append(("DIFFERENCE", "", "", "", "", *_figures(found.difference, "+")))
    table = aligned([row for row in zip(*columns, strict=True) if any(row[1:])])
    heading = f"{found.campaign}, by the scores and evidence of run {found.run_id}. Ranges are 95%."
    return "\n".join([heading, table, *_unproven(found), *_break_even(found), *found.notes])


def _terms(scenario: Scenario) -> list[str]:
    terms = (scenario.terms[name] for name in ("budget", "max_targets", "value"))
    return [RULES[scenario.rule], *("" if term is None else f"{term:,.10g}" for term in terms)]


def _figures(figures: Figures, sign: str = "") -> list[str]:
    spend = "" if figures.spend is None else f"{figures.spend:{sign}z,.0f}"
    return [f"{figures.targets:{sign},}", spend, _total(figures.outcomes), _total(figures.profit)]


def _total(found: Interval | None) -> str:
    return "" if found is None else total(found) if found.high > found.low else f"{found.estimate:,.0f}"


def _unproven(found: WhatIf) -> list[str]:
    if not (unproven := found.unproven) or not unproven.targets:
        return []
    gain = (
        f"a profit of {_total(unproven.profit)}" if unproven.profit else f"{_total(unproven.outcomes)} {found.outcome}"
    )
    return [
        f"Under these terms the gate holds back the model's list of {unproven.targets:,}, which would bring {gain}."
    ]


def _break_even(found: WhatIf) -> list[str]:
    if not (peak := found.break_even_budget) or not found.highest_budget:
        return []
    where = f"{peak.estimate:,.0f}"
    if round(peak.low) < round(peak.high):
        where += f" (range {peak.low:,.0f} to {peak.high:,.0f})"
    if peak.estimate == found.highest_budget:
        return [f"More spend pays up to a budget of {where}. The list would use no more than that."]
    return [f"Beyond a budget of {where}, more spend loses. The list would use up to {found.highest_budget:,.0f}."]
