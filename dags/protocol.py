"""What a task and `liftline task` say to each other, as lines of JSON on the command's standard input and output.

    task                        command
    request                 ->
                            <-  hello
                            <-  log, run                  any number
                            <-  lookup                    any number
    connection              ->
                            <-  result

The task keeps the input open, so its end means that the task is gone. Both sides import this module.
"""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

# Raise it with any change here. `kind`, and `versions` in `request` and `hello`, must stay as they are.
PROTOCOL = 1

Message = dict[str, Any]
Ending = Literal["done", "skipped", "waiting", "refused", "failed"]


@dataclass(frozen=True, kw_only=True)
class Request:
    file: str
    """Of the campaign or the programme."""
    action: str
    """A step, 'announce_removals', or a programme's 'start' or 'allot'."""
    run_id: str
    """For a new run, as are `as_of` and `intent`."""
    as_of: str
    intent: Literal["publish", "backfill", "draft"]
    member: str | None = None
    """In a programme, the file of the campaign that the action is for."""
    run: str | None = None
    """The address that the task before gave. For a first task, that of an earlier DAG run."""
    programme_run: str | None = None
    answer: dict[str, Any] | None = None
    """To a request for approval: its `key`, whether it was `approved`, and `by` whom, which is None if time ran out."""


@dataclass(frozen=True)
class Result:
    ending: Ending = "done"
    """A refusal is final. A failure may pass, and is tried again."""
    reason: str = ""
    note: list[str] = field(default_factory=list)
    report: str | None = None
    event: dict[str, Any] | None = None
    """The `extra` of the Asset's event."""
    question: dict[str, Any] | None = None
    """When waiting: `subject`, `paragraphs`, the `seconds` to wait, and a `key` that stands for the list."""


def versions(release: str) -> str:
    """Both sides must have the same."""
    return f"{release} (protocol {PROTOCOL})"


def encode(kind: str, **fields: object) -> bytes:
    return json.dumps({"kind": kind, **fields}).encode() + b"\n"


def decode(line: bytes) -> Message | None:
    """None for any other output, such as a wrapper script's."""
    try:
        message = json.loads(line)
    except ValueError:
        return None
    return message if isinstance(message, dict) and "kind" in message else None
