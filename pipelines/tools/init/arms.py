"""What the arms are called, which were tested together, and how often they are sent."""

from collections import defaultdict
from itertools import combinations

import pandas as pd

from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.columns import named
from liftline.pipelines.tools.init.draft import Setting, Settings, guess, suggest
from liftline.pipelines.tools.init.samples import Sample

SHARE_STEP = 0.05


def find_arm_names(sample: Sample, settings: Settings) -> Settings:
    """One name for labels that differ only in a date, or that all mean control, unless they share a wave."""
    if not (arm := named(settings.get("arm"))):
        return {}
    alike = defaultdict(list)
    for label in sample.labels(arm):
        alike["control" if label in names.CONTROL else names.without_dates(label).lower()].append(label)
    waves = _waves(sample, settings)
    renamed: dict[str, Setting] = {}
    for name, labels in alike.items():
        used_in = [set(waves[sample.holds(arm, [label])]) for label in labels]
        if name and len(labels) > 1 and not any(one & other for one, other in combinations(used_in, 2)):
            shared = labels[0] if name == "control" else names.without_dates(labels[0])
            renamed |= {label: Setting(shared) for label in sorted(labels) if label != shared}
    return {"arm_names": guess(renamed, "these seem to be one arm. Add each new name")} if renamed else {}


def arms_of(sample: Sample, settings: Settings) -> pd.Series:
    """Each row's arm, as a run would name it."""
    column = str(named(settings["arm"]))
    spelling = {label.lower(): label for label in sample.labels(column)}
    renamed = settings["arm_names"].value if "arm_names" in settings else {}
    assert isinstance(renamed, dict)
    arms = sample.text[column].map(spelling | {label.lower(): name.value for label, name in renamed.items()})
    return arms.fillna(blank) if (blank := named(settings.get("blank_arm"))) else arms


def suggest_split(sample: Sample, settings: Settings) -> Setting:
    """Never more than a comment: shares taken from the data could not show that the data had lost rows."""
    reason = "the planned shares, so that lost rows are noticed"
    if not named(settings.get("arm")):
        return suggest({"control": Setting("0.5"), "message": Setting("0.5")}, reason)
    counts = pd.crosstab(_waves(sample, settings), arms_of(sample, settings))
    by_arms = counts.groupby(counts.gt(0).apply(tuple, axis=1), sort=False).sum()
    sizes = [row[row > 0] for _, row in by_arms.iterrows() if (row > 0).sum() > 1] or [counts.sum()]
    splits = [{arm: Setting(f"{share:g}") for arm, share in _round_shares(each).items()} for each in sizes]
    return suggest(splits if len(splits) > 1 else splits[0], f"{reason}. These are the data's, rounded")


def is_weekly(sample: Sample, settings: Settings) -> bool:
    """Whether the last two large sends were a week apart."""
    if (times := sample.times.get(str(named(settings.get("time"))))) is None:
        return False
    sizes = times.dt.floor("D").value_counts().sort_index()
    days = sizes.index[sizes > sizes.max() / 4]
    return len(days) > 1 and days[-1] - days[-2] == pd.Timedelta(days=7)


def _waves(sample: Sample, settings: Settings) -> pd.Series:
    """With no wave column, weeks from the first send, which keep late sends with the rest."""
    if wave := named(settings.get("wave")):
        return sample.text[wave]
    if (times := sample.times.get(str(named(settings.get("time"))))) is None:
        return pd.Series(0, sample.text.index)
    return (times - times.min().floor("D")).dt.days // 7


def _round_shares(sizes: pd.Series) -> pd.Series:
    """The plainest shares that the sizes fit, within three standard errors."""
    shares = sizes / sizes.sum()
    for plain in (shares * 0 + 1 / len(shares), (shares / SHARE_STEP).round() * SHARE_STEP):
        fits = (shares - plain).abs() <= 3 * (plain * (1 - plain) / sizes.sum()) ** 0.5
        if fits.all() and abs(plain.sum() - 1) < 1e-9:
            return plain.round(3)
    return shares.round(3)
