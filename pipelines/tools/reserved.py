"""The people whom a side experiment must leave alone, because of the campaigns that run beside it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from liftline.pipelines.config.campaign import Campaign, load_campaign
from liftline.pipelines.config.programme import campaign_files
from liftline.pipelines.core.database import Connection, read_parquet
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.opt_outs import opted_out, read_ids
from liftline.pipelines.store.access import using_store
from liftline.pipelines.store.folder import campaign_folder
from liftline.pipelines.store.forgotten import find_forgotten
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.ledger import assignments_of, read_ledger
from liftline.pipelines.store.opt_outs import is_in_force, opt_outs_file
from liftline.pipelines.store.places import home_of, stored_folders
from liftline.pipelines.store.programme import programme_of
from liftline.pipelines.targeting.programme import PICKED, in_holdout

REASONS = FORGOTTEN, OPTED_OUT, IN_HOLDOUT, LISTED = (
    "were forgotten",
    "have opted out",
    "are in a programme's holdout",
    "are on a list that is live or still being measured, or held out of it",
)


@using_store()
def drop_reserved(con: Connection, named: list[Path], send_at: datetime) -> dict[str, int]:
    """From the table `people`, for the `named` files and every campaign in their folders or this one.

    Returns how many left for each reason.
    """
    homes = dict.fromkeys([Path().resolve(), *map(home_of, named)])
    folders: dict[Path, tuple[Path, Campaign | None]] = {
        out: (home, None) for home in homes for out in stored_folders(home) if (out / "state").exists()
    }
    campaigns = {}
    for file in (file for home in homes for file in sorted(home.glob("[!.]*.y*ml"))):
        # Such as a draft from `init`. If it has ever run, its opt-outs are remembered.
        with suppress(InputError):
            campaigns[file] = load_campaign(file)
    for file in named:
        campaigns |= {each: load_campaign(each) for each in campaign_files(file)}
    folders |= {campaign_folder(file, campaign): (home_of(file), campaign) for file, campaign in campaigns.items()}

    con.execute("create table everybody as select distinct person_id from people")
    con.execute("create table reserved (person_id text, reason integer)")
    for out, (home, settings) in folders.items():
        for reason, query in _reserved_by(con, out, home, settings, send_at):
            con.execute(f"insert into reserved select person_id, {REASONS.index(reason)} from ({query})")
    con.execute("delete from people where person_id in (select person_id from reserved)")
    first_reasons = "select min(reason) as reason from reserved group by person_id"
    counts = con.execute(f"select reason, count(*) from ({first_reasons}) group by reason order by reason").fetchall()
    return {REASONS[reason]: people for reason, people in counts}


def _reserved_by(
    con: Connection, out: Path, home: Path, campaign: Campaign | None, send_at: datetime
) -> Iterator[tuple[str, str]]:
    """Each query holds only until the next is asked for."""
    find_forgotten(con, out, "everybody")
    yield FORGOTTEN, "from forgotten"
    if campaign and campaign.sources.suppress:
        con.register("opt_outs", read_ids(home, "suppress", campaign.sources.suppress).to_frame())
        yield OPTED_OUT, opted_out("everybody", "opt_outs")
    if opt_outs_file(out).exists():
        yield OPTED_OUT, opted_out("everybody", f"(from {read_parquet(opt_outs_file(out))} where {is_in_force()})")
    if (programme := programme_of(out, home)) and programme.settings.holdout:
        yield IN_HOLDOUT, f"from everybody where {in_holdout(programme.settings)}"
    # A list may be sent until it expires, and its window opens then.
    measured_for = _window(campaign, out)
    for entry in {entry.wave: entry for entry in read_ledger(out)}.values():
        if entry.valid_until + measured_for > send_at:
            picked = f"(from {read_parquet(assignments_of(out, entry.name))} where {PICKED})"
            yield LISTED, f"from everybody semi join {picked} using (person_id)"


def _window(campaign: Campaign | None, out: Path) -> timedelta:
    settings = campaign or live_record(out)
    return settings.outcome.closes_after if settings and settings.outcome else timedelta()
