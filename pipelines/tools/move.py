"""`liftline move`: brings a campaign's history to where its `out` now says. It is safe to repeat."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.config.out import Out
from liftline.pipelines.config.programme import campaign_files, is_programme
from liftline.pipelines.config.section import from_options
from liftline.pipelines.core.files import PARTIAL, keep_private, remove, remove_partial, replacing, sha256
from liftline.pipelines.errors import InputError
from liftline.pipelines.publishing.latest import locked_latest
from liftline.pipelines.store.access import address_of, fetch, open_folder, tidy, using_store
from liftline.pipelines.store.folder import run_lock
from liftline.pipelines.store.forgotten import carry_forgotten, shared_lock
from liftline.pipelines.store.history import former_folders
from liftline.pipelines.store.places import has_history, home_of, last_out, note_out, root_of
from liftline.pipelines.store.programme import ProgrammeFolder
from liftline.pipelines.store.taking_over import remember_former_names

MOVED = ".moved"
LOCKS = (".lock", ".locks")


@using_store()
def move(file: Path, source: str | None = None, connection: str | None = None) -> list[str]:
    """With a programme's campaigns, and each campaign's former names. Returns a sentence for each."""
    home, campaigns = home_of(file), list(map(load_campaign, campaign_files(file)))
    outs = {campaign.name: campaign.out for campaign in campaigns}
    if is_programme(file):
        programme = ProgrammeFolder.open(file)
        outs[programme.settings.name] = programme.place
    given = from_options(Out, {"path": source, "connection": connection}) if source else None
    moved = []
    for name, out in outs.items():
        noted = last_out(home, name)
        old, new = root_of(home, given or (noted if noted and noted.path != out.path else Out())), root_of(home, out)
        former = [each for one in campaigns if one.name == name for each in former_folders(old / name, home, one)]
        folders = [] if old.resolve() == new.resolve() else [*former, old / name]
        for folder in filter(has_history, map(open_folder, folders)):
            carry_forgotten(old, new)
            _move_folder(folder, open_folder(new / folder.name))
        remember_former_names(open_folder(new / name), former)
        remove_partial(old, MOVED)
        for folder in filter(has_history, (open_folder(new / each.name) for each in (*former, old / name))):
            moved.append(f"The history of '{folder.name}' is now in {address_of(folder)}.")
            note_out(home, name, out)
    if not moved:
        raise InputError(f"Found no history to move. Set `out` in {file} to the new place, and give the old as --from.")
    return moved


def _move_folder(source: Path, target: Path) -> None:
    """The source goes once all of it is stored. Left behind, it would keep people whom `forget` erases."""
    with ExitStack() as locks:
        for run in sorted(source.glob("runs/[!.]*")):
            locks.enter_context(run_lock(run))
        locks.enter_context(locked_latest(source))
        fetch(source)
        with shared_lock(target.parent):
            if not has_history(target):
                _copy(source, target)
            elif not _contents(source).items() <= _contents(fetch(target)).items():
                raise InputError(f"{source} and {target} both have a history. Delete the one that is not wanted.")
        # Renamed first, so that half of it can never pass for a history.
        remove(source.rename(source.with_name(f"{PARTIAL}{source.name}{MOVED}")))
    tidy(source, old_versions=True)


def _copy(source: Path, target: Path) -> None:
    remove_partial(target.parent, target.name)
    with replacing(target) as copy:
        shutil.copytree(source, copy, symlinks=True, ignore=shutil.ignore_patterns(f"{PARTIAL}*", *LOCKS))
    keep_private(target)


def _contents(folder: Path) -> dict[Path, str]:
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}
    stored = (name for name in files if name.parts[0] not in LOCKS and PARTIAL not in str(name))
    return {name: sha256(files[name]) for name in stored}
