"""Brings `publish.table` into line with the latest list, under the campaign's present name and its earlier ones."""

from liftline.pipelines.publishing.table.syncing import empty_tables, sync_tables
from liftline.pipelines.store.history import former_folders, live_record
from liftline.pipelines.store.run import Run


def update_tables(run: Run, verify: bool) -> list[str]:
    """As `sync_tables`."""
    abandoned = run.campaign.publish.abandoned_tables
    problems, live = sync_tables(run.out, run.home, verify, abandoned), live_record(run.out)
    for out in former_folders(run.out, run.home, run.campaign):
        if not (last := live_record(out)):
            continue
        if live and live.started_at > last.started_at:
            problems += empty_tables(out, run.home, abandoned)
        else:
            problems += sync_tables(out, run.home, abandoned=abandoned)
    return problems
