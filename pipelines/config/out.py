"""The setting `out`: where runs, lists and state are kept."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from liftline.pipelines.config.reading import S3
from liftline.pipelines.config.section import Section, or_just


class Out(Section):
    path: str = Field(default="out", description="A folder, relative to this file, or s3://bucket/prefix.")
    connection: str | None = Field(default=None, description="The id of the Airflow connection for S3.")

    @property
    def is_on_s3(self) -> bool:
        return self.path.startswith(S3)

    @field_validator("path")
    @classmethod
    def _is_a_folder_or_on_s3(cls, path: str) -> str:
        if not re.match(r"[A-Za-z]\w+:/", path):
            return str(Path(path))
        if not re.fullmatch(rf"{S3}[\w.-]+(/(?!\.\.?(/|$))[^/]+)*/?", path):
            # Not quoted, as it may hold a secret.
            raise ValueError("write a folder, or s3://bucket/prefix. Credentials go in a 'connection'.")
        return path.removesuffix("/")

    @model_validator(mode="after")
    def _connection_is_used(self) -> Self:
        if self.connection and not self.is_on_s3:
            raise ValueError("'connection' goes with a path that starts with s3://.")
        return self


OutSetting = Annotated[Out, or_just("path")]
