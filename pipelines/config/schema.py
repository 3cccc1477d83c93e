"""The campaign file's JSON Schema, for editors."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.reading import Source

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
        except TypeError, ValueError:
            return full
        if isinstance(expanded, list):
            return {"anyOf": [full, full["items"]]}
        if isinstance(expanded, dict):
            return {"anyOf": [full, self.resolve_ref_schema(full)["properties"][next(iter(expanded))]]}
        return full

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        section: JsonSchemaValue = super().model_schema(schema) | {"additionalProperties": False}
        if issubclass(schema["cls"], Source):
            section["required"] = [key for key in section["required"] if key != "path"]
            section["anyOf"] = [{"required": [key]} for key in ("path", "table", "query")]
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
    heading = {"$schema": AsWritten.schema_dialect, "title": "Liftline campaign file"}
    return json.dumps(heading | schema, indent=2) + "\n"
