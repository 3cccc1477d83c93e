"""A programme's run in sentences, for the terminal and Airflow, and as a page."""

from pathlib import Path

from liftline.pipelines.core.files import write_text
from liftline.pipelines.core.wording import listing, moment, total
from liftline.pipelines.report.decision import headline
from liftline.pipelines.report.pages import render
from liftline.pipelines.store.access import fetch
from liftline.pipelines.store.programme import HoldoutResult, ProgrammeRecord, member_folder, member_records
from liftline.pipelines.store.record import RunRecord


def programme_findings(folder: Path, record: ProgrammeRecord) -> list[str]:
    campaigns = member_records(folder, record)
    lines = [
        f"{member.name or member.file}: {_ending(campaigns.get(member.file), member.problem)}"
        for member in record.campaigns
    ]
    if written := [run for run in campaigns.values() if run.targets and run.status != "backfill"]:
        budget = f" of a budget of {record.settings.budget:,.2f}" if record.settings.budget else ""
        spend = sum(run.spend or 0 for run in written)
        lines.append(
            f"Together: {sum(run.targets for run in written):,} contacts, and a spend of {spend:,.2f}{budget}."
        )
    return [*lines, *map(holdout_sentence, record.holdout_results), *record.notes]


def holdout_sentence(result: HoldoutResult) -> str:
    span = f"from {moment(result.since)} to {moment(result.until)}"
    if not result.added:
        return f"The standing holdout has too few {result.outcome} {span} to measure the programme yet."
    return (
        f"Against the standing holdout, all campaigns together changed {result.outcome} (the outcome of "
        f"{listing(result.campaigns)}) by {total(result.added)} {span}."
    )


def write_programme_report(folder: Path, record: ProgrammeRecord) -> None:
    """Each campaign's report is inside it, so that it is whole as one file and in Airflow's tab."""
    campaigns = member_records(folder, record)
    pages = {run.campaign: member_folder(folder, run.campaign) / "report.html" for run in campaigns.values()}
    reports = {name: fetch(page).read_text(encoding="utf-8") for name, page in pages.items() if page.exists()}
    page = render("programme", programme=record, findings=programme_findings(folder, record), reports=reports)
    write_text(folder / "report.html", page)


def _ending(run: RunRecord | None, problem: str | None) -> str:
    if not run:
        return f"Rejected: nothing was published. {problem or 'It did not start.'}"
    return f"{headline(run)}." if run.status in ("published", "checked") else f"{headline(run)}. {run.reason}"
