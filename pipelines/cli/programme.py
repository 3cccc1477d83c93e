"""The commands that also take a programme file."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

from liftline.pipelines.cli import summary
from liftline.pipelines.cli.explanation import in_words
from liftline.pipelines.core.wording import moment
from liftline.pipelines.errors import EXIT_HELD, InputError
from liftline.pipelines.programme.runner import ProgrammeRun, run_campaigns, start_programme
from liftline.pipelines.report.accounts import totals_in_words
from liftline.pipelines.report.findings import findings
from liftline.pipelines.report.programme import holdout_sentence, programme_findings
from liftline.pipelines.store.access import address_of
from liftline.pipelines.store.programme import RUNS, ProgrammeFolder, member_records
from liftline.pipelines.tools.programme import explain_in_programme, programme_accounts


def run(arguments: argparse.Namespace) -> int:
    programme_run = start_programme(arguments.campaign, arguments.as_of, arguments.intent)
    with redirect_stdout(sys.stderr):
        run_campaigns(programme_run, arguments.steps)
    print(json.dumps(_as_json(programme_run), indent=2) if arguments.json else _summary(programme_run))
    return _exit_status(programme_run)


def runs(arguments: argparse.Namespace) -> int:
    programme = ProgrammeFolder.open(arguments.campaign)
    home = programme.file.parent
    history = [ProgrammeRun(programme.out / RUNS / record.run_id, home, record) for record in programme.history()]
    if arguments.json:
        print(json.dumps(list(map(_as_json, history)), indent=2))
        return 0
    table = [("RUN", "STARTED", "AS OF", "CAMPAIGN", "STATUS", "TARGETS")]
    for each in history:
        records = member_records(each.dir, each.record)
        for member in each.record.campaigns:
            record, started = records.get(member.file), moment(each.record.started_at)
            as_of = moment(record.as_of) if record and record.as_of else ""
            status = record.status.replace("running", "unfinished") if record else "not started"
            targets = f"{record.targets if record else 0:,}"
            table.append((each.record.run_id, started, as_of, member.name or member.file, status, targets))
    print(summary.aligned(table) if history else "No runs yet.")
    return 0


def accounts(arguments: argparse.Namespace) -> int:
    found = programme_accounts(arguments.campaign)
    together = [*totals_in_words(f"All lists of {found.programme}", found.lists), *map(holdout_sentence, found.holdout)]
    in_text = "\n\n".join([*map(summary.of_accounts, found.campaigns), "\n".join(together)])
    print(found.model_dump_json(indent=2) if arguments.json else in_text)
    return 0


def explain(arguments: argparse.Namespace) -> int:
    found = explain_in_programme(arguments.campaign, arguments.id)
    first_to_last = sorted(found.campaigns, key=lambda each: each.campaign != found.given_to)
    in_text = "\n\n".join([*map(in_words, first_to_last), *found.notes])
    print(json.dumps(asdict(found), indent=2) if arguments.json else in_text)
    return 0


def _as_json(programme_run: ProgrammeRun) -> dict[str, Any]:
    """programme.json, with each campaign's run.json."""
    record, runs = programme_run.record, member_records(programme_run.dir, programme_run.record)
    campaigns = [
        member.model_dump() | {"run": runs[member.file].model_dump(mode="json") if member.file in runs else None}
        for member in record.campaigns
    ]
    return record.model_dump(mode="json") | {"campaigns": campaigns}


def _summary(programme_run: ProgrammeRun) -> str:
    paragraphs = []
    for file, record in member_records(programme_run.dir, programme_run.record).items():
        lines = [f"== {record.campaign}", *findings(record)]
        if record.status == "published":
            lines.append(f"List: {address_of(programme_run.dir.parents[2] / record.campaign / 'latest/targets.csv')}")
        paragraphs.append(lines + summary.how_to_approve(record, file))
    together = programme_findings(programme_run.dir, programme_run.record)
    report = f"Report: {programme_run.address}/report.html"
    paragraphs.append([f"== {programme_run.record.programme}", *together, report])
    return "\n\n".join(map("\n".join, paragraphs))


def _exit_status(programme_run: ProgrammeRun) -> int:
    """That of the campaign which ended worst."""
    statuses = {record.status for record in programme_run.campaigns.values()}
    if statuses & {"failed", "running"} or any(record.table_error for record in programme_run.campaigns.values()):
        return 1
    if programme_run.refusals or len(programme_run.campaigns) < len(programme_run.record.campaigns):
        return min((error.exit_status for error in programme_run.refusals), default=InputError.exit_status)
    return EXIT_HELD if statuses & {"held", "awaiting_approval"} else 0
