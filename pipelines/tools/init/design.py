"""How the experiment was drawn: its arms, control, waves, probabilities and households."""

import pandas as pd

from liftline.models.diagnostics.design import find_clustering
from liftline.pipelines.core.catalog import NO_WORDS, YES_WORDS
from liftline.pipelines.core.wave_names import plainly_names_a_wave
from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.columns import categories, is_code, is_contact, named
from liftline.pipelines.tools.init.draft import Setting, Settings, fill_in, guess, suggest
from liftline.pipelines.tools.init.evidence import Evidence
from liftline.pipelines.tools.init.samples import Sample

MAX_ARMS = 20
ENOUGH_EVIDENCE = 2
MOST_ARMS_TRIED = 5


def arm_evidence(sample: Sample) -> dict[str, float]:
    """For each column that could be the arm, how much speaks for it."""
    evidence = {}
    for column in sample.columns:
        # A blank often stands for no message.
        if 1 < sample.text[column].nunique(dropna=not _is_often_blank(sample, column)) <= MAX_ARMS and is_code(
            sample, column
        ):
            labels = sample.labels(column)
            by_value = 4 if names.CONTROL.among(labels) else 1.5 if names.NOTHING.among(labels) else 0
            by_name = 3 if column in names.ARM else 2 if column in names.MESSAGE else column in names.GROUP
            evidence[column] = by_value + (0 if column in names.WAVE else by_name) - _is_often_blank(sample, column) / 4
    return {column: score for column, score in evidence.items() if score >= 0}


def _is_often_blank(sample: Sample, column: str) -> bool:
    return bool(sample.text[column].isna().mean() > 0.02)


def find_blank_arm(sample: Sample, arm: str | None) -> Settings:
    if arm and _is_often_blank(sample, arm) and not named(find_control(sample, arm)):
        return {"blank_arm": guess("control", "only if those with a blank were drawn at random to get no message")}
    return {}


def find_arm(sample: Sample, taken: list[str | None], is_log: bool) -> Setting:
    evidence = {column: score for column, score in arm_evidence(sample).items() if column not in taken}
    most = max(evidence.values(), default=0)
    best = [column for column in evidence if evidence[column] == most]
    # Two codings of one split are no real choice, and a log of sends has few other columns.
    one_split = bool(best) and len(sample.text[best].drop_duplicates()) == sample.text[best[0]].nunique(dropna=False)
    if one_split and (most >= ENOUGH_EVIDENCE or (is_log and (most or len(evidence) == 1))):
        return guess(best[0], "holds {}", sample.labels(best[0]))
    offer = sorted(evidence, key=evidence.__getitem__, reverse=True) or sample.columns
    return fill_in("the column that says who got which message, among {}", offer)


def find_control(sample: Sample, arm: str | None, labels: list[str] | None = None) -> Setting:
    """`labels` are the arms' names, where those differ from the column's values."""
    if not arm:
        return fill_in("the arm's value for those who got no message")
    labels = labels or sample.labels(arm)
    for found in (names.CONTROL.among(labels), names.NOTHING.among(labels)):
        if len(found) == 1:
            return guess(found[0], "the arm that the others are compared with")
    # In a column such as is_holdout, it is yes that means no message.
    unsent = ("1", *YES_WORDS) if arm in names.CONTROL else ("0", *NO_WORDS)
    if len(found := [label for label in labels if label.lower() in unsent]) == 1:
        return guess(found[0], "taken to mean no message")
    return fill_in("the arm to compare with, among {}. If it got a message too, add control_is: message", labels)


def wave_columns(sample: Sample, time: str | None) -> list[str]:
    """Those named like a wave and not like a count, the plainest first."""
    found = [
        column
        for column in names.WAVE.among(sample.columns)
        if column != time and sample.is_filled(column) and sample.levels[column] <= len(sample.text) / 20
    ]
    plain = list(filter(plainly_names_a_wave, found))
    return plain + [column for column in found if column not in plain and column not in names.COUNT]


def find_wave(sample: Sample, time: str | None, arm: str | None) -> Settings:
    """A column that differs between the arms may be one that they changed, so only a plain name makes it a guess."""
    for column in wave_columns(sample, time):
        if plainly_names_a_wave(column) or _is_alike_in_all_arms(sample, column, arm):
            return {"wave": guess(column, "arms are compared within each of {}", sorted(sample.labels(column)))}
        return {"wave": suggest(column, "only if it names the send, and is nothing that the message could change")}
    if time in sample.times:
        day = sample.times[str(time)].dt.floor("D")
        for column in categories(sample, 200):
            follows_the_day = sample.levels[column] > 1 and sample.text[column].groupby(day).nunique().max() == 1
            is_arm = column == arm or column in names.ARM or names.CONTROL.among(sample.labels(column))
            if follows_the_day and not is_arm and (not arm or _is_alike_in_all_arms(sample, column, arm)):
                return {"wave": guess(column, "changes only with the day of the send")}
    return {}


def _is_alike_in_all_arms(sample: Sample, column: str, arm: str | None) -> bool:
    if not arm:
        return False
    units = pd.DataFrame({"arm": sample.text[arm].fillna(""), "wave": "", "probability": 0})
    return not Evidence(sample, [column], with_probabilities(units)).unbalanced


def with_probabilities(units: pd.DataFrame) -> pd.DataFrame:
    """Where none was logged, the arm's share of its wave."""
    in_arm, in_wave = (units.groupby(keys)["arm"].transform("size") for keys in (["wave", "arm"], "wave"))
    return units.assign(probability=units["probability"].where(units["probability"] > 0, in_arm / in_wave))


def find_probability(sample: Sample, arm: str | None) -> Settings:
    for column in names.PROBABILITY.among(sample.numbers) if arm else ():
        chance = sample.numbers[column]
        if chance.between(0, 1, inclusive="right").all():
            # Weighted by true chances, each arm stands for everybody. A model's score would not.
            stands_for = (1 / chance).groupby(sample.text[arm]).sum() / len(chance)
            if stands_for.between(0.8, 1.25).all():
                return {"probability": guess(column, "fits as each person's chance of the arm that they got")}
    return {}


def find_cluster(people: Sample, arm: pd.Series, person: str | None) -> Settings:
    """The largest groups whose members all share an arm. `arm` is blank for those who had none."""
    arm = arm.dropna()
    arm = arm[~people.text.loc[arm.index, person].duplicated()] if person else arm
    sizes = {}
    for column in people.columns:
        may_name_groups = column != person and people.is_filled(column) and is_code(people, column)
        if may_name_groups and (found := find_clustering(people.text.loc[arm.index, column], arm)):
            sizes[column] = (is_contact(people, column), found.groups)
    if not sizes:
        return {}
    return {"cluster": guess(min(sizes, key=sizes.__getitem__), "people who share it share their arm")}


def suggest_cluster(table: Sample, person: str | None) -> Settings:
    """While the arm is unknown: the groups that would have been randomised, were it one of the likely columns."""
    evidence = arm_evidence(table)
    for arm in sorted(evidence, key=lambda column: (-evidence[column], table.levels[column]))[:MOST_ARMS_TRIED]:
        if cluster := named(find_cluster(table, table.text[arm], person).get("cluster")):
            return {"cluster": suggest(cluster, "needed if the arm is {}: people who share it share that too", arm)}
    return {}


def find_strata(sample: Sample) -> Settings:
    found = names.STRATUM.among(sample.columns)
    return {"strata": guess(found, "by name, people were randomised within each")} if found else {}


def first_wave(sample: Sample, settings: Settings) -> pd.Series:
    """Which rows were drawn first. Later waves may depend on what earlier ones did."""
    time, wave = named(settings.get("time")), named(settings.get("wave"))
    times = sample.times.get(str(time))
    if wave:
        waves = sample.text[wave]
        order = waves.dropna() if times is None else times.groupby(waves).min().sort_values().index
        return waves == (min(order) if times is None else order[0])
    if times is None:
        return pd.Series(True, sample.text.index)
    return ~(times.dt.floor("D") > times.min())
