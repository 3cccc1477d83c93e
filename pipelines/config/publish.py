"""How the list goes out."""

from typing import Any, Self

from pydantic import Field, create_model, field_validator, model_validator

from liftline.pipelines.config.crm_formats import CRM_FORMATS
from liftline.pipelines.config.reading import POSTGRESQL, refuse_secret
from liftline.pipelines.config.section import Names, Section
from liftline.pipelines.core.wording import choices

FORMATS = ("csv", "parquet", *CRM_FORMATS)

CONTACT_KEYS = {
    "email": "The column of email addresses. Google and Meta also take them as SHA-256.",
    "phone": "The column of phone numbers. Google and Meta also take them as SHA-256.",
    "first_name": "The column of first names, for Google and Meta.",
    "last_name": "The column of last names, for Google and Meta.",
    "city": "The column of cities, for Meta.",
    "state": "The column of states or regions, for Meta.",
    "zip": "The column of ZIP codes or postcodes, for Google and Meta.",
    "country": "The column of countries, as two-letter codes or English names, for Google and Meta.",
} | {key: description for vendor in CRM_FORMATS.values() for key, description in vendor.own_ids.items()}

_contact_fields: dict[str, Any] = {
    key: (str | None, Field(default=None, description=description)) for key, description in CONTACT_KEYS.items()
}


class Contacts(create_model("ContactKeys", __base__=Section, **_contact_fields)):  # type: ignore[misc]
    """Columns of the audience."""

    @model_validator(mode="before")
    @classmethod
    def _braze_id_was_renamed(cls, given: Any) -> Any:
        if isinstance(given, dict) and "braze_id" in given:
            raise ValueError(
                "'braze_id' is now 'braze_external_id', because it is written as Braze's external_id. Rename the key, "
                "and check that the column holds your own ids for people and not the ones that Braze assigns."
            )
        return given

    @property
    def columns(self) -> dict[str, str]:
        return {key: column for key, column in self if column is not None}


class PublishTable(Section):
    table: str = Field(description="Such as marketing.liftline_targets. It is created if it does not exist.")
    connection: str | None = Field(
        default=None, description="The id of an Airflow connection to PostgreSQL, Snowflake, BigQuery or Databricks."
    )
    path: str = Field(
        default="",
        description="A DuckDB file, relative to the campaign file, or an address such as postgresql://host/db.",
    )

    _holds_no_secret = field_validator("path", "connection", mode="before")(refuse_secret)

    @model_validator(mode="after")
    def _names_one_database(self) -> Self:
        if not (self.connection or self.path):
            raise ValueError("it needs 'connection', or the 'path' of a DuckDB file. Add one.")
        if self.is_duckdb and ("://" in self.path or self.connection):
            raise ValueError("'path' is a DuckDB file, which takes no 'connection', or starts with postgresql://.")
        if not self.table.strip('."`'):
            raise ValueError("'table' has no name. Write it as schema.table.")
        return self

    @property
    def is_duckdb(self) -> bool:
        return bool(self.path) and not self.path.startswith(POSTGRESQL)


class Publish(Section):
    formats: Names = Field(default=["csv"], description=f"The files to write, of {', '.join(FORMATS)}.")
    contacts: Contacts = Field(
        default=Contacts(), description="The audience's columns of contact details and CRM ids. None is ever a feature."
    )
    phone_region: str | None = Field(
        default=None,
        pattern="^[A-Z]{2}$",
        description="The country of phone numbers that have no + and country code, such as US or GB.",
    )
    salesforce_campaigns: dict[str, str] = Field(default={}, description="The Salesforce campaign id for each arm.")
    table: PublishTable | None = Field(default=None, description="A table that is kept equal to the latest list.")
    abandoned_tables: Names = Field(
        default=[], description="Tables of earlier lists that can no longer be reached, and are not to be emptied."
    )
    approval: bool = Field(default=False, description="Whether every list waits for a person to approve it.")
    keep_runs: int = Field(default=5, ge=1, description="How many of the newest runs keep their bulky files.")
    valid_days: int = Field(default=7, ge=1, le=3650, description="How many days after its as-of a list expires.")

    @model_validator(mode="after")
    def _formats_can_be_written(self) -> Self:
        mapped = self.contacts.columns.keys()
        for name in self.formats:
            if name not in FORMATS:
                raise ValueError(f"there is no format '{name}'. {choices(name, FORMATS)}")
            if name in CRM_FORMATS and mapped.isdisjoint(keys := CRM_FORMATS[name].keys):
                raise ValueError(f"the format '{name}' needs a column for {' or '.join(keys)} in 'contacts'.")
        if mapped >= {"salesforce_contact_id", "salesforce_lead_id"}:
            raise ValueError("Salesforce takes contacts or leads, not both. Keep one of the two in 'contacts'.")
        return self

    @property
    def vendors(self) -> list[str]:
        return [name for name in CRM_FORMATS if name in self.formats]


def upgrade_stored(publish: dict[str, Any]) -> dict[str, Any]:
    """The `publish` section of a campaign.json in run folder format 2, with today's keys."""
    if "contacts" not in publish:
        return publish
    contacts = {
        "braze_external_id" if key == "braze_id" else key: column for key, column in publish["contacts"].items()
    }
    return publish | {"contacts": contacts}
