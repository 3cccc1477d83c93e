"""The settings that any source has: where it is, and how its values are written."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from liftline.pipelines.config.section import Section
from liftline.pipelines.core.catalog import column_key

Encoding = Literal["utf-8", "utf-16", "latin-1", "windows-1252"]
Mark = Literal[".", ","]
Codes = Annotated[
    list[str], BeforeValidator(lambda given: list(map(str, given if isinstance(given, list) else [given])))
]
Values = Annotated[
    list[str],
    BeforeValidator(lambda given: list(map(_as_text, given if isinstance(given, list) else [given]))),
]

POSTGRESQL, S3 = ("postgresql://", "postgres://"), "s3://"
# The paths of a table that has none: it is in Spark's catalog, or on the server of its connection.
CATALOG, CONNECTION = "catalog://", "connection://"
LAKES = (CATALOG, "s3a://", "hdfs://", "gs://", "abfss://")
# As in scheme://user:secret@host, a signed URL, or libpq's "host=... password=...".
HOLDS_A_SECRET = re.compile(
    r"(?is)://[^/]*:.*@|(^|[?&;\s])[\w-]*(password|pwd|secret|token|signature|access_?key)[\w-]*\s*="
)


def _as_text(value: Any) -> Any:
    return "" if value is None else value if isinstance(value, dict | list) else str(value)


def refuse_secret(given: Any) -> Any:
    if HOLDS_A_SECRET.search(str(given)):
        raise ValueError(
            "it holds a password or key, and every run keeps a copy of its settings. Remove it. Put it in "
            "PGPASSWORD or AWS_SECRET_ACCESS_KEY, or give the id of an Airflow connection as 'connection'."
        )
    return given


class Source(Section):
    path: str = Field(
        description="A file or glob, relative to the campaign file, or an address such as s3://bucket/*.csv."
    )
    table: str | None = Field(default=None, description="The table or view, in a database or a catalog.")
    sheet: str | None = Field(default=None, description="The sheet, in a workbook that has several.")
    connection: str | None = Field(
        default=None,
        description="The id of the Airflow connection to S3, PostgreSQL, Snowflake, BigQuery or Databricks.",
    )
    encoding: Encoding = Field(default="utf-8", description="The encoding of a text file.")
    decimal: Mark | None = Field(default=None, description="The decimal mark, where the values do not settle it.")
    time_format: str | None = Field(
        default=None, description="The layout of times, such as %d/%m/%Y %H:%M, where the values do not settle it."
    )
    missing: dict[str, Codes] | Codes = Field(
        default=[], description="Codes for a missing value: a list for all columns, or one for each."
    )
    where: dict[str, Values] = Field(
        default={}, description="Keeps only the rows that have this value, or one of these, in each named column."
    )
    query: str | None = Field(
        default=None, description="A SELECT whose result is read in place of the source. A file is the table 'source'."
    )

    @model_validator(mode="before")
    @classmethod
    def _a_table_needs_no_path(cls, given: Any) -> Any:
        if isinstance(given, dict) and (given.get("table") or given.get("query") or given.get("connection")):
            return given | {"path": given.get("path") or (CONNECTION if given.get("connection") else CATALOG)}
        return given

    _holds_no_secret = field_validator("path", "connection", mode="before")(refuse_secret)

    @field_validator("where")
    @classmethod
    def _names_values(cls, where: dict[str, list[str]]) -> dict[str, list[str]]:
        for column, values in where.items():
            if not values:
                raise ValueError(f"'{column}' has an empty list, which would keep no row. Give the values to keep.")
        return where

    @model_validator(mode="after")
    def _settings_fit_the_location(self) -> Self:
        is_remote = self.is_on_a_server or self.path.startswith(S3)
        if "://" in self.path and not is_remote and not self.is_in_a_lake:
            raise ValueError(
                f"'path' is a file, or starts with s3:// or postgresql://, or on Spark with {', '.join(LAKES[1:])}. "
                "A table in Snowflake, BigQuery or Databricks has 'connection' and 'table', and no 'path'."
            )
        if (self.is_on_a_server or self.path == CATALOG) and not (self.table or self.query):
            raise ValueError("a database needs 'table', such as public.sends, or 'query'. Add one.")
        if self.connection and not is_remote:
            raise ValueError("'connection' goes with a 'table' that has no path, or with s3:// or postgresql://.")
        return self

    def codes_for(self, column: str) -> list[str]:
        """What stands for a missing value in that column."""
        if isinstance(self.missing, list):
            return self.missing
        return next((codes for name, codes in self.missing.items() if column_key(name) == column_key(column)), [])

    @property
    def is_shaped(self) -> bool:
        return bool(self.where or self.query)

    @property
    def is_on_a_server(self) -> bool:
        """In PostgreSQL, or in the warehouse that the type of its connection names."""
        return self.path.startswith(POSTGRESQL) or bool(self.connection and self.path == CONNECTION)

    @property
    def server_address(self) -> str:
        """Empty if the connection alone says where the server is."""
        return "" if self.path == CONNECTION else self.path

    @property
    def is_in_a_lake(self) -> bool:
        """Whether only Spark can reach it."""
        return self.path.startswith(LAKES)
