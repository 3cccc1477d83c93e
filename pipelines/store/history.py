"""A campaign's past runs, its former names, and pruning bulky files."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from liftline.pipelines.config.campaign import Campaign, load_campaign, read_yaml
from liftline.pipelines.config.out import Out
from liftline.pipelines.config.publish import Publish
from liftline.pipelines.config.reading import CONNECTION, POSTGRESQL
from liftline.pipelines.core.catalog import column_key
from liftline.pipelines.core.files import PARTIAL, remove
from liftline.pipelines.core.log import log
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import fetch_all, folders_in, open_folder
from liftline.pipelines.store.damage import DamagedFile, reading_stored
from liftline.pipelines.store.folder import ASSIGNMENTS, DRAWN_FROM, EXCLUDED, PROPOSAL, campaign_folder, run_lock
from liftline.pipelines.store.places import last_out, root_of, stored_folders
from liftline.pipelines.store.record import RunRecord, read_record

BULKY = ("work", "warehouse", "training.parquet", *DRAWN_FROM, EXCLUDED, ASSIGNMENTS, PROPOSAL)
UNFINISHED = ("running", "failed")
FORMER_NAMES = "state/former_names.txt"
Settings = dict[str, Any]


def list_runs(out: Path) -> list[RunRecord]:
    """Newest first."""
    records = []
    for path in fetch_all(out.glob("runs/[!.]*/run.json")):
        try:
            records.append(read_record(path.parent))
        except DamagedFile as error:
            # One old record must not stop every later run. A run that is being started again has none for a moment.
            log.warning("%s", error)
    return sorted(records, key=lambda record: record.started_at, reverse=True)


def campaign_folders(home: Path) -> list[Path]:
    """Of the campaign files in `home`, and of any others that share an `out` with them, or were since renamed."""
    campaigns = {}
    for file in home.glob("*.y*ml"):
        with suppress(InputError):
            campaigns[file] = load_campaign(file)
    folders = {campaign_folder(file, campaign) for file, campaign in campaigns.items()}
    folders |= {folder for folder in stored_folders(home.resolve()) if (folder / "runs").exists()}
    if not folders:
        raise InputError("There is no campaign in this folder. Name its file with --campaign.")
    return sorted(folders)


def folders_beside(out: Path) -> list[Path]:
    """Of the campaigns that share its `out`."""
    return [folder for folder in map(open_folder, folders_in(out.parent)) if (folder / "runs").exists()]


def former_folders(out: Path, home: Path, campaign: Campaign) -> list[Path]:
    """The campaign's folders under earlier names, the last used last. No campaign file names them now.

    Any `out` but the default may also hold the campaigns of other folders and machines. There it takes more than a
    likeness: the name must have run from this folder, or be in `former_names`.
    """
    unnamed = unnamed_siblings(out, home.glob("*.y*ml"))
    stated = [each for each in unnamed if each.name in (campaign.former_names or ())]
    if out.parent.resolve() != root_of(home, Out()).resolve():
        known = read_former_names(out)
        unnamed = [each for each in unnamed if each.name in known or last_out(home, each.name)]
    former = {*map(open_folder, stated), *(each for each in unnamed if looks_alike(each, campaign))}
    return sorted(former, key=lambda each: max((run.started_at.timestamp() for run in list_runs(each)), default=0))


def unnamed_siblings(out: Path, files: Iterable[Path]) -> list[Path]:
    siblings = [each for each in folders_in(out.parent) if each != out]
    names_in_use = set(map(_name_in, files)) if siblings else set()
    return [each for each in siblings if each.name not in names_in_use]


def looks_alike(folder: Path, campaign: Campaign) -> bool:
    """Whether it read the same log or the same opt-outs. One that read other rows of the log was another campaign."""
    own = campaign.sources.model_dump()
    return any(_is_same_campaign(own, read) for read in _sources_read(folder))


def read_former_names(out: Path) -> list[str]:
    """As earlier runs found them, perhaps on other machines."""
    with reading_stored(path := out / FORMER_NAMES, "delete it"):
        return path.read_text(encoding="utf-8").split() if path.exists() else []


def _name_in(campaign_file: Path) -> str | None:
    with suppress(InputError, AttributeError):
        return str(read_yaml(campaign_file).get("name")).strip()
    return None


def _sources_read(out: Path) -> list[Settings]:
    sources = []
    for settings in fetch_all(open_folder(out).glob("runs/[!.]*/campaign.json")):
        with suppress(OSError, ValueError):
            sources.append(json.loads(settings.read_bytes())["sources"])
    return sources


def _is_same_campaign(one: Settings, other: Settings) -> bool:
    logs = [sources.get("exposures") or sources["table"] for sources in (one, other)]
    if _location(logs[0]) == _location(logs[1]):
        return not _read_other_rows(*logs)
    opt_outs = [sources.get("suppress") for sources in (one, other)]
    return all(opt_outs) and len(set(map(_location, opt_outs))) == 1


def _location(source: Any) -> tuple[str | None, ...]:
    # For a table with a connection and no path, an earlier release stored the path postgresql://.
    path = CONNECTION if source["path"] == POSTGRESQL[0] and source["connection"] else source["path"]
    return path, source["connection"], source["table"], source["sheet"]


def _read_other_rows(one: Settings, other: Settings) -> bool:
    """A `where` that was only widened or narrowed still has a value in common for each column."""
    ours, theirs = (
        {column_key(column): set(map(column_key, values)) for column, values in source.get("where", {}).items()}
        for source in (one, other)
    )
    queries = {" ".join(query.lower().split()) for source in (one, other) if (query := source.get("query"))}
    return len(queries) > 1 or any(ours[column].isdisjoint(theirs[column]) for column in ours.keys() & theirs.keys())


def live_record(out: Path) -> RunRecord | None:
    return read_record(out / "latest") if (out / "latest").exists() else None


def is_backfill(record: RunRecord, live: RunRecord | None) -> bool:
    as_of = record.as_of or record.requested_as_of
    return record.intent == "backfill" or bool(live and live.as_of and as_of and as_of < live.as_of)


def prune(out: Path, finished: RunRecord, settings: Publish) -> None:
    """Keep bulky files for the newest runs, the live list's, and recent ones that may yet go on."""
    live = live_record(out)
    if is_backfill(finished, live):
        return
    recent = datetime.now(UTC) - timedelta(days=settings.valid_days)
    in_use = {finished.run_id, live and live.run_id}
    for record in list_runs(out)[settings.keep_runs :]:
        may_go_on = record.status in UNFINISHED or record.can_be_approved
        if record.run_id in in_use or (may_go_on and record.started_at > recent):
            continue
        folder = out / "runs" / record.run_id
        # A run that is busy, or that belongs to another user, waits for the next pruning.
        with suppress(OSError):
            if _bulky_files(folder):
                with run_lock(folder, wait=False):
                    for path in _bulky_files(folder):
                        remove(path)


def _bulky_files(folder: Path) -> list[Path]:
    copies = [copy / name for copy in folder.parents[1].glob(f"lists/{folder.name}.??????") for name in DRAWN_FROM]
    return list(filter(Path.exists, [*folder.glob(f"{PARTIAL}*"), *(folder / name for name in BULKY), *copies]))
