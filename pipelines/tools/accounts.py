"""What a campaign has earned, from what its runs have stored. It reads no source and changes nothing."""

from pathlib import Path

from liftline.pipelines.config.campaign import load_campaign
from liftline.pipelines.report.accounts import Statement, statement
from liftline.pipelines.store.access import using_store
from liftline.pipelines.store.accounts import in_order
from liftline.pipelines.store.books import announced, bookkeeping_runs, books_of, newest_versions
from liftline.pipelines.store.folder import campaign_folder
from liftline.pipelines.store.ledger import read_ledger


@using_store()
def campaign_accounts(campaign_file: Path | str) -> Statement:
    """Each wave's forecast and result, and the totals. A campaign that has never run has no waves."""
    campaign = load_campaign(Path(campaign_file))
    out = campaign_folder(Path(campaign_file), campaign)
    runs = bookkeeping_runs(out)
    as_of = runs[-1].as_of if runs else None
    books = {account.wave: account for account in books_of(out, runs)}
    sent = {each.wave: each for each in runs[-1].sent_lists} if runs else {}
    for wave, entry in newest_versions(read_ledger(out)).items():
        if wave in books and books[wave].contacted:
            continue
        if wave in sent:
            # A run of format 2 kept no account of a list whose window was open.
            seen = {"contacted": sent[wave].sent, "first_send": sent[wave].first_send}
            books[wave] = announced(out, entry, "open").changed(**seen).priced_as_announced()
        else:
            books[wave] = announced(out, entry, "unsent" if as_of and entry.as_of < as_of else "published")
    return statement(campaign.name, as_of, in_order(books.values()))
