"""In a source with no id, a person is a row number, which means somebody else once the file has changed."""

from functools import partial
from pathlib import Path

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.core.database import Connection, connect, first_row
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.loading import OpenSource
from liftline.pipelines.readers.where import is_kept
from liftline.pipelines.store.record import InputFile


def load_with_ids(
    con: Connection, source: OpenSource, cleaned: dict[str, str] | None = None, numbered: bool = False
) -> None:
    """Loads `source.table`, with the SQL in `cleaned` in place of those fields."""
    values = dict(cleaned or {})
    has_ids = bool(source.fields["person_id"].column)
    numbered |= not has_ids
    source.load(source.table, numbered=numbered)
    rows = source.table
    if not has_ids and source.source.where:
        values["person_id"] = "row_in_files::text"
        rows += f" join {_number_kept_rows(con, source)} on source_row = rowid_when_kept"
    elif not has_ids:
        values["person_id"] = "(source_row + 1)::text"
    if values:
        names = [*source.fields, "source_row"] if numbered else source.fields
        columns = ", ".join(f"{values.get(name, name)} as {name}" for name in names)
        con.execute(f"create or replace table {source.table} as select {columns} from {rows}")


def _number_kept_rows(con: Connection, source: OpenSource) -> str:
    """Rows that `where` drops are counted too, or the numbers would not lead back to the people in the file."""
    con.execute("create or replace temp table all_rows (is_kept boolean)")
    for file in source.files:
        insert = f"insert into all_rows select {is_kept(file, source.source)} from {file.scan} where {file.is_filled}"
        file.reading(con, partial(con.execute, insert))
    return """(select rowid + 1 as row_in_files, row_number() over (order by rowid) - 1 as rowid_when_kept
        from all_rows where is_kept)"""


def count_identical_rows(con: Connection, source: OpenSource) -> tuple[int, ...]:
    """How many different rows stand once, twice and three times. With no id, nothing else shows a copy."""
    values = ", ".join(name for name in source.fields if name != "person_id")
    times = f"select count(*) as times from {source.table} group by hash({values})"
    return first_row(con, f"select count_if(times = 1), count_if(times = 2), count_if(times = 3) from ({times})")


def refuse_if_renumbered(campaign: Campaign, home: Path, inputs: list[InputFile]) -> None:
    """`inputs` are the files from which a list was made."""
    name = campaign.sources.audience_name
    if (source := getattr(campaign.sources, name)).id:
        return
    with connect() as con:
        now = OpenSource(con, home, name, source, {}).fingerprints()
    if [file.sha256 for file in now] != [file.sha256 for file in inputs if file.source == name]:
        raise InputError(
            f"sources.{name} has changed since this list was made from it. It has no 'id', so the list's row numbers "
            "may now mean other people. Put the file back as it was, or run the campaign again. An 'id' column "
            "avoids this."
        )
