"""Counts the ids that match nobody, and refuses those that only look as if they did not."""

from liftline.pipelines.database import Connection, first_row
from liftline.pipelines.errors import InputError
from liftline.pipelines.run import Run

MAX_SHARE_MISSPELT = 0.001
# What a spreadsheet does to a number, and people to an address or a UUID. Other ids may differ by case alone.
LOOSELY = r"""case when regexp_matches(person_id, '[@-]') then lower(person_id)
    else regexp_replace(person_id, '^0*(\d+)(\.0+)?$', '\1') end"""


def check_ids(con: Connection, run: Run, tables: dict[str, str]) -> None:
    """`tables` are by source. Somebody whose events go astray seems to have had no outcome."""
    if run.campaign.sources.people:
        _check(con, run, "exposures", "exposures", "records", "sources.people")
    known = "(select person_id from records union all select person_id from exposures)"
    for name, table in tables.items():
        strangers, ids = _check(con, run, name, table, known, "the people and exposures")
        run.record.counts[f"unknown_ids_in_{name}"] = strangers
        if ids and strangers == ids:
            raise InputError(
                f"No id of sources.{name} is among the people or exposures. Check that each 'id' setting names the "
                "same kind of id."
            )


def _check(con: Connection, run: Run, name: str, table: str, known: str, known_as: str) -> tuple[int, int]:
    con.execute(f"""
        create or replace temp table ids as select distinct person_id from {table} where person_id is not null;
        create or replace temp table strangers as from ids anti join {known} using (person_id)""")
    strangers, ids = first_row(con, "select (select count(*) from strangers), count(*) from ids")
    if strangers:
        misspelt, example = first_row(
            con,
            f"""select count(distinct given), min((given, meant))
            from (select person_id as given, {LOOSELY} as key from strangers)
            join (select person_id as meant, {LOOSELY} as key from {known} anti join ids using (person_id))
            using (key)""",
        )
        if misspelt > MAX_SHARE_MISSPELT * ids:
            raise InputError(
                f"{misspelt:,} ids of sources.{name} are written differently in {known_as}, such as '{example[0]}' for "
                f"'{example[1]}', and would match nobody. Export the ids as text, alike in every source."
            )
    return strangers, ids
