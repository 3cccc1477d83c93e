import json
import re

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError
from ruamel.yaml import YAML

from liftline.pipelines.cli.main import main
from liftline.pipelines.config.campaign import Campaign
from liftline.pipelines.config.schema import SCHEMA_FILE, campaign_schema
from tests.campaigns import ROOT

EDITOR = Draft202012Validator(json.loads(campaign_schema()))
LOGS = """
name: 2026
sources:
  exposures: {path: a.csv, id: id, time: at, arm: arm}
  events: {path: b.csv, id: id, time: at, event: purchase, value: amount}
experiment: {control: 0}
outcome: {events: purchase}
"""


def complaints(text):
    """An editor reads dates as text, and other values by how they look."""
    as_json = json.loads(json.dumps(YAML(typ="safe").load(text), default=str))
    return [error.message for error in EDITOR.iter_errors(as_json)]


def test_the_committed_copy_is_current(capsys):
    assert main(["schema"]) == 0
    assert capsys.readouterr().out == (ROOT / SCHEMA_FILE).read_text(), f"Run: liftline schema > {SCHEMA_FILE}"
    Draft202012Validator.check_schema(EDITOR.schema)


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.yml")), ids=lambda path: path.name)
def test_the_examples_fit(example):
    assert complaints(example.read_text()) == []


@pytest.mark.parametrize(
    "more",
    [
        "features:",
        "features: {exclude: email, include: [1, true], max_levels: '40'}",
        "features:\n  exclude:\n  max_levels:",
        "policy: {value: 4e1, costs: {1: 1.5, mail: {contact: 1}}}",
        "publish: {approval: yes, formats: csv}",
    ],
)
def test_an_editor_accepts_what_liftline_does(more):
    Campaign.model_validate(YAML(typ="base").load(LOGS + more))
    assert complaints(LOGS + more) == []


def test_a_table_needs_no_path():
    assert complaints(LOGS.replace("path: b.csv", "connection: snowflake_default, table: analytics.events")) == []
    assert complaints(LOGS.replace("path: b.csv", "connection: snowflake_default"))


@pytest.mark.parametrize(
    "text",
    [
        LOGS + "featurs: {}",
        LOGS + "policy: {value: 4, costs: {mail: {contakt: 1}}}",
        LOGS + "policy: {holdout: 2}",
        LOGS + "policy: {value: much}",
        LOGS + "model: {learner: best}",
        LOGS.replace("value:", "valeu:"),
        LOGS.replace("{control: 0}", "{}"),
    ],
)
def test_an_editor_flags_what_liftline_refuses(text):
    with pytest.raises(ValidationError):
        Campaign.model_validate(YAML(typ="base").load(text))
    assert complaints(text)


def test_every_setting_is_described_for_editors_and_named_in_the_docs():
    pages = "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    in_code = set(re.findall(r"\w+", " ".join(code for _, code in re.findall(r"(?s)(`+)(.+?)\1", pages))))
    sections = {"Campaign": EDITOR.schema} | EDITOR.schema["$defs"]
    settings = [(name, *setting) for name, section in sections.items() for setting in section["properties"].items()]
    assert [(name, key) for name, key, setting in settings if not setting.get("description")] == []
    assert [(name, key) for name, key, _ in settings if key not in in_code] == []
    assert "compared with" in sections["Experiment"]["properties"]["control"]["description"]
