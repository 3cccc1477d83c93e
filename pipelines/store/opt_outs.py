"""state/opt_outs.parquet: every id that the opt-out source has held, so that a damaged export cannot undo an opt-out.

`last_seen` is when the source last had the id, and `is_new` that no list has been published since it first did.
`absent_on` names the first list that was published while the source lacked it. An id that `is_released` bars nobody.
"""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from liftline.pipelines.core.database import Connection, connect, literal, read_parquet, write_parquet
from liftline.pipelines.core.files import remove_partial, replacing
from liftline.pipelines.core.times import timestamp
from liftline.pipelines.store.access import lock
from liftline.pipelines.store.damage import check_parquet
from liftline.pipelines.store.forgotten import find_forgotten
from liftline.pipelines.store.record import OptOutReading

COLUMNS = "person_id text, last_seen timestamp, is_new boolean, absent_on text, is_released boolean"


def opt_outs_file(out: Path) -> Path:
    return out / "state" / "opt_outs.parquet"


def opt_outs_lock(out: Path) -> AbstractContextManager[object]:
    return lock(out / ".locks" / "opt_outs")


def remember_opt_outs(out: Path, former: list[Path], ids: Path | None, copy: Path) -> datetime:
    """Add the `ids` that the source has now, and leave a `copy` that no other run changes. Returns their `last_seen`.

    `former` are the campaign's folders from before it was renamed.
    """
    with opt_outs_lock(out):
        now = datetime.now(UTC)
        with _changing(out, former) as con:
            if ids:
                con.execute(f"""
                    insert into remembered
                    select person_id, {timestamp(now)}, coalesce(is_new, true), null, false
                    from {read_parquet(ids)} left join newest using (person_id)""")
        shutil.copyfile(opt_outs_file(out), copy)
    return now


def settle_opt_outs(out: Path, reading: OptOutReading, wave: str) -> None:
    """Make the source, as the published list `wave` read it, the normal that later lists are compared with."""
    read_at = timestamp(reading.read_at)
    with opt_outs_lock(out), _changing(out, []) as con:
        con.execute(f"""
            update remembered set is_new = false,
                absent_on = case when last_seen < {read_at} then coalesce(absent_on, {literal(wave)}) end,
                is_released = not ({is_in_force(reading, wave)})""")


def is_in_force(reading: OptOutReading | None = None, wave: str | None = None) -> str:
    """SQL for whether an id bars its person from the list `wave`, or with no list from any that already exists."""
    if not reading:
        return "not is_released"
    in_source = f"last_seen >= {timestamp(reading.read_at)}"
    return in_source if reading.needs_approval else f"({in_source} or {is_expected(wave)})"


def is_expected(wave: str | None) -> str:
    """SQL for whether the source should still have an id: no list of an earlier day was published without it."""
    return f"(not is_released and coalesce(absent_on >= {literal(wave)}, true))"


@contextmanager
def _changing(out: Path, former: list[Path]) -> Iterator[Connection]:
    """The table `remembered` may gain further rows for an id. The one in `newest` is stored."""
    remove_partial(out / "state", opt_outs_file(out).name)
    (out / ".locks").mkdir(parents=True, exist_ok=True)
    remove_partial(out / ".locks")
    with connect(spill_under=out / ".locks") as con:
        con.execute(f"""
            create table remembered ({COLUMNS});
            create view newest as from remembered qualify row_number() over (
                partition by person_id order by last_seen desc, is_released desc, absent_on nulls last, is_new) = 1""")
        for path in filter(Path.exists, map(opt_outs_file, [out, *former])):
            check_parquet(path, "delete it once you have made sure that sources.suppress is complete")
            con.execute(f"insert into remembered from {read_parquet(path)}")
        yield con
        find_forgotten(con, out, "remembered")
        with replacing(opt_outs_file(out)) as scratch:
            write_parquet(con, "from newest anti join forgotten using (person_id)", scratch)
