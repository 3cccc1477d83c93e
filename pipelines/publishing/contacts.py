"""Contact details, read from the audience only when a list is written."""

from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import pandas as pd
import phonenumbers
import pyarrow as pa

from liftline.models.core.ids import is_among
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.crm_formats import CRM_FORMATS
from liftline.pipelines.core.contact_details import SHA256, hashed, letters_and_digits, without_gmail_aliases
from liftline.pipelines.core.database import Connection, read_parquet, write_parquet
from liftline.pipelines.errors import InputError
from liftline.pipelines.ingest.people_history import is_history, newest_rows, time_field
from liftline.pipelines.ingest.row_numbers import load_with_ids
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.loading import Field, OpenSource, id_field

ADDRESS_KEYS = ("email", "phone")
IDENTIFYING_KEYS = {key for vendor in CRM_FORMATS.values() for key in vendor.keys}
EMAIL = r"[^@\s]+@[^@\s]+\.[^@\s]+"
# No vendor takes these in a key, and one of them ignores quoting.
UNIMPORTABLE = r'["\r\n]'
COUNTRY_ALIASES = {
    **dict.fromkeys(("usa", "unitedstatesofamerica"), "US"),
    **dict.fromkeys(("uk", "gbr", "unitedkingdom", "greatbritain", "england", "scotland", "wales"), "GB"),
}


@dataclass(frozen=True)
class ContactDetails:
    """Each table is indexed by person_id, with keys of `publish.contacts` as columns. "" is missing or unusable."""

    targets: pd.DataFrame
    """In rank order."""
    identities: pd.DataFrame
    """Addresses and ids, spelt alike where they reach the same person. The rows of `targets` come first, then those
    of anybody who may share one."""
    barred: pd.DataFrame
    """The rows of `identities` whose addresses nobody may use."""


def save_contacts(con: Connection, campaign: Campaign, home: Path, as_of: datetime, path: Path) -> None:
    """Everybody's, as the source has them. `con` is the engine's."""
    publish, name = campaign.publish, campaign.sources.audience_name
    source = getattr(campaign.sources, name)
    wanted = {key for vendor in publish.vendors for key in CRM_FORMATS[vendor].headers}
    fields = {
        key: Field(column, f"publish.contacts.{key}", casts.text)
        for key, column in publish.contacts.columns.items()
        if key in wanted
    }
    fields = {"person_id": id_field(name, source.id)} | fields
    load_with_ids(con, people := OpenSource(con, home, name, source, fields | time_field(source)))
    rows = f"({newest_rows(people.table, as_of)})" if is_history(people) else people.table
    write_parquet(con, f"select {', '.join(fields)} from {rows}", path)


def read_contacts(con: Connection, saved: Path, phone_region: str | None) -> ContactDetails:
    """`con` has the tables `targets` and `barred`."""
    everybody = read_parquet(saved)
    ranked = con.sql("select person_id from targets").df()["person_id"].astype(str)
    given = _fetch(con, f"from (select person_id from targets) left join {everybody} using (person_id)")
    if "phone" in given and phone_region not in phonenumbers.SUPPORTED_REGIONS:
        # A barred person's number that cannot be read might be a target's too.
        barred_phones = _fetch(con, f"select person_id, phone from {everybody} semi join barred using (person_id)")
        _require_country_codes(pd.concat([given["phone"], barred_phones["phone"]]))
    listed = _cleaned(given, phone_region)
    repeats = listed.index.duplicated()
    targets = listed[~repeats].loc[ranked]

    keys = [key for key in targets if key in IDENTIFYING_KEYS]
    others = _cleaned(_fetch_possible_sharers(con, everybody, targets[keys]), phone_region)
    identities = pd.concat([targets[keys], listed.loc[repeats, keys], others]).rename_axis("person_id")
    for key in set(ADDRESS_KEYS) & set(keys):
        identities[key] = _one_spelling(key, identities[key])
    barred = con.sql("select person_id from barred except select person_id from targets").df()["person_id"].astype(str)
    return ContactDetails(targets, identities, identities[is_among(identities.index.to_series(), barred)])


def is_hashed(values: pd.Series) -> pd.Series:
    return values.str.fullmatch(SHA256)


def _fetch(con: Connection, query: str) -> pd.DataFrame:
    return con.execute(f"{query} order by all").df().astype(str).set_index("person_id").fillna("")


def _fetch_possible_sharers(con: Connection, everybody: str, targets: pd.DataFrame) -> pd.DataFrame:
    """A loose match in SQL, because parsing the whole audience's phone numbers would take minutes."""
    tests = []
    for key in targets:
        loose = {
            "email": r"regexp_replace(lower(email), '\.|\+[^@]*|@.*', '', 'g')",
            "phone": r"right(regexp_replace(phone, '\D', '', 'g'), 6)",
        }.get(key, key)
        tests.append(f"{loose} in (select {loose} from listed_addresses where {key} != '')")
        if key in ADDRESS_KEYS:
            # A hash can stand for any address.
            tests.append(f"{key} is not null" if is_hashed(targets[key]).any() else f"length({key}) = 64")
        if key == "phone":
            # With an extension or letters, the last digits are not the number's.
            tests.append(r"regexp_matches(phone, '[^\d ()+./-]')")
    con.register("listed_addresses", pa.Table.from_pandas(targets, preserve_index=False))
    return _fetch(
        con,
        f"""select distinct person_id, {", ".join(targets.columns)}
        from {everybody} anti join targets using (person_id) where {" or ".join(tests)}""",
    )


def _cleaned(given: pd.DataFrame, phone_region: str | None) -> pd.DataFrame:
    cleaned = given.copy()
    for key in given:
        values = given[key].mask(given[key].str.contains(UNIMPORTABLE), "")
        if key == "email":
            values = values.str.lower().where(values.str.fullmatch(EMAIL) | is_hashed(values), "")
        elif key == "phone":
            values = _in_e164(values.mask(is_hashed(values), ""), phone_region).mask(
                is_hashed(values), values.str.lower()
            )
        elif key == "country":
            values = _country_codes(values)
        cleaned[key] = values
    return cleaned


def _one_spelling(key: str, addresses: pd.Series) -> pd.Series:
    """A hash becomes the address behind it, where somebody has that, and Gmail's aliases become their mailbox."""
    if (hashes := is_hashed(addresses)).any():
        behind = {
            hashed(spelling): address
            for address in addresses[~hashes].tolist()
            for spelling in (address, without_gmail_aliases(address) if key == "email" else address.removeprefix("+"))
        }
        addresses = addresses.map(lambda address: behind.get(address, address)).astype(str)
    return addresses.map(without_gmail_aliases).astype(str) if key == "email" else addresses


def _country_codes(countries: pd.Series) -> pd.Series:
    """ISO 3166 codes, from codes or English names."""
    lines = (files("tzdata") / "zoneinfo" / "iso3166.tab").read_text(encoding="utf-8").splitlines()
    names = dict(line.split("\t") for line in lines if not line.startswith("#"))
    codes = {letters_and_digits(text.lower()): code for code, name in names.items() for text in (code, name)}
    codes |= COUNTRY_ALIASES
    return countries.map({text: codes.get(letters_and_digits(text.lower()), "") for text in countries.unique()}).astype(
        str
    )


def _require_country_codes(phones: pd.Series) -> None:
    if national := int(
        (phones.str.contains(r"\d") & ~phones.str.contains("+", regex=False) & ~is_hashed(phones)).sum()
    ):
        raise InputError(
            f"{national:,} phone numbers have no '+' and country code. Say where they are with "
            "publish.phone_region, such as US or GB."
        )


def _in_e164(phones: pd.Series, region: str | None) -> pd.Series:
    def formatted(phone: str) -> str:
        try:
            number = phonenumbers.parse(phone, region)
        except phonenumbers.NumberParseException:
            return ""
        possible = phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE
        return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164) if possible else ""

    return phones.map(formatted).astype(str)
