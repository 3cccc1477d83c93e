"""The programme file, which joins campaigns that share their customers."""

import difflib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError, field_validator

from liftline.pipelines.config.campaign import Campaign, FolderName, load_campaign, read_yaml
from liftline.pipelines.config.out import Out, OutSetting
from liftline.pipelines.config.policy import FrequencyCap
from liftline.pipelines.config.section import Names, Section, in_sentences
from liftline.pipelines.errors import InputError


class Programme(Section):
    name: FolderName = Field(description="Names the output folder and the DAG, and decides who is in the holdout.")
    campaigns: Names = Field(min_length=1, description="The campaign files, which lie in the same folder.")
    frequency_cap: FrequencyCap | None = Field(default=None, description="Counts the contacts of all its campaigns.")
    holdout: float = Field(default=0.05, ge=0, le=0.5, description="The share of people whom no campaign contacts.")
    budget: float | None = Field(default=None, gt=0, description="The most that one run's lists may cost together.")
    schedule: str | None = Field(default=None, description="For Airflow: a cron expression, or '@weekly'.")
    out: OutSetting | None = Field(default=None, description="As in its campaigns, which must all have the same.")

    @field_validator("campaigns")
    @classmethod
    def _lie_beside_it(cls, files: list[str]) -> list[str]:
        # A campaign that is run, approved or rolled back on its own has to find its programme.
        if elsewhere := [file for file in files if Path(file).parent != Path()]:
            raise ValueError(f"'{elsewhere[0]}' is in another folder. Put it beside the programme file.")
        return list(dict.fromkeys(Path(file).name for file in files))


@dataclass(frozen=True)
class Member:
    """One of a programme's campaign files."""

    file: Path
    name: str | None
    """Known even if other settings are wrong."""
    campaign: Campaign | None
    problem: str | None
    """Why it cannot run in the programme."""


def is_programme(path: Path) -> bool:
    """Also if the key is misspelt, so that the error offers the right ones."""
    return bool(difflib.get_close_matches("campaigns", list(map(str, keys_of(path))), cutoff=0.85))


def keys_of(path: Path) -> dict[str, Any]:
    """The top level of a YAML file, or nothing if it cannot be read."""
    try:
        contents = read_yaml(path)
    except InputError:
        return {}
    return contents if isinstance(contents, dict) else {}


def out_in_file(path: Path) -> Out:
    """Even if the file's other settings are wrong."""
    given = contents.get("out") if isinstance(contents := read_yaml(path), dict) else None
    try:
        return TypeAdapter(OutSetting).validate_python(given or {})
    except ValidationError as error:
        raise InputError(f"{path}: out: " + in_sentences(error)) from None


def out_of_programme(path: Path, programme: Programme) -> Out:
    """Its campaigns count each other's lists, and so must keep them in one place."""
    outs = {path.name: programme.out} if programme.out else {}
    for name in programme.campaigns:
        with suppress(InputError):
            outs[name] = out_in_file(path.parent / name)
    first = next(iter(outs), path.name)
    if others := [name for name, out in outs.items() if out.path != outs[first].path]:
        raise InputError(f"A programme has one 'out'. Give {others[0]} the same as {first}.")
    return outs.get(first, Out())


def load_programme(path: Path) -> Programme:
    try:
        return Programme.model_validate(read_yaml(path))
    except ValidationError as error:
        raise InputError(f"{path}: " + in_sentences(error)) from error


def campaign_files(path: Path) -> list[Path]:
    """Those of a programme, or else the file itself."""
    return [path.parent / name for name in load_programme(path).campaigns] if is_programme(path) else [path]


def programme_files_of(home: Path, campaign_name: str) -> list[Path]:
    """Those in `home` that name a campaign of that name, even if their other settings are wrong."""
    files = {path.name: keys_of(path) for path in sorted(home.glob("[!.]*.y*ml"))}
    own = {file for file, keys in files.items() if str(keys.get("name")).strip() == campaign_name}
    return [home / file for file, keys in files.items() if own & named_campaigns(keys)]


def named_campaigns(keys: dict[str, Any]) -> set[str]:
    given = keys.get("campaigns", [])
    return {Path(str(file).strip()).name for file in (given if isinstance(given, list) else [given])}


def load_members(path: Path, programme: Programme) -> list[Member]:
    """A file that is wrong gets a `problem`, so that the others can go on."""
    members: list[Member] = []
    for file in (path.parent / name for name in programme.campaigns):
        name, campaign = str(keys_of(file).get("name", "")).strip() or None, None
        try:
            campaign = load_campaign(file)
            problem = _why_it_cannot_join(campaign, programme, members)
        except InputError as error:
            problem = str(error)
        members.append(Member(file, name, campaign, problem))
    return members


def _why_it_cannot_join(campaign: Campaign, programme: Programme, earlier: list[Member]) -> str | None:
    if campaign.name in (programme.name, *(member.name for member in earlier)):
        return f"The name '{campaign.name}' is taken by the programme or another of its campaigns. Give it its own."
    if campaign.experiment.control_is == "message":
        return (
            "Its control is a message, so what a contact gains over none is unknown, and it cannot be weighed "
            "against other campaigns. Take it out of the programme."
        )
    if not getattr(campaign.sources, campaign.sources.audience_name).id:
        return "Its people have no 'id' by which other campaigns could know them. Name that column."
    if len(programme.campaigns) > 1 and not campaign.policy.value:
        return "Campaigns are compared by profit. Give it policy.value, in the same currency as the others."
    first = next((member for member in earlier if not member.problem), None)
    for key in ("timezone", "engine") if first else ():
        if first and getattr(campaign, key) != getattr(first.campaign, key):
            return f"A programme has one '{key}'. Give it the same as {first.file.name}."
    return None
