"""Which rows of a log are the experiment: its sends and not its opens, and one campaign among several."""

from dataclasses import replace

import pandas as pd

from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.columns import categories, count_among, is_code
from liftline.pipelines.tools.init.draft import Setting, Settings, fill_in, guess
from liftline.pipelines.tools.init.samples import Sample

MAX_CAMPAIGNS = 5000
MAX_PEOPLE_FOLLOWED = 2000


def find_where(sample: Sample, person: str | None, time: str | None, arm: str | None) -> tuple[Sample, Settings]:
    """The rows that it proposes to keep, and the setting that keeps them. `arm` is the user's, if they named it."""
    where: Settings = {}
    if person and (column := find_event_kinds(sample, person)):
        kept = _assignment_kinds(sample, column)
        others = [label for label in sample.labels(column) if label not in kept]
        where[column] = guess(_one_or_all(kept), "the rows that assign an arm, and not {}", others)
        sample = sample.only(column, kept)
    for column in _campaign_columns(sample, arm):
        if sample.levels[column] > 1 and (choice := _choose_campaign(sample, column, time, arm)):
            where[column] = choice
            sample = sample.only(column, _with_a_control(sample, column, arm) or sample.labels(column))
            break
    return sample, {"where": Setting(where)} if where else {}


def columns_of_event_kinds(sample: Sample) -> list[str]:
    return [
        column
        for column in categories(sample)
        if names.SENT.among(sample.labels(column)) and names.REACTION.among(sample.labels(column))
    ]


def find_event_kinds(sample: Sample, person: str) -> str | None:
    """The column in which an open is a row besides its send.

    Where a person's one row has their last status, choosing rows by it would choose people by what the message did.
    """
    for column in columns_of_event_kinds(sample):
        reacted = sample.text[person][sample.holds(column, names.REACTION.among(sample.labels(column)))]
        reacted = reacted.dropna().drop_duplicates().head(MAX_PEOPLE_FOLLOWED)
        theirs = sample.rows_of(person, reacted)
        assigned = theirs.text[person][theirs.holds(column, _assignment_kinds(sample, column))]
        if count_among(reacted, assigned) > 0.9 * len(reacted):
            return column
    return None


def _assignment_kinds(sample: Sample, column: str) -> list[str]:
    """One kind of send, and any kind under which the control group is logged. Those delivered lack the bounces."""
    labels = sample.labels(column)
    controls = names.CONTROL.among(labels)
    sends = [label for label in names.SENT.among(labels) if label not in controls and label not in names.REACTION]
    return [*sorted(sends, key=names.DELIVERED.__contains__)[:1], *controls]


def _campaign_columns(sample: Sample, arm: str | None) -> list[str]:
    """Experiments before campaigns, and names before ids."""
    found = [
        column
        for column in sample.columns
        if names.CAMPAIGN.is_all_of(column)
        and column != arm
        and is_code(sample, column)
        and sample.levels[column] <= MAX_CAMPAIGNS
        and (column not in sample.numbers or column in names.ID or column in names.EXPERIMENT)
        and _other_labels(sample, column, arm)
    ]
    return sorted(found, key=lambda column: (column not in names.EXPERIMENT, column in names.ID))


def _other_labels(sample: Sample, column: str, arm: str | None) -> list[str]:
    """The columns that may be the arm within a campaign. With none, a column such as `experiment` is itself the arm."""
    if arm:
        return [arm]
    if len(names.CONTROL.among(sample.labels(column))) == 1:
        return []
    return [
        other
        for other in categories(sample, MAX_CAMPAIGNS)
        if other != column
        and not names.CAMPAIGN.is_all_of(other)
        and (other in names.ARM or other in names.GROUP or names.CONTROL.among(sample.labels(other)))
    ]


def _with_a_control(sample: Sample, column: str, arm: str | None) -> list[str]:
    is_control = pd.Series(False, sample.text.index)
    for other in _other_labels(sample, column, arm):
        labels = sample.labels(other)
        is_control |= sample.holds(other, names.CONTROL.among(labels) or names.NOTHING.among(labels))
    found = set(sample.text[column][is_control])
    return [label for label in sample.labels(column) if label.lower() in found]


def _choose_campaign(sample: Sample, column: str, time: str | None, arm: str | None) -> Setting | None:
    """None if they are all waves of one campaign."""
    labels, tested = sample.labels(column), _with_a_control(sample, column, arm)
    others = [label for label in labels if label not in tested]
    if len(tested) == 1:
        return guess(tested[0], "the only one with a control group, unlike {}", others)
    if column not in names.EXPERIMENT and _follow_one_another(sample, column, tested or labels, time):
        return guess(tested, "those with a control group. Add each new one") if tested and others else None
    # A run refuses an empty list, whereas a blank would stand for blank cells.
    return replace(fill_in("in the brackets, the one to analyse, among {}", tested or labels), value=[])


def _follow_one_another(sample: Sample, column: str, labels: list[str], time: str | None) -> bool:
    if time not in sample.times:
        return False
    days = sample.times[str(time)][sample.holds(column, labels)].dt.floor("D")
    spans = days.groupby(sample.text[column]).agg(["min", "max"]).sort_values("min")
    return bool((spans["min"] > spans["max"].shift())[1:].all())


def _one_or_all(labels: list[str]) -> str | list[str]:
    return labels[0] if len(labels) == 1 else labels
