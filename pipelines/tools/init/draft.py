"""A campaign file in the making, with how sure each line is, and its YAML."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from liftline.pipelines.config.schema import SCHEMA_FILE

GUESS, FILL_IN, LEAKS = "GUESS", "FILL IN", "LIKELY LEAKS"
MOST_SHOWN, MOST_CHOICES = 12, 200
Value = str | list[str]


@dataclass(frozen=True)
class Setting:
    value: Value | Settings | list[Settings] | None
    note: str = ""
    is_comment: bool = False


Settings = dict[str, Setting]


def guess(value: Value | Settings, reason: str, *mentioned: Value) -> Setting:
    return Setting(value, f"{GUESS}: {sentence(reason, *mentioned)}")


def suggest(value: Value | Settings | list[Settings], reason: str, *mentioned: Value) -> Setting:
    """Written as a comment, for the user to take up."""
    return Setting(value, sentence(reason, *mentioned), is_comment=True)


def fill_in(request: str, *mentioned: Value) -> Setting:
    """Left blank, so that a run stops there."""
    return Setting(None, f"{FILL_IN}: {sentence(request, *mentioned, most=MOST_CHOICES)}")


def sentence(template: str, *mentioned: Value, most: int = MOST_SHOWN) -> str:
    """The user's names enter a comment only here, quoted, so that none can end it."""
    return template.format(*(_shortened(each, most) if isinstance(each, list) else quoted(each) for each in mentioned))


def quoted(value: Value) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(quoted, value))}]"
    is_word = re.fullmatch(r"[A-Za-z_][\w./*-]*|(0|[1-9]\d{0,8})(\.\d+)?", value, re.ASCII)
    if is_word and not re.fullmatch("(?i)y|n|yes|no|on|off|true|false|null", value):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def _shortened(values: list[str], most: int = MOST_SHOWN) -> str:
    more = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more


@dataclass
class Draft:
    name: str
    sources: dict[str, list[Settings]] = field(default_factory=dict)
    experiment: Settings = field(default_factory=dict)
    outcome: Settings = field(default_factory=dict)
    policy: Settings = field(default_factory=dict)
    """All of it is written as a comment."""
    excluded: list[str] = field(default_factory=list)
    leaks: dict[str, str] = field(default_factory=dict)
    """The evidence against each column."""
    remarks: list[str] = field(default_factory=list)

    def add(self, role: str, settings: Settings) -> None:
        self.sources.setdefault(role, []).append(settings)

    def to_yaml(self) -> str:
        lines = [
            f"# yaml-language-server: $schema={SCHEMA_FILE}",
            f"# Written by `liftline init`. Check each {GUESS}, and give a value at each {FILL_IN}.",
            f"name: {quoted(self.name)}",
            "# timezone: Europe/London  # for times with no offset; the default is UTC",
            "",
            "sources:",
        ]
        for role, sources in self.sources.items():
            lines.append(f"  {role}:")
            for settings in sources:
                first, *rest = _lines(settings, depth=3 if len(sources) > 1 else 2)
                lines += [f"    - {first.lstrip()}" if len(sources) > 1 else first, *rest]
        lines += [f"  # {remark}" for remark in self.remarks]
        lines += ["", "experiment:", *_lines(self.experiment)]
        lines += ["", "outcome:", *_lines(self.outcome), *self._features()]
        lines += ["", "# policy:", *(f"# {line}" for line in _lines(self.policy))]
        return "\n".join(lines) + "\n"

    def _features(self) -> Iterator[str]:
        if self.excluded or self.leaks:
            yield from ("", "features:", "  exclude: [")
            if self.excluded:
                yield f"    {quoted(self.excluded)[1:-1]},  # ids, contact details and records of the send"
            if self.leaks:
                yield f"    # {LEAKS}, still in use until you decide:"
                yield from (f"    #   {quoted(column)} {evidence}." for column, evidence in self.leaks.items())
                yield "    # If assignment depended on one, excluding it only hides the bias."
                yield "    # If they were recorded after the send, uncomment the next line."
                yield f"    # {quoted(list(self.leaks))[1:-1]},"
            yield "    ]"

    def summary(self) -> Iterator[str]:
        for role, sources in self.sources.items():
            yield from (f"{role:<11}{_in_brief(settings)}" for settings in sources)
        yield f"{'experiment':<11}{_in_brief(self.experiment)}"
        yield f"{'outcome':<11}{_in_brief(self.outcome)}"
        if self.excluded:
            yield f"{'excluded':<11}{_shortened(self.excluded)}"
        yield from self.remarks
        if self.leaks:
            yield "\nLikely leaks, still in use. If they were recorded after the send, uncomment their line:"
            yield from (f"  {quoted(column)} {evidence}." for column, evidence in self.leaks.items())
        blank = re.compile(rf'[ -]*([^\s"#]+|".*"):( \[])?  # {FILL_IN}: ')
        for number, line in enumerate(self.to_yaml().splitlines(), 1):
            if blank.match(line):
                yield f"Line {number} needs you: {line.strip(' -')}"


def _lines(settings: Settings, depth: int = 1) -> Iterator[str]:
    indent = "  " * depth
    for key, setting in settings.items():
        value, note = setting.value, f"  # {setting.note}" if setting.note else ""
        if setting.is_comment:
            yield f"{indent}# {quoted(key)}: {_in_one_line(value)}{note}"
        elif isinstance(value, dict):
            yield from (f"{indent}{quoted(key)}:{note}", *_lines(value, depth + 1))
        elif isinstance(value, str) and value.endswith("\n") and value.replace("\n", "").isprintable():
            yield from (f"{indent}{quoted(key)}: |{note}", *(f"{indent}  {line}" for line in value.splitlines()))
        else:
            yield f"{indent}{quoted(key)}:{'' if value is None else f' {_in_one_line(value)}'}{note}"


def _in_one_line(value: Value | Settings | list[Settings] | None) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quoted(key)}: {_in_one_line(each.value)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_in_one_line, value))}]"
    return "?" if value is None else quoted(value)


def _in_brief(settings: Settings) -> str:
    return ", ".join(
        f"{key}: {'(in the file)' if key == 'query' else _in_one_line(setting.value)}"
        for key, setting in settings.items()
        if not setting.is_comment
    )
