"""The settings that any source has: where it is, and how its values are written."""

from typing import Literal

from liftline.pipelines.config.section import Section

Encoding = Literal["utf-8", "utf-16", "latin-1"]


class Source(Section):
    path: str
    encoding: Encoding = "utf-8"
    decimal: Literal[".", ","] = "."
    time_format: str | None = None
