"""Results as a few lines for the terminal."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from liftline.models.core.estimate import Interval
from liftline.pipelines.core.wording import listing, moment, with_range
from liftline.pipelines.report.accounts import Statement, accounts_table, money_cells, outcome_cells, statement_in_words
from liftline.pipelines.report.decision import other_doubts
from liftline.pipelines.report.findings import comparison_table, effect_lines, findings, withdrawals
from liftline.pipelines.store.access import address_of
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.store.run import Run

if TYPE_CHECKING:
    from liftline.pipelines.tools.forget import Erasure

MOST_NAMED = 100


def of_run(run: Run) -> str:
    record = run.record
    # The reason for a rejected run goes to stderr.
    has_stopped = record.status in ("rejected", "failed")
    lines = other_doubts(record) + withdrawals(record) if has_stopped else findings(record)
    live = live_record(run.out) if record.status == "published" else None
    is_replaced = live and live.run_id != record.run_id
    if record.targets:
        folder = run.out / "latest" if live and not is_replaced else run.dir
        lines.append(f"List: {address_of(folder / 'targets.csv')}")
    if live and is_replaced:
        lines.append(f"Do not send it: the list of run {live.run_id} has already replaced it.")
    elif record.table and not record.table_error:
        lines.append(f"Table: {record.table.table}")
    return "\n".join([*lines, *how_to_approve(record, "<campaign file>"), f"Report: {run.address}/report.html\n"])


def how_to_approve(record: RunRecord, file: str) -> list[str]:
    action = "send the experiment" if record.status == "held" else "publish it"
    return [f"To {action}: liftline approve {file} {record.run_id}"] if record.can_be_approved else []


def of_erasure(campaign: str, erasure: Erasure) -> str:
    lines = [
        f"{campaign}: found {len(erasure.found):,} of {len(erasure.ids):,} people, and rewrote {erasure.files:,} "
        "files. Later runs leave them all out."
    ]
    if unseen := erasure.ids - erasure.found:
        lines.append(f"Nothing was stored about {listing(sorted(unseen))}. Ids must match exactly.")
    if erasure.in_the_crm:
        lines.append(f"Take {listing(sorted(erasure.in_the_crm), MOST_NAMED)} off the latest list in your CRM too.")
    if erasure.removals:
        lines.append(f"Everybody to take off is in {erasure.removals}. Import those files, and then delete them.")
    if erasure.damaged_lists:
        lines.append(f"Deleted the files of earlier lists that were too damaged to rewrite: {erasure.damaged_lists:,}.")
    if erasure.models:
        lines.append("Nearest-neighbour models hold people's rows, and were deleted. The next run fits a new one.")
    return "\n".join(lines)


def of_history(records: list[RunRecord], live: RunRecord | None) -> str:
    table = [("RUN", "STARTED", "AS OF", "STATUS", "TARGETS", "")]
    for record in records:
        notes = ["latest"] if live and live.run_id == record.run_id else []
        notes += [f"rollback to {record.restored_run}"] if record.restored_run else []
        notes += [textwrap.shorten(record.reason, 70)] if record.status in ("held", "rejected", "failed") else []
        notes += [textwrap.shorten(" ".join(record.doubts), 70)] if record.doubts else []
        # A killed run cannot say that it died.
        status = "unfinished" if record.status == "running" else record.status
        as_of = moment(record.as_of) if record.as_of else ""
        table.append((record.run_id, moment(record.started_at), as_of, status, f"{record.targets:,}", "; ".join(notes)))
    return aligned(table)


def of_accounts(found: Statement) -> str:
    if not found.waves:
        return f"{found.campaign} has no accounts yet. They begin with its first finished run."
    as_of = f", as of {moment(found.as_of)}" if found.as_of else ""
    paragraphs = [f"Accounts of {found.campaign}{as_of}, with 95% ranges"]
    # As one table, it would be too wide for a terminal.
    for cells in (outcome_cells, money_cells):
        titles, *rows = accounts_table(found.waves, [cells])
        if len(titles) > 1:
            paragraphs.append(aligned([[title.upper() for title in titles], *rows]))
    return "\n\n".join([*paragraphs, "\n".join(statement_in_words(found))]).rstrip()


def of_metrics(metrics: dict[str, Any]) -> str:
    binary = metrics["binary_outcome"]
    lines = [f"Rows: {metrics['rows']:,}"]
    if metrics["rows_left_out"]:
        lines.append(f"Left out, with no outcome or no chance of another arm: {metrics['rows_left_out']:,}")
    lines += effect_lines({arm: Interval(**effect) for arm, effect in metrics["effects"].items()}, binary)
    for key, name in (("qini", "Qini"), ("auuc", "AUUC")):
        lines.append(f"{name}: {with_range(Interval(**metrics[key]), binary)}")
        if metrics[f"{key}_normalised"] is not None:
            lines.append(f"Normalised {name}: {metrics[f'{key}_normalised']:.6f}")
    return "\n".join(lines)


def of_comparison(comparison: dict[str, Any]) -> str:
    return aligned(comparison_table(comparison))


def aligned(table: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in table)
