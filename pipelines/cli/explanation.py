"""The answer of `liftline explain`, for the terminal."""

from typing import TYPE_CHECKING

from liftline.pipelines.cli.summary import aligned
from liftline.pipelines.core.wording import amount

if TYPE_CHECKING:
    from liftline.pipelines.tools.explain import Explanation


def in_words(found: Explanation) -> str:
    paragraphs = [[_heading(found), found.why, *found.notes], _scores(found), _drivers(found)]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _heading(found: Explanation) -> str:
    the_list = f"{found.wave} of {found.campaign}" if found.wave else f"a list of {found.campaign}"
    if not found.listed:
        return f"{found.person_id} is not on {the_list}."
    under = f", under their housemate {found.listed_as}" if found.listed_as != found.person_id else ""
    return f"{found.person_id} is on {the_list}, for '{found.arm}', at rank {found.rank:,}{under}."


def _scores(found: Explanation) -> list[str]:
    if found.baseline is None:
        return []
    baseline = f"{found.baseline:.1%}" if found.binary_outcome else f"{found.baseline:,.3f}"
    table = [("MESSAGE", "UPLIFT", "COST", "GAIN")] + [
        (arm, amount(score.uplift, found.binary_outcome), f"{score.cost:,.2f}", f"{score.gain:+,.3f}")
        for arm, score in found.scores.items()
    ]
    segment = f" Segment: {found.segment}." if found.segment else ""
    return [f"Expected outcome in control: {baseline}.{segment}", aligned(table)]


def _drivers(found: Explanation) -> list[str]:
    if not found.drivers:
        return []
    table = [("FEATURE", "THEIRS", "TYPICAL", "UPLIFT")] + [
        (each.feature, _shown(each.value), _shown(each.typical), amount(each.uplift, found.binary_outcome))
        for each in found.drivers
    ]
    return [f"What moves their uplift from '{found.drivers_of}' most, against the average person's:", aligned(table)]


def _shown(value: float | str | None) -> str:
    return "blank" if value is None else value if isinstance(value, str) else f"{value:,.7g}"
