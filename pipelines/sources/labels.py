"""Matches the labels in a campaign file with those in the data."""

from liftline.pipelines.database import Connection, literal
from liftline.pipelines.errors import InputError
from liftline.pipelines.sources.casts import label_key
from liftline.pipelines.wording import choices, listing

MAX_ARMS = 50


def unify_arms(con: Connection, table: str, column: str, control: str, setting: str) -> str:
    """Give `Control` and `control` their commonest spelling, and return that of the control arm."""
    con.execute(f"""
        update {table} set arm = spelling
        from (
            select lower(arm) as folded, first(arm order by times desc, arm) as spelling
            from (select arm, count(*) as times from {table} group by arm) group by folded having count(*) > 1
        ) where lower(arm) = folded""")
    arms = [arm for (arm,) in con.execute(f"select distinct arm from {table} order by arm").fetchall()]
    if len(arms) > MAX_ARMS:
        raise InputError(
            f"Column '{column}' has {len(arms):,} values, and the limit is {MAX_ARMS} arms. "
            "Name the column that says which message each person got."
        )
    if len(arms) == 1:
        raise InputError(
            f"Column '{column}' has only one arm, {listing(arms)}. Uplift is a comparison: include both "
            "the people who were contacted and those who were held out."
        )
    return match_label(con, control, arms, setting, "arm")


def find_label(con: Connection, given: str, known: list[str]) -> str | None:
    """The spelling in `known` of the label that the user gave."""
    same = f"{label_key('label')} = {label_key(literal(given))}"
    matches = con.execute(f"from unnest(?::varchar[]) as known(label) where {same}", [known]).fetchall()
    return matches[0][0] if matches else None


def match_label(con: Connection, given: str, known: list[str], setting: str, what: str) -> str:
    if (label := find_label(con, given, known)) is None:
        raise InputError(f"{setting} is '{given}', but the data has no such {what}. {choices(given, known)}")
    return label
