"""How much each wave can tell, when the next one will, and whether a run has lost most of what it should go by."""

from collections.abc import Collection, Iterable
from datetime import UTC

import pandas as pd

from liftline.expectations.wave_statistics import BLOCK_KEYS
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.wording import listing, moment
from liftline.pipelines.store.record import Wave


def effective_size(block_counts: pd.DataFrame, control: str) -> float:
    """The people in a 50/50 experiment that would be as precise as these blocks' known outcomes."""
    known = block_counts["known"]
    controls = known.where(known.index.get_level_values("arm") == control, 0).groupby(BLOCK_KEYS).sum()
    everybody = known.groupby(BLOCK_KEYS).sum()
    return float((4 * controls * (everybody - controls) / everybody.clip(1)).sum())


def next_closing(block_counts: pd.DataFrame, campaign: Campaign) -> str:
    """A sentence on the oldest wave whose windows are all open, if there is one."""
    sums = {"wave": "first", "people": "sum", "open": "sum", "first": "min", "last": "max"}
    waves = block_counts.groupby("wave_number").agg(sums).query("open == people")
    if waves.empty or campaign.outcome.election:
        return ""
    wave = waves.iloc[0]
    first, last = (
        moment(wave[end].tz_localize(UTC) + campaign.outcome.closes_after, campaign.timezone)
        for end in ("first", "last")
    )
    rest = "" if first == last else f", and the last on {last}"
    return f"The first window of wave '{wave['wave']}' closes on {first}{rest}."


def review_lost_waves(waves: list[Wave], excluded: Collection[str], before: list[Wave]) -> list[str]:
    """Why the list rests on too little. `before` has the live list's waves: what it went without is the normal."""
    accepted = {*excluded, *(wave.wave for wave in before if wave.effective_size and not wave.used)}
    left_out = [wave for wave in waves if wave.effective_size and not wave.used and wave.wave not in accepted]
    # By size and not by name, so that waves which were only renamed or merged are not missed.
    shrunk_by = max(0, _size(wave for wave in before if wave.used) - _size(waves))
    kept, lost = _size(wave for wave in waves if wave.used), _size(left_out) + shrunk_by
    if lost <= kept:
        return []
    share = f"{lost / (lost + kept):.0%} of the evidence"
    if shrunk_by > _size(left_out):
        sizes = {wave.wave: wave.effective_size for wave in waves}
        gone = [wave.wave for wave in before if wave.used and sizes.get(wave.wave, 0) < wave.effective_size / 2]
        above_all = f", above all {listing(gone)}" if gone else ""
        return [
            f"{share} that the latest list went by is no longer in the data{above_all}. "
            "Restore the older rows of the log and run again, or approve to go on without them."
        ]
    largest = max(left_out, key=lambda wave: wave.effective_size)
    return [
        f"This list was made without {listing(wave.wave for wave in left_out)}, and so without {share}. "
        f"{largest.note} Correct that and run again, or to go on without it, name it in experiment.exclude_waves."
    ]


def _size(waves: Iterable[Wave]) -> float:
    return sum(wave.effective_size for wave in waves)
