"""Before a run: a campaign with a new name or a new `out` must not lose what it knew."""

from itertools import chain
from pathlib import Path

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.out import Out
from liftline.pipelines.core.files import write_text
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import address_of
from liftline.pipelines.store.history import (
    FORMER_NAMES,
    former_folders,
    looks_alike,
    read_former_names,
    unnamed_siblings,
)
from liftline.pipelines.store.places import has_history, left_behind, root_of

# Where the other files of a folder of campaigns may lie, as Airflow finds them.
NEARBY = ("*.y*ml", "*/*.y*ml", "../*.y*ml", "../*/*.y*ml")


def take_over(out: Path, home: Path, campaign: Campaign) -> None:
    """In the default `out` there is nothing to do, as its campaigns are all in one folder."""
    if (default := root_of(home, Out())).resolve() == out.parent.resolve():
        return
    if left := former_folders(default / out.name, home, campaign):
        raise left_behind(left[-1].name, str(default), out, f"delete {left[-1]}")
    former = former_folders(out, home, campaign)
    if campaign.former_names is None and not has_history(out):
        _refuse_if_perhaps_renamed(out, home, campaign, former)
    remember_former_names(out, former)
    # Imported late, so that a mistake in the campaign file is reported before DuckDB loads.
    from liftline.pipelines.store.forgotten import carry_forgotten

    carry_forgotten(default, out.parent)


def remember_former_names(out: Path, former: list[Path]) -> None:
    known = set(read_former_names(out))
    if new := {folder.name for folder in former} - known:
        write_text(out / FORMER_NAMES, "".join(f"{name}\n" for name in sorted(known | new)))


def _refuse_if_perhaps_renamed(out: Path, home: Path, campaign: Campaign, former: list[Path]) -> None:
    """A wrong yes would empty a neighbour's table, and a wrong no would lose the remembered opt-outs."""
    for other in unnamed_siblings(out, chain.from_iterable(map(home.glob, NEARBY))):
        if other not in former and looks_alike(other, campaign):
            raise InputError(
                f"{address_of(other)} read the same log or opt-outs as '{campaign.name}', which has not run yet. If "
                f"that is this campaign's earlier name, add 'former_names: [{other.name}]' to the campaign file. If it "
                "is another campaign, add 'former_names: []'."
            )
