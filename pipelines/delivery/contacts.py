"""Contact details, read from the audience only when a list is written."""

from collections.abc import Collection

import pandas as pd
import phonenumbers

from liftline.pipelines.database import connect
from liftline.pipelines.errors import InputError
from liftline.pipelines.forgotten import find_forgotten
from liftline.pipelines.opt_outs import read_opt_outs, suppressed_among
from liftline.pipelines.run import Run
from liftline.pipelines.sources import casts
from liftline.pipelines.sources.loading import Field, OpenSource, id_field
from liftline.pipelines.sources.population import load_with_ids

EMAIL = r"[^@\s]+@[^@\s]+\.[^@\s]+"
# No vendor takes these in a key, and one of them ignores quoting.
UNIMPORTABLE = r'["\r\n]'


def read_contacts(run: Run, people: pd.Series, wanted: Collection[str]) -> pd.DataFrame:
    """Of `people` and of everybody who opted out or was forgotten, by person_id. "" is missing or unusable."""
    sources, publish = run.campaign.sources, run.campaign.publish
    name = next(name for name in ("people", "audience", "table") if getattr(sources, name))
    source = getattr(sources, name)
    fields = {
        key: Field(column, f"publish.contacts.{key}", casts.text)
        for key, column in publish.contacts.columns.items()
        if key in wanted
    }
    with connect() as con:
        load_with_ids(con, OpenSource(con, run.home, name, source, {"person_id": id_field(name, source.id)} | fields))
        given = con.execute(f"from given_{name} order by all").df().astype(str)
        find_forgotten(con, run.out, f"given_{name}")
        forgotten = con.execute("from forgotten").df()["person_id"].astype(str)
    people = pd.concat([people, forgotten, suppressed_among(given["person_id"], read_opt_outs(run))])
    contacts = given.drop_duplicates("person_id").set_index("person_id").reindex(people.unique()).fillna("")
    contacts = contacts.mask(contacts.apply(lambda cells: cells.str.contains(UNIMPORTABLE)), "")
    if "email" in contacts:
        contacts["email"] = contacts["email"].str.lower().where(contacts["email"].str.fullmatch(EMAIL), "")
    if "phone" in contacts:
        contacts["phone"] = _in_e164(contacts["phone"], publish.phone_region)
    return contacts


def _in_e164(phones: pd.Series, region: str | None) -> pd.Series:
    national = phones[phones.str.contains(r"^[^+]*\d") & ~phones.str.contains("+", regex=False)]
    if len(national) and region not in phonenumbers.SUPPORTED_REGIONS:
        raise InputError(
            f"{len(national):,} phone numbers have no '+' and country code. Say where they are with "
            "publish.phone_region, such as US or GB."
        )

    def formatted(phone: str) -> str:
        try:
            number = phonenumbers.parse(phone, region)
        except phonenumbers.NumberParseException:
            return ""
        possible = phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE
        return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164) if possible else ""

    return phones.map(formatted).astype(str)
