"""The campaign file's JSON Schema, for editors. Its descriptions are the tables of docs/campaign-file.md."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from liftline.pipelines.config.campaign import Campaign

SCHEMA_FILE = "campaign.schema.json"
QUOTED_NUMBER = r"^\s*[-+]?\.?\d[\d_.eE+-]*\s*$"
# What pydantic reads as a boolean, where an editor sees text or a number.
BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off", "y", "n", "t", "f", "0", "1")


class AsWritten(GenerateJsonSchema):
    """Liftline reads every value as text and converts it later, but an editor types values by how they look."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": QUOTED_NUMBER}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": QUOTED_NUMBER}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        words = "|".join(f"{word}|{word.title()}|{word.upper()}" for word in BOOLEAN_WORDS)
        return {"anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, {"type": "string", "pattern": f"^({words})$"}]}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        """Finds a short form by seeing where the validator puts a lone value."""
        full = super().function_before_schema(schema)
        try:
            expanded = schema["function"]["function"]("value")
        except (TypeError, ValueError):
            return full
        if isinstance(expanded, list):
            return {"anyOf": [full, full["items"]]}
        if isinstance(expanded, dict):
            return {"anyOf": [full, self.resolve_ref_schema(full)["properties"][next(iter(expanded))]]}
        return full

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        section = super().model_schema(schema) | {"additionalProperties": False}
        return {key: value for key, value in section.items() if key not in ("title", "description")}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """A key that has a default may be left blank."""
        given = super().default_schema(schema)
        inner = self.generate_inner(schema["schema"])
        forms = [form for form in inner.get("anyOf", [inner]) if form != {"type": "null"}]
        shown = {"default": given["default"]} if isinstance(given.get("default"), str | int | float) else {}
        return {"anyOf": [*forms, {"type": "null"}]} | shown

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def campaign_schema() -> str:
    schema = Campaign.model_json_schema(schema_generator=AsWritten)
    for key, meaning in _documented():
        for setting in _settings(schema, schema, key.split(".")):
            setting["description"] = meaning
    heading = {"$schema": AsWritten.schema_dialect, "title": "Liftline campaign file"}
    return json.dumps(heading | schema, indent=2) + "\n"


def _documented() -> Iterator[tuple[str, str]]:
    """Each key in a table's first column, with the last column in plain text."""
    page = (files("liftline.docs") / "campaign-file.md").read_text(encoding="utf-8")
    for keys, meaning in re.findall(r"^\| (`.*?) \|.*\| (.+) \|$", page, re.MULTILINE):
        names = re.findall(r"`(.+?)`", keys)
        for name in names:
            # `.b` after `section.a` is short for `section.b`, and a source stands without its section.
            key = names[0].rpartition(".")[0] + name if name.startswith(".") else name
            key = key if key.partition(".")[0] in Campaign.model_fields else f"sources.{key}"
            yield key, re.sub(r"\[(.+?)\]\(([^)]+)\)", _link_in_words, meaning)


def _link_in_words(link: re.Match[str]) -> str:
    return f"{link[1]} (docs/{link[2].partition('#')[0] or 'campaign-file.md'})"


def _settings(schema: JsonSchemaValue, node: JsonSchemaValue, path: list[str]) -> Iterator[JsonSchemaValue]:
    if not path:
        yield node
    elif "$ref" in node:
        yield from _settings(schema, schema["$defs"][node["$ref"].rpartition("/")[2]], path)
    elif path[0] in node.get("properties", {}):
        yield from _settings(schema, node["properties"][path[0]], path[1:])
    else:
        for form in node.get("anyOf", []):
            yield from _settings(schema, form, path)
